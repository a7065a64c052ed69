"""Gives each view its trends, checked in the recent baskets within a share of the time."""

import time
from functools import partial

from msgspec.structs import replace

from fim_core.comparing.review import review
from fim_core.trends.finding import Judge, Look, find_trends, suspects
from fim_core.trends.trends import Trends
from fim_service.stream.recent import Held, Recent

# While baskets wait to be counted, a review is due once this many times its last cost has passed.
_COST_RATIO = 20
# While none waits, one that costs no more than this comes with every view.
_CHEAP_SECONDS = 0.25
_WAIT_SECONDS = 1


class TrendReview:
    def __init__(self, recent: Recent) -> None:
        self._recent = recent
        self._cost = self._due_at = 0.0
        self._is_put_off = False

    @property
    def is_owed(self) -> bool:
        """Whether the last view kept the trends of the one before, and it is time for its own."""
        return self._is_put_off and time.monotonic() >= self._due_at

    async def judge(self, term: float, end: int, is_idle: bool) -> Judge:
        """Return what finds the trends of a view of `end` baskets."""
        self._is_put_off = False
        if self._recent.is_unreadable:
            return find_trends
        if time.monotonic() < self._due_at and not (is_idle and self._cost <= _CHEAP_SECONDS):
            return self._put_off
        held = await self._recent.up_to(term, end, _WAIT_SECONDS if is_idle else 0)
        return partial(self._review, held) if held else self._put_off

    def _review(self, held: Held, look: Look, earlier: Trends | None) -> Trends:
        started = time.thread_time()
        trends = review(look, earlier, *held)
        self._cost = time.thread_time() - started
        self._due_at = time.monotonic() + _COST_RATIO * self._cost
        return trends

    def _put_off(self, look: Look, earlier: Trends | None) -> Trends:
        narrow = suspects(look, earlier)
        self._is_put_off = len(narrow.counts.sets) > 0
        none = find_trends(look._replace(counts=narrow.counts.take(narrow.counts.sets.starts[:0])))
        if not (self._is_put_off and earlier):
            return none
        return replace(none, up=earlier.up, down=earlier.down, labels=earlier.labels)
