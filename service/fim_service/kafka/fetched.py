"""Fetched records as columns, which cost no Python step for each; and their merge by time."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf
from operator import attrgetter
from typing import Any

import numpy as np
from aiokafka import ConsumerRecord
from numpy.typing import NDArray

from fim_core.native.arrays import Int64s

_RECORD_OVERHEAD_BYTES = 250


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


class PartitionMerge:
    """Holds records back until no partition can still bring an earlier one.

    A backlog is fetched a partition at a time. Counted in that order, the window would end on one
    partition's last days and not on the shop's.
    """

    def __init__(self, topic: str, partitions: Iterable[int]) -> None:
        self._nothing = Records.of(topic)
        self._records = dict.fromkeys(partitions, self._nothing)
        # The running maximum of the timestamps, so that a partition keeps its own order.
        self._times = dict.fromkeys(self._records, self._nothing.timestamps)
        self._latest: dict[int, float] = dict.fromkeys(self._records, -inf)

    def held(self, partition: int) -> int:
        return len(self._records[partition])

    def held_bytes(self, partition: int) -> int:
        """Estimate the memory of the records that are held, from the last of them."""
        parsed = self._records[partition].parsed
        if not len(parsed):
            return 0
        return len(parsed) * (len(parsed[-1].value or b"") + _RECORD_OVERHEAD_BYTES)

    def add(self, partition: int, records: Records) -> None:
        times = np.maximum.accumulate(np.append(self._times[partition], records.timestamps))
        self._times[partition] = times
        self._records[partition] = Records.concat([self._records[partition], records])
        if len(times):
            self._latest[partition] = int(times[-1])

    def release(self, unread: Iterable[int]) -> Records:
        """Return, in order, what the partitions that have `unread` records cannot precede."""
        horizon = min((self._latest[partition] for partition in unread), default=inf)
        runs, run_times = [], []
        for partition, records in self._records.items():
            times = self._times[partition]
            if len(times) and (end := times.searchsorted(horizon, "right")):
                runs.append(records[:end])
                run_times.append(times[:end])
                # A slice would keep the released records alive.
                self._records[partition] = records[np.arange(end, len(times))]
                self._times[partition] = times[end:]
        if len(runs) < 2:
            return runs[0] if runs else self._nothing
        return Records.concat(runs)[np.argsort(np.concatenate(run_times), kind="stable")]
