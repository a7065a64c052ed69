"""Appending to the journal: the one atomic step, after which a basket exists."""

import asyncio
import logging
import time
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from fim_core.messages.batches import TOO_MANY_SEGMENTS, to_baskets
from fim_core.messages.messages import Message
from fim_core.messages.segment_names import SegmentNames
from fim_service.ingest.clock import replace_future_times
from fim_service.ingest.known import KnownBaskets
from fim_service.runtime.outages import UnavailableError
from fim_service.runtime.progress import Progress
from fim_service.runtime.timings import Timings
from fim_service.store.base import Write
from fim_service.store.claim import Claim
from fim_service.store.records import (
    DEAD_LETTERS,
    DEAD_LETTERS_KEPT,
    DeadLetter,
    Entry,
    FileRanges,
    Head,
    Offset,
    Start,
)

log = logging.getLogger(__name__)

_GROUP_MESSAGES = 10_000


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


class Receipt(NamedTuple):
    accepted: int
    duplicates: int
    end: int
    """A view of this many baskets shows the arrival."""


class Journal:
    """Batches that wait while a write is under way are committed together in the next."""

    def __init__(self, claim: Claim, head: Head, known: KnownBaskets, timings: Timings) -> None:
        self.head = head
        self.known = known
        self.timings = timings
        self.appended = Progress(head.end)
        self.settled = asyncio.Lock()
        """While this is held, `head` and `known` agree with each other and with the store."""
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
                            receipts = await self._commit(self._next_group())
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

    def _next_group(self) -> list[Arrival]:
        group, messages = [], 0
        for arrival, _ in self._waiting:
            group.append(arrival)
            messages += len(arrival.messages)
            if messages >= _GROUP_MESSAGES:
                break
        return group

    async def _commit(self, group: list[Arrival]) -> list[Receipt]:
        # `known` runs ahead of the store here. That is safe: the write succeeds or the term ends.
        files: FileRanges = {}
        admitted = [self.known.admit(arrival.messages, files) for arrival in group]
        messages = [message for some in admitted for message in some]
        dead_letters = [letter for arrival in group for letter in arrival.dead_letters]
        head = replace(
            self.head,
            duplicates=self.head.duplicates + sum(len(b.messages) for b in group) - len(messages),
            dead_letters=self.head.dead_letters + len(dead_letters),
        )
        for arrival in group:
            if arrival.position:
                head = replace(head, topic=arrival.position.topic, offsets=arrival.position.offsets)
            if arrival.tally:
                head = _with_tally(head, arrival.tally)
            if arrival.start:
                head = replace(head, start=arrival.start)
        entries = {}
        if messages:
            head, entries[self.head.end] = _make_entry(head, messages, files)
        letters = [letter.to_bytes() for letter in dead_letters[-DEAD_LETTERS_KEPT:]]
        await self._claim.write(
            Write(
                append=entries,
                put=head.keyed(),
                push={DEAD_LETTERS: letters},
                keep_last={DEAD_LETTERS: DEAD_LETTERS_KEPT} if letters else {},
            )
        )
        self.head = head
        self.appended.advance(head.end)
        return [
            Receipt(len(some), len(arrival.messages) - len(some), head.end)
            for arrival, some in zip(group, admitted, strict=True)
        ]


def _make_entry(head: Head, messages: list[Message], files: FileRanges) -> tuple[Head, bytes]:
    """Return the entry that follows `head`, and the head after it."""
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
    future_times = replace_future_times(baskets.times, head.clock, int(now * 1000))
    end = head.end + len(baskets)
    entry = Entry(head.end, end, now, baskets.to_bytes(), files).to_bytes()
    head = replace(
        head,
        end=end,
        bytes_appended=head.bytes_appended + len(entry),
        clock=max(head.clock or 0, int(baskets.times.max())),
        appended_at=now,
        future_times=head.future_times + future_times,
        segments=segments.names,
    )
    return head, entry


def _with_tally(head: Head, tally: Mapping[str, int]) -> Head:
    return replace(head, tally=dict(Counter(head.tally) + Counter(tally)))
