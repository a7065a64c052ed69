"""Starts snapshot jobs, one at a time, and records how each ended."""

import asyncio
import logging
import pickle
import time
from contextlib import suppress

from msgspec.structs import replace

from fim_service.config.settings import StreamSettings
from fim_service.history import snapshots
from fim_service.history.attach import check_current
from fim_service.history.folder import Folder
from fim_service.history.job import JobError, SnapshotJob, run_in_process
from fim_service.history.snapshot_baskets import files_of, period_of
from fim_service.ingest.journal import Journal
from fim_service.runtime.outages import UnavailableError
from fim_service.store.base import DamagedError, Write
from fim_service.store.claim import Claim
from fim_service.store.history import CUSTOM_REQUESTS, CustomRequest, FileIndex, Snapshot, Snapshots
from fim_service.stream.live_view import LiveView

log = logging.getLogger(__name__)

# Baskets that have failed this many jobs are given up, or each job would be larger than the last.
_TRIES = 3
_RETENTION_TICK_SECONDS = 1


class Snapshotting:
    def __init__(
        self,
        settings: StreamSettings,
        history: Folder,
        live: LiveView,
        claim: Claim,
        journal: Journal,
        stored: Snapshots,
    ) -> None:
        self.stored = stored
        self.request = stored.regular[-1].request if stored.regular else 0
        """The latest request that a job has been asked to answer."""
        self._running: SnapshotJob | None = None
        self._settings = settings
        self._history = history
        self._live = live
        self._journal = journal
        self._claim = claim
        self._index = FileIndex()
        self._is_wanted = False
        self._custom: CustomRequest | None = None
        """The custom request under way. It stays first in the store's list until it ends."""
        self._has_work = asyncio.Event()

    def trigger(self, index: FileIndex, request: int) -> None:
        """Mine `index` next. Triggers that come while a job runs make one job between them."""
        self._index, self.request = index, request
        self._is_wanted = True
        self._has_work.set()

    async def next_custom(self) -> CustomRequest | None:
        """Return the request that `trigger_custom` is to get next, unless one is under way."""
        if self._custom:
            return None
        for data in await self._claim.read(lambda store: store.get_list(CUSTOM_REQUESTS, 0, 1)):
            try:
                return CustomRequest.from_bytes(data)
            except DamagedError as error:
                log.warning("A request for a snapshot is dropped: %s", error)
                await self._claim.write(Write(drop_first=[CUSTOM_REQUESTS]))
        return None

    def trigger_custom(self, index: FileIndex, request: CustomRequest) -> None:
        self._index, self._custom = index, request
        self._has_work.set()

    @property
    def needed_from(self) -> int:
        """The first basket that the running job, or a later one, is to mine."""
        starts = [self.stored.mined_end]
        if self._running:
            starts.append(self._running.snapshot.start)
        if self._is_wanted:
            starts.append(self._describe(None).start)
        if self._custom:
            starts.append(self._describe(self._custom).start)
        return min(starts)

    async def run(self) -> None:
        if self.stored.jobs and (last := self.stored.jobs[-1]).state == "running":
            # A custom request is still in the list, so its ticket goes to a new job.
            custom = replace(last.custom, ticket=None) if last.custom else None
            stopped = replace(last, state="failed", error="its worker stopped", custom=custom)
            await self._record(stopped)
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_RETENTION_TICK_SECONDS):
                    await self._has_work.wait()
            self._has_work.clear()
            # In turns, so that neither kind starves the other.
            if self._is_wanted:
                self._is_wanted = False
                await self._run_job(self._plan(None))
            if self._custom:
                await self._run_job(self._plan(self._custom))
                self._custom = None
            if self.stored.jobs:
                await self._record(self.stored.jobs[-1])

    def _describe(self, custom: CustomRequest | None) -> Snapshot:
        settings, index = self._settings, self._index
        snapshot_id = self.stored.last_id + 1
        snapshot = Snapshot(
            id=snapshot_id,
            name=snapshots.new_name(snapshot_id),
            request=0 if custom else self.request,
            custom=custom,
            started_at=time.time(),
            start=index.start,
            end=index.end,
            unmined_start=None if custom else self.stored.mined_end,
            clock=index.files[-1].clock,
            algorithm="son" if settings.dask else settings.snapshot_algorithm,
            min_support=settings.snapshot_min_support,
            max_size=custom.max_size if custom and custom.max_size else settings.max_size,
            span_seconds=settings.snapshot_span,
            ignore=list(settings.ignore),
        )
        if custom and (custom.min_support is not None or custom.min_count):
            snapshot = replace(snapshot, min_support=custom.min_support or 0)
        files = files_of(snapshot, index.files)
        missing = index.why_gone(period_of(snapshot).since)
        return replace(snapshot, start=files[0].start if files else index.end, missing=missing)

    def _plan(self, custom: CustomRequest | None) -> SnapshotJob:
        snapshot, settings = self._describe(custom), self._settings
        needs_catalog = custom is not None and bool(custom.level or custom.across or custom.only)
        return SnapshotJob(
            snapshot,
            self._history.location,
            self._index.files,
            settings.snapshot_memory,
            settings.dask,
            pickle.dumps(self._live.catalog) if needs_catalog else b"",
        )

    async def _run_job(self, job: SnapshotJob) -> None:
        snapshot, self._running = job.snapshot, job
        await self._record(snapshot)
        try:
            done = await run_in_process(job, self._settings.snapshot_timeout)
            await self._claim.outages.wait_out(
                "the snapshot's history", lambda: asyncio.to_thread(self._check_saved, job)
            )
            snapshot = done
            outcome = "; ".join([f"{snapshot.itemsets:,} itemsets", *snapshot.notes])
            log.info("Snapshot %d has %s", snapshot.id, outcome)
        except JobError as error:
            log.warning("Snapshot %d failed: %s", snapshot.id, error)
            seconds = snapshot.seconds_running()
            snapshot = replace(snapshot, state="failed", error=str(error), duration_seconds=seconds)
        await self._record(snapshot, answers_custom=bool(snapshot.custom))
        self._running = None

    def _check_saved(self, job: SnapshotJob) -> None:
        """A job would have written to whatever stood in for a volume that was away."""
        check_current(self._history, self._journal.head, self._index)
        if not snapshots.is_saved(self._history, job.snapshot.name):
            raise JobError("the history was away when it wrote its result")

    async def _record(self, latest: Snapshot, answers_custom: bool = False) -> None:
        jobs = [*(job for job in self.stored.jobs if job.id != latest.id), latest]
        stored = replace(self.stored, jobs=snapshots.thin(jobs, self._settings.expiry()))
        if latest.state != "running" and not latest.custom and latest not in self.stored.jobs:
            failures = 0 if latest.state == "done" else stored.failures + 1
            mined_end = stored.mined_end if 0 < failures < _TRIES else latest.end
            stored = replace(stored, mined_end=mined_end, failures=failures)
        if stored == self.stored:
            return
        folder, names = self._history, []
        # Listed before the fenced write, so that none of them can be a later owner's.
        with suppress(UnavailableError):
            names = await asyncio.to_thread(folder.names, snapshots.SUBFOLDER)
        answered = [CUSTOM_REQUESTS] if answers_custom else []
        await self._claim.write(Write(put=stored.keyed(), drop_first=answered))
        self.stored = stored
        with suppress(UnavailableError):
            await asyncio.to_thread(snapshots.remove_unrecorded, folder, names, stored.jobs)
