"""The store's index of the history. Only what is recorded here is ever read."""

import time
from math import ceil
from typing import Literal, Self

import msgspec

from fim_core.baskets.provenance import ImportRecord
from fim_core.parsing.times import format_time
from fim_service.store.records import Record

SNAPSHOT_REQUESTS = "snapshot-requests"
"""Counts the requests for a regular snapshot. They are all alike, so one job answers several."""
CUSTOM_REQUESTS = "custom-snapshot-requests"
"""A list of those for a custom one. Each stays until its job has ended."""
MOST_CUSTOM = 24
"""The limit on waiting custom requests, and on the custom results that are kept."""


class RotatedFile(msgspec.Struct, frozen=True):
    """Was sealed with the baskets numbered from `start` up to `end`. Revisions change those."""

    name: str
    start: int
    end: int
    ids: int
    """How many of its baskets have an id."""
    clock: int
    """The stream clock after its last basket."""
    journal_bytes: int
    """The bytes appended to the journal up to its end."""
    sealed_at: float
    earliest: int | None = None
    latest: int | None = None
    """The least and the greatest of its baskets' times. A file of format 1 has neither."""
    retracted: int = 0
    """The baskets that it has lost, less the older orders that it has gained."""
    imports: dict[str, ImportRecord] = {}
    revision: int = 0
    """The one that last wrote it, or 0."""
    numbers: tuple[int, int] | None = None
    """After a revision, its least and greatest sequence numbers."""
    has_untimed: bool = True
    """Whether it may hold orders that were published without a time."""
    tombstones: int = 0
    """How many its seal has."""

    @property
    def number_range(self) -> range:
        if self.numbers:
            return range(self.numbers[0], self.numbers[1] + 1)
        return range(self.start, self.end)

    @property
    def baskets(self) -> int:
        return self.end - self.start - self.retracted

    def may_hold(self, since: int | None, until: int | None) -> bool:
        """Tell whether a basket of it could have a time from `since` up to `until`."""
        latest = self.clock if self.latest is None else self.latest
        is_before = since is not None and latest < since
        return not is_before and (until is None or self.earliest is None or self.earliest < until)


class FileIndex(Record, frozen=True):
    """The rotated files, oldest first. Each starts where the one before ends."""

    key = "catalog"

    files: list[RotatedFile] = []
    journal_start: int = 0
    trimmed_bytes: int = 0
    expired_clock: int | None = None
    """No basket that retention has deleted is later than this."""
    retracted: int = 0
    """All baskets that were taken back, from expired files too."""

    @property
    def start(self) -> int:
        return self.files[0].start if self.files else 0

    @property
    def end(self) -> int:
        return self.files[-1].end if self.files else 0

    @property
    def expired(self) -> int:
        """The baskets that retention has deleted, less those that were taken back."""
        return self.start - self.retracted + sum(file.retracted for file in self.files)

    @property
    def counted(self) -> int:
        """The baskets up to the end of the files, with those that have expired."""
        return self.end - self.retracted

    @property
    def revision(self) -> int:
        return max((file.revision for file in self.files), default=0)

    def why_gone(self, since: int | None) -> str | None:
        """Say what retention has deleted, if any of it may have been from `since` on."""
        start, latest = self.expired, self.expired_clock
        if not start or (latest is not None and (since or 0) > latest):
            return None
        when = "" if latest is None else f", from up to {format_time(latest)},"
        return f"the first {start:,} baskets{when} are no longer in the history (--retention)"

    def without_oldest(self, count: int) -> Self:
        clock = self.files[count - 1].clock if count else self.expired_clock
        return msgspec.structs.replace(self, files=self.files[count:], expired_clock=clock)


class PassRecord(msgspec.Struct, frozen=True):
    purpose: str
    candidates: int
    frequent: int


class CustomRequest(Record, frozen=True, kw_only=True):
    """Asks for a snapshot of a slice, or with thresholds of its own. None is the usual setting."""

    ticket: str | None
    end: int
    """The job must have the baskets before this number."""
    where: tuple[str, ...] = ()
    since: int | None = None
    until: int | None = None
    level: str | None = None
    across: str | None = None
    min_support: float | None = None
    min_count: int | None = None
    max_size: int | None = None
    only: tuple[str, ...] = ()


class Snapshot(Record, frozen=True, kw_only=True):
    """One job: what it mined and how, and how it ended."""

    id: int
    state: Literal["running", "done", "failed"] = "running"
    name: str
    """The result's file in the history."""
    request: int = 0
    """It answers the requests up to this number."""
    custom: CustomRequest | None = None
    """None for a regular job, which mines the span and every basket that no job has mined."""
    started_at: float
    start: int
    end: int
    unmined_start: int | None = None
    """From this number on, a regular job took baskets of any time. Records of 0.1.0 lack it."""
    clock: int
    algorithm: str
    min_support: float
    max_size: int
    span_seconds: float
    ignore: list[str] = []
    missing: str | None = None
    """What retention had deleted of its period."""
    baskets: int | None = None
    earliest: int | None = None
    latest: int | None = None
    """The least and the greatest of its baskets' times."""
    min_count: int | None = None
    """The threshold that was asked for."""
    min_counts: list[int] = []
    """The one that was used, for each size from 1. Records of 0.1.0 have only `min_count`."""
    itemsets: int | None = None
    passes: list[PassRecord] = []
    notes: list[str] = []
    exact: bool = True
    duration_seconds: float | None = None
    error: str | None = None

    @property
    def span_start(self) -> int:
        return max(0, ceil(self.clock - 1000 * self.span_seconds))

    def seconds_running(self) -> float:
        return round(time.time() - self.started_at, 3)

    def thresholds(self) -> list[int]:
        """Return the threshold of each size from 1, or none unless the job is done."""
        if self.min_counts or not self.min_count:
            return self.min_counts
        return [self.min_count] * self.max_size

    def unlisted_max(self, size: int) -> int:
        """Bound the count of any set of this size that is not listed. A sample can miss any."""
        if self.exact and size <= len(thresholds := self.thresholds()):
            return thresholds[size - 1] - 1
        return self.baskets or 0


class Snapshots(Record, frozen=True):
    key = "snapshots"

    jobs: list[Snapshot] = []
    """Oldest first."""
    mined_end: int = 0
    """Every basket before this number has been in a snapshot."""
    failures: int = 0
    """Regular jobs that have failed since the last that was done."""
    dropped_id: int = 0
    """The highest id of a job that was dropped for holding baskets that were taken back."""

    @property
    def last_id(self) -> int:
        return max(self.jobs[-1].id if self.jobs else 0, self.dropped_id)

    @property
    def regular(self) -> list[Snapshot]:
        return [job for job in self.jobs if not job.custom]


class SizeAudit(msgspec.Struct, frozen=True):
    """Of the `frequent` sets of one size that truly reach `min_count`, the counter `found` some."""

    size: int
    min_count: float
    frequent: int
    found: int
    largest_error: float
    broken_bounds: int


class Audit(Record, frozen=True):
    """The live counter beside the exact counts, at one sequence number. None is unknown."""

    key = "audit"

    at: float
    baskets: int
    min_count: float | None
    frequent: int | None
    recall: float | None
    largest_error: float | None
    broken_bounds: int | None
    sizes: list[SizeAudit] = []
    reason: str | None = None
