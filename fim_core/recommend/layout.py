"""What the recommender's kernels read and write."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fim_core.baskets.inverted_index import InvertedIndex
from fim_core.native.arrays import Bytes, Floats, Int32s, Int64s
from fim_core.native.intrinsics import choose, inlined, int64
from fim_core.native.pointers import pointer_at

Records: TypeAlias = NDArray[Any]

MOST_SLOTS = 63
"""A slot is an item of the cart, or the items that stand in for a new one. Each has a bit."""
BARRED_ITEM, BARRED_GROUP = -1, -2
STAPLES = 8
"""The items that count most. A basket's class has a bit for each that it holds."""
CLASSES = 1 << STAPLES

# The baskets that hold the same slots share a pattern. Number 0 has no slot.
PATTERN = np.dtype(
    [
        *[(name, np.float64) for name in ("weight", "overlap", "tally")],
        ("slots", np.int64),
        *[(name, np.int32) for name in ("parent", "child")],
    ]
)
TALLY = np.dtype([("votes", np.float64), ("seen", np.float64)])
SUGGESTION = np.dtype(
    [
        *[(name, np.int32) for name in ("cart", "item")],
        ("because", np.int64),  # The slots of the rule's left side. A best seller has none.
        *[(name, np.float64) for name in ("count", "confidence", "lift", "score")],
    ]
)
_OFFSETS, _CODES, _ITEMS, _STARTS, _ROWS, _FIRST = range(6)


class Run(NamedTuple):
    """Consecutive baskets."""

    offsets: Int64s
    codes: Int32s
    inverted_index: InvertedIndex


class Sales(NamedTuple):
    runs: Int64s
    """From `addresses`. Baskets are numbered through all runs."""
    weights: Floats
    weight: float
    counts: Floats
    """By item, like the next two."""
    usual: Floats
    """Its share of the votes if all baskets voted."""
    staple_bits: Bytes
    classes: Bytes
    """By basket."""
    class_weights: Floats
    with_staples: Floats
    """By item and staple: the count of the pair."""
    name_offsets: Int32s
    name_bytes: Bytes


class RankingRules(NamedTuple):
    """What may be suggested, and in which order: by `(p - discount·usual)·scales[item]`."""

    limit: int
    min_count: float
    min_lift: float
    excluded: Int32s
    groups: Int32s
    """For `across`: each item's group. Otherwise empty."""
    discount: float
    scales: Floats
    best_sellers: Int32s
    """In order, to make up a short list. Otherwise empty."""
    rival_count: float
    """An item that counts this much needs no rule."""


class Scratch(NamedTuple):
    """One thread's working arrays. An entry stamped below `stamp[0]` is from an earlier cart."""

    stamp: Int64s
    patterns_of: Int32s
    """By basket: the cart's stamp plus its pattern, if it is among those `marked`."""
    marked: Int32s
    class_patterns: Int32s
    """By class: the pattern of its baskets that are not `marked`."""
    has_voted: Int32s
    tallies: Records
    """By item, like the next four."""
    is_voted_for: Bytes
    is_barred: Int32s
    candidates: Int32s
    scores: Floats
    is_barred_group: Int32s
    slot_counts: Floats
    """Three rows, with a number for each slot. The first has its count."""


def addresses(runs: Sequence[Run]) -> Int64s:
    """Return the address and length of each array. A typed list would count references."""
    table, first = np.zeros((len(runs), _FIRST + 1, 2), np.int64), 0
    for row, run in zip(table, runs, strict=True):
        arrays: list[NDArray[Any]] = [run.offsets, run.codes, *run.inverted_index]
        row[:] = [*((array.ctypes.data, len(array)) for array in arrays), (first, len(run[0]) - 1)]
        first += len(run.offsets) - 1
    return table


@inlined
def _column(runs: Int64s, run: int, which: int, kind: Any) -> Any:
    return pointer_at(runs[run, which, 0], runs[run, which, 1], kind)


@inlined
def baskets_in(runs: Int64s, run: int) -> tuple[int, int, Any, Any]:
    """Return the number of the run's first basket, how many it has, its offsets and its codes."""
    offsets, codes = _column(runs, run, _OFFSETS, np.int64), _column(runs, run, _CODES, np.int32)
    return runs[run, _FIRST, 0], runs[run, _FIRST, 1], offsets, codes


@inlined
def holders_in(runs: Int64s, run: int, item: int) -> tuple[int, Any, int]:
    """Return the number of the run's first basket, the rows that hold the item, and how many."""
    items, starts = _column(runs, run, _ITEMS, np.int32), _column(runs, run, _STARTS, np.int32)
    at, left = int64(0), runs[run, _ITEMS, 1]
    while left > 1:
        half = left >> 1
        at = choose(items[at + half] <= item, at + half, at)
        left -= half
    start = int64(starts[at])
    length = starts[at + 1] - start if left and items[at] == item else int64(0)
    rows = pointer_at(runs[run, _ROWS, 0] + 2 * start, length, np.uint16)
    return runs[run, _FIRST, 0], rows, length
