"""The life of one process: follow the store, stand for election, own the stream, and again."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from uuid import uuid4

from fim_service.history.attach import check_current
from fim_service.history.place import reserve_history
from fim_service.ingest.election import Election, GroupElection, LeaseElection
from fim_service.runtime.outages import UnavailableError, first_leaf
from fim_service.runtime.tasks import first_of
from fim_service.store.base import FencedError, RefusedError
from fim_service.store.claim import Claim
from fim_service.store.history import FileIndex
from fim_service.store.records import Head
from fim_service.stream.parts import Stream
from fim_service.worker.attaching import attach
from fim_service.worker.following import Following
from fim_service.worker.recovery import recover
from fim_service.worker.revising import revise, scrub
from fim_service.worker.term import Term

log = logging.getLogger(__name__)

_HANDOVER_SECONDS = 6
_CHECK_SECONDS = 1
# The outage from a term that could not go on, until the next has begun.
_TERM = "a term as owner"


class Worker:
    def __init__(self, stream: Stream, stopping: asyncio.Event) -> None:
        self._stream = stream
        self._stopping = stopping
        self._store = stream.storage.store
        self._outages = stream.outages
        self._following = Following(self._store, stream.live, stream.ownership, self._outages)

    async def run(self) -> None:
        """Run until `stopping` is set. Raises RefusedError, perhaps in a group."""
        stopping = self._stopping
        try:
            await first_of(self._outages.wait_out("store", self._store.check), stopping.wait())
            async with asyncio.TaskGroup() as tasks:
                catalog = self._stream.catalog_file.follow(self._stream.live.use_catalog)
                duties = self._following.run(), self._stream.recent.run(), self._check(), catalog
                watchers = list(map(tasks.create_task, duties))
                if self._stream.settings.role == "api":
                    await first_of(self._await_first_view(), stopping.wait())
                    await stopping.wait()
                while not stopping.is_set():
                    await self._stand_once()
                for task in watchers:
                    task.cancel()
        finally:
            await self._store.aclose()

    def _now_at(self, step: str | None) -> None:
        self._stream.step = step
        if step is None:
            self._outages.end(_TERM)

    async def _check(self) -> None:
        """A Redis can come back with other settings."""
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            try:
                await self._store.check()
            except (UnavailableError, RefusedError) as error:
                self._outages.begin("store", str(error))
            else:
                self._outages.end("store")

    async def _await_first_view(self) -> None:
        self._now_at("waiting for a worker to publish its first view")
        while not self._stream.live.has_view:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        self._now_at(None)

    async def _find_head(self) -> Head:
        """Return the store's head, or raise UnavailableError if the history is not the store's."""
        head = await Head.load(self._store) or self._stream.ownership.origin or Head(uuid4().hex)
        index = await FileIndex.load(self._store) or FileIndex()
        await asyncio.to_thread(check_current, self._stream.storage.history, head, index)
        await asyncio.to_thread(reserve_history, self._stream.settings, has_checked=True)
        return head

    async def _stand_once(self) -> None:
        settings, stopping = self._stream.settings, self._stopping
        self._now_at("looking for the history")
        await first_of(self._outages.wait_out("history", self._find_head), stopping.wait())
        election: Election
        if settings.kafka:
            election = GroupElection(self._outages, settings)
        else:
            election = LeaseElection(self._outages, self._store)
        try:
            async with asyncio.TaskGroup() as tasks:
                standing = tasks.create_task(first_of(election.run()))
                await first_of(self._stand_by(election), election.won.wait(), stopping.wait())
                if not stopping.is_set():
                    await first_of(self._own(election), election.lost.wait(), self._overdue())
                standing.cancel()
        except* FencedError:
            log.warning("The store has another owner, or has gone back in time; reloading")
        except* UnavailableError as errors:
            self._outages.begin(_TERM, str(first_leaf(errors)))
            await first_of(asyncio.sleep(_CHECK_SECONDS), stopping.wait())

    async def _stand_by(self, election: Election) -> None:
        self._now_at("waiting to learn which worker owns the stream")
        while not (election.has_living_rival and self._stream.live.has_view):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        log.info("Standing by, as another worker owns the stream")
        self._now_at(None)
        await election.won.wait()

    async def _own(self, election: Election) -> None:
        """Own the stream until `stopping` is set. Raises FencedError, perhaps in a group."""
        try:
            while not self._stopping.is_set():
                await self._serve_term(election)
        finally:
            self._stream.ownership.is_steady.set()

    async def _serve_term(self, election: Election) -> None:
        stream, history = self._stream, self._stream.storage.history
        self._now_at("loading the checkpoint and replaying the journal")
        thread = ThreadPoolExecutor(1, "counter")
        try:
            async with Claim(self._store, self._outages) as claim:
                head = await self._find_head()
                found = await attach(claim, history, head, stream.settings.expiry())
                stream.ownership.note_head(found.head)
                deduplicator = None
                if found.head.pending:
                    self._now_at("writing corrections and retractions into the rotated files")
                    found, deduplicator = await revise(claim, history, found)
                if found.head.needs_scrub:
                    found = await scrub(claim, history, found)
                stream.ownership.note_head(found.head)
                kept = await recover(
                    stream.settings, claim, history, found, thread, self._now_at, deduplicator
                )
                term = Term(stream, claim, election, found, kept, thread)
                await self._following.load_last()  # Trends carry on from those of that view.
                await term.catch_up()
                feeding = term.feed.starting() if term.feed else nullcontext()
                with stream.ownership.held_by(term), feeding:
                    self._now_at(None)
                    await term.run(self._stopping)
        finally:
            thread.shutdown(wait=False, cancel_futures=True)

    async def _overdue(self) -> None:
        """Return when a clean stop is not worth waiting for. The journal has everything anyway."""
        await self._stopping.wait()
        if self._stream.ownership.owner is not None:
            await asyncio.sleep(_HANDOVER_SECONDS)
