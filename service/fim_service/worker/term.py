"""One term as the stream's owner: from claiming the store until fenced, outvoted or stopped."""

import asyncio
import logging
import socket
from collections.abc import Awaitable
from concurrent.futures import Executor, ThreadPoolExecutor

from fim_service.config.settings import Settings
from fim_service.ingest.election import Election
from fim_service.ingest.journal import Journal
from fim_service.ingest.lag import watch_lag
from fim_service.ingest.topic import TopicFeed
from fim_service.kafka.output import OutputTopic
from fim_service.runtime.tasks import first_of
from fim_service.store.base import Write
from fim_service.store.claim import Claim
from fim_service.store.records import Report
from fim_service.stream.state import State
from fim_service.worker.auditing import audit_rotations
from fim_service.worker.counting import Counting
from fim_service.worker.recovery import Recovered, recover
from fim_service.worker.rotation import Rotation
from fim_service.worker.snapshotting import Snapshotting
from fim_service.worker.trend_events import announce_trends
from fim_service.worker.views import ViewPublisher, load_stored

log = logging.getLogger(__name__)

# Decoding is faster than counting. This much keeps the counter busy, and a restart short.
_MOST_UNCOUNTED_BASKETS = 100_000
_PULSE_SECONDS = 3
TERM = "a term as owner"
"""The outage from a term that could not go on, until the next has begun."""


async def serve_term(state: State, election: Election, stopping: asyncio.Event) -> None:
    """Own the stream until `stopping` is set. Raises FencedError, perhaps in a group."""
    state.starting = "loading the checkpoint and replaying the journal"
    thread = ThreadPoolExecutor(1, "counter")
    try:
        async with Claim(state.store, state.outages) as claim:
            recovered = await recover(state, claim, thread)
            await Term(state, claim, election, recovered, thread).run(stopping)
    finally:
        # The head that was last read from the store is older, and totals must not go back.
        state.note_head(state.head)
        state.owner = None
        thread.shutdown(wait=False, cancel_futures=True)


class Term:
    def __init__(
        self, state: State, claim: Claim, election: Election, found: Recovered, thread: Executor
    ) -> None:
        self.journal = journal = Journal(claim, found.head, found.known, state.timings)
        counting = Counting(state, claim, journal, found.counter, found.checkpoint, thread)
        self._snapshotting = Snapshotting(state, claim, found.snapshots)
        self._rotation = Rotation(
            state, claim, journal, found.file_index, counting.checkpoints.saved, self._snapshotting
        )
        self.feed = None
        if state.settings.kafka:
            self.feed = TopicFeed(
                state.settings, journal, state.outages, self._wait_for_room, OutputTopic
            )
        self._state = state
        self._claim = claim
        self._election = election
        self._counting = counting
        self._address = _address(state.settings)

    async def run(self, stopping: asyncio.Event) -> None:
        await load_stored(self._state)  # Trends carry on from those of the stored view.
        await self._counting.catch_up()
        self._state.owner, self._state.starting = self, None
        self._state.outages.end(TERM)
        log.info("Owning the stream, at basket %s", f"{self.journal.head.end:,}")
        views = ViewPublisher(self._state, self._claim)
        async with asyncio.TaskGroup() as tasks:
            appending = tasks.create_task(self.journal.run())
            counting = tasks.create_task(self._counting.run())
            duties = [views.run(), self._watch(), self._rotation.run(), self._snapshotting.run()]
            duties.append(audit_rotations(self._state, self._claim, self._rotation.has_rotated))
            if self.feed:
                lag = watch_lag(self._state.settings, self.feed, self.journal, self._is_held_up)
                duties += [self.feed.run(), lag]
            if topic := self._state.settings.trend_topic:
                duties.append(announce_trends(self._state, self._claim, topic))
            others = [tasks.create_task(first_of(duty)) for duty in duties]
            await stopping.wait()
            for task in others:
                task.cancel()
            await self._hand_over(appending, counting, views)

    async def _hand_over(
        self, appending: Awaitable[None], counting: Awaitable[None], views: ViewPublisher
    ) -> None:
        """Finish what was begun, and leave the next owner nothing to replay."""
        self.journal.close()
        await appending
        self._counting.stop()
        await counting
        await views.publish()

    def why_full(self) -> str | None:
        uncounted = self.journal.head.end - self._counting.counted.value
        if uncounted > _MOST_UNCOUNTED_BASKETS:
            return f"{uncounted:,} baskets are waiting to be counted"
        if self._rotation.is_full:
            return "The journal is at its limit, and is waiting to be rotated"
        return None

    def _is_held_up(self) -> bool:
        return bool(self._rotation.is_full or self._state.outages.reasons)

    async def _wait_for_room(self) -> None:
        while self.why_full():  # noqa: ASYNC110
            await asyncio.sleep(0.01)

    def report(self) -> Report:
        return Report(
            owner=self._address,
            lag=self.feed.lag if self.feed else None,
            waiting_for=self._state.why_not_ready(),
            rejecting=self.feed.rejecting if self.feed else None,
        )

    async def _watch(self) -> None:
        """Notice a takeover even when idle, and tell the other processes how the stream is."""
        store, stored = self._claim.store, None
        while True:
            await self._claim.verify()
            # While this fails, the others rightly take their view for stale.
            await self._state.outages.wait_out("pulse", lambda: store.pulse(_PULSE_SECONDS))
            self._election.offsets = self.journal.head.offsets
            if (report := self.report()) != stored:
                await self._claim.write(Write(put=report.keyed()))
                stored = report
            await asyncio.sleep(0.5)


def _address(settings: Settings) -> str:
    """Return where others can reach this worker."""
    if settings.host in ("0.0.0.0", "::"):
        return f"http://{socket.gethostname()}:{settings.port}"
    return settings.url
