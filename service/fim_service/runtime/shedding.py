"""Refuses brief requests that come faster than the event loop can answer them."""

import asyncio
import time

from fim_service.runtime.threads import BusyError

_MOST_WAIT_SECONDS = 0.035
_ALWAYS_ADMITTED = 32


class LoadShedder:
    """Such requests wait in their sockets and in no queue, so it goes by the loop's turns.

    Those that one turn reads may have come at any time since the turn before it began.
    """

    def __init__(self) -> None:
        self._in_turn = 0
        self._began = self._ended = self._oldest = 0.0

    def admit(self) -> None:
        now = time.monotonic()
        if not self._in_turn:
            was_idle = now - self._ended > self._ended - self._began
            self._oldest, self._began = now if was_idle else self._began, now
            asyncio.get_running_loop().call_soon(self._end_turn)
        self._in_turn += 1
        if self._in_turn > _ALWAYS_ADMITTED and now - self._oldest > _MOST_WAIT_SECONDS:
            raise BusyError("Requests come faster than this process can answer them")

    def _end_turn(self) -> None:
        self._in_turn, self._ended = 0, time.monotonic()
