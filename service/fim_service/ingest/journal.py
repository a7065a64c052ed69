"""Appending to the journal: the one atomic step, after which a basket exists."""

import asyncio
import dataclasses
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.names import labels_of
from fim_core.errors import InputError
from fim_core.io.messages.batch import Batch
from fim_core.io.unmatched import SharedIds
from fim_core.parsing.units import some
from fim_service.history.retractions import Removal
from fim_service.ingest.arrivals import Arrival, Forecast, Receipt
from fim_service.ingest.commit import Commit
from fim_service.ingest.intake import Intake
from fim_service.ingest.order_keys import tombstones_of
from fim_service.runtime.outages import UnavailableError
from fim_service.runtime.tasks import Watermark
from fim_service.runtime.threads import BusyError
from fim_service.runtime.timings import Timings
from fim_service.store.amendments import Amendment
from fim_service.store.base import Write
from fim_service.store.claim import Claim
from fim_service.store.records import DEAD_LETTERS, Head

log = logging.getLogger(__name__)

T = TypeVar("T")

_TICK_SECONDS = 0.1
_MOST_UNCOUNTED_BYTES = 64 << 20
# After so long without a published order, a file is taken to have ended.
_PUBLISHED_SECONDS = 2
_TICKETS_KEPT = 100


class UncountedBatches:
    """A cache of the latest durable batches, so that the counter need not read them back."""

    def __init__(self, most_bytes: int = _MOST_UNCOUNTED_BYTES) -> None:
        self._room = most_bytes
        self._batches: dict[int, tuple[Baskets, int]] = {}

    def add(self, start: int, baskets: Baskets, nbytes: int) -> None:
        if nbytes <= self._room:
            self._batches[start] = baskets, nbytes
            self._room -= nbytes

    def take(self, start: int, stop: int) -> list[Baskets]:
        """Return the batches from `start` that begin before `stop`, up to the first gap."""
        taken = []
        for first in [first for first in self._batches if first < stop]:
            if first > start:
                break
            baskets, nbytes = self._batches.pop(first)
            self._room += nbytes
            if first == start:
                taken.append(baskets)
                start += len(baskets)
        return taken


class _Step(NamedTuple):
    work: Callable[[], Awaitable[Any]]
    """It returns an error that is only its caller's, and raises one that ends the term."""
    size: int
    done: asyncio.Future[Any]


class Journal:
    """Commits arrivals and retractions one at a time, in the order they came."""

    def __init__(self, claim: Claim, head: Head, intake: Intake, timings: Timings) -> None:
        self.head = head
        self.deduplicator = intake.deduplicator
        self.grouping = intake.grouping
        self.deduplicator.shared_ids.counts = dict(head.shared_ids)
        self.timings = timings
        self.appended = Watermark(head.end)
        self.uncounted = UncountedBatches()
        self.settled = asyncio.Lock()
        """While this is held, `head`, `deduplicator` and `grouping` agree with the store."""
        self.revision_due = asyncio.Event()
        """Ends the term. The next begins by writing the amendments into the rotated files."""
        self._claim = claim
        self._intake = intake
        self._waiting: deque[_Step] = deque()
        self._has_work = asyncio.Event()
        self._is_closed = False
        self._published_at: float | None = None
        """When the last published order came, while amendments wait."""

    def append(self, arrival: Arrival) -> asyncio.Future[Receipt]:
        """Queue `arrival`. The future is done once the arrival is durable."""
        size = len(arrival.batch.baskets) + len(arrival.batch.lines)
        return self._enqueue(partial(self._commit, arrival), size)

    def forecast(self, batch: Batch) -> asyncio.Future[Forecast]:
        return self._enqueue(lambda: _or_error(self._intake.forecast(batch, self.head)))

    def retract(
        self, find: Callable[[], Awaitable[Removal]], ticket: str
    ) -> asyncio.Future[Removal]:
        """Take back what `find` returns. The stream stands still while it looks."""
        return self._enqueue(partial(self._retract, find, ticket))

    def _enqueue(self, work: Callable[[], Awaitable[Any]], size: int = 0) -> asyncio.Future[Any]:
        if self._is_closed:
            raise UnavailableError("This worker is handing the stream over")
        self._waiting.append(step := _Step(work, size, asyncio.Future()))
        self._has_work.set()
        return step.done

    @property
    def queued(self) -> int:
        """The baskets and lines that wait to be written."""
        return sum(step.size for step in self._waiting)

    def close(self) -> None:
        """Take no more arrivals, and let `run` return once the queued ones are written."""
        self._is_closed = True
        self._has_work.set()

    async def run(self) -> None:
        try:
            while self._waiting or not self._is_closed:
                await self._has_work.wait()
                self._has_work.clear()
                while self._waiting:
                    await self._take_step()
        finally:
            self._is_closed = True
            for step in self._waiting:
                if not step.done.done():
                    step.done.set_exception(
                        UnavailableError("This worker lost the stream before it could confirm")
                    )

    async def _take_step(self) -> None:
        async with self.settled:
            outcome = await self._waiting[0].work()
        done = self._waiting.popleft().done
        if done.cancelled():
            return
        if isinstance(outcome, Exception):
            done.set_exception(outcome)
        else:
            done.set_result(outcome)

    async def watch_clocks(self) -> None:
        """Close the groups that are idle, and call for a revision once a file has ended."""
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            async with self.settled:  # No time passes for a group while the store takes no lines.
                is_due = self.grouping.tick()
                if (
                    self._published_at
                    and time.monotonic() > self._published_at + _PUBLISHED_SECONDS
                ):
                    self.revision_due.set()
            if is_due:
                await self.append(Arrival())

    async def _commit(self, arrival: Arrival) -> Receipt:
        with self.timings.step("append"):
            batch, commit = arrival.batch, Commit(self.head)
            fates = np.empty(len(batch.baskets), np.int64)
            for turn, sent in enumerate(self._intake.turns(batch)):
                # The offsets go with the last. An order that is judged again is found known.
                if turn:
                    await self._write(commit)
                    commit = Commit(self.head)
                fates[sent.numbers] = await self._intake.take_baskets(sent, arrival.origin, commit)
            commit.dead_letters += arrival.dead_letters
            commit.tally.update(batch.tally)
            lines = await self._intake.take_lines(arrival, commit)
            commit.set(start=arrival.start or self.head.start)
            if arrival.position:
                commit.set(topic=arrival.position.topic, offsets=arrival.position.offsets)
            await self._write(commit)

        revision = self.head.revision
        if self.head.pending and len(batch.provenance.files.values):
            self._published_at, revision = time.monotonic(), revision + 1
        elif commit.amendments:
            revision += 1
        return Receipt(fates, lines, self.head.end, revision)

    async def _retract(
        self, find: Callable[[], Awaitable[Removal]], ticket: str
    ) -> Removal | Exception:
        found = await _or_error(find())
        if isinstance(found, Exception) or found.is_nothing:
            return found
        commit, groups = Commit(self.head), self.grouping.open
        for key in found.group_keys:
            groups.close(groups.by_key[key])
        groups.forget_stored()
        self.deduplicator.shared_ids = SharedIds()
        if self.head.end:
            tombstones = await asyncio.to_thread(tombstones_of, found.to_keep_out)
            commit.amend(Amendment(retracted=found.numbers.tolist(), tombstones=tombstones))
        commit.set(needs_scrub=True, tickets=[*self.head.tickets, ticket][-_TICKETS_KEPT:])
        await self._write(commit, [DEAD_LETTERS] if found.clears_dead_letters else [])
        log.info("Taking back %s", some(found.stats.baskets, "basket"))
        self.revision_due.set()
        return found

    async def _write(self, commit: Commit, outdated: Sequence[str] = ()) -> None:
        commit.set(
            open_groups=len(self.grouping.open.by_key),
            shared_ids=dict(self.deduplicator.shared_ids.counts),
        )
        groups = self.grouping.open.take_changes()
        write = commit.finish(Write(delete=[*groups.delete, *outdated], push=groups.push))
        await self._claim.write(write)
        for start, entry in write.append.items():
            baskets = commit.appended.baskets
            labels = labels_of(baskets.names, baskets.labels)
            self.uncounted.add(start, dataclasses.replace(baskets, labels=labels), len(entry))
        self.head = commit.head
        self.appended.advance(self.head.end)


async def _or_error(reading: Awaitable[T]) -> T | Exception:
    """A step that only reads can fail, and the journal goes on."""
    try:
        return await reading
    except (InputError, UnavailableError, BusyError) as error:
        return error
