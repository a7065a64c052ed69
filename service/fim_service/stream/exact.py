"""Exact work is heavy, so it runs one piece at a time and its results are kept for the view."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from fim_core.window.view import View
from fim_service.history.exact import WeightedWindow, read_window
from fim_service.history.horizon import WindowPosition
from fim_service.runtime.outages import UnavailableError
from fim_service.stream.live_view import LiveView
from fim_service.stream.storage import Storage

T = TypeVar("T")

_MOST_WAITING = 32
_MOST_KEPT = 3


class ExactQueries:
    def __init__(self, live: LiveView, storage: Storage, memory: int) -> None:
        self._live = live
        self._storage = storage
        self._memory = memory
        self._lock = asyncio.Lock()
        self._waiting = 0
        self._kept: WeakKeyDictionary[View, dict[Hashable, Any]] = WeakKeyDictionary()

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
        """Return what `make` gave for `key` on this view, or else call it."""
        kept = self._kept.setdefault(self._live.view, {})
        value: T = kept.pop(key) if key in kept else await make()
        kept[key] = value
        if len(kept) > _MOST_KEPT:
            del kept[next(iter(kept))]
        return value

    async def weighted_window(self) -> WeightedWindow:
        """Return the baskets behind the view as it is at the call. Hold `turn()` for this."""
        position, ignore = WindowPosition.of(self._live.view.window), self._live.stamp.ignore
        store, history = self._storage.store, self._storage.history
        window = await self.kept(
            position, lambda: read_window(store, history, position, ignore, self._memory)
        )
        return replace(window, baskets=self._live.labelled(window.baskets))
