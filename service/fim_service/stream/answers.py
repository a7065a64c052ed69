"""Runs queries for requests: recounts side by side, and each once for all who ask."""

import asyncio
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from fim_core.errors import TooLargeError, TooSlowError
from fim_core.query import engine
from fim_core.query.base import CounterQuery, IndexedQuery, Query
from fim_core.query.dataset import WindowDataset
from fim_core.query.filters import ChangePage
from fim_core.query.result import Result
from fim_service.history.periods import load_history
from fim_service.runtime.outages import UnavailableError
from fim_service.runtime.tasks import mark_as_seen
from fim_service.runtime.threads import QueryThreads
from fim_service.runtime.timings import Timings
from fim_service.stream.live_view import LiveView, PublishedView
from fim_service.stream.past_results import PastResults
from fim_service.stream.recent import Recent
from fim_service.stream.storage import Storage

T = TypeVar("T")
_Shared = WeakKeyDictionary[WindowDataset, dict[Hashable, asyncio.Future[Any]]]

_MOST_WAITING = 32
_MOST_KEPT = 16
_MOST_INDEX_BYTES = 32 << 20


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
        # Apart, so that what the counter settles never waits for a recount, nor that for years.
        self._recounts, self._periods = QueryThreads(2), QueryThreads(2)
        self._settled, self._recounted = _Shared(), _Shared()
        self._past = PastResults()

    async def ask(self, query: Query) -> tuple[PublishedView, Result]:
        """Return the result, and the view that it is about."""
        published = self._live.published
        if isinstance(query, CounterQuery) and query.columns and query.exact is None:
            published = await self._recent.backed_view()  # They add to the counter's rows.
        result = await self._if_settled(published.dataset, query)
        if result is None:
            try:
                published, result = await self._from_baskets(query)
            except (NoRecountError, TooLargeError) as error:
                dataset = published.dataset
                result = await self._threads.run(engine.without_baskets, dataset, query, error)
        if isinstance(query, CounterQuery) and not isinstance(query, ChangePage):
            self._timings.answered_from(result.source)
        return published, result

    async def _if_settled(self, dataset: WindowDataset, query: Query) -> Result | None:
        if query.needs_baskets or not isinstance(query, CounterQuery):
            return None

        def work() -> Result | None:
            result = engine.if_settled(dataset, query)
            return None if result is None else result.detached()

        shared = self._settled.setdefault(dataset, {})
        if query not in shared:
            _share(shared, query, self._threads.start(work))
        result: Result | None = await asyncio.shield(shared[query])
        return result

    async def _from_baskets(self, query: Query) -> tuple[PublishedView, Result]:
        published = await self._recent.backed_view()
        dataset = published.dataset
        if isinstance(query, IndexedQuery):
            build, wanted = index_key = query.index_key
            index = await self._recount(dataset, query, index_key, lambda it: build(it, wanted))
            run = self._threads.run_brief if query.is_brief(index) else self._threads.run
            return published, await run(query.look_up, index)
        key = self._past.key(query, published, self._storage.records.file_index)
        if (result := self._past.get(key, dataset)) is None:
            work = partial(engine.recount, query=query)
            result = await self._recount(dataset, query, query, lambda it: work(it).detached())
            self._past.put(key, dataset, result)
        return published, result

    async def _recount(
        self,
        dataset: WindowDataset,
        query: Query,
        key: Hashable,
        work: Callable[[WindowDataset], T],
    ) -> T:
        """Do `work` with the baskets of the query's slices, once for each view and key."""
        shared = self._recounted.setdefault(dataset, {})
        if key not in shared:
            futures = (future for each in self._recounted.values() for future in each.values())
            if sum(not future.done() for future in futures) >= _MOST_WAITING:
                raise NoRecountError("too many recounts are waiting")
            slices = query.slices(dataset)
            if dataset.why_no_recent and any(it.is_decayed for it in slices):
                raise NoRecountError(dataset.why_no_recent)
            needs_history = any(dataset.needs_history(it, query.columns) for it in slices)
            if needs_history or any(map(dataset.is_long, slices)):
                long_work = self._of_long_period(work, dataset, query, needs_history)
                _share(shared, key, asyncio.ensure_future(long_work))
            else:
                _share(shared, key, self._recounts.start(self._timed, work, dataset))
        # One who hangs up must not cancel it for the others.
        found: T = await asyncio.shield(shared[key])
        return found

    async def _of_long_period(
        self,
        work: Callable[[WindowDataset], T],
        dataset: WindowDataset,
        query: Query,
        needs_history: bool,
    ) -> T:
        if needs_history:
            async with self._storage.reading() as store:
                history = await load_history(store, self._storage.history, dataset, query.columns)
            dataset = replace(dataset, history=history)
        try:
            return await self._periods.run(self._timed, work, dataset)
        except TooSlowError as error:
            raise TooSlowError(
                f"{error} (`query_timeout=`)",
                "take a shorter one, or POST /v1/snapshots with the same slice to mine it as a job",
            ) from None

    def _timed(self, work: Callable[[WindowDataset], T], dataset: WindowDataset) -> T:
        with self._timings.step("recount"):
            return work(dataset)


def _share(
    shared: dict[Hashable, asyncio.Future[Any]], key: Hashable, future: asyncio.Future[Any]
) -> None:
    def forget_some(_: object) -> None:
        for each, work in list(shared.items()):
            if work.done() and (len(shared) > _MOST_KEPT or not _is_worth_keeping(work)):
                del shared[each]

    shared[key] = future
    future.add_done_callback(mark_as_seen)
    future.add_done_callback(forget_some)


def _is_worth_keeping(work: asyncio.Future[Any]) -> bool:
    if work.cancelled() or work.exception():
        return False
    found = work.result()
    if isinstance(found, Result):
        return found.is_small
    return found is None or found.own_bytes <= _MOST_INDEX_BYTES
