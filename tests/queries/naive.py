"""The slow, obvious twin of the query path: every set of every basket, counted by hand."""

from collections import Counter
from itertools import combinations


def true_counts(baskets, weights, max_size):
    counts = Counter()
    for basket, weight in zip(baskets, weights, strict=True):
        for size in range(1, max_size + 1):
            for items in combinations(sorted(set(basket)), size):
                counts[items] += weight
    return counts


def true_sets(counts, least=0, min_size=1, max_size=99, contains=(), exclude=(), kind="all"):
    passing = {
        items: count
        for items, count in counts.items()
        if count >= least
        and min_size <= len(items) <= max_size
        and set(contains) <= set(items)
        and not set(exclude) & set(items)
    }
    hidden = {
        part
        for items, count in passing.items()
        for part in combinations(items, len(items) - 1)
        if kind == "maximal" or (kind == "closed" and passing.get(part) == count)
    }
    return {items: count for items, count in passing.items() if items not in hidden}


def true_rules(counts, sets, weight, max_consequent=1):
    """By (antecedent, *consequent): the count, confidence and lift."""
    rules = {}
    for items, count in sets.items():
        sizes = range(1, min(max_consequent + 1, len(items)))
        for right in (right for size in sizes for right in combinations(items, size)):
            left = tuple(other for other in items if other not in right)
            confidence = count / counts[left]
            rules[(left, *right)] = count, confidence, confidence * weight / counts[right]
    return rules
