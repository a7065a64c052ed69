"""The threads of one run of Eclat, and the memory that they may take between them."""

import math
from collections.abc import Callable
from threading import Lock
from typing import TypeVar

from fim_core.errors import InputError, TooLargeError
from fim_core.native.threads import Threads

_Result = TypeVar("_Result")


class WorkerPool:
    def __init__(self, threads: int | None, memory: int, most_sets: float = math.inf) -> None:
        if threads is not None and threads < 1:
            raise InputError(f"threads must be at least 1, not {threads}")
        self._threads = Threads(threads)
        self.threads = self._threads.count
        self.is_stopped = False
        """Set by a failure or by Ctrl-C, after which long work should end."""
        self._memory = memory
        self._bytes_left, self._sets_left = float(memory), most_sets
        self._lock = Lock()

    def run(self, work: Callable[[int], _Result], tasks: int) -> list[_Result]:
        """Call `work` with each number below `tasks`, and return the results in order."""

        def stopping_on_failure(task: int) -> _Result:
            try:
                return work(task)
            except BaseException:
                self.is_stopped = True
                raise

        try:
            return self._threads.map(stopping_on_failure, range(tasks))
        except KeyboardInterrupt:  # It came while this thread was waiting for the others.
            self.is_stopped = True
            raise

    def reserve(self, size: float, sets: float = 0) -> None:
        """Account for bytes that are about to be taken, or refuse them."""
        with self._lock:
            self._bytes_left -= size
            self._sets_left -= sets
            if not (self._bytes_left >= 0 and self._sets_left >= 0):
                raise TooLargeError.for_result(self._memory)
