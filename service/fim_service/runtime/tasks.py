"""Tasks that are sure to end when they are told to, and a number that they can wait on."""

import asyncio
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from typing import Any

from fim_service.runtime.outages import UnavailableError

_GRACE_SECONDS = 2


async def first_of(*steps: Awaitable[object]) -> None:
    """Run the steps until one ends or the caller is cancelled, and pass on any error.

    Kafka's client can swallow a cancellation, so it is repeated until every step has ended.
    """
    tasks = [asyncio.ensure_future(step) for step in steps]
    try:
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await _end(tasks)
    for task in tasks:
        with suppress(asyncio.CancelledError):
            task.result()
    if any(task.cancelled() for task in ended):
        # If this were ignored, the worker would stay ready without running that step.
        raise UnavailableError("A client library broke off one of this worker's tasks")


def mark_as_seen(task: asyncio.Future[Any]) -> None:
    """Keep asyncio from logging the error of an ended task whose caller may be gone."""
    if not task.cancelled():
        task.exception()


async def _end(tasks: Sequence[asyncio.Future[object]]) -> None:
    interruption = None
    while running := [task for task in tasks if task.cancel()]:
        try:
            await asyncio.wait(running, timeout=_GRACE_SECONDS)
        except asyncio.CancelledError as error:
            interruption = error
    for task in tasks:
        mark_as_seen(task)
    if interruption:
        raise interruption


class Watermark:
    """A sequence number that tasks can wait on."""

    def __init__(self, value: int = 0) -> None:
        self.value = value
        self._advanced = asyncio.Event()

    def advance(self, value: int) -> None:
        self.value = value
        self._advanced.set()
        self._advanced = asyncio.Event()

    async def reach(self, value: int) -> None:
        while self.value < value:
            await self._advanced.wait()
