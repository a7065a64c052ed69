"""What the recommender's kernels read and write.

A set of baskets is a bitmap. Each run of baskets begins a new word of it, and a basket's number is
that of its bit.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fim_core.baskets.inverted_index import InvertedIndex, words_for
from fim_core.native.arrays import Bools, Bytes, Floats, Int32s, Int64s
from fim_core.native.intrinsics import choose, inlined, int64, prefetch
from fim_core.native.pointers import pointer_at

Records: TypeAlias = NDArray[Any]

MOST_SLOTS = 63
"""A slot is an item of the cart, or the items that stand in for a new one. Each has a bit."""
BARRED_ITEM, BARRED_GROUP = -1, -2
NEEDS_NO_RULE = 1 << 15
"""Marks an item's number of voters, which is always less."""

HABIT = np.dtype([("strength", np.float64), ("orders", np.int64), ("stamp", np.int64)])
SUGGESTION = np.dtype(
    [
        *[(name, np.int32) for name in ("cart", "item")],
        ("because", np.int64),  # The slots of the rule's left side. A best seller has none.
        ("bought", np.int64),
        *[(name, np.float64) for name in ("count", "confidence", "lift", "score")],
    ]
)
_OFFSETS, _CODES, _ITEMS, _STARTS, _ROWS, _STAPLES, _BITMAPS, _WEIGHTS, _WORDS = range(9)


class Run(NamedTuple):
    """Consecutive baskets."""

    offsets: Int64s
    codes: Int32s
    inverted_index: InvertedIndex
    customer_keys: Int64s | None
    weights: Floats
    """In the decaying window. It is empty if they are all beyond that."""


class Sales(NamedTuple):
    runs: Int64s
    """From `addresses`."""
    baskets: int
    lines: int
    counts: Floats
    """By item."""
    name_offsets: Int32s
    name_bytes: Bytes


class RankingRules(NamedTuple):
    """What may be suggested, and in which order: by `(p - discounts[item]) · scales[item]`."""

    limit: int
    min_count: float
    min_lift: float
    is_offered: Bools
    """By item."""
    excluded: Int32s
    groups: Int32s
    """For `across`: each item's group. Otherwise empty."""
    discounts: Floats
    scales: Floats
    best_sellers: Int32s
    """In order, to make up a short list. Otherwise empty."""
    rivals: Int32s
    """Those of them that compete without a rule."""
    orders: Int64s
    """The numbers of the customer's baskets, in order."""
    repeat: bool
    values: Int32s
    """For stand-ins: each item's value in their level, which is what the slots then hold."""

    def without_fill(self) -> "RankingRules":
        return self._replace(best_sellers=self.best_sellers[:0], rivals=self.rivals[:0])


class Scratch(NamedTuple):
    """One thread's working arrays. An entry with another stamp than `stamp[0]` is out of date."""

    stamp: Int64s
    any_slot: Int64s
    """A bitmap, like the next."""
    voters: Int64s
    shared: Int64s
    """Words of a bitmap that are not 0: a row of their places, and one of their bits."""
    rows: Int32s
    shares: Floats
    """These two are about the voters of one run."""
    spans: Int64s
    """By run: where an item's rows start, and how many they are."""
    votes: NDArray[np.float32]
    """By item, like the next six. They are narrow, so that a large catalogue fits the cache."""
    voter_counts: NDArray[np.uint16]
    holder_counts: Int32s
    habits: Records
    barred_at: Int64s
    candidates: Int32s
    scores: Floats
    group_barred_at: Int64s
    slot_codes: Int32s
    slot_counts: Floats
    slot_rarities: Floats


def addresses(runs: Sequence[Run]) -> Int64s:
    """Return the address and length of each array. A typed list would count references."""
    table, first = np.zeros((len(runs), _WORDS + 1, 2), np.int64), 0
    for row, run in zip(table, runs, strict=True):
        arrays: list[NDArray[Any]] = [run.offsets, run.codes, *run.inverted_index, run.weights]
        words = words_for(len(run.offsets) - 1)
        row[:] = [*((array.ctypes.data, array.size) for array in arrays), (first, words)]
        first += words
    return table


@inlined
def _column(runs: Int64s, run: int, which: int, kind: Any) -> Any:
    return pointer_at(runs[run, which, 0], runs[run, which, 1], kind)


@inlined
def words_of(runs: Int64s, run: int) -> tuple[int, int]:
    """Return the run's first word in a bitmap, and how many it has."""
    return runs[run, _WORDS, 0], runs[run, _WORDS, 1]


@inlined
def baskets_in(runs: Int64s, run: int) -> tuple[Any, Any]:
    """Return the run's offsets and codes."""
    return _column(runs, run, _OFFSETS, np.int64), _column(runs, run, _CODES, np.int32)


@inlined
def weights_in(runs: Int64s, run: int) -> tuple[Any, int]:
    return _column(runs, run, _WEIGHTS, np.float64), runs[run, _WEIGHTS, 1]


@inlined
def bitmap_in(runs: Int64s, run: int, item: int) -> tuple[Any, int]:
    """Return the item's bitmap and its length, which is 0 unless it is a staple of the run."""
    staples, words = _column(runs, run, _STAPLES, np.int32), runs[run, _WORDS, 1]
    found, length = int64(0), int64(0)
    for at in range(runs[run, _STAPLES, 1]):
        if staples[at] == item:
            found, length = at, words
    return pointer_at(runs[run, _BITMAPS, 0] + 8 * words * found, length, np.int64), length


@inlined
def index_in(runs: Int64s, run: int) -> tuple[Any, Any, Any, int]:
    """Return the run's items, their starts, their rows, and the number of items."""
    items, starts = _column(runs, run, _ITEMS, np.int32), _column(runs, run, _STARTS, np.int32)
    return items, starts, _column(runs, run, _ROWS, np.uint16), runs[run, _ITEMS, 1]


@inlined
def find_holders(runs: Int64s, item: int, spans: Int64s) -> None:
    """Prepare `holders_in`. In a loop of their own, the runs' searches wait for memory together."""
    for run in range(len(runs)):
        items, starts, rows, left = index_in(runs, run)
        at = int64(0)
        while left > 1:
            half = left >> 1
            at = choose(items[at + half] <= item, at + half, at)
            left -= half
        spans[run, 0] = starts[at]
        spans[run, 1] = (starts[at + 1] - starts[at]) * (items[at] == item) if left else 0
        prefetch(rows, spans[run, 0])


@inlined
def holders_in(runs: Int64s, run: int, spans: Int64s) -> tuple[Any, int]:
    """Return the run's rows that hold the item, and how many."""
    start, length = spans[run, 0], spans[run, 1]
    return pointer_at(runs[run, _ROWS, 0] + 2 * start, length, np.uint16), length
