"""Runs queries on few threads, so that no number of them can starve ingest or the probes."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from fim_service.api.problems import RETRY_SOON, ProblemError

T = TypeVar("T")

_MOST_WAITING_QUERIES = 256


class QueryThreads:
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
