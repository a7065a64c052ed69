"""The count that a rule would have by the sizes of its baskets alone."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fim_core.baskets.source import BasketSource
from fim_core.itemsets.bitmaps import Scan, Scanner
from fim_core.itemsets.counted import CountedSets
from fim_core.itemsets.counting import add_counts
from fim_core.native.arrays import Bytes, Floats, Int32s, Int64s, writable
from fim_core.native.intrinsics import lean_kernel
from fim_core.native.pointers import pointer

LARGE = 40
"""Baskets of this size and above are taken together."""
_TINY = 1e-300


class SizeProfiles(NamedTuple):
    """The weight of each set's baskets, with a column for each size up to `LARGE`."""

    counts: Floats
    totals: Floats
    """By column, the weight of all baskets."""
    large_sizes: Floats
    """By set, the harmonic mean of the sizes of its large baskets."""
    set_sizes: Int32s
    has_customers: bool
    """Whether any basket has `customer_keys`. It saves a pass to look."""

    def shares(self) -> Floats:
        """Return the share of the baskets that hold each set, by sizes from 0 to `LARGE`."""
        return self.counts[:, : LARGE + 1] / np.maximum(self.totals, _TINY)

    def expected(self, lefts: Int32s, rights: Int32s, saturating: bool = False) -> Floats:
        """Return the expected count of each rule, given the rows of its two sides.

        `saturating` is higher: what nearly all baskets hold, they hold however few places are left.
        """
        expected = np.empty(len(lefts))
        _expect(self, writable(lefts, np.int32), writable(rights, np.int32), saturating, expected)
        return expected


def size_profiles(sets: CountedSets, source: BasketSource) -> SizeProfiles:
    """It takes one pass."""
    singles, others = np.flatnonzero(sets.sizes == 1), np.flatnonzero(sets.sizes != 1)
    of_singles, of_others = Scanner(sets.take(singles)), Scanner(sets.take(others))
    # The last column has the weights of the large baskets, each over its size.
    counts, totals = np.zeros((len(sets), LARGE + 2)), np.zeros(LARGE + 1)
    has_customers = False
    for chunk in source:
        has_customers |= chunk.customer_keys is not None and bool(chunk.customer_keys.any())
        baskets, sizes = chunk.select("weights"), np.minimum(chunk.sizes, LARGE).astype(np.uint8)
        totals += np.bincount(sizes, baskets.weights, LARGE + 1)
        scan = of_singles.of(baskets)
        rows = np.full(len(scan.bitmaps), -1)
        rows[scan.set_slots] = singles
        _add_items(scan, rows[scan.slots], counts)
        if len(others):
            for column, sums in _by_size(of_others.of(baskets), sizes, baskets.weights is None):
                counts[others, column] += sums
    large_sizes = np.full(len(sets), float(LARGE))
    np.divide(counts[:, LARGE], counts[:, -1], out=large_sizes, where=counts[:, -1] > 0)
    counts[:, -1] = 0
    return SizeProfiles(counts, totals, large_sizes, writable(sets.sizes, np.int32), has_customers)


def _by_size(scan: Scan, sizes: Bytes, all_weigh_one: bool) -> Iterator[tuple[int, Floats]]:
    """Yield each column that these baskets add to, and what they add for each set."""
    in_order = np.argsort(sizes, kind="stable")
    for size, rows in enumerate(np.split(in_order, np.bincount(sizes).cumsum()[:-1])):
        if not len(rows):
            continue
        sums, inverses = np.zeros((2, len(scan.set_offsets) - 1))
        add_counts(scan, rows, all_weigh_one, sums)
        yield size, sums
        if size == LARGE:
            weights = scan.weights / np.maximum(np.diff(scan.offsets), 1)
            add_counts(scan._replace(weights=weights), rows, False, inverses)
            yield LARGE + 1, inverses


@lean_kernel
def _add_items(scan: Scan, rows: Int64s, counts: Floats) -> None:
    """Single items need no bitmaps. `rows` has each code's row of `counts`, or -1."""
    codes, cells = pointer(scan.codes), pointer(counts)
    for basket, weight in enumerate(scan.weights):
        start, end = scan.offsets[basket], scan.offsets[basket + 1]
        size = end - start
        for at in range(start, end):
            row = pointer(rows)[codes[at]]
            if row >= 0:
                cells[row * (LARGE + 2) + min(size, LARGE)] += weight
                if size >= LARGE:
                    cells[row * (LARGE + 2) + LARGE + 1] += weight / size


@lean_kernel
def _expect(
    profiles: SizeProfiles, lefts: Int32s, rights: Int32s, saturating: bool, expected: Floats
) -> None:
    counts, totals, large_sizes, set_sizes, _ = profiles
    for rule in range(len(expected)):
        left, right, total = lefts[rule], rights[rule], 0.0
        for column in range(LARGE + 1):
            if counts[left, column] == 0:
                continue
            size = large_sizes[left] if column == LARGE else column
            share, room = min(counts[right, column] / totals[column], 1), 1.0
            # The left side takes some of the basket's places.
            for placed in range(set_sizes[right]):
                room *= max(size - set_sizes[left] - placed, 0) / max(size - placed, 1)
            total += counts[left, column] * (
                1 - (1 - share) ** room if saturating else share * room
            )
        expected[rule] = total
