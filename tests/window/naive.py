"""Slow, obvious twins of the counter, and random streams to feed both."""

import random
from collections import Counter
from itertools import combinations


def subsets_of(items, max_size):
    items = sorted(items)
    return (s for size in range(1, max_size + 1) for s in combinations(items, size))


def true_counts(baskets, weights, max_size):
    counts = Counter()
    for basket, weight in zip(baskets, weights, strict=True):
        for itemset in subsets_of(basket, max_size):
            counts[itemset] += weight
    return counts


def three_steps(baskets, ages, max_size, gate_share=0.0, size_gates=None):
    """The rule as it is stated. `ages` is each basket's time, in half-lives.

    `size_gates` gives, for each basket, a further gate for each size.
    """
    counts, total, clock = {}, 0.0, ages[0]
    for at, (basket, age) in enumerate(zip(baskets, ages, strict=True)):
        fade, clock = 2.0 ** min(clock - age, 0), max(clock, age)
        weight, total = 2.0 ** (age - clock), total * fade
        before = {s: count * fade for s, count in counts.items() if count * fade >= 0.5}
        counts, gate = dict(before), max(gate_share * total, 0.5)
        for itemset in subsets_of(basket, max_size):
            smaller = subsets_of(itemset, len(itemset) - 1)
            needed = max(gate, size_gates[at][len(itemset)]) if size_gates else gate
            if itemset in before:
                counts[itemset] += weight
            elif weight >= 0.75 and all(before.get(s, 0) >= needed for s in smaller):
                counts[itemset] = weight
        total += weight
    return counts


def random_baskets(seed, count, items, longest):
    """Baskets of skewed items whose popularity drifts."""
    rng = random.Random(seed)
    return [
        sorted(
            {
                f"i{int(items * rng.random() ** 2) + at // 97}"
                for _ in range(rng.randint(0, longest))
            }
        )
        for at in range(count)
    ]


def random_times(seed, count, half_life):
    """Milliseconds that mostly creep on, with late baskets and gaps."""
    rng, now, times = random.Random(seed), 1_700_000_000_000, []
    for _ in range(count):
        now += int(half_life * rng.choices([rng.random() / 30, 1.3, 150], [300, 3, 0.5])[0])
        times.append(now - int(half_life * rng.choices([0, 0.3, 3], [8, 1, 1])[0] * rng.random()))
    return times
