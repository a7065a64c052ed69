"""For each item, the baskets that hold it."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fim_core.baskets.baskets import Baskets
from fim_core.native.arrays import Int32s, Int64s, kernel, writable

MOST_BASKETS = 1 << 16
"""So that a basket's row takes two bytes."""
_MOST_STAPLES = 16


class InvertedIndex(NamedTuple):
    """The item with the code `items[i]` is in the baskets `rows[starts[i]:starts[i + 1]]`.

    Items and rows ascend.

    >>> baskets = Baskets.from_lists([["tea", "jam"], ["jam"]])
    >>> [part.tolist() for part in InvertedIndex.of(baskets)]
    [[0, 1], [0, 1, 3], [0, 0, 1], [1, 0], [[3], [1]]]
    """

    items: Int32s
    starts: Int32s
    rows: NDArray[np.uint16]
    staples: Int32s
    bitmaps: Int64s
    """For each of the commonest items, a bit for each basket. That is quicker than their rows."""

    @classmethod
    def of(cls, baskets: Baskets) -> Self:
        assert len(baskets) <= MOST_BASKETS
        offsets, codes = writable(baskets.offsets, np.int64), writable(baskets.codes, np.int32)
        items, starts, rows = _invert(offsets, codes, len(baskets.names))
        counts, words = np.diff(starts), words_for(len(baskets))
        common = np.flatnonzero(counts >= words)
        common = common[np.argsort(-counts[common])[:_MOST_STAPLES]]
        is_held = np.zeros((len(common), 64 * words), np.bool_)
        for flags, at in zip(is_held, common, strict=True):
            flags[rows[starts[at] : starts[at + 1]]] = True
        bitmaps = np.packbits(is_held, axis=1, bitorder="little").view("<i8")
        return cls(items, starts, rows, items[common], bitmaps)

    @staticmethod
    def most_bytes(baskets: Baskets) -> int:
        lists = 2 * len(baskets.codes) + 8 * min(len(baskets.codes), len(baskets.names)) + 4
        return lists + _MOST_STAPLES * (4 + 8 * words_for(len(baskets)))


def words_for(baskets: int) -> int:
    return (baskets + 63) // 64


@kernel
def _invert(
    offsets: Int64s, codes: Int32s, names: int
) -> tuple[Int32s, Int32s, NDArray[np.uint16]]:
    places = np.zeros(names, np.int32)
    for code in codes:
        places[np.uint32(code)] += 1
    items = np.flatnonzero(places).astype(np.int32)
    starts = np.zeros(len(items) + 1, np.int32)
    for at, code in enumerate(items):
        starts[at + 1] = starts[at] + places[code]
        places[code] = starts[at]
    rows = np.empty(len(codes), np.uint16)
    for row in range(len(offsets) - 1):
        for at in range(offsets[row], offsets[row + 1]):
            code = np.uint32(codes[np.uint64(at)])
            rows[np.uint32(places[code])] = row
            places[code] += 1
    return items, starts, rows
