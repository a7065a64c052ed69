"""Merges a topic's partitions by record timestamp."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain
from math import inf
from typing import Generic, Protocol, TypeVar

_RECORD_OVERHEAD_BYTES = 250


class Timestamped(Protocol):
    timestamp: int
    serialized_value_size: int


R = TypeVar("R", bound=Timestamped)


class PartitionMerge(Generic[R]):
    """Holds records back until no partition can still bring an earlier one.

    A backlog is fetched a partition at a time. Counted in that order, the window would end on one
    partition's last days and not on the shop's.
    """

    def __init__(self, partitions: Iterable[int]) -> None:
        self._records: dict[int, list[R]] = {partition: [] for partition in partitions}
        # The running maximum of the timestamps, so that a partition keeps its own order.
        self._times: dict[int, list[int]] = {partition: [] for partition in self._records}
        self._latest: dict[int, float] = dict.fromkeys(self._records, -inf)

    def held(self, partition: int) -> int:
        return len(self._records[partition])

    def held_bytes(self, partition: int) -> int:
        """Estimate the memory of the records that are held, from the last of them."""
        records = self._records[partition]
        return sum(
            len(records) * (last.serialized_value_size + _RECORD_OVERHEAD_BYTES)
            for last in records[-1:]
        )

    def add(self, partition: int, records: Sequence[R]) -> None:
        times = self._times[partition]
        carried = times[-1:]
        stamps = [record.timestamp for record in records]
        times[len(times) - len(carried) :] = accumulate(carried + stamps, max)
        self._records[partition] += records
        if times:
            self._latest[partition] = times[-1]

    def release(self, unread: Iterable[int]) -> list[R]:
        """Return, in order, what the partitions that have `unread` records cannot precede."""
        horizon = min((self._latest[partition] for partition in unread), default=inf)
        runs, run_times = [], []
        for partition, records in self._records.items():
            times = self._times[partition]
            if cut := bisect_right(times, horizon):
                runs.append(records[:cut])
                run_times += times[:cut]
                del records[:cut], times[:cut]
        released = list(chain.from_iterable(runs))
        if len(runs) < 2:
            return released
        return [released[at] for at in sorted(range(len(released)), key=run_times.__getitem__)]
