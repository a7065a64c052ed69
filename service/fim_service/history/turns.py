"""Exact work is heavy, so it runs one piece at a time and its results are kept for the view."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from fim_service.runtime.outages import UnavailableError

T = TypeVar("T")

_MOST_WAITING = 32
_MOST_KEPT = 3


class Turns:
    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._waiting = 0
        self._kept: dict[Hashable, Any] = {}

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        if self._waiting >= _MOST_WAITING:
            raise UnavailableError("Too many exact queries are waiting")
        self._waiting += 1
        try:
            async with self._lock:
                yield
        finally:
            self._waiting -= 1

    async def kept(self, key: Hashable, make: Callable[[], Awaitable[T]]) -> T:
        """Return what `make` gave for `key` lately, or else call it."""
        kept = self._kept
        value: T = kept.pop(key) if key in kept else await make()
        kept[key] = value
        if len(kept) > _MOST_KEPT:
            del kept[next(iter(kept))]
        return value

    def forget(self) -> None:
        # A new dict, so that work under way cannot put an old view's result in it.
        self._kept = {}
