"""Runs queries on few threads, so that no number of them can starve ingest or the probes."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

_MOST_WAITING_QUERIES = 256
# Work this short is not worth handing to a thread, however much of it comes.
_HANDOVER_SECONDS = 0.005


class BusyError(Exception):
    """The same request may do well in a moment."""


class QueryThreads:
    def __init__(self, threads: int) -> None:
        self._threads = ThreadPoolExecutor(threads, "query")
        self.waiting = 0
        self._loop_is_free_at = 0.0

    async def run_brief(self, work: Callable[..., T], *arguments: Any) -> T:
        """Run a few milliseconds' work on the event loop, for up to a quarter of the loop's time.

        A thread would wait longer for the GIL than the work takes.
        """
        if (started := time.monotonic()) < self._loop_is_free_at:
            return await self.run(work, *arguments)
        used = time.thread_time()
        try:
            return work(*arguments)
        finally:
            if (used := time.thread_time() - used) > _HANDOVER_SECONDS:
                self._loop_is_free_at = started + 4 * used

    async def run(self, work: Callable[..., T], *arguments: Any) -> T:
        return await self.start(work, *arguments)

    def start(self, work: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        if self.waiting >= _MOST_WAITING_QUERIES:
            raise BusyError("Too many queries are waiting")
        self.waiting += 1
        future = asyncio.wrap_future(self._threads.submit(work, *arguments))
        future.add_done_callback(self._count_off)
        return future

    def _count_off(self, _: object) -> None:
        self.waiting -= 1
