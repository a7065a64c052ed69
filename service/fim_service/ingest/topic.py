"""Feeds the journal from the Kafka topic."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Literal, NamedTuple

from aiokafka import AIOKafkaConsumer, ConsumerRecord

from fim_core.io.messages.connect import ENCODED_DECIMAL
from fim_service.config.settings import Settings
from fim_service.ingest.arrivals import Arrival, Receipt, TopicPosition
from fim_service.ingest.journal import Journal
from fim_service.ingest.partitions import (
    USUAL_PACE,
    GapError,
    HaltedError,
    Pace,
    Partitions,
    find_offsets,
)
from fim_service.kafka.connecting import consumer_for, diagnose_connection
from fim_service.kafka.fetched import Records
from fim_service.kafka.producer import KafkaRecord, OutputTopic
from fim_service.kafka.records import RecordReader
from fim_service.runtime.outages import Outages, UnavailableError
from fim_service.runtime.wording import with_flags
from fim_service.store.groups import TOPIC
from fim_service.store.records import DeadLetter, Offset, Start

ResumeFrom = Literal["earliest", "latest", "stored"]

_FIRST_MESSAGES = 1000
_FEWEST_REJECTED_TO_HALT = 100
_HELD_BYTES_BEFORE_FIRST_BASKET = 64 << 20
SLOW_DELIVERY_SECONDS = 2
_SILENCE_SECONDS = 5
REQUEST_SECONDS = 10
_LAG_SECONDS = 1
# Before Kafka 3.8, a read from tiered storage is cancelled when the fetch's wait is over.
_STARVED_SECONDS, _TIERED_WAIT_MS = 2, 4000
_PART = "topic"
# Any topic takes a record of this size.
_SURELY_TAKEN_BYTES = 16 << 10


class RejectedRecord(NamedTuple):
    letter: DeadLetter
    copy: KafkaRecord | None
    """For the dead letter topic, if there is one."""


class _MisfitError(HaltedError):
    """The settings do not seem to fit the topic."""


class TopicFeed:
    def __init__(
        self,
        settings: Settings,
        journal: Journal,
        outages: Outages,
        wait_for_room: Callable[[], Awaitable[None]],
    ) -> None:
        self.lag: int | None = None
        self.halt: HaltedError | None = None
        self.rejecting: str | None = None
        """Why the latest record gave no basket, until the topic has given its first."""
        self._settings = settings
        self._journal = journal
        self._outages = outages
        self._wait_for_room = wait_for_room
        self._dead_letter_topic: OutputTopic | None = None
        self._reader = RecordReader(settings, settings)
        self._rejections: list[RejectedRecord] = []
        self._misses = self._held_bytes = self._decoding = 0
        self._tally: Counter[str] = Counter()
        """Of the records since the last append."""
        self._resume_from: ResumeFrom | None = None
        self._resumed = asyncio.Event()
        self._last_append: asyncio.Future[Receipt] | None = None
        self._position = TopicPosition(journal.head.topic, journal.head.offsets)
        self._pace = Pace(waits_for_all=bool(settings.group_by))
        self._first_left = _FIRST_MESSAGES if journal.head.topic is None else 0
        self._first_rejected = 0
        """Of a new stream's first messages, how many are yet to come, and how many failed."""
        self._is_overruled = False
        """Whether the operator has said to go on with messages that do not fit."""

    @property
    def early_rejects(self) -> list[DeadLetter]:
        """Rejected before the topic's first basket. No offset is stored for them yet."""
        return [each.letter for each in self._rejections] if self._position.topic is None else []

    @property
    def unwritten(self) -> int:
        """The lag, and what is on its way from the feed to the store."""
        return (self.lag or 0) + self._decoding + self._journal.queued

    def resume(self, start: ResumeFrom) -> None:
        """Let a halted feed go on, from where the operator says."""
        self._resume_from = start
        self._is_overruled |= isinstance(self.halt, _MisfitError)
        self._resumed.set()

    @contextmanager
    def starting(self) -> Iterator[None]:
        """Run the feed within this. Its task would begin a moment after the service is ready."""
        if self._position.topic is None and self._settings.start == "latest":
            # Whatever is sent once the service is ready must count.
            self._outages.begin(_PART, "finding the end of the topic")
        try:
            yield
        finally:
            self._outages.end(_PART)

    async def run(self) -> None:
        try:
            async with self._reader, AsyncExitStack() as outputs:
                if topic := self._settings.dead_letter_topic:
                    output = OutputTopic(self._settings, topic)
                    self._dead_letter_topic = await outputs.enter_async_context(output)
                while True:
                    await self._consume_or_halt()
        finally:
            if self._last_append is not None:
                self._last_append.cancel()

    async def watch_lag(self, is_held_up: Callable[[], bool]) -> None:
        """The feed learns its lag from what it fetches, so ask the broker while it stands still."""
        while True:
            await asyncio.sleep(_LAG_SECONDS)
            if is_held_up():
                with suppress(UnavailableError):
                    async with consumer_for(self._settings, request_timeout_ms=10_000) as consumer:
                        while is_held_up():
                            self.lag = await self._measure_lag(consumer)
                            await asyncio.sleep(_LAG_SECONDS)

    async def _measure_lag(self, consumer: AIOKafkaConsumer) -> int:
        firsts = await find_offsets(consumer, self._settings.topic, "earliest")
        ends = await find_offsets(consumer, self._settings.topic, "latest")
        head = self._journal.head
        if head.topic is None:
            taken = head.start.offsets if head.start else {}
        else:  # After any other halt, the stored offsets are those of another topic.
            taken = head.offsets if isinstance(self.halt, GapError | None) else {}
        return sum(
            max(0, ends[number].next - max(first.next, taken.get(number, first).next))
            for number, first in firsts.items()
        )

    async def _consume_or_halt(self) -> None:
        try:
            await self._outages.wait_out(_PART, self._consume)
        except HaltedError as error:
            self.halt = error
            self._outages.begin(
                _PART,
                f"{error}. Ingest has stopped; to go on regardless, "
                "POST /v1/resume?from=earliest or ?from=latest",
            )
            self._resumed.clear()
            await self._resumed.wait()

    async def _consume(self) -> None:
        while True:
            await self._read()

    async def _read(self) -> None:
        """Read the topic with one consumer, until it needs another or falls silent."""
        topic = self._settings.topic
        if self._position.topic not in (None, topic) and not self._resume_from:
            raise HaltedError(f"This stream has read the topic {self._position.topic!r} so far")
        self._rejections, self._misses, self._held_bytes, self.rejecting = [], 0, 0, None
        self._tally.clear()
        async with consumer_for(
            self._settings,
            fetch_max_wait_ms=self._pace.fetch_wait_ms,
            request_timeout_ms=REQUEST_SECONDS * 1000,
        ) as consumer:
            if self._position.topic is None:
                self._position = TopicPosition(None, await self._first_offsets(consumer))
            if self._resume_from:
                await self._append(Arrival(position=await self._resumed_position(consumer)))
                self._resume_from = self.halt = None
            partitions = await Partitions.open(consumer, topic, self._position.offsets, self._pace)
            taken = dict(partitions.offsets)
            while not (partitions.has_grown or self._changes_pace(partitions)):
                await self._wait_for_room()
                # Start a new consumer: the topic may have been re-created meanwhile, and aiokafka
                # neither bootstraps again nor reports that one of its tasks has died.
                if partitions.silent_seconds > REQUEST_SECONDS:
                    return
                records = await partitions.poll()
                self._tick_groups(self.lag == partitions.lag == 0 and not partitions.unheard)
                self.lag = partitions.lag
                if partitions.offsets != taken:
                    taken = dict(partitions.offsets)
                    self._decoding = len(records)
                    try:
                        await self._take(records, TopicPosition(topic, taken))
                    finally:
                        self._decoding = 0
                if records or partitions.silent_seconds < _SILENCE_SECONDS:
                    self._outages.end(_PART)
                else:
                    reason = await diagnose_connection(self._settings.kafka or "", self._settings)
                    self._outages.begin(_PART, reason or "Kafka: the broker does not answer")

    def _changes_pace(self, partitions: Partitions) -> bool:
        """Let a backfill's fetches wait longer. At the topic's end, that would delay records."""
        before = self._pace
        if partitions.lag == 0:
            self._pace = before._replace(fetch_wait_ms=USUAL_PACE.fetch_wait_ms)
        elif partitions.starved_seconds > _STARVED_SECONDS:
            self._pace = before._replace(fetch_wait_ms=_TIERED_WAIT_MS)
        return self._pace != before

    def _tick_groups(self, is_caught_up: bool) -> None:
        """Advance the groups' clock, but only while no line can be on its way to them."""
        if self._last_append is None or self._last_append.done():
            self._journal.grouping.open.queues[TOPIC].tick(is_caught_up)

    async def _first_offsets(self, consumer: AIOKafkaConsumer) -> dict[int, Offset]:
        """Return where `kafka_start` pointed when it was first used: `latest` must not move on."""
        topic, wanted = self._settings.topic, self._settings.start
        if wanted == "earliest":
            return {}
        start = self._journal.head.start
        if start is None or (start.topic, start.wanted) != (topic, wanted):
            start = Start(topic, wanted, await find_offsets(consumer, topic, wanted))
            await self._journal.append(Arrival(start=start))
        return start.offsets

    async def _resumed_position(self, consumer: AIOKafkaConsumer) -> TopicPosition:
        assert self._resume_from
        topic, stored = self._settings.topic, self._position.offsets
        if self._resume_from == "stored":  # A mirror has the same records, and another id.
            return TopicPosition(topic, {n: at.in_any_topic() for n, at in stored.items()})
        offsets = await find_offsets(consumer, topic, self._resume_from)
        # After a gap, the partitions that lost nothing must not be read a second time.
        if self._resume_from == "earliest" and isinstance(self.halt, GapError | _MisfitError):
            offsets |= {n: at for n, at in stored.items() if at.next >= offsets[n].next}
        return TopicPosition(topic, offsets)

    async def _take(self, records: Records, position: TopicPosition) -> None:
        await self._outages.wait_out("schema registry", lambda: self._reader.prepare(records))
        is_new_stream, segments = self._position.topic is None, self._journal.head.segments
        if self._settings.schema_registry:
            batch = await asyncio.to_thread(self._reader.read, records, segments)
        else:  # A poll of JSON takes milliseconds. On a thread, the GIL would cost a fifth more.
            await asyncio.sleep(0)
            batch = self._reader.read(records, segments)
        first = min([*batch.rows[:1], *batch.line_rows[:1], len(records)])
        for miss in batch.misses:
            copy, reason = None, None
            if miss.is_rejected:
                reason = self._reader.why_rejected(record := records.at(miss.row), miss)
                copy = self._reject(self._reader.alone(record, miss.raw), reason).copy
            if is_new_stream and miss.row < first:
                self._note_miss(reason or str(miss), copy)
        self._tally += batch.tally
        if first < len(records) or not is_new_stream:
            if not self._is_overruled:
                self._check_fit(len(records) + (self._misses - first if is_new_stream else 0))
            await self._deliver([each.copy for each in self._rejections if each.copy])
            letters = [each.letter for each in self._rejections]
            stamps = records.sent_at()[batch.line_rows].tolist()
            await self._append(
                Arrival(replace(batch, tally=self._tally), stamps, letters, position)
            )
            self._rejections, self.rejecting, self._tally = [], None, Counter()

    def _check_fit(self, messages: int) -> None:
        """Halt before so many messages are stored, if their rejections blame the settings."""
        reasons = [each.letter.reason for each in self._rejections]
        for reason in reasons:
            if ENCODED_DECIMAL in reason:  # The order's other lines would count without this one.
                raise _MisfitError(f"A message cannot be read: {reason}")
        if self._first_left <= 0:
            return
        seen = _FIRST_MESSAGES - self._first_left + messages
        rejected = self._first_rejected + len(reasons)
        if reasons and rejected >= _FEWEST_REJECTED_TO_HALT and 2 * rejected > seen:
            [(commonest, _)] = Counter(reasons).most_common(1)
            raise _MisfitError(
                f"Of the topic's first {seen:,} messages, {rejected:,} were rejected "
                f"({commonest}). No offset is stored for the last {messages:,}, so a restart reads "
                "them again"
            )
        self._first_left, self._first_rejected = _FIRST_MESSAGES - seen, rejected

    def _reject(self, record: ConsumerRecord, reason: str) -> RejectedRecord:
        excerpt = DeadLetter.excerpt(record.value)
        reason = with_flags(reason)
        letter = DeadLetter(reason, "kafka", time.time(), excerpt, record.partition, record.offset)
        copy = _copy(record, reason, self._settings.stream) if self._dead_letter_topic else None
        self._rejections.append(RejectedRecord(letter, copy))
        return self._rejections[-1]

    def _note_miss(self, reason: str, copy: KafkaRecord | None) -> None:
        self.rejecting = with_flags(reason)
        self._misses += 1
        if copy:
            self._held_bytes += copy.size
        if self._misses >= _FIRST_MESSAGES or self._held_bytes > _HELD_BYTES_BEFORE_FIRST_BASKET:
            fate = "rejected" if len(self._rejections) == self._misses else "left out or rejected"
            raise _MisfitError(
                f"The topic's first {self._misses:,} messages were all {fate} ({reason}). "
                "No offset is stored, so a restart reads them again"
            )

    async def _deliver(self, copies: list[KafkaRecord]) -> None:
        """Wait for the dead letter topic: once the offsets are stored, the records are gone."""
        if not (copies and self._dead_letter_topic):
            return
        part = "dead letter topic"
        reason = f"Kafka does not take records for the {part} {self._settings.dead_letter_topic!r}"
        warning = asyncio.get_running_loop().call_later(
            SLOW_DELIVERY_SECONDS, self._outages.begin, part, reason
        )
        try:
            await self._dead_letter_topic.deliver(copies)
        finally:
            warning.cancel()
            self._outages.end(part)

    async def _append(self, arrival: Arrival) -> None:
        # One batch is decoded while the one before is written.
        if self._last_append is not None:
            await self._last_append
        self._last_append = self._journal.append(arrival)
        self._position = arrival.position or self._position


def _copy(record: ConsumerRecord, reason: str, stream: str) -> KafkaRecord:
    about = {
        "reason": reason,
        "stream": stream,
        "topic": record.topic,
        "partition": record.partition,
        "offset": record.offset,
        "timestamp": record.timestamp,
    }
    ours = [(f"fim-{name}", str(value).encode()) for name, value in about.items()]
    # A record that was sent back from the dead letter topic still has its old reason.
    theirs = [(name, value) for name, value in record.headers if name not in dict(ours)]
    whole = KafkaRecord(record.key, record.value, theirs + ours)
    if whole.size <= _SURELY_TAKEN_BYTES:
        return whole
    truncated = ("fim-cut-from", str(len(record.value)).encode())
    return whole._replace(if_too_large=KafkaRecord(None, record.value[:1024], [*ours, truncated]))
