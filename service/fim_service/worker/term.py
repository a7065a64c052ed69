"""One term as the stream's owner: from claiming the store until it is lost or handed over."""

import asyncio
import logging
import socket
from concurrent.futures import Executor

from fim_service.config.settings import Settings
from fim_service.history.audit import audit_of
from fim_service.ingest.customers import CustomerHasher
from fim_service.ingest.election import Election
from fim_service.ingest.grouping import Grouping
from fim_service.ingest.intake import Intake
from fim_service.ingest.journal import Journal
from fim_service.ingest.stored_orders import StoredOrders
from fim_service.ingest.topic import TopicFeed
from fim_service.runtime.tasks import first_of
from fim_service.store.base import Write
from fim_service.store.claim import Claim
from fim_service.store.records import Report
from fim_service.stream.parts import Stream
from fim_service.worker.attaching import Attached
from fim_service.worker.checkpointing import Checkpointing
from fim_service.worker.counting import Counting
from fim_service.worker.publishing import TopPublisher, ViewPublisher
from fim_service.worker.recovery import Recovered
from fim_service.worker.rotation import Rotation
from fim_service.worker.snapshotting import Snapshotting
from fim_service.worker.trend_events import announce_trends

log = logging.getLogger(__name__)

# Decoding is faster than counting. This much keeps the counter busy, and a restart short.
_MOST_UNCOUNTED_BASKETS = 100_000
_PULSE_SECONDS = 3


class Term:
    """Puts the owner's duties together, and gives each the parts of the stream that it needs."""

    def __init__(
        self,
        stream: Stream,
        claim: Claim,
        election: Election,
        found: Attached,
        kept: Recovered,
        thread: Executor,
    ) -> None:
        settings, storage, live = stream.settings, stream.storage, stream.live
        stored = StoredOrders(claim, storage.history, lambda: self._rotation.index)
        grouping, hasher = Grouping(settings, kept.groups), CustomerHasher(found.secret)
        intake = Intake(settings, kept.deduplicator, grouping, stored, hasher, claim.outages)
        self.journal = journal = Journal(claim, found.head, intake, stream.timings)
        self.feed = None
        if settings.kafka:
            self.feed = TopicFeed(settings, journal, claim.outages, self._wait_for_room)
        checkpoints = Checkpointing(
            claim, journal, kept.checkpoint, kept.stored_id_blocks, settings.counted_with, thread
        )
        self._counting = Counting(
            claim, journal, kept.counter, thread, checkpoints, live, stream.recent, settings.ignore
        )
        self._jobs = Snapshotting(settings, storage.history, live, claim, journal, found.snapshots)
        self._rotation: Rotation = Rotation(
            settings, storage, live, claim, journal, found.file_index, checkpoints, self._jobs
        )
        self._stream = stream
        self._claim = claim
        self._election = election
        self._address = _address(settings)

    async def catch_up(self) -> None:
        await self._counting.catch_up()

    async def run(self, stopping: asyncio.Event) -> None:
        """Return once `stopping` is set, or a revision is due."""
        log.info("Owning the stream, at basket %s", f"{self.journal.head.end:,}")
        settings, live = self._stream.settings, self._stream.live
        claim, feed = self._claim, self.feed
        publishers: list[ViewPublisher | TopPublisher] = [ViewPublisher(live, claim)]
        if settings.redis:
            publishers.append(TopPublisher(live, self._stream.recent, claim))
        async with asyncio.TaskGroup() as tasks:
            appending = tasks.create_task(self.journal.run())
            counting = tasks.create_task(self._counting.run(lambda: feed.unwritten if feed else 0))
            duties = [self._watch(), self._rotation.run(), self._jobs.run(), self._audit()]
            duties.append(self.journal.watch_clocks())
            duties += [publisher.run() for publisher in publishers]
            if feed:
                duties += [feed.run(), feed.watch_lag(self._is_held_up)]
            if settings.trend_topic:
                duties.append(announce_trends(settings, live, claim, settings.trend_topic))
            others = [tasks.create_task(first_of(duty)) for duty in duties]
            await first_of(stopping.wait(), self._until_revision())
            for task in others:
                task.cancel()
            # Finish what was begun, and leave the next owner nothing to replay.
            self.journal.close()
            await appending
            self._counting.stop()
            await counting
            for publisher in publishers:
                await publisher.publish()

    async def _until_revision(self) -> None:
        await self.journal.revision_due.wait()
        await self._rotation.halt()
        self._stream.ownership.is_steady.clear()

    def why_full(self) -> str | None:
        uncounted = self.journal.head.end - self._counting.counted.value
        if uncounted > _MOST_UNCOUNTED_BASKETS:
            return f"{uncounted:,} baskets are waiting to be counted"
        if self._rotation.is_full:
            return "The journal is at its limit, and is waiting to be rotated"
        return None

    def _is_held_up(self) -> bool:
        return bool(self._rotation.is_full or self._claim.outages.reasons)

    async def _wait_for_room(self) -> None:
        while self.why_full():  # noqa: ASYNC110
            await asyncio.sleep(0.01)

    def report(self) -> Report:
        return Report(
            owner=self._address,
            lag=self.feed.lag if self.feed else None,
            waiting_for=self._stream.why_not_ready(),
            rejecting=self.feed.rejecting if self.feed else None,
        )

    async def _audit(self) -> None:
        """Audit the live counter after each rotation."""
        while True:
            await self._rotation.has_rotated.wait()
            self._rotation.has_rotated.clear()
            await self._stream.live.show_up_to(self.journal.head.end)
            published = await self._stream.recent.backed_view()
            result = await asyncio.to_thread(audit_of, published.dataset)
            await self._claim.write(Write(put=result.keyed()))
            if result.broken_bounds:
                log.error("The audit found %d broken bounds", result.broken_bounds)
            elif not result.sizes:
                log.warning("No audit: %s", result.reason)

    async def _watch(self) -> None:
        """Notice a takeover even when idle, and tell the other processes how the stream is."""
        store, stored = self._claim.store, None
        while True:
            await self._claim.verify()
            # While this fails, the others rightly take their view for stale.
            await self._claim.outages.wait_out("pulse", lambda: store.pulse(_PULSE_SECONDS))
            self._election.offsets = self.journal.head.offsets
            if (report := self.report()) != stored:
                await self._claim.write(Write(put=report.keyed()))
                stored = report
            await asyncio.sleep(0.5)


def _address(settings: Settings) -> str:
    """Return where others can reach this worker."""
    own = socket.gethostname() if settings.host in ("0.0.0.0", "::") else settings.host
    return settings.url_at(settings.advertised_host or own)
