"""A block: consecutive baskets that are counted together, one size at a time.

All its pairs are counted before any of its triples, in long loops that have no branch to mispredict
and whose cache misses overlap. docs/counter-inside.md follows three baskets through these arrays.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from fim_core.native.arrays import Int32s, Int64s
from fim_core.window.kernels.layout import CHUNK, HASH_SHIFT, MAX_CANDIDATES, Records

# The most items whose pairs are within MAX_CANDIDATES.
WIDEST = 707
# Several baskets share a block only up to this many subsets, too few for any of them to be cut.
BLOCK_BASKETS, BLOCK_SUBSETS = 256, 120_000
# How many turns ahead a bucket or an entry is prefetched; under 64, the length of a run.
AHEAD = 48

# A `code` holds a set's hash in the high bits, and its last item in the low ones.
# A `place` holds, from the top: the row of the set's parent; its basket; its last item's position
# among the basket's members; and one bit for "is open" or, in a candidate, "may start".
HASH_BITS = -1 << HASH_SHIFT
PARENT_SHIFT, BASKET_SHIFT, LAST_MASK = 32, 16, 0x3FF
# A row of `candidates` fits in 20 bits.
ROW_MASK = (1 << 20) - 1


def _record(integers: str, floats: str = "") -> np.dtype[np.void]:
    fields = [(name, "i8") for name in integers.split()] + [(name, "f8") for name in floats.split()]
    return np.dtype(fields, align=True)


_STEP = _record(
    "first_member starts", "weight short_weight half gate missed unit highest_gate lost"
)
_PARENT = _record("code key place")
_MASKS = _record("fertile open end")
_RUN = _record("fertile open code place first_member")
_CANDIDATE = _record("code place")


class BlockArrays(NamedTuple):
    """Working space. Arrays of several rows serve successive sizes in turn."""

    most_subsets: Int64s
    """For each number of items, the most sets of two or more that such a basket can touch."""
    steps: Records
    """Each basket's numbers, in the current units."""
    ranks: Int64s
    is_open: Int64s
    """With `ranks`, one basket's members before they are sorted."""
    members: Int64s
    parents: Records
    """Their `code` and `key` are those of a child, less its last item."""
    subsets: Int32s
    """For each parent, the rows of its subsets one item smaller."""
    masks: Records
    """For each parent and each 64 members: which of them extend it to a fertile set, which to an
    open one, and the row after the last of those sets."""
    runs: Records
    """A parent, and a mask of the members that extend it to a candidate."""
    candidates: Records
    absent: Int64s
    matched: Int64s
    """With `absent`, the slots and rows of the candidates that may be tracked, and of the rest."""
    entries: Int64s
    """The entry in each matched candidate's slot."""
    tracked: Int64s
    """The sets just updated: entry << 32 | row of `candidates` << 2 | fertile << 1 | open."""


@cache
def _most_subsets(max_size: int) -> Int64s:
    sizes = range(2, max_size + 1)
    counts = [
        [min(math.comb(n, size), MAX_CANDIDATES) for size in sizes] for n in range(WIDEST + 2)
    ]
    return np.array([sum(by_size) for by_size in counts], np.int64)


def make_block(longest: int, max_size: int, max_load: int) -> BlockArrays:
    """Return space for baskets of up to this many items. Only the part in use takes memory."""
    most_subsets, width = _most_subsets(max_size), min(longest, WIDEST)
    rows = min(max(most_subsets[width], BLOCK_SUBSETS), MAX_CANDIDATES, max_load) + WIDEST + AHEAD
    return BlockArrays(
        most_subsets,
        np.empty(BLOCK_BASKETS, _STEP),
        np.empty(longest + 8, np.int64),
        np.empty(longest + 1, np.int64),
        np.empty(rows, np.int64),
        np.empty((2, rows), _PARENT),
        np.empty((2, rows * max_size), np.int32),
        np.empty((3, rows * (width // 64 + 1)), _MASKS),
        np.empty(rows, _RUN),
        np.empty(rows, _CANDIDATE),
        np.empty(CHUNK, np.int64),
        np.empty(CHUNK, np.int64),
        np.empty(CHUNK, np.int64),
        np.empty(rows, np.int64),
    )
