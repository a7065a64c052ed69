"""Fetched records as columns, which cost no Python step for each record."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np
from aiokafka import ConsumerRecord
from numpy.typing import NDArray

from fim_core.native.arrays import Int64s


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
