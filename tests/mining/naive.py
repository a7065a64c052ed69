"""Frequent itemsets by brute force: the slow, obvious twin of every miner."""

from collections import Counter
from itertools import combinations


def frequent(lists, min_count, max_size=None, kind="all", weights=None):
    """The count of each frequent set, by its sorted items as text, like `Itemsets.to_dict`."""
    counts = Counter()
    for row, basket in enumerate(lists):
        items = sorted(set(map(str, basket)))
        for size in range(1, min(len(items), max_size or len(items)) + 1):
            for subset in combinations(items, size):
                counts[subset] += 1 if weights is None else weights[row]
    found = {items: count for items, count in counts.items() if count >= min_count and count > 0}
    if kind == "all":
        return found
    hidden = {
        subset
        for items, count in found.items()
        for subset in combinations(items, len(items) - 1)
        if kind == "maximal" or found.get(subset) == count
    }
    return {items: count for items, count in found.items() if items not in hidden}


def fitted(lists, min_count, max_size, limit):
    """The sets and each size's threshold, raised one at a time until at most `limit` reach it."""
    found, min_counts = frequent(lists, min_count, max_size), []
    for size in range(1, max_size + 1):
        while sum(len(s) == size and count >= min_count for s, count in found.items()) > limit:
            min_count += 1
        min_counts.append(min_count)
    kept = {items: count for items, count in found.items() if count >= min_counts[len(items) - 1]}
    return kept, tuple(min_counts)
