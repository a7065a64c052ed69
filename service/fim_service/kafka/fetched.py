"""Fetched records as columns, which cost no Python step for each record."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np
from aiokafka import ConsumerRecord
from aiokafka.consumer import fetcher
from aiokafka.errors import CorruptRecordException
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord
from numpy.typing import NDArray

from fim_core.native.arrays import Int64s

RUN_RECORDS = 1000


@dataclass(frozen=True, eq=False)
class Records:
    topic: str
    parsed: NDArray[np.object_]
    """As aiokafka's parser gives them, each with an offset, a key, a value and headers."""
    partitions: Int64s
    timestamps: Int64s
    """-1 for a record without one."""

    @classmethod
    def of(cls, topic: str, partition: int = 0, parsed: Sequence[Any] = ()) -> Records:
        stamps = [-1 if (stamp := each.timestamp) is None else stamp for each in parsed]
        objects = np.fromiter(parsed, object, len(parsed))
        return cls(topic, objects, np.full(len(parsed), partition), np.array(stamps, np.int64))

    @classmethod
    def concat(cls, parts: Sequence[Records]) -> Records:
        columns = zip(*map(attrgetter("parsed", "partitions", "timestamps"), parts), strict=True)
        return cls(parts[0].topic, *map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.parsed)

    def __getitem__(self, rows: slice | Int64s) -> Records:
        return Records(self.topic, self.parsed[rows], self.partitions[rows], self.timestamps[rows])

    def __iter__(self) -> Iterator[ConsumerRecord]:
        return iter(self._listed)

    @cached_property
    def _listed(self) -> list[ConsumerRecord]:
        return list(map(self.at, range(len(self))))

    def at(self, row: int) -> ConsumerRecord:
        one = self.parsed[row]
        place = self.topic, self.partitions.item(row), one.offset, self.timestamps.item(row)
        sizes = (-1 if each is None else len(each) for each in (one.key, one.value))
        content = one.key, one.value, None, *sizes, tuple(one.headers)
        return ConsumerRecord(*place, one.timestamp_type, *content)

    def values(self) -> list[Any]:
        """Return each record's bytes, or None for a tombstone."""
        return [each.value for each in self.parsed.tolist()]

    def value_bytes(self) -> int:
        return sum(map(len, filter(None, self.values())))

    def sent_at(self) -> Int64s:
        return np.where(self.timestamps >= 0, self.timestamps, int(time.time() * 1000))

    def last_of_each_partition(self) -> list[ConsumerRecord]:
        from_end = np.unique(self.partitions[::-1], return_index=True)[1]
        return [self.at(len(self) - 1 - row) for row in from_end.tolist()]


class CommittedRuns:
    """One partition's part of a fetch, as runs of about `RUN_RECORDS` committed records.

    It stands in for aiokafka's `PartitionRecords`, which takes microseconds to hand over each
    record, and never gets past a marker whose batch compaction has emptied.
    """

    def __init__(self, partition: Any, batches: Any, aborted: Any, offset: int) -> None:
        self.next_fetch_offset = offset
        """aiokafka makes this the position, whenever it has taken some runs."""
        self._partition, self._batches = partition, batches
        self._aborted = deque(sorted((first, producer) for producer, first in aborted or ()))
        self._aborting: set[int] = set()

    def __iter__(self) -> CommittedRuns:
        return self

    def __next__(self) -> Records:
        run: list[Any] = []
        offset = self.next_fetch_offset
        while len(run) < RUN_RECORDS and self._batches.has_next():
            batch = self._batches.next_batch()
            if not batch.validate_crc():
                raise CorruptRecordException(f"Invalid CRC - {self._partition}")
            if self._is_committed_data(batch):
                run += batch
            # A fetch brings whole batches, so the first may begin before the offset.
            if run and run[0].offset < self.next_fetch_offset:
                run = [each for each in run if each.offset >= self.next_fetch_offset]
            offset = max(offset, batch.next_offset)
        self.next_fetch_offset = offset
        if not run:
            raise StopIteration
        return Records.of(self._partition.topic, self._partition.partition, run)

    def _is_committed_data(self, batch: Any) -> bool:
        if batch.producer_id is None:  # The formats before Kafka 0.11.
            return True
        while self._aborted and self._aborted[0][0] <= batch.base_offset:
            self._aborting.add(self._aborted.popleft()[1])
        if not batch.is_control_batch:
            return not (batch.is_transactional and batch.producer_id in self._aborting)
        marker = next(batch, None)
        if marker is not None and ControlRecord.parse(marker.key) == ABORT_MARKER:
            self._aborting.discard(batch.producer_id)
        return False


_one_by_one = fetcher.PartitionRecords


def _unpack(partition: Any, batches: Any, aborted: Any, offset: int, *options: Any) -> Any:
    if Records in options:
        return CommittedRuns(partition, batches, aborted, offset)
    return _one_by_one(partition, batches, aborted, offset, *options)


fetcher.PartitionRecords = _unpack

IN_RUNS = {"value_deserializer": Records}
"""With these options, a consumer's `getmany` gives `Records` where it would give single records."""
