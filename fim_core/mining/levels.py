"""Sets of one size, as a matrix: what passes from one step of a miner to the next."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fim_core.baskets import ragged
from fim_core.baskets.names import codes_among
from fim_core.itemsets.counted import CountedSets
from fim_core.itemsets.itemsets import Itemsets
from fim_core.native.arrays import Int32s, Int64s


class Level(NamedTuple):
    """A row of `sets` is a set. Out of core, its items ascend, and rows are in dictionary order."""

    sets: Int32s
    counts: Int64s

    @property
    def size(self) -> int:
        return int(self.sets.shape[1])

    def at_least(self, min_count: int) -> "Level":
        frequent = self.counts >= min_count
        return Level(self.sets[frequent], self.counts[frequent])


def result_bytes(sets: int, size: int) -> int:
    """Return what so many sets of one size take, as a level and then in the result."""
    return sets * (8 * size + 28)


def join(parts: list[Level]) -> Level:
    """Return one level, from its parts in order."""
    if len(parts) == 1:
        return parts[0]
    return Level(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def dictionary_order(sets: Int32s) -> Int64s:
    narrow = sets.astype(np.min_scalar_type(sets.max(initial=0)))  # 16 bits sort by radix.
    return np.lexsort(narrow.T[::-1])


def union(*parts: Int32s) -> Int32s:
    """Return the distinct rows of these matrices, in dictionary order."""
    sets = np.concatenate(parts)
    sets = sets[dictionary_order(sets)]
    is_new = np.ones(len(sets), np.bool_)
    is_new[1:] = (sets[1:] != sets[:-1]).any(axis=1)
    return sets[is_new]


def by_size(found: CountedSets, names: pa.StringArray) -> Iterator[tuple[Int64s, Int32s]]:
    """For each size, yield the rows of `found` and their sets, numbered as in `names`."""
    numbers = codes_among(found.names, names)
    for size in np.flatnonzero(np.bincount(found.sizes)):
        rows = np.flatnonzero(found.sizes == size)
        offsets, codes = ragged.gather(found.starts[rows], found.sizes[rows], found.codes)
        ragged.sort_runs(offsets, ragged.recode(codes, numbers, codes))
        sets = codes.reshape(len(rows), size)
        order = dictionary_order(sets) if size else np.arange(len(rows))
        yield rows[order], sets[order]


def to_itemsets(levels: list[Level], names: pa.StringArray, weight: int) -> Itemsets:
    sizes = np.concatenate([np.full(len(level.counts), level.size, np.int32) for level in levels])
    codes = np.concatenate([level.sets.ravel() for level in levels])
    counts = np.concatenate([level.counts for level in levels])
    return Itemsets(ragged.offsets_of(sizes)[:-1], sizes, codes, names, counts, counts, weight)
