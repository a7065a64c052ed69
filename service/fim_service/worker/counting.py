"""Runs the counter along the journal, on its own thread, and makes views and checkpoints."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial
from typing import TypeVar

from fim_core.baskets.baskets import Baskets
from fim_core.window.counter import DecayingCounter
from fim_service.ingest.journal import Journal
from fim_service.runtime.tasks import Watermark
from fim_service.store.claim import Claim
from fim_service.store.records import STEP_BASKETS, ViewStamp, baskets_of
from fim_service.stream.live_view import LiveView
from fim_service.stream.recent import Recent
from fim_service.worker.checkpointing import Checkpointing
from fim_service.worker.trend_review import TrendReview

T = TypeVar("T")

# A view is due once this many times its last cost has passed.
_COST_RATIO = 12
_LONGEST_VIEW_SECONDS = 0.3
_BEHIND_BASKETS = 2 * STEP_BASKETS


class Counting:
    def __init__(
        self,
        claim: Claim,
        journal: Journal,
        counter: DecayingCounter,
        thread: Executor,
        checkpoints: Checkpointing,
        live: LiveView,
        recent: Recent,
        ignore: tuple[str, ...],
    ) -> None:
        self.counted = Watermark(counter.baskets + journal.head.retracted)
        self._claim = claim
        self._journal = journal
        self._counter = counter
        self._thread = thread
        self._checkpoints = checkpoints
        self._live = live
        self._recent = recent
        self._ignore = ignore
        self._review = TrendReview(recent)
        self._view_due_at = 0.0
        self._has_backlog = self._is_stopping = False

    async def catch_up(self) -> None:
        """Replay the journal. The stored view is served meanwhile, so answers never go back."""
        while self.counted.value < self._journal.head.end:
            await self._step()
        await self._show_view()

    async def run(self, lag: Callable[[], int]) -> None:
        """Count what is appended, until `stop`. `lag` returns the messages yet to be appended."""
        async with asyncio.TaskGroup() as tasks:
            while not self._is_stopping:
                await self._take_turn(tasks, lag())
        await self._show_view(lag())
        await self._checkpoints.take_last(self._counter)

    async def _take_turn(self, tasks: asyncio.TaskGroup, lag: int) -> None:
        published, counted = self._live.published.end, self.counted.value
        is_awaited = published < self._live.wanted <= counted
        is_idle = not lag and counted == self._journal.head.end
        is_stale = published < counted or self._review.is_owed(is_idle)
        if not self._has_backlog and lag + self._journal.head.end - counted > _BEHIND_BASKETS:
            self._has_backlog = True
            self._review.give_way()
        has_caught_up = is_idle and self._has_backlog
        if is_awaited or (is_stale and (has_caught_up or time.monotonic() >= self._view_due_at)):
            await self._show_view(lag)
            published = counted
        if published == counted:  # Straight after a view, so that the pause delays none.
            await self._checkpoints.take_if_due(self._counter, tasks)
        if counted < self._journal.head.end:
            self._recent.offer(self._journal.head.claimed_at, counted, await self._step())
        else:
            await self._idle(self._view_due_at - time.monotonic() if published < counted else 0.25)

    def stop(self) -> None:
        self._is_stopping = True

    async def _idle(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._journal.appended.reach(self.counted.value + 1)

    async def _step(self) -> Baskets:
        start = self.counted.value
        stop = min(start + STEP_BASKETS, self._journal.head.end)
        if batches := self._journal.uncounted.take(start, stop):
            join = partial(Baskets.concat, batches)
        else:
            join = partial(baskets_of, await self._claim.entries(start, stop))
        baskets, seconds = await self._on_thread(lambda: self._count(join))
        self.counted.advance(start + len(baskets))
        self._checkpoints.replay_seconds += seconds
        return baskets

    def _count(self, join: Callable[[], Baskets]) -> Baskets:
        with self._journal.timings.step("count"):
            self._counter.update(baskets := join().without(self._ignore))
        return baskets

    async def _show_view(self, lag: int = 0) -> None:
        head, counted = self._journal.head, self.counted.value
        waiting = lag + head.end - counted
        # A backlog's last view does not wait for its trends: they follow in the next.
        detector = await self._review.detector(
            head.claimed_at, counted, not (waiting or self._has_backlog)
        )
        earlier = self._live.view.trends if self._live.stamp.retracted == head.retracted else None
        make_view = partial(self._counter.view, earlier=earlier, detector=detector)
        with self._journal.timings.step("view"):
            view, seconds = await self._on_thread(make_view)
        is_behind = lag + self._journal.head.end - self.counted.value > _BEHIND_BASKETS
        stamp = ViewStamp(
            time.time(), is_behind, self._ignore, head.claimed_at, head.retracted, head.revision
        )
        self._live.show(view, stamp)
        self._has_backlog &= waiting > 0
        longest = 2 * _LONGEST_VIEW_SECONDS if is_behind else _LONGEST_VIEW_SECONDS
        self._view_due_at = time.monotonic() + min(_COST_RATIO * seconds, longest)

    async def _on_thread(self, work: Callable[[], T]) -> tuple[T, float]:
        started = time.monotonic()
        result = await asyncio.wrap_future(self._thread.submit(work))
        return result, time.monotonic() - started
