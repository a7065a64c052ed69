"""Starts snapshot jobs, one at a time, and records how each ended."""

import asyncio
import logging
import time
from contextlib import suppress

from msgspec.structs import replace

from fim_service.config.settings import StreamSettings
from fim_service.history import snapshots
from fim_service.history.attach import check_current
from fim_service.history.folder import Folder
from fim_service.history.job_process import JobError, run_in_process
from fim_service.ingest.journal import Journal
from fim_service.runtime.outages import UnavailableError
from fim_service.store.base import Write
from fim_service.store.claim import Claim
from fim_service.store.history import FileIndex, Snapshot, SnapshotJob, Snapshots

log = logging.getLogger(__name__)

# Baskets that have failed this many jobs are given up, or each job would be larger than the last.
_TRIES = 3
_RETENTION_TICK_SECONDS = 1


class Snapshotting:
    def __init__(
        self,
        settings: StreamSettings,
        history: Folder,
        claim: Claim,
        journal: Journal,
        stored: Snapshots,
    ) -> None:
        self.stored = stored
        self.request = stored.jobs[-1].request if stored.jobs else 0
        """The latest request that a job has been asked to answer."""
        self._running: SnapshotJob | None = None
        self._settings = settings
        self._history = history
        self._journal = journal
        self._claim = claim
        self._index = FileIndex()
        self._is_wanted = asyncio.Event()

    def trigger(self, index: FileIndex, request: int) -> None:
        """Mine `index` next. Triggers that come while a job runs make one job between them."""
        self._index, self.request = index, request
        self._is_wanted.set()

    @property
    def needed_from(self) -> int:
        """The first basket that the running job, or a later one, is to mine."""
        jobs = self._running, self._plan() if self._is_wanted.is_set() else None
        return min([self.stored.mined_end, *(job.snapshot.start for job in jobs if job)])

    async def run(self) -> None:
        if self.stored.jobs and (last := self.stored.jobs[-1]).state == "running":
            await self._record(replace(last, state="failed", error="its worker stopped"))
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_RETENTION_TICK_SECONDS):
                    await self._is_wanted.wait()
            if self._is_wanted.is_set():
                self._is_wanted.clear()
                self._running = self._plan()
                await self._run_job(self._running)
                self._running = None
            elif self.stored.jobs:
                await self._record(self.stored.jobs[-1])

    def _plan(self) -> SnapshotJob:
        settings, mined_end = self._settings, self.stored.mined_end
        clock, span = self._index.files[-1].clock, settings.snapshot_span
        files = [
            file
            for file in self._index.files
            if file.end > mined_end or file.clock >= clock - span * 1000
        ]
        snapshot_id = self.stored.jobs[-1].id + 1 if self.stored.jobs else 1
        snapshot = Snapshot(
            id=snapshot_id,
            name=snapshots.new_name(snapshot_id),
            request=self.request,
            started_at=time.time(),
            start=files[0].start,
            end=files[-1].end,
            clock=clock,
            algorithm="son" if settings.dask else settings.snapshot_algorithm,
            min_support=settings.snapshot_min_support,
            max_size=settings.max_size,
            span_seconds=span,
            ignore=list(settings.ignore),
        )
        memory = settings.snapshot_memory
        return SnapshotJob(
            snapshot, self._history.location, files, mined_end, memory, settings.dask
        )

    async def _run_job(self, job: SnapshotJob) -> None:
        snapshot = job.snapshot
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
        await self._record(snapshot)

    def _check_saved(self, job: SnapshotJob) -> None:
        """A job would have written to whatever stood in for a volume that was away."""
        check_current(self._history, self._journal.head, self._index)
        if not snapshots.is_saved(self._history, job.snapshot.name):
            raise JobError("the history was away when it wrote its result")

    async def _record(self, latest: Snapshot) -> None:
        jobs = [*(job for job in self.stored.jobs if job.id != latest.id), latest]
        stored = replace(self.stored, jobs=snapshots.thin(jobs, self._settings.expiry()))
        if latest.state != "running" and latest not in self.stored.jobs:
            failures = 0 if latest.state == "done" else stored.failures + 1
            mined_end = stored.mined_end if 0 < failures < _TRIES else latest.end
            stored = replace(stored, mined_end=mined_end, failures=failures)
        if stored == self.stored:
            return
        folder, names = self._history, []
        # Listed before the fenced write, so that none of them can be a later owner's.
        with suppress(UnavailableError):
            names = await asyncio.to_thread(snapshots.list_snapshot_files, folder)
        await self._claim.write(Write(put=stored.keyed()))
        self.stored = stored
        with suppress(UnavailableError):
            await asyncio.to_thread(snapshots.remove_unrecorded, folder, names, stored.jobs)
