"""Reads all partitions of the topic from stored offsets, as one sequence in time order."""

import asyncio
import time
from collections.abc import Mapping
from itertools import chain
from typing import NamedTuple, Self

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import OffsetOutOfRangeError
from msgspec.structs import replace

from fim_service.kafka.fetched import PartitionMerge, Records
from fim_service.patches.aiokafka_topic_id import topic_ids
from fim_service.runtime.outages import UnavailableError
from fim_service.store.records import Offset

# Few enough that taking runs, or admitting a poll, holds up HTTP for only some milliseconds.
_FETCHED_RUNS = 8
_POLL_RECORDS, _POLL_BYTES = 4000, 8 << 20
_HELD_BYTES_A_PARTITION = 2 << 20
_FETCH_SECONDS = _GATHER_SECONDS = 0.2
_METADATA_SECONDS = 1
_SIGN_IN_SECONDS = 10
_IDLE_CHECK_SECONDS = 1
_ANSWER_SECONDS = 0.5


class HaltedError(Exception):
    """Going on could lose or repeat baskets, so the operator must say how to."""


class GapError(HaltedError):
    """The broker deleted records before they were read."""

    def __init__(self, partition: int, start: int, stop: int) -> None:
        super().__init__(
            f"The broker deleted offsets {start} to {stop - 1} of partition {partition} "
            "before they were read"
        )


class Pace(NamedTuple):
    fetch_wait_ms: int = 100
    """How long the broker may hold a fetch."""
    waits_for_all: bool = False
    """Whether a partition that cannot be read holds up the others."""


USUAL_PACE = Pace()


class Partitions:
    def __init__(
        self, consumer: AIOKafkaConsumer, topic: str, offsets: Mapping[int, Offset], pace: Pace
    ) -> None:
        self.offsets = dict(offsets)
        """Where each partition goes on after the records that `poll` has returned."""
        self.lag: int | None = None
        self._consumer = consumer
        self._topic = topic
        self._partitions = {number: TopicPartition(topic, number) for number in offsets}
        self._merge = PartitionMerge(topic, offsets)
        self._merged = Records.of(topic)
        """Out of the merge, and yet to be returned."""
        self._unmerged: int | None = None
        self._unrecognised = {number for number, at in offsets.items() if at.timestamp is not None}
        self._moved_at = self._checked_at = time.time()
        self.starved_seconds = 0.0
        """How long the broker has had records for this reader, has answered, and has sent none."""
        self._pace = pace
        self._checked_fetches: dict[TopicPartition, int | None] = {}

    @classmethod
    async def open(
        cls,
        consumer: AIOKafkaConsumer,
        topic: str,
        stored: Mapping[int, Offset],
        pace: Pace = USUAL_PACE,
    ) -> Self:
        """Start at the `stored` offsets, and at the beginning of other partitions."""
        partitions = await find_partitions(consumer, topic)
        if missing := stored.keys() - {partition.partition for partition in partitions}:
            raise _recreated(topic, f"partition {min(missing)} is gone")
        topic_id = await _same_id(consumer, partitions[:1], stored)
        consumer.assign(partitions)
        consumer.pause(*partitions)
        for partition in partitions:
            consumer.seek(partition, 0)
        offsets = {}
        for partition, first in (await consumer.beginning_offsets(partitions)).items():
            at = stored.get(partition.partition, Offset(first))
            if at.next < first:
                raise GapError(partition.partition, at.next, first)
            at = at if at.last >= first else Offset(at.next)
            offsets[partition.partition] = replace(at, topic_id=topic_id)
            # The last record is read again, to see that it is still the same one.
            consumer.seek(partition, at.next if at.timestamp is None else at.last)
        consumer.resume(*partitions)
        return cls(consumer, topic, offsets, pace)

    @property
    def has_grown(self) -> bool:
        return len(self._consumer.partitions_for_topic(self._topic) or ()) > len(self.offsets)

    @property
    def silent_seconds(self) -> float:
        """How long there has been no record, and for some fetched partition no answer either."""
        fetched = self._consumer.assignment() - self._consumer.paused()
        answers = [(self._consumer.last_poll_timestamp(each) or 0) / 1000 for each in fetched]
        return time.time() - max(min(answers, default=0), self._moved_at)

    @property
    def unheard(self) -> set[int]:
        """The partitions whose leader has not answered lately, so that any record may be there."""
        since = 1000 * (time.time() - self._pace.fetch_wait_ms / 1000 - _ANSWER_SECONDS)
        fetched = self._consumer.assignment() - self._consumer.paused()
        return {
            it.partition for it in fetched if (self._consumer.last_poll_timestamp(it) or 0) < since
        }

    async def poll(self) -> Records:
        if not self._merged:
            await self._gather()
        # A small remainder is included, since it would cost a write of its own.
        count = _POLL_RECORDS if len(self._merged) >= 2 * _POLL_RECORDS else len(self._merged)
        while count > 1 and self._merged[:count].value_bytes() > _POLL_BYTES:
            count //= 2
        records, self._merged = self._merged[:count], self._merged[count:]
        for last in records.last_of_each_partition():
            topic_id = self.offsets[last.partition].topic_id
            self.offsets[last.partition] = Offset(last.offset + 1, last.timestamp, 0, topic_id)
            self._moved_at = time.time()
        if not self._merged:
            for number in self._partitions:
                await self._pass_markers(number)
        if self._unmerged is not None:
            self.lag = self._unmerged + len(self._merged)
        return records

    async def _gather(self) -> None:
        """Fetch until there is a full poll, since each poll costs a write."""
        until = time.monotonic() + _GATHER_SECONDS
        while await self._fetch() and self._unmerged:
            is_enough = len(self._merged) >= _POLL_RECORDS or time.monotonic() > until
            if is_enough or self._merged.value_bytes() >= _POLL_BYTES:
                return

    async def _fetch(self) -> bool:
        """Return whether any record came."""
        try:
            fetched = await self._consumer.getmany(
                timeout_ms=1000 * _FETCH_SECONDS, max_records=_FETCHED_RUNS
            )
        except OffsetOutOfRangeError as error:
            [(partition, offset)] = error.args[0].items()
            await _same_id(self._consumer, [partition], self.offsets)
            first = (await self._consumer.beginning_offsets([partition]))[partition]
            if offset < first:
                raise GapError(partition.partition, offset, first) from error
            evidence = f"partition {partition.partition} has no offset {offset}"
            raise _recreated(self._topic, evidence) from error
        if fetched or time.time() - self._checked_at > _IDLE_CHECK_SECONDS:
            await self._check_id(list(fetched or self._partitions.values()))
        for partition, runs in fetched.items():
            number = partition.partition
            records = Records.of(self._topic, number, list(chain.from_iterable(runs)))
            self._merge.add(number, self._recognised(number, records))
        unread = {number: await self._unread(each) for number, each in self._partitions.items()}
        awaited = {number for number, left in unread.items() if left != 0}
        is_starved = not fetched and any(unread.values()) and not self.unheard
        self.starved_seconds = self.starved_seconds + _FETCH_SECONDS if is_starved else 0
        released = self._merge.release(
            awaited | self.unheard if self._pace.waits_for_all else awaited
        )
        self._merged = Records.concat([self._merged, released])
        for number, partition in self._partitions.items():
            is_full = self._merge.held_bytes(number) > _HELD_BYTES_A_PARTITION
            (self._consumer.pause if is_full else self._consumer.resume)(partition)
        if None not in unread.values():
            self._unmerged = sum(
                self._merge.held(number) + (left or 0) for number, left in unread.items()
            )
        return bool(fetched)

    async def _check_id(self, partitions: list[TopicPartition]) -> None:
        """Fetches go by the topic's name, so each is followed by a check of its id."""
        fetches = {each: self._consumer.last_poll_timestamp(each) for each in partitions}
        unchecked = [each for each, at in fetches.items() if at != self._checked_fetches.get(each)]
        await _same_id(self._consumer, unchecked, self.offsets)
        self._checked_fetches |= fetches
        self._checked_at = time.time()

    async def _pass_markers(self, number: int) -> None:
        """Move over transaction markers and aborted records, or deleting them would be a gap."""
        at, position = self.offsets[number], await self._consumer.position(self._partitions[number])
        if position > at.next and not self._merge.held(number):
            self.offsets[number] = replace(at, next=position, passed=at.passed + position - at.next)

    def _recognised(self, number: int, records: Records) -> Records:
        """Drop the record that was read again, if it is the one that was counted."""
        if number not in self._unrecognised:
            return records
        self._unrecognised.remove(number)
        stored, first = self.offsets[number], records.at(0)
        if first.offset >= stored.next:  # Compaction has removed it.
            return records
        if first.timestamp != stored.timestamp:
            raise _recreated(
                self._topic, f"partition {number} has another record at offset {stored.last}"
            )
        return records[1:]

    async def _unread(self, partition: TopicPartition) -> int | None:
        """Return how many offsets are left to fetch, or None until the broker has said."""
        end = self._consumer.highwater(partition)
        if end is None:
            return None
        position: int = await self._consumer.position(partition)
        if position >= self.offsets[partition.partition].next:  # Compaction has removed it.
            self._unrecognised.discard(partition.partition)
        if partition.partition in self._unrecognised and end <= position:
            # A new leader's high watermark can lag. It answers this only once it has caught up.
            end = (await self._consumer.end_offsets([partition]))[partition]
            if end <= position:
                evidence = f"partition {partition.partition} ends at offset {end}"
                raise _recreated(self._topic, evidence)
            return None
        stable = self._consumer.last_stable_offset(partition)
        return max(0, int(end if stable is None or stable < 0 else stable) - position)


async def find_partitions(consumer: AIOKafkaConsumer, topic: str) -> list[TopicPartition]:
    # Naming the topic asks for its metadata, and creates it where the broker allows that.
    consumer.assign([TopicPartition(topic, 0)])
    consumer.pause(TopicPartition(topic, 0))
    consumer.seek(TopicPartition(topic, 0), 0)
    started = time.monotonic()
    while not (numbers := consumer.partitions_for_topic(topic)):
        if (waited := time.monotonic() - started) > _SIGN_IN_SECONDS:
            raise TimeoutError
        # The topic may be there, and the client still signing in to a distant broker.
        if waited > _METADATA_SECONDS and topic not in await consumer.topics():
            raise UnavailableError(
                f"Kafka has no topic {topic!r}, or does not let this client see it"
            )
        await asyncio.sleep(0.05)
    return [TopicPartition(topic, number) for number in sorted(numbers)]


async def find_offsets(
    consumer: AIOKafkaConsumer, topic: str, start: str | int
) -> dict[int, Offset]:
    """Return each partition's offset for `earliest`, `latest`, or a time in epoch milliseconds."""
    partitions = await find_partitions(consumer, topic)
    topic_id = await _same_id(consumer, partitions[:1], {})
    find = consumer.beginning_offsets if start == "earliest" else consumer.end_offsets
    # The ends come first, so that a record which arrives between the two questions is not skipped.
    offsets = await find(partitions)
    if isinstance(start, int):
        found = await consumer.offsets_for_times(dict.fromkeys(partitions, start))
        offsets |= {partition: first.offset for partition, first in found.items() if first}
    return {partition.partition: Offset(at, topic_id=topic_id) for partition, at in offsets.items()}


async def _same_id(
    consumer: AIOKafkaConsumer, partitions: list[TopicPartition], offsets: Mapping[int, Offset]
) -> str | None:
    """Return the topic's id, unless it is not the one that `offsets` belong to."""
    topic_id = next((at.topic_id for at in offsets.values() if at.topic_id), None)
    for found in await topic_ids(consumer, *partitions):
        if topic_id not in (None, found):
            raise _recreated(partitions[0].topic, f"its id was {topic_id}, and is now {found}")
        topic_id = found
    return topic_id


def _recreated(topic: str, evidence: str) -> HaltedError:
    return HaltedError(f"The topic {topic!r} seems to be re-created or truncated: {evidence}")
