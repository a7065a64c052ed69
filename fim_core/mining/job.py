"""One run of an out-of-core miner: its settings, its baskets and the record of its passes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fim_core.baskets.arrow import as_arrow
from fim_core.baskets.source import BasketSource
from fim_core.errors import TooLargeError
from fim_core.itemsets.itemsets import Itemsets
from fim_core.itemsets.report import MiningPass, MiningReport
from fim_core.mining.bernoulli_sample import BernoulliSample
from fim_core.mining.blocks import BasketBlock, CodedBaskets
from fim_core.mining.fitting import fitting_count
from fim_core.mining.items import FirstPass, ItemCounts, Recoded
from fim_core.mining.levels import Level, result_bytes, to_itemsets
from fim_core.mining.settings import MiningSettings, Progress
from fim_core.native.arrays import Int32s
from fim_core.native.threads import Threads

_CHUNKS_A_BLOCK = 2


class BlockCounter(Protocol):
    """Counts something in each block of a pass."""

    def add(self, block: BasketBlock) -> None: ...


class MiningJob:
    """After `count_items`, the frequent items are numbered from the rarest up.

    A set is then counted among the baskets of its first item, which are the fewest.
    """

    def __init__(
        self,
        source: BasketSource,
        settings: MiningSettings,
        algorithm: str,
        progress: Progress,
        first_pass: FirstPass,
    ) -> None:
        self.source, self.settings, self.algorithm = source, settings, algorithm
        self.threads, self.progress = Threads(settings.threads), progress
        self.passes: list[MiningPass] = []
        self.notes: list[str] = []
        self.exact = True
        self.total = 0
        """The number of baskets."""
        self.min_count = 1
        """The threshold for the size that is being counted."""
        self.min_counts: dict[int, int] = {}
        """The threshold of each size that was made to fit `sets_per_size`."""
        self.sample: BernoulliSample | None = None
        self._sets_per_size = settings.sets_per_size
        self._first_pass: FirstPass | None = first_pass
        self.release()

    def count_items(self, also: Callable[[Int32s, int], object] | None = None) -> Level:
        """Make the first pass, unless it is made. `also` gets each block and the items so far."""
        if first_pass := self._first_pass:
            seen, stage = first_pass.seen, self.stage("items")
            for codes in first_pass:
                if also:
                    also(codes, len(seen))
                self.progress(stage, seen.baskets, None)
            self.choose_items(seen, first_pass.store)
            new_codes = np.full(len(seen), -1, np.int32)
            new_codes[self.first_numbers] = np.arange(len(self.names))
            self.baskets.renumber(new_codes)
            self.record("items and buckets" if also else "items", len(seen), len(self.names))
        return self.items

    def choose_items(self, seen: ItemCounts, blocks: Iterable[Int32s] | None = None) -> None:
        """Set the threshold, and keep the items that reach it."""
        self._first_pass = None
        self.total, self.labels, self.sample = seen.baskets, seen.labels, seen.sample
        self.min_count = self.settings.threshold(seen.baskets)
        self._raise_threshold(1, [seen.counts])
        frequent = np.flatnonzero(seen.counts >= self.min_count)
        self.first_numbers = frequent[np.argsort(seen.counts[frequent], kind="stable")]
        self.names = seen.names.take(as_arrow(self.first_numbers))
        singles = np.arange(len(frequent), dtype=np.int32).reshape(-1, 1)
        self.items = Level(singles, seen.counts[self.first_numbers])
        self._use(self.read_again() if blocks is None else blocks)

    def read_again(self) -> Recoded:
        """Return the baskets from the source, with all the frequent items."""
        return Recoded([self.source], self.names, self.settings)

    @property
    def coded_bytes(self) -> int:
        """The size of all baskets, with their frequent items alone."""
        return 4 * int(self.items.counts.sum()) + 8 * self.total

    def _use(self, blocks: Iterable[Int32s]) -> None:
        block_bytes = _CHUNKS_A_BLOCK * self.settings.chunk_bytes
        self.baskets = CodedBaskets(blocks, self.settings.memory // 8, block_bytes, self.threads)

    def on_sample(self, blocks: Iterable[Int32s], min_count: int) -> MiningJob:
        """Return a job with the same items on some of the baskets, whose passes do not count."""
        job = copy(self)
        job.passes, job.min_count, job.progress = self.passes.copy(), min_count, lambda *_: None
        job._sets_per_size = None  # A sample's own thresholds would say nothing of the whole.
        job._use(blocks)
        return job

    def with_settings(self, settings: MiningSettings, algorithm: str) -> MiningJob:
        """Return a job with other settings, which shares this one's pending first pass."""
        assert self._first_pass
        job = MiningJob(self.source, settings, algorithm, self.progress, self._first_pass)
        job.passes, job.notes = self.passes, self.notes
        return job

    def absorb(self, other: MiningJob) -> None:
        """Merge the outcome of a job from `with_settings` into this one's report."""
        self.algorithm, self.total, self.min_count = other.algorithm, other.total, other.min_count
        self.exact &= other.exact
        self.sample = self.sample or other.sample

    def scan(self, purpose: str, *counters: BlockCounter) -> None:
        """Make a pass."""
        for codes, following in pairwise(chain(self.read(purpose), [None])):
            assert codes is not None
            block = BasketBlock(codes, len(self.names), is_last=following is None)
            for counter in counters:
                counter.add(block)

    def read(self, purpose: str) -> Iterator[Int32s]:
        """Yield the blocks of a pass, and tell of its progress."""
        stage, done = self.stage(purpose), 0
        for codes in self.baskets:
            self.progress(stage, done, self.total)
            yield codes
            done += int(np.count_nonzero(codes < 0))
        self.progress(stage, self.total, self.total)

    def stage(self, purpose: str) -> str:
        return f"Pass {len(self.passes) + 1}: {purpose}"

    def record(self, purpose: str, candidates: int, frequent: int) -> None:
        self.passes.append(MiningPass(purpose, int(candidates), int(frequent)))

    def make_room(self, size: int, found: list[Level], counts: list[NDArray[Any]]) -> None:
        """Make room for the frequent among `counts`, beside the sets of this size found so far.

        With `sets_per_size`, that may raise `min_count` and drop sets from `found`.
        """
        if self._sets_per_size:
            self._raise_threshold(size, [*(level.counts for level in found), *counts])
            found[:] = [level.at_least(self.min_count) for level in found]
        else:
            frequent = sum(int(np.count_nonzero(part >= self.min_count)) for part in counts)
            self.reserve(frequent, size)

    def _raise_threshold(self, size: int, counts: list[NDArray[Any]]) -> None:
        if self._sets_per_size:
            self.min_count = fitting_count(counts, self.min_count, self._sets_per_size)
            self.min_counts[size] = self.min_count

    def reserve(self, sets: int, size: int) -> None:
        """Make room in the result for so many more sets, or refuse."""
        self._result_bytes += result_bytes(sets, size)
        self._result_sets += sets
        if self._result_bytes > self.settings.memory or self._result_sets > self.settings.most_sets:
            raise TooLargeError.for_result(self.settings.memory)

    def release(self) -> None:
        """Forget the sets that room was made for."""
        self._result_bytes = self._result_sets = 0

    def hand_over(self, algorithm: str, note: str) -> None:
        """Start again from the frequent items, with another algorithm."""
        self.algorithm = algorithm
        self.release()
        self.notes.append(note)

    def result(self, levels: list[Level]) -> Itemsets:
        found = to_itemsets(levels, self.names, self.total)
        return replace(found, max_size=self.settings.max_size, labels=self.labels)

    def report(self) -> MiningReport:
        asked = self.settings.threshold(self.total) if self.min_counts else self.min_count
        about = self.algorithm, asked, self.total
        notes = tuple(dict.fromkeys(self.notes))
        return MiningReport(*about, tuple(self.passes), notes, self.exact)
