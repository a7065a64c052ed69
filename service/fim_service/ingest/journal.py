"""Appending to the journal: the one atomic step, after which a basket exists."""

import asyncio
import dataclasses
import logging
import time
from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.names import labels_of
from fim_core.baskets.provenance import Provenance
from fim_core.io.messages.batch import TOO_MANY_SEGMENTS, Batch
from fim_core.io.messages.groups import to_baskets
from fim_core.io.segments import SegmentNames
from fim_core.limits import MAX_SEGMENTS
from fim_core.native.arrays import Bools
from fim_service.ingest.clock import is_absurd, replace_future_times
from fim_service.ingest.deduplicator import Deduplicator
from fim_service.ingest.grouping import Grouped, Grouping
from fim_service.runtime.outages import UnavailableError
from fim_service.runtime.tasks import Watermark
from fim_service.runtime.timings import Timings
from fim_service.store.base import Write
from fim_service.store.claim import Claim
from fim_service.store.groups import POSTS, TOPIC
from fim_service.store.records import (
    DEAD_LETTERS,
    DEAD_LETTERS_KEPT,
    DeadLetter,
    Entry,
    Head,
    Offset,
    Start,
)

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.1
_MOST_UNCOUNTED_BYTES = 64 << 20


class TopicPosition(NamedTuple):
    topic: str | None
    offsets: dict[int, Offset]


@dataclass(frozen=True)
class Arrival:
    """What some requests or one poll brought."""

    batch: Batch = field(default_factory=Batch)
    stamps: Sequence[int] = ()
    """When each of the batch's lines was sent."""
    dead_letters: Sequence[DeadLetter] = ()
    position: TopicPosition | None = None
    """Where the topic goes on after this arrival. POSTs have none."""
    start: Start | None = None


class Receipt(NamedTuple):
    is_new: Bools
    """For each of the batch's baskets."""
    late: list[int]
    """Which of its lines came after their order had closed."""
    end: int
    """A view of this many baskets shows the arrival, but for its lines in open groups."""


class UncountedBatches:
    """A cache of the latest durable batches, so that the counter need not read them back."""

    def __init__(self, most_bytes: int = _MOST_UNCOUNTED_BYTES) -> None:
        self._room = most_bytes
        self._batches: dict[int, tuple[Baskets, int]] = {}

    def add(self, start: int, baskets: Baskets, nbytes: int) -> None:
        if nbytes <= self._room:
            self._batches[start] = baskets, nbytes
            self._room -= nbytes

    def take(self, start: int, stop: int) -> list[Baskets]:
        """Return the batches from `start` that begin before `stop`, up to the first gap."""
        taken = []
        for first in [first for first in self._batches if first < stop]:
            if first > start:
                break
            baskets, nbytes = self._batches.pop(first)
            self._room += nbytes
            if first == start:
                taken.append(baskets)
                start += len(baskets)
        return taken


class Journal:
    """Commits arrivals one at a time, in the order they came."""

    def __init__(
        self,
        claim: Claim,
        head: Head,
        deduplicator: Deduplicator,
        grouping: Grouping,
        timings: Timings,
    ) -> None:
        self.head = head
        self.deduplicator = deduplicator
        self.grouping = grouping
        deduplicator.shared_ids.counts = dict(head.shared_ids)
        self.timings = timings
        self.appended = Watermark(head.end)
        self.uncounted = UncountedBatches()
        self.settled = asyncio.Lock()
        """While this is held, `head`, `deduplicator` and `grouping` agree with the store."""
        self._claim = claim
        self._waiting: deque[tuple[Arrival, asyncio.Future[Receipt]]] = deque()
        self._has_work = asyncio.Event()
        self._is_closed = False

    def append(self, arrival: Arrival) -> asyncio.Future[Receipt]:
        """Queue `arrival`. The future is done once the arrival is durable."""
        if self._is_closed:
            raise UnavailableError("This worker is handing the stream over")
        receipt: asyncio.Future[Receipt] = asyncio.Future()
        self._waiting.append((arrival, receipt))
        self._has_work.set()
        return receipt

    @property
    def queued(self) -> int:
        """The baskets and lines that wait to be written."""
        return sum(len(it.batch.baskets) + len(it.batch.lines) for it, _ in self._waiting)

    def close(self) -> None:
        """Take no more arrivals, and let `run` return once the queued ones are written."""
        self._is_closed = True
        self._has_work.set()

    async def run(self) -> None:
        try:
            while self._waiting or not self._is_closed:
                await self._has_work.wait()
                self._has_work.clear()
                while self._waiting:
                    async with self.settled:
                        with self.timings.step("append"):
                            receipt = await self._commit(self._waiting[0][0])
                    if not (future := self._waiting.popleft()[1]).done():
                        future.set_result(receipt)
        finally:
            self._is_closed = True
            for _, future in self._waiting:
                if not future.done():
                    future.set_exception(
                        UnavailableError("This worker lost the stream before it could confirm")
                    )

    async def close_idle_groups(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            async with self.settled:  # No time passes for a group while the store takes no lines.
                is_due = self.grouping.tick()
            if is_due:
                await self.append(Arrival())

    async def _commit(self, arrival: Arrival) -> Receipt:
        # Memory runs ahead of the store here. That is safe: the write succeeds or the term ends.
        batch, names = arrival.batch, SegmentNames(self.head.segments)
        is_new = self.deduplicator.admit_baskets(batch.baskets, batch.provenance)
        baskets, provenance = _new(batch.baskets, batch.provenance, is_new, names)
        source = TOPIC if arrival.position else POSTS
        grouped = self.grouping.take(batch.lines, arrival.stamps, source, self.deduplicator.has_ids)
        if grouped.baskets:
            closed = to_baskets(grouped.baskets, names)
            marks = Provenance.of_marks(np.array([order.time for order in grouped.baskets]))
            closed, marks = _new(
                closed, marks, self.deduplicator.admit_baskets(closed, marks), names
            )
            baskets = Baskets.concat([baskets, closed])
            provenance = Provenance.concat([provenance, marks])
        dead_letters = [*arrival.dead_letters, *grouped.dead_letters]
        head = _after(self.head, arrival, grouped, names)
        head = replace(
            head,
            duplicates=head.duplicates + len(is_new) + len(grouped.baskets) - len(baskets),
            open_groups=len(self.grouping.open.by_key),
            shared_ids=dict(self.deduplicator.shared_ids.counts),
            dead_letters=head.dead_letters + len(dead_letters),
        )
        entries, groups = {}, self.grouping.open.take_changes()
        if len(baskets):
            head, entries[self.head.end], baskets, latest = _make_entry(head, baskets, provenance)
            self.deduplicator.ids.date(latest)
        letters = [letter.to_bytes() for letter in dead_letters[-DEAD_LETTERS_KEPT:]]
        await self._claim.write(
            Write(
                append=entries,
                delete=groups.delete,
                put=head.keyed(),
                push={DEAD_LETTERS: letters, **groups.push},
                keep_last={DEAD_LETTERS: DEAD_LETTERS_KEPT} if letters else {},
            )
        )
        for start, entry in entries.items():
            self.uncounted.add(start, baskets, len(entry))
        self.head = head
        self.appended.advance(head.end)
        return Receipt(is_new, grouped.late, head.end)


def _new(
    baskets: Baskets, provenance: Provenance, is_new: Bools, names: SegmentNames
) -> tuple[Baskets, Provenance]:
    """Return the new baskets, with only the columns that the stream keeps."""
    baskets = baskets.select("times", "ids", "labels", "segments", "values")
    if not is_new.all():
        baskets, provenance = baskets.take(is_new), provenance[is_new]
    return dataclasses.replace(baskets, segments=names.admit_all(baskets.segments)), provenance


def _after(head: Head, arrival: Arrival, grouped: Grouped, names: SegmentNames) -> Head:
    if arrival.position:
        head = replace(head, topic=arrival.position.topic, offsets=arrival.position.offsets)
    tally = Counter(head.tally) + arrival.batch.tally + Counter(grouped.tally)
    tally += Counter({TOO_MANY_SEGMENTS: names.refused})
    if TOO_MANY_SEGMENTS in tally.keys() - head.tally.keys():
        log.warning(
            "The stream has %d segments, which is the limit: baskets lose any other", MAX_SEGMENTS
        )
    return replace(
        head,
        start=arrival.start or head.start,
        tally=dict(tally),
        segments=names.names,
        late_lines=head.late_lines + len(grouped.late),
        groups_closed_early=head.groups_closed_early + grouped.closed_early,
    )


def _make_entry(
    head: Head, baskets: Baskets, provenance: Provenance
) -> tuple[Head, bytes, Baskets, int]:
    """Return the head after the next entry, the entry, its baskets, and their latest time."""
    assert baskets.times is not None
    now = time.time()
    now_ms = int(now * 1000)
    absurd_at = now_ms if is_absurd(int(baskets.times[-1]), now_ms) else None
    future_times = replace_future_times(baskets.times, head.clock, now_ms, head.absurd_at)
    end, latest = head.end + len(baskets), int(baskets.times.max())
    packed, imports = provenance.pack(baskets.times), provenance.imports(now)
    entry = Entry(head.end, end, now, baskets.to_bytes(), {}, packed, imports).to_bytes()
    head = replace(
        head,
        end=end,
        bytes_appended=head.bytes_appended + len(entry),
        clock=max(head.clock or 0, latest),
        appended_at=now,
        future_times=head.future_times + future_times,
        absurd_at=absurd_at,
    )
    stored = dataclasses.replace(baskets, labels=labels_of(baskets.names, baskets.labels))
    return head, entry, stored, latest
