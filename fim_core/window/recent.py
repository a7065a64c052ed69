"""The recent baskets: a stream's latest, kept in memory as far back as their budget allows."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pyarrow as pa

from fim_core.baskets import ragged
from fim_core.baskets.arrow import as_arrow
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.dictionary import Dictionary
from fim_core.baskets.hashing import with_customer_keys
from fim_core.baskets.names import find_codes, labels_of
from fim_core.baskets.source import BasketSource, MemorySource
from fim_core.native.arrays import Floats
from fim_core.parsing.periods import Period
from fim_core.window.position import WindowPosition
from fim_core.window.recent_block import RecentBlock

_BLOCK_BASKETS = 1 << 14
# So many blocks fill the budget at least, since they are dropped whole.
_LEAST_BLOCKS = 8
_FEW_NAMES = 10_000
_BYTES_A_NAME = 64


@dataclass(frozen=True, eq=False)
class RecentSnapshot:
    """The recent baskets at one moment. Any number of threads may read it."""

    blocks: tuple[RecentBlock, ...]
    window_blocks: tuple[RecentBlock, ...]
    """The last of them, which reach back to the horizon. Only periods read the others."""
    start: int
    """The sequence number of the first basket that may be used."""
    clock_before: int | None
    """No earlier basket is later than this."""
    names: pa.StringArray
    labels: Mapping[str, str]
    position: WindowPosition
    nbytes: int
    why_short: str | None
    """Why they do not reach back to the horizon, and what to do about it, if they do not."""

    def holds(self, period: Period) -> bool:
        """Whether no basket before these can be in the period."""
        return not self.start or _begins_after(period, self.clock_before)

    def is_long(self, period: Period) -> bool:
        """Whether the period may need more than the blocks of the window."""
        if not 0 < len(self.window_blocks) < len(self.blocks):
            return False
        return not _begins_after(period, self.window_blocks[0].clock_before)

    def sold_in_window(self, items: Collection[str]) -> list[str]:
        """Return those of these distinct items that a basket within the horizon holds."""
        is_sold = np.append(ragged.is_used(self.window().codes, len(self.names)), False)
        return list(compress(items, is_sold[find_codes(self.names, items)]))

    def has_any(self, period: Period, start: int) -> bool:
        """Whether a basket from this sequence number on is in the period."""
        later = (it.times[max(start - it.start, 0) :] for it in self.blocks if it.end > start)
        return any(period.holds(times).any() for times in later)

    def read(self, block: RecentBlock, columns: Collection[str]) -> Baskets:
        return replace(block.read(columns), names=self.names, labels=self.labels)

    def since(self, start: int, columns: Collection[str]) -> Baskets:
        """Return the baskets from this sequence number on, joined."""
        return Baskets.concat(self._parts_since(start, columns))

    def _parts_since(self, start: int, columns: Collection[str]) -> list[Baskets]:
        blocks = [block for block in self.blocks if block.end > start]
        parts = [self.read(block, columns) for block in blocks]
        if blocks:
            parts[0] = parts[0][max(start - blocks[0].start, 0) :]
        return parts

    def window_in_parts(
        self, columns: Collection[str], later: Sequence[Baskets] = (), clock: int | None = None
    ) -> BasketSource:
        """As `window` with no copy, once the `later` baskets have come and set the `clock`."""
        end, columns = self._horizon()[0], {*columns, "times"}
        parts = self._parts_since(end, columns)
        parts += [with_customer_keys(batch).select(*columns) for batch in later]
        position = self.position
        if later:
            position = position._replace(end=end + sum(map(len, parts)), clock=clock)
        for at, part in enumerate(parts):
            end += len(part)
            parts[at] = replace(part, weights=position.weights(part, end))
        return MemorySource(*parts)

    def window(self, columns: Collection[str] = ("times",)) -> Baskets:
        """Return the baskets within the horizon, with their decayed weights."""
        baskets = self.since(self._horizon()[0], {*columns, "times"})
        return replace(baskets, weights=self.position.weights(baskets, self.position.end))

    @property
    def unread_weight(self) -> float:
        """At least the weight of the baskets before those of `window`."""
        return float(self.position.weight_before(*self._horizon()))

    def weighted_blocks(self) -> Iterator[tuple[RecentBlock, Floats]]:
        """Yield all that may be used, with their weights. One beyond the horizon has none."""
        horizon, _ = self._horizon()
        for block in (it.since(self.start) for it in self.blocks if it.end > self.start):
            weights = np.empty(0)
            if block.end > horizon:
                weights = self.position.weights(block.baskets, block.end)
                weights[: max(horizon - block.start, 0)] = 0
            yield block, weights

    def _horizon(self) -> tuple[int, int | None]:
        """Find it to the basket, so that it does not depend on how the stream was batched."""
        if not self.window_blocks:
            return self.position.end, self.position.clock
        block = self.window_blocks[0]
        ends, clocks = np.arange(block.start, block.end) + 1, block.clocks()
        beyond = int(np.count_nonzero(self.position.is_beyond_horizon(ends, clocks)))
        return block.start + beyond, int(clocks[beyond - 1]) if beyond else block.clock_before


@dataclass(frozen=True)
class RecentSource(BasketSource):
    """The blocks that may have baskets of a period. Each weighs 1."""

    recent: RecentSnapshot
    period: Period
    columns: Collection[str]

    @property
    def _blocks(self) -> list[RecentBlock]:
        blocks = self.recent.blocks
        # One block at least, so that an empty period still has the labels.
        return [block for block in blocks if self.period.meets(*block.span)] or list(blocks[-1:])

    @property
    def nbytes(self) -> int:
        return sum(block.baskets.codes.nbytes for block in self._blocks)

    @property
    def span(self) -> tuple[int, int] | None:
        times = [time for block in self.recent.blocks for time in block.span]
        return (min(times), max(times)) if times else None

    def chunks(self, chunk_bytes: int) -> Iterator[Baskets]:
        return (self.recent.read(block, self.columns) for block in self._blocks)

    def backwards(self) -> Iterator[Baskets]:
        return (self.recent.read(block, self.columns) for block in reversed(self._blocks))


class RecentBaskets:
    """One thread at a time may change it. When the memory is full, the oldest baskets go."""

    def __init__(self, start: WindowPosition, memory: int) -> None:
        """Begin after the baskets that `start` has."""
        self.position = start
        self._memory = memory
        self._blocks: list[RecentBlock] = []
        self._older = 0
        """So many of the first blocks are beyond the horizon."""
        self._dictionary = Dictionary()
        self._labels: dict[str, str] = {}
        self._names_in_use = 0
        self._has_dropped = False
        self._is_short = False

    @property
    def nbytes(self) -> int:
        names = self._dictionary.names(pa.string())
        held = sum(block.nbytes for block in self._blocks)
        return int(held + names.nbytes + _BYTES_A_NAME * (len(names) + len(self._labels)))

    def append(self, baskets: Baskets) -> None:
        for rows in self._parts(baskets):
            part = self._recoded(baskets[rows])
            self._labels.update(self._labels_in(baskets[rows]))
            self._add(RecentBlock.of(self.position.end, part, self.position.clock))
            self._drop_oldest()

    def prepend(self, baskets: Baskets, clock_before: int | None) -> bool:
        """Add the baskets that came just before those held, and tell whether all had room.

        They must be beyond the horizon, and no basket before them later than `clock_before`.
        """
        assert baskets.times is not None
        for rows in reversed(self._parts(baskets)):
            part = baskets[rows]
            names = ragged.drop_unused(part.codes, part.names)[1]
            new_names = int(np.count_nonzero(self._dictionary.find(names) < 0))
            needed = 2 * (part.nbytes + _BYTES_A_NAME * new_names) + names.nbytes
            if self._has_dropped or self.nbytes + needed > self._memory:
                return False
            end = self._blocks[0].start if self._blocks else self.position.end
            clock = int(baskets.times[: rows.start].max(initial=clock_before or 0))
            self._blocks.insert(0, RecentBlock.of(end - len(part), self._recoded(part), clock))
            self._older += 1
            for item, label in self._labels_in(part).items():
                self._labels.setdefault(item, label)
        return True

    def drop_expired(self, start: int) -> None:
        """Drop the blocks beyond the horizon that begin before this sequence number."""
        while self._older and self._blocks[0].start < start:
            del self._blocks[0]
            self._older, self._has_dropped = self._older - 1, True

    def snapshot(self) -> RecentSnapshot:
        why_short = None
        if self._is_short:
            why_short = (
                f"the window reaches back beyond the {self.position.end - self._blocks[0].start:,} "
                "baskets that fit in memory: raise `recent_memory=`, or shorten the window"
            )
        blocks, names = tuple(self._blocks), self._dictionary.names(pa.string())
        return RecentSnapshot(
            blocks,
            blocks[self._older :],
            blocks[0].start if blocks else self.position.end,
            blocks[0].clock_before if blocks else self.position.clock,
            names,
            self._labels,
            self.position,
            self.nbytes,
            why_short,
        )

    def _parts(self, baskets: Baskets) -> list[slice]:
        share = self._memory / _LEAST_BLOCKS / max(baskets.nbytes, 1)
        step = max(1, min(_BLOCK_BASKETS, int(share * len(baskets))))
        return [slice(start, start + step) for start in range(0, len(baskets), step)]

    def _labels_in(self, baskets: Baskets) -> dict[str, str]:
        if not baskets.labels:
            return {}
        return labels_of(ragged.drop_unused(baskets.codes, baskets.names)[1], baskets.labels)

    def _recoded(self, baskets: Baskets) -> Baskets:
        """Return a copy over the shared dictionary. A slice would keep the caller's arrays."""
        copy = baskets.take(np.arange(len(baskets)))
        codes, names = ragged.drop_unused(copy.codes, copy.names)
        codes = ragged.recode(codes, self._dictionary.encode(names))
        times = copy.times
        if times is None:  # Baskets with times and without cannot be joined.
            times = np.full(len(copy), self.position.clock or 0)
        names = self._dictionary.names(pa.string())
        return replace(copy, codes=codes, names=names, times=times, labels={})

    def _add(self, block: RecentBlock) -> None:
        """Join it with the blocks before that are hardly larger, so that small ones stay few."""
        self.position = self.position._replace(end=block.end, clock=block.clock)
        while self._blocks and self._should_join(self._blocks[-1].baskets, block.baskets):
            block = self._blocks.pop().joined(block)
        self._older = min(self._older, len(self._blocks))
        self._blocks.append(block)

    def _should_join(self, earlier: Baskets, later: Baskets) -> bool:
        fits = _LEAST_BLOCKS * (earlier.nbytes + later.nbytes) <= self._memory
        return fits and len(earlier) <= min(2 * len(later), _BLOCK_BASKETS - len(later))

    def _drop_oldest(self) -> None:
        blocks, is_beyond = self._blocks, self.position.is_beyond_horizon
        for block in blocks[self._older : -1]:
            if not is_beyond(block.end, block.clock):
                break
            self._older += 1
        if self._dictionary.size > 2 * max(self._names_in_use, _FEW_NAMES):
            self._forget_unused_names()
        while len(blocks) > 1 and self.nbytes > self._memory:
            del blocks[0]
            self._has_dropped = True
            if self._older:
                self._older -= 1
            else:
                self._is_short = True
            if _BYTES_A_NAME * self._dictionary.size > self._memory / 2:
                self._forget_unused_names()
        if is_beyond(blocks[0].start, blocks[0].clock_before):
            self._is_short = False

    def _forget_unused_names(self) -> None:
        old = self._dictionary.names(pa.string())
        is_used = np.zeros(len(old), np.bool_)
        for block in self._blocks:
            is_used |= ragged.is_used(block.baskets.codes, len(old))
        self._names_in_use = int(np.count_nonzero(is_used))
        if self._names_in_use == len(old):
            return
        self._dictionary, new_codes = Dictionary(), np.zeros(len(old), np.int32)
        new_codes[is_used] = self._dictionary.encode(old.take(as_arrow(is_used.nonzero()[0])))
        names = self._dictionary.names(pa.string())
        for at, block in enumerate(self._blocks):
            codes = ragged.recode(block.baskets.codes, new_codes)
            self._blocks[at] = replace(
                block, baskets=replace(block.baskets, codes=codes, names=names)
            )
        self._labels = labels_of(names, self._labels)


def _begins_after(period: Period, clock: int | None) -> bool:
    return clock is not None and (period.since or 0) > clock
