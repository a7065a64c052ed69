"""The recent baskets: those within a window's horizon, kept in memory as it moves on."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from fim_core.baskets import ragged
from fim_core.baskets.arrow import as_arrow
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.dictionary import Dictionary
from fim_core.baskets.names import labels_of
from fim_core.errors import TooLargeError
from fim_core.native.arrays import Floats
from fim_core.parsing.periods import Period
from fim_core.window.position import WindowPosition
from fim_core.window.recent_block import Block
from fim_core.window.weighted import WeightedBaskets, exact_sum

_BLOCK_BASKETS = 1 << 14
# So many blocks fill the budget at least, since they are dropped whole.
_LEAST_BLOCKS = 8
_FEW_NAMES = 10_000
_BYTES_A_NAME = 64


@dataclass(frozen=True, eq=False)
class RecentSnapshot:
    """The recent baskets at one moment. Any number of threads may read it."""

    blocks: tuple[Block, ...]
    names: pa.StringArray
    labels: Mapping[str, str]
    position: WindowPosition
    nbytes: int
    why_short: str | None
    """Why they do not reach back to the horizon, and what to do about it, if they do not."""

    @property
    def start(self) -> int:
        return self.blocks[0].start if self.blocks else self.position.end

    def holds(self, period: Period) -> bool:
        """Whether no basket before these can be in the period."""
        before = self.blocks[0].clock_before if self.blocks else self.position.clock
        return not self.start or (before is not None and (period.since or 0) > before)

    def has_any(self, period: Period, start: int) -> bool:
        """Whether a basket from this sequence number on is in the period."""
        later = (it.baskets[max(start - it.start, 0) :] for it in self.blocks if it.end > start)
        return any(it.times is not None and period.holds(it.times).any() for it in later)

    def baskets(self, start: int = 0, with_values: bool = False) -> Baskets:
        """Return those from this sequence number on, joined."""
        blocks = [block for block in self.blocks if block.end > start]
        parts = [
            replace(block.with_values() if with_values else block.baskets, names=self.names)
            for block in blocks
        ]
        if blocks:
            parts[0] = parts[0][max(start - blocks[0].start, 0) :]
        return replace(Baskets.concat(parts), labels=self.labels)

    def weighted(self, with_values: bool = False) -> WeightedBaskets:
        """Return the horizon's baskets with their decayed weights."""
        if self.why_short:
            raise TooLargeError(self.why_short)
        start, clock = self._horizon()
        baskets = self.baskets(start, with_values)
        weights = self.position.weights(baskets, self.position.end)
        unread = float(self.position.weight_before(start, clock))
        return WeightedBaskets(baskets, weights, exact_sum(weights) + unread, unread)

    def block_weights(self) -> tuple[Floats, float]:
        """Return a weight for each basket of the blocks, and a bound on that of the older ones.

        Those beyond the horizon weigh 0.
        """
        start, clock = self._horizon()
        parts = (self.position.weights(block.baskets, block.end) for block in self.blocks)
        weights = np.concatenate([np.empty(0), *parts])
        weights[: start - self.start] = 0
        return weights, float(self.position.weight_before(start, clock))

    def _horizon(self) -> tuple[int, int | None]:
        """Find it to the basket, so that it does not depend on how the stream was batched."""
        if not self.blocks:
            return self.start, self.position.clock
        block, clocks = self.blocks[0], self.blocks[0].clocks()
        ends = np.arange(block.start, block.end) + 1
        beyond = int(np.count_nonzero(self.position.is_beyond_horizon(ends, clocks)))
        return block.start + beyond, int(clocks[beyond - 1]) if beyond else block.clock_before


class RecentBaskets:
    """One thread at a time may append. It holds the latest part of a horizon that is too large."""

    def __init__(self, start: WindowPosition, memory: int, setting: str = "recent_memory") -> None:
        """Begin after the baskets that `start` has. `setting` is the user's name for `memory`."""
        self.position = start
        self._memory = memory
        self._setting = setting
        self._blocks: list[Block] = []
        self._dictionary = Dictionary()
        self._labels: dict[str, str] = {}
        self._names_in_use = 0
        self._has_outgrown = False

    @property
    def nbytes(self) -> int:
        names = self._dictionary.names(pa.string())
        held = sum(block.nbytes for block in self._blocks)
        return int(held + names.nbytes + _BYTES_A_NAME * (len(names) + len(self._labels)))

    def append(self, baskets: Baskets) -> None:
        for part in self._parts(replace(baskets, ids=None)):
            codes, names = ragged.drop_unused(part.codes, part.names)
            self._labels.update(labels_of(names, part.labels))
            codes = ragged.recode(codes, self._dictionary.encode(names))
            part = replace(part, codes=codes, names=self._dictionary.names(pa.string()), labels={})
            if part.times is None:  # Baskets with times and without cannot be joined.
                part = replace(part, times=np.full(len(part), self.position.clock or 0))
            else:  # A slice would keep all of the caller's array.
                segments = {name: it[np.arange(len(it))] for name, it in part.segments.items()}
                part = replace(part, times=part.times.copy(), segments=segments)
            self._add(Block.of(self.position.end, part, self.position.clock))
            self._drop_oldest()

    def cut(self) -> RecentSnapshot:
        why_short = None
        if self._has_outgrown:
            held = self.position.end - (self._blocks[0].start if self._blocks else 0)
            why_short = (
                f"the window reaches back beyond the {held:,} baskets that fit in memory: "
                f"raise {self._setting}, or shorten the window"
            )
        names = self._dictionary.names(pa.string())
        return RecentSnapshot(
            tuple(self._blocks), names, self._labels, self.position, self.nbytes, why_short
        )

    def _parts(self, baskets: Baskets) -> Iterator[Baskets]:
        share = self._memory / _LEAST_BLOCKS / max(baskets.nbytes, 1)
        step = max(1, min(_BLOCK_BASKETS, int(share * len(baskets))))
        return (baskets[start : start + step] for start in range(0, len(baskets), step))

    def _add(self, block: Block) -> None:
        """Join it with the blocks before that are hardly larger, so that small ones stay few."""
        self.position = self.position._replace(end=block.end, clock=block.clock)
        while self._blocks and self._should_join(self._blocks[-1].baskets, block.baskets):
            last = self._blocks.pop()
            both = [replace(last.with_values(), names=block.baskets.names), block.with_values()]
            block = Block.of(last.start, Baskets.concat(both), last.clock_before)
        self._blocks.append(block)

    def _should_join(self, earlier: Baskets, later: Baskets) -> bool:
        fits = _LEAST_BLOCKS * (earlier.nbytes + later.nbytes) <= self._memory
        return fits and len(earlier) <= min(2 * len(later), _BLOCK_BASKETS - len(later))

    def _drop_oldest(self) -> None:
        blocks, is_beyond = self._blocks, self.position.is_beyond_horizon
        while len(blocks) > 1 and is_beyond(blocks[0].end, blocks[0].clock):
            del blocks[0]
        if self._dictionary.size > 2 * max(self._names_in_use, _FEW_NAMES):
            self._forget_unused_names()
        while len(blocks) > 1 and self.nbytes > self._memory:
            del blocks[0]
            self._has_outgrown = True
            if _BYTES_A_NAME * self._dictionary.size > self._memory / 2:
                self._forget_unused_names()
        if is_beyond(blocks[0].start, blocks[0].clock_before):
            self._has_outgrown = False

    def _forget_unused_names(self) -> None:
        old, self._dictionary = self._dictionary.names(pa.string()), Dictionary()
        is_used = np.zeros(len(old), np.bool_)
        for block in self._blocks:
            is_used[block.baskets.codes] = True
        new_codes = np.zeros(len(old), np.int32)
        new_codes[is_used] = self._dictionary.encode(old.take(as_arrow(is_used.nonzero()[0])))
        names = self._dictionary.names(pa.string())
        for at, block in enumerate(self._blocks):
            codes = ragged.recode(block.baskets.codes, new_codes)
            self._blocks[at] = replace(
                block, baskets=replace(block.baskets, codes=codes, names=names)
            )
        self._labels, self._names_in_use = labels_of(names, self._labels), len(names)
