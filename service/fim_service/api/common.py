"""What the routes share: the process's state, and ways to answer."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from fastapi import Request, Response
from msgspec import json

from fim_core.times import format_time
from fim_service.api.problems import RETRY_SOON, ProblemError
from fim_service.runtime.outages import UnavailableError
from fim_service.store.base import Store
from fim_service.stream.state import State

T = TypeVar("T")

CSV_TOO: dict[int | str, dict[str, Any]] = {200: {"content": {"text/csv": {}}}}

_MOST_WAITING_QUERIES = 256
_STORE_SECONDS = 10


def state_of(request: Request) -> State:
    state: State = request.app.state.fim
    return state


def json_response(content: object, status: int = 200) -> Response:
    """Answer without FastAPI's validation, which would cost more than the query."""
    return Response(json.encode(content), status, media_type="application/json")


def csv_response(content: bytes, name: str) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return Response(content, headers=headers, media_type="text/csv")


def iso_time(seconds: float | None) -> str | None:
    return None if seconds is None else format_time(seconds * 1000)


class Queries:
    """Runs queries on few threads, so that no number of them can starve ingest or the probes."""

    def __init__(self, threads: int) -> None:
        self._threads = ThreadPoolExecutor(threads, "query")
        self._waiting = 0
        self._loop_is_free_at = 0.0

    async def run_brief(self, work: Callable[..., T], *arguments: Any) -> T:
        """Run a few milliseconds' work on the event loop, for up to a quarter of the loop's time.

        A thread would wait longer for the GIL than the work takes.
        """
        if (started := time.monotonic()) < self._loop_is_free_at:
            return await self.run(work, *arguments)
        try:
            return work(*arguments)
        finally:
            self._loop_is_free_at = started + 4 * (time.monotonic() - started)

    async def run(self, work: Callable[..., T], *arguments: Any) -> T:
        if self._waiting >= _MOST_WAITING_QUERIES:
            raise ProblemError(429, "Too many queries are waiting", RETRY_SOON)
        self._waiting += 1
        try:
            return await asyncio.wrap_future(self._threads.submit(work, *arguments))
        finally:
            self._waiting -= 1


async def run_query(request: Request, work: Callable[..., T], *arguments: Any) -> T:
    queries: Queries = request.app.state.queries
    return await queries.run(work, *arguments)


async def run_history_query(request: Request, work: Callable[[], T]) -> T:
    """These have a thread of their own, so that a history that hangs stops no live query."""
    queries: Queries = request.app.state.history_queries
    return await queries.run(work)


async def run_brief_query(request: Request, work: Callable[..., T], *arguments: Any) -> T:
    queries: Queries = request.app.state.queries
    return await queries.run_brief(work, *arguments)


@asynccontextmanager
async def reading_store(state: State) -> AsyncIterator[Store]:
    try:
        async with asyncio.timeout(_STORE_SECONDS), state.read_turns:
            yield state.store
    except TimeoutError:
        raise UnavailableError("The store did not answer in time") from None


def describe_window(state: State) -> dict[str, Any]:
    """Return the `window` of a live answer. Call it with no await since taking the view."""
    window = state.view.window
    return {
        "baskets": window.baskets,
        "weight": window.weight,
        "decay": window.decay,
        "half_life_seconds": window.half_life_seconds,
        "max_size": window.max_size,
        "tracked": window.tracked,
        "as_of": None if window.clock_ms is None else format_time(window.clock_ms),
        "catching_up": state.is_catching_up,
        "age_seconds": round(max(0, time.time() - state.stamp.made_at), 3),
        "stale": state.is_stale,
    }
