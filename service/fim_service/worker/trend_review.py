"""Gives each view its trends, checked in the recent baskets within a share of the time."""

import time
from functools import partial

import numpy as np
from msgspec.structs import replace

from fim_core.change.finding import TrendDetector, WindowCounts, find_trends, suspects
from fim_core.change.review import review
from fim_core.change.trends import Trends
from fim_service.stream.recent import Held, Recent

# Each review puts off the next by this many times its cost.
_COST_RATIO = 20
# While no basket waits it may come so much earlier, so that the last view of a burst has one.
_CREDIT_SECONDS = 10
_WAIT_SECONDS = 1
_BACKLOG_SECONDS = 2


class TrendReview:
    def __init__(self, recent: Recent) -> None:
        self._recent = recent
        self._due_at = 0.0
        self._is_put_off = False

    def is_owed(self, is_idle: bool) -> bool:
        """Whether the last view kept the trends of the one before, and it is time for its own."""
        return self._is_put_off and self._is_due(is_idle)

    def give_way(self) -> None:
        """Let a backlog be counted first, if that is soon done."""
        self._due_at = max(self._due_at, time.monotonic() + _BACKLOG_SECONDS)

    async def detector(self, term: float, end: int, is_idle: bool) -> TrendDetector:
        """Return what finds the trends of a view of `end` baskets."""
        self._is_put_off = False
        if self._recent.is_unreadable:
            return find_trends
        if not self._is_due(is_idle):
            return self._put_off
        held = await self._recent.up_to(term, end, _WAIT_SECONDS if is_idle else 0)
        return partial(self._review, held) if held else self._put_off

    def _is_due(self, is_idle: bool) -> bool:
        credit = _CREDIT_SECONDS if is_idle else 0
        return time.monotonic() + credit >= self._due_at

    def _review(self, held: Held, window: WindowCounts, earlier: Trends | None) -> Trends:
        started = time.thread_time()
        trends = review(window, earlier, partial(held.source, window), held.is_by_time)
        cost = time.thread_time() - started
        self._due_at = max(self._due_at, time.monotonic()) + _COST_RATIO * cost
        return trends

    def _put_off(self, window: WindowCounts, earlier: Trends | None) -> Trends:
        narrow = suspects(window, earlier)
        self._is_put_off = len(narrow.counts.sets) > 0
        none = find_trends(window._replace(counts=narrow.counts.take(np.empty(0, np.int64))))
        if not (self._is_put_off and earlier):
            return none
        return replace(
            none, up=earlier.up, down=earlier.down, labels=earlier.labels, lacks=earlier.lacks
        )
