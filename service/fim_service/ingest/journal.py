"""Appending to the journal: the one atomic step, after which a basket exists."""

import asyncio
import dataclasses
import logging
import time
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.names import labels_of
from fim_core.messages.batches import TOO_MANY_SEGMENTS, to_baskets
from fim_core.messages.messages import Message
from fim_core.messages.segment_names import SegmentNames
from fim_service.ingest.clock import is_absurd, replace_future_times
from fim_service.ingest.deduplicator import Deduplicator
from fim_service.ingest.grouping import Grouped, Grouping, Lines
from fim_service.runtime.outages import UnavailableError
from fim_service.runtime.tasks import Watermark
from fim_service.runtime.timings import Timings
from fim_service.store.base import Write
from fim_service.store.claim import Claim
from fim_service.store.provenance import Provenance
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

_WRITE_MESSAGES = 10_000
_TICK_SECONDS = 0.1
_NO_LINES = Lines()
_MOST_UNCOUNTED_BYTES = 64 << 20


class TopicPosition(NamedTuple):
    topic: str | None
    offsets: dict[int, Offset]


@dataclass(frozen=True)
class Arrival:
    """What one request or one poll brought."""

    messages: Sequence[Message] = ()
    dead_letters: Sequence[DeadLetter] = ()
    position: TopicPosition | None = None
    """Where the topic goes on after this arrival."""
    tally: Mapping[str, int] | None = None
    start: Start | None = None
    lines: Lines = _NO_LINES


class Receipt(NamedTuple):
    accepted: int
    duplicates: int
    end: int
    """A view of this many baskets shows the arrival, but for its lines in open groups."""
    late_lines: int = 0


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
    """Batches that wait while a write is under way are committed together in the next."""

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
        return sum(len(it.messages) + len(it.lines.lines) for it, _ in self._waiting)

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
                            receipts = await self._commit(self._next_arrivals())
                    for receipt in receipts:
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

    def _next_arrivals(self) -> list[Arrival]:
        arrivals, messages = [], 0
        for arrival, _ in self._waiting:
            arrivals.append(arrival)
            messages += len(arrival.messages) + len(arrival.lines.lines)
            if messages >= _WRITE_MESSAGES:
                break
        return arrivals

    async def _commit(self, arrivals: list[Arrival]) -> list[Receipt]:
        # Memory runs ahead of the store here. That is safe: the write succeeds or the term ends.
        arrived = [message for arrival in arrivals for message in arrival.messages]
        admitted = [self.deduplicator.admit_messages(arrived)]
        dead_letters: list[DeadLetter] = []
        head, receipts, offered = self.head, [], len(arrived)
        are_new = iter(admitted[0].are_new)
        for arrival in arrivals:
            new = sum(islice(are_new, len(arrival.messages)))
            grouped = self.grouping.take(arrival.lines, self.deduplicator.has_ids)
            if grouped.baskets:
                admitted.append(self.deduplicator.admit_messages(grouped.baskets))
                offered += len(grouped.baskets)
            dead_letters += [*arrival.dead_letters, *grouped.dead_letters]
            head = _after(head, arrival, grouped)
            accepted = new + len(arrival.lines.lines) - grouped.late_lines
            receipts.append((accepted, len(arrival.messages) - new, grouped.late_lines))
        messages = [message for some in admitted for message in some.messages]
        head = replace(
            head,
            duplicates=head.duplicates + offered - len(messages),
            open_groups=len(self.grouping.open.by_key),
            shared_ids=dict(self.deduplicator.shared_ids.counts),
            dead_letters=self.head.dead_letters + len(dead_letters),
        )
        entries, groups = {}, self.grouping.open.take_changes()
        if messages:
            provenance = Provenance.concat([some.provenance for some in admitted])
            await asyncio.sleep(0)  # Requests are served between the two halves of the work.
            head, entries[self.head.end], baskets, latest = _make_entry(head, messages, provenance)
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
        return [Receipt(new, repeats, head.end, late) for new, repeats, late in receipts]


def _after(head: Head, arrival: Arrival, grouped: Grouped) -> Head:
    if arrival.position:
        head = replace(head, topic=arrival.position.topic, offsets=arrival.position.offsets)
    if arrival.start:
        head = replace(head, start=arrival.start)
    for tally in filter(None, (arrival.tally, grouped.tally)):
        head = _with_tally(head, tally)
    if grouped.late_lines or grouped.closed_early:
        head = replace(
            head,
            late_lines=head.late_lines + grouped.late_lines,
            groups_closed_early=head.groups_closed_early + grouped.closed_early,
        )
    return head


def _make_entry(
    head: Head, messages: list[Message], provenance: Provenance
) -> tuple[Head, bytes, Baskets, int]:
    """Return the head after the next entry, the entry, its baskets, and their latest time."""
    segments = SegmentNames(head.segments)
    baskets = to_baskets(messages, segments)
    if segments.refused:
        if TOO_MANY_SEGMENTS not in head.tally:
            log.warning(
                "The stream has %d segments, which is the limit: baskets lose any other",
                len(segments.names),
            )
        head = _with_tally(head, {TOO_MANY_SEGMENTS: segments.refused})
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
        segments=segments.names,
    )
    stored = dataclasses.replace(baskets, labels=labels_of(baskets.names, baskets.labels))
    return head, entry, stored, latest


def _with_tally(head: Head, tally: Mapping[str, int]) -> Head:
    return replace(head, tally=dict(Counter(head.tally) + Counter(tally)))
