"""A-Priori's candidates: the sets one item larger than a level, whose subsets are all in it."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from fim_core.itemsets.index import random_hashes
from fim_core.mining.candidates import CandidateSets
from fim_core.mining.job import MiningJob
from fim_core.native.arrays import Bools, Int32s, Int64s
from fim_core.native.intrinsics import choose, inlined, lean_kernel, prefetch
from fim_core.native.pointers import pointer

_WORK_WORTH_A_THREAD = 1 << 17
_MOST_A_PART = 1 << 30


class Extensions:
    """Joins two sets that differ only in their last item, and prunes by the other subsets.

    A subset is looked up by its hash alone: one wrong answer in a billion only adds a candidate.
    """

    def __init__(self, job: MiningJob, sets: Int32s) -> None:
        self._job, self._sets = job, sets
        self._keys = random_hashes(len(job.names), 0).view(np.int64)
        self._marks = np.zeros(1 << (2 * len(sets)).bit_length(), np.int32)
        self._joins, self._work = totals = np.empty((2, len(sets) + 1), np.int64)
        self.items: Bools = np.zeros(len(job.names), np.bool_)
        """Which items can be in a candidate."""
        _index(sets, self._keys, job.items.counts, self._marks, totals, self.items)

    def batches(self) -> Iterator[list[CandidateSets]]:
        """Yield the candidates in order, as many at a time as can be counted in one pass."""
        threads, room = self._job.threads, self._job.settings.most_candidates
        spans = self._spans(min(_MOST_A_PART, max(1, room // (4 * threads.count))))
        batch: list[CandidateSets] = []
        held = 0
        while spans:
            # Only joins are known beforehand, and most of them are often pruned.
            start = self._joins[spans[0][0]]
            fitting = sum(held + self._joins[stop] - start <= room for _, stop in spans)
            if batch and not fitting:
                yield batch
                batch, held = [], 0
                continue
            for part in threads.map(self._generate, spans[: max(1, fitting)]):
                if len(part.lasts):
                    batch.append(part)
                    held += len(part.lasts)
            spans = spans[max(1, fitting) :]
        if batch:
            yield batch

    def _spans(self, most_joins: int) -> list[tuple[int, int]]:
        """Split the rows into spans of equal work, with a bounded number of joins each."""
        work = int(self._work[-1])
        parts = min(2 * self._job.threads.count, work // _WORK_WORTH_A_THREAD)
        by_work = np.searchsorted(self._work, [work * part // parts for part in range(1, parts)])
        by_joins = np.searchsorted(self._joins, np.arange(0, self._joins[-1], most_joins))
        return list(pairwise(sorted({0, len(self._sets), *by_work.tolist(), *by_joins.tolist()})))

    def _generate(self, span: tuple[int, int]) -> CandidateSets:
        start, stop = span
        offsets = np.zeros(stop - start + 1, np.int32)
        lasts = np.empty(self._joins[stop] - self._joins[start], np.int32)
        _generate(self._sets, self._keys, self._marks, self._joins, start, offsets, lasts)
        lasts = lasts[: offsets[-1]].copy()
        return CandidateSets(self._sets[start:stop], offsets, lasts, np.zeros(len(lasts), np.int32))


@inlined
def _mark(hashed: int) -> int:
    return np.int32(hashed | 1)  # type: ignore[return-value]


@inlined
def _slot(marks: Int32s, mask: int, hashed: int) -> int:
    """Return the slot that holds the hash's mark, or else the empty one where it belongs."""
    slot = hashed >> 32 & mask
    while (marks[slot] != _mark(hashed)) & (marks[slot] != 0):
        slot = (slot + 1) & mask
    return slot


@lean_kernel
def _index(
    sets: Int32s, keys: Int64s, item_counts: Int64s, marks: Int32s, totals: Int64s, used: Bools
) -> None:
    """Hash each set, and add up, row by row, the joins and the work of counting them."""
    rows, size = sets.shape
    items, key, table = pointer(sets), pointer(keys), pointer(marks)
    joins, work = pointer(totals[0]), pointer(totals[1])
    later = joins[0] = work[0] = 0
    for row in range(rows - 1, -1, -1):
        at = row * size
        below = at + size * (row + 1 < rows)
        hashed, differs = key[items[at + size - 1]], np.int64(below == at)
        used[np.uint32(items[at + size - 1])] = True
        for place in range(size - 1):
            hashed += key[items[at + place]]
            differs |= items[at + place] ^ items[below + place]
            used[np.uint32(items[at + place])] = True
        later = choose(differs, 0, later + 1)
        joins[row + 1], work[row + 1] = later, hashed
    first = -1
    for row in range(rows):
        prefetch(table, work[min(row + 16, rows)] >> 32 & len(marks) - 1)
        later, hashed, baskets = joins[row + 1], work[row + 1], item_counts[items[row * size]]
        table[_slot(table, len(marks) - 1, hashed)] = _mark(hashed)
        joins[row + 1] += joins[row]
        work[row + 1] = work[row] + later * (8 * size + (baskets >> 6))
        if (later > 0) & (items[row * size] != first):
            first = items[row * size]
            work[row + 1] += 8 * baskets


@lean_kernel
def _generate(
    sets: Int32s,
    keys: Int64s,
    marks: Int32s,
    joins: Int64s,
    start: int,
    offsets: Int32s,
    lasts: Int32s,
) -> None:
    size = sets.shape[1]
    items, key, table = pointer(sets), pointer(keys), pointer(marks)
    written = 0
    for row in range(start, start + len(offsets) - 1):
        later = joins[row + 1] - joins[row]
        if later:
            hashed = 0
            for at in range(row * size, (row + 1) * size):
                hashed += key[items[at]]
            for sibling in range(row + 1, row + 1 + later):
                last = items[sibling * size + size - 1]
                for at in range(row * size, (row + 1) * size - 1):
                    subset = hashed + key[last] - key[items[at]]
                    if table[_slot(table, len(marks) - 1, subset)] == 0:
                        break
                else:
                    lasts[written] = last
                    written += 1
        offsets[row - start + 1] = written
