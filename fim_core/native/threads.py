"""Running kernels on all cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")

# Threads divide a miner's memory for counters, so more of them would only add passes.
_MOST_A_CORE = 4


@cache
def _pool() -> ThreadPoolExecutor:
    """One for the process, since starting a thread can take as long as a small job."""
    return ThreadPoolExecutor(_MOST_A_CORE * (os.cpu_count() or 1), "fim")


if hasattr(os, "register_at_fork"):  # A forked child has none of its parent's threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)


class Threads:
    """A pool in which the caller works too, so that a small job never waits for a thread."""

    def __init__(self, count: int | None = None) -> None:
        cores = os.cpu_count() or 1
        self.count = min(count or cores, _MOST_A_CORE * cores)

    def map(self, work: Callable[[_Task], _Result], tasks: Iterable[_Task]) -> list[_Result]:
        """Return the result of each task, in order."""
        waiting = deque(enumerate(tasks))
        results: dict[int, _Result] = {}

        def work_until_done() -> None:
            while True:
                try:
                    number, task = waiting.popleft()
                except IndexError:
                    return
                results[number] = work(task)

        others = min(self.count, len(waiting)) - 1
        helping = [_pool().submit(work_until_done) for _ in range(others)]
        try:
            work_until_done()
        finally:
            waiting.clear()
            for helper in helping:
                if not helper.cancel():
                    helper.result()
        return [results[number] for number in range(len(results))]


def in_parallel(jobs: Iterable[Callable[[], _Result]], threads: int) -> Iterator[_Result]:
    """Yield each job's result in order, while the next few jobs run."""
    ahead: deque[Future[_Result]] = deque()
    with ThreadPoolExecutor(threads, "ahead") as pool:
        for job in jobs:
            ahead.append(pool.submit(job))
            if len(ahead) > threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
