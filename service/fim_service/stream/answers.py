"""Runs the query path for requests: recounts side by side, and each answer once for all who ask."""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, TypeVar, overload
from weakref import WeakKeyDictionary

from fim_core.errors import TooSlowError
from fim_core.query.answer import Answer, Count
from fim_core.query.path import QueryPath
from fim_core.query.query import CountQuery, SetQuery
from fim_core.query.slicer import Slice
from fim_service.history.periods import load_history
from fim_service.runtime.outages import UnavailableError
from fim_service.runtime.tasks import mark_as_seen
from fim_service.runtime.threads import QueryThreads
from fim_service.runtime.timings import Timings
from fim_service.stream.live_view import LiveView, PublishedView
from fim_service.stream.past_answers import PastAnswers, Question
from fim_service.stream.recent import Recent
from fim_service.stream.storage import Storage

T = TypeVar("T")

_MOST_WAITING = 32
_MOST_KEPT = 16
# An answer keeps the table that it is a page of.
_MOST_KEPT_MATCHES = 250_000


class NoRecountError(UnavailableError):
    """The recent baskets cannot be had just now."""


class Answers:
    def __init__(
        self,
        live: LiveView,
        recent: Recent,
        storage: Storage,
        threads: QueryThreads,
        timings: Timings,
    ) -> None:
        self._live = live
        self._recent = recent
        self._storage = storage
        self._threads = threads
        self._timings = timings
        # Apart, so that what the counter settles never waits for a recount, nor that for files.
        self._recounts, self._periods = QueryThreads(2), QueryThreads(2)
        self._kept: WeakKeyDictionary[QueryPath, dict[Hashable, asyncio.Future[Any]]]
        self._kept = WeakKeyDictionary()
        self._settled: WeakKeyDictionary[QueryPath, dict[Hashable, asyncio.Future[Any]]]
        self._settled = WeakKeyDictionary()
        self._past = PastAnswers()

    @overload
    async def ask(self, query: SetQuery) -> tuple[PublishedView, Answer]: ...
    @overload
    async def ask(self, query: CountQuery) -> tuple[PublishedView, Count]: ...
    async def ask(self, query: SetQuery | CountQuery) -> tuple[PublishedView, Answer | Count]:
        """Return the answer, and the view that it is about."""
        published = self._live.published
        answer = await self._from_counter(published.path, query)
        if answer is None:
            try:
                published, answer = await self.recount(
                    query, lambda path: path.by_recount(query), query
                )
            except NoRecountError as error:
                if query.exact or query.needs_baskets:
                    raise
                answer = await self._threads.run(published.path.without_recount, query, str(error))
        self._timings.answered_from(answer.source)
        return published, answer

    async def _from_counter(
        self, path: QueryPath, query: SetQuery | CountQuery
    ) -> Answer | Count | None:
        kept = self._settled.setdefault(path, {})
        if query not in kept:
            _keep(kept, query, self._threads.start(path.at_once, query))
        found: Answer | Count | None = await asyncio.shield(kept[query])
        return found

    async def recount(
        self, key: Hashable, work: Callable[[QueryPath], T], *slices: Slice
    ) -> tuple[PublishedView, T]:
        """Do `work` on a path that has the baskets of these slices, once for each view and key."""
        backed = await self._recent.backed_view()
        if not (slices and all(it.has_period for it in slices)):
            return backed.published, await self._once(key, work, backed.path, slices)
        question = Question.of(key, slices, backed, self._storage.records.file_index)
        if (found := self._past.get(question, backed)) is None:
            found = await self._once(key, work, backed.path, slices)
            self._past.put(question, backed, found)
        return backed.published, found

    async def _once(
        self,
        key: Hashable,
        work: Callable[[QueryPath], T],
        path: QueryPath,
        slices: Sequence[Slice],
    ) -> T:
        kept = self._kept.setdefault(path, {})
        if key not in kept:
            if (
                sum(not it.done() for some in self._kept.values() for it in some.values())
                >= _MOST_WAITING
            ):
                raise NoRecountError("too many recounts are waiting")
            if path.why_no_cut and not all(it.has_period for it in slices):
                raise NoRecountError(path.why_no_cut)
            if any(map(path.needs_history, slices)):
                _keep(kept, key, asyncio.ensure_future(self._with_history(work, path)))
            else:
                _keep(kept, key, self._recounts.start(self._timed, work, path))
        # One who hangs up must not cancel it for the others.
        found: T = await asyncio.shield(kept[key])
        return found

    async def _with_history(self, work: Callable[[QueryPath], T], path: QueryPath) -> T:
        async with self._storage.reading() as store:
            history = await load_history(store, self._storage.history, path)
        try:
            return await self._periods.run(self._timed, work, replace(path, history=history))
        except TooSlowError as error:
            raise TooSlowError(
                f"{error} (--query-timeout): take a shorter one, or POST /v1/snapshots with the "
                "same slice to mine it as a job"
            ) from None

    def _timed(self, work: Callable[[QueryPath], T], path: QueryPath) -> T:
        with self._timings.step("recount"):
            return work(path)


def _keep(
    kept: dict[Hashable, asyncio.Future[Any]], key: Hashable, work: asyncio.Future[Any]
) -> None:
    kept[key] = work
    work.add_done_callback(mark_as_seen)
    work.add_done_callback(lambda _: _thin(kept))


def _thin(kept: dict[Hashable, asyncio.Future[Any]]) -> None:
    for key, work in list(kept.items()):
        if work.done() and (
            len(kept) > _MOST_KEPT
            or work.cancelled()
            or work.exception()
            or getattr(work.result(), "total", 0) > _MOST_KEPT_MATCHES
        ):
            del kept[key]
