"""Merges a topic's partitions by record timestamp."""

from collections.abc import Iterable
from math import inf

import numpy as np

from fim_service.kafka.fetched import Records

_RECORD_OVERHEAD_BYTES = 250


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
