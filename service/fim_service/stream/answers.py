"""Runs the query path for requests: recounts side by side, each once for all who ask it."""

import asyncio
from collections.abc import Hashable
from typing import Any, overload
from weakref import WeakKeyDictionary

from fim_core.queries.answer import Answer, Count
from fim_core.queries.path import QueryPath
from fim_core.queries.query import CountQuery, SetQuery
from fim_service.runtime.outages import UnavailableError
from fim_service.runtime.tasks import mark_as_seen
from fim_service.runtime.threads import QueryThreads
from fim_service.runtime.timings import Timings
from fim_service.stream.live_view import LiveView, Shown
from fim_service.stream.recent import Recent

_MOST_WAITING = 32
_MOST_KEPT = 16
# An answer keeps the table that it is a page of.
_MOST_KEPT_MATCHES = 250_000


class Answers:
    def __init__(
        self, live: LiveView, recent: Recent, threads: QueryThreads, timings: Timings
    ) -> None:
        self._live = live
        self._recent = recent
        self._threads = threads
        self._timings = timings
        # Threads of their own, so that what the counter settles never waits for a recount.
        self._recounts = QueryThreads(2)
        self._kept: WeakKeyDictionary[QueryPath, dict[Hashable, asyncio.Future[Any]]]
        self._kept = WeakKeyDictionary()

    @overload
    async def ask(self, query: SetQuery) -> tuple[Shown, Answer]: ...
    @overload
    async def ask(self, query: CountQuery) -> tuple[Shown, Count]: ...
    async def ask(self, query: SetQuery | CountQuery) -> tuple[Shown, Answer | Count]:
        """Return the answer, and the view that it is about."""
        shown = self._live.shown
        answer = await self._threads.run(shown.path.at_once, query)
        if answer is None:
            shown, path = await self._recent.backed_view()
            answer = await self._recount(path, query)
        self._timings.answered_from(answer.source)
        return shown, answer

    async def _recount(self, path: QueryPath, query: SetQuery | CountQuery) -> Answer | Count:
        kept = self._kept.setdefault(path, {})
        if query not in kept:
            is_busy = self._recounts.waiting >= _MOST_WAITING
            if why := "too many recounts are waiting" if is_busy else path.why_no_cut:
                if query.exact:
                    raise UnavailableError(why.capitalize())
                return await self._threads.run(path.without_recount, query, why)
            kept[query] = work = self._recounts.start(self._timed, path, query)
            work.add_done_callback(mark_as_seen)
            work.add_done_callback(lambda _: _thin(kept))
        # One who hangs up must not cancel it for the others.
        answer: Answer | Count = await asyncio.shield(kept[query])
        return answer

    def _timed(self, path: QueryPath, query: SetQuery | CountQuery) -> Answer | Count:
        with self._timings.step("recount"):
            return path.by_recount(query)


def _thin(kept: dict[Hashable, asyncio.Future[Any]]) -> None:
    for query, work in list(kept.items()):
        if work.done() and (
            len(kept) > _MOST_KEPT
            or work.cancelled()
            or work.exception()
            or getattr(work.result(), "total", 0) > _MOST_KEPT_MATCHES
        ):
            del kept[query]
