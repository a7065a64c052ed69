"""Counting given sets in one pass: the second pass of sampling and of SON."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fim_core.baskets import ragged
from fim_core.baskets.arrow import as_arrow
from fim_core.baskets.source import BasketSource
from fim_core.itemsets.counted import CountedSets
from fim_core.mining.blocks import BasketBlock
from fim_core.mining.candidates import CandidateCounter, listed
from fim_core.mining.items import Recoded
from fim_core.mining.job import MiningJob
from fim_core.mining.levels import Level, by_size
from fim_core.mining.settings import MiningSettings
from fim_core.mining.sources import SourceLike, as_source
from fim_core.native.arrays import Int32s, Int64s
from fim_core.native.threads import Threads


class SetCounter:
    """Counts the rows of some matrices, each in dictionary order."""

    def __init__(self, matrices: Sequence[Int32s], threads: Threads) -> None:
        self._matrices = matrices
        self._parts = [
            list(listed(sets, threads.count)) if sets.shape[1] > 1 else [] for sets in matrices
        ]
        self._larger = CandidateCounter([part for parts in self._parts for part in parts], threads)
        self._item_counts = np.zeros(1 + max((s.max(initial=0) for s in matrices), default=0), int)
        self.baskets = 0

    def add(self, block: BasketBlock) -> None:
        starts = block.occurrences.starts
        self.baskets += int(starts[0])  # The ends of baskets come first.
        self._item_counts += np.diff(starts, append=starts[-1])[: len(self._item_counts)]
        self._larger.add(block)

    def add_all(self, blocks: Iterable[Int32s], items: int) -> "SetCounter":
        for codes in blocks:
            self.add(BasketBlock(codes, items, is_last=False))
        return self

    def counts(self) -> list[Int64s]:
        return [
            np.concatenate([part.counts for part in parts], dtype=np.int64)
            if parts
            else self._item_counts[sets[:, 0]]
            for sets, parts in zip(self._matrices, self._parts, strict=True)
        ]


def keep_frequent(job: MiningJob, candidates: list[Int32s], counts: list[Int64s]) -> list[Level]:
    """Record the pass that counted the candidates, and return those that are frequent."""
    levels = [
        Level(*level).at_least(job.min_count) for level in zip(candidates, counts, strict=True)
    ]
    for level in levels:
        job.reserve(len(level.counts), level.size)
    job.record("candidates", sum(map(len, candidates)), sum(len(lv.counts) for lv in levels))
    return levels


def count_itemsets(
    source: SourceLike, itemsets: CountedSets, *, threads: int | None = None, **reading_options: Any
) -> Int64s:
    """Return the number of baskets that hold each row of `itemsets`, in one pass."""
    source = as_source(source, **reading_options)
    return count_in_source(source, itemsets, MiningSettings(threads=threads))[0]


def count_in_source(
    source: BasketSource, itemsets: CountedSets, settings: MiningSettings
) -> tuple[Int64s, int]:
    """Return the count of each row, and the number of baskets."""
    # An item that is in few of the sets is taken to be rare, and so is numbered early.
    _, codes = ragged.gather(itemsets.starts, itemsets.sizes, itemsets.codes)
    uses = np.bincount(codes)
    names = itemsets.names.take(as_arrow(np.argsort(uses)[np.count_nonzero(uses == 0) :]))
    groups = [(rows, sets) for rows, sets in by_size(itemsets, names) if sets.shape[1]]
    counter = SetCounter([sets for _, sets in groups], Threads(settings.threads))
    counter.add_all(Recoded([source], names, settings), len(names))
    counts = np.full(len(itemsets), counter.baskets, np.int64)  # Every basket holds the empty set.
    for (rows, _), found in zip(groups, counter.counts(), strict=True):
        counts[rows] = found
    return counts, counter.baskets
