"""Follows the journal, so that each view has the recent baskets behind it."""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from fim_core.data.baskets import Baskets
from fim_core.errors import InputError
from fim_core.queries.path import QueryPath
from fim_core.slices.fading import WindowPosition
from fim_core.slices.recent import Cut, RecentBaskets
from fim_service.config.settings import StreamSettings
from fim_service.history.chunks import read_range
from fim_service.history.horizon import find_horizon
from fim_service.runtime.outages import UnavailableError
from fim_service.runtime.progress import Progress
from fim_service.store.history import FileIndex
from fim_service.store.records import STEP_BASKETS, Entry, baskets_of
from fim_service.stream.live_view import LiveView, Shown
from fim_service.stream.storage import Storage

log = logging.getLogger(__name__)

_WAIT_SECONDS = 5
_RETRY_SECONDS = 1
_LEAST_BASKET_BYTES = 16


class Backed(NamedTuple):
    """A view, and the way to its answers with the recent baskets at its sequence number."""

    shown: Shown
    path: QueryPath


class Held(NamedTuple):
    """The recent baskets of the last view, and those that have been counted since."""

    cut: Cut
    later: list[Baskets]


class Recent:
    def __init__(self, settings: StreamSettings, live: LiveView, storage: Storage) -> None:
        self._settings = settings
        self._live = live
        self._storage = storage
        self._offered: dict[tuple[float, int], Baskets] = {}
        self._followed = Progress()
        self._term: float | None = None
        self._next = 0
        """The sequence number to go on from."""
        self._baskets = self._new(WindowPosition.of(live.view.window))
        self._latest = self._back(live.shown)
        self._problem: str | None = None

    @property
    def held(self) -> tuple[int, int]:
        """The number of recent baskets, and their bytes."""
        cut = self._latest.path.cut
        return (cut.position.end - cut.start, cut.nbytes) if cut else (0, 0)

    def offer(self, term: float, start: int, baskets: Baskets) -> None:
        """Take baskets that the counter has decoded, which saves reading them from the store."""
        self._offered[term, start] = baskets

    async def backed_view(self) -> Backed:
        """Return the view of now or a later one. Its path has no cut if none can be had."""
        shown = self._live.shown
        if self._latest.shown.number < shown.number:
            with suppress(TimeoutError):
                async with asyncio.timeout(_WAIT_SECONDS):
                    await self._followed.reach(shown.number)
        if self._latest.shown.number >= shown.number:
            return self._latest
        why = self._problem or "the recent baskets are still being read"
        return Backed(shown, replace(shown.path, why_no_cut=why))

    @property
    def is_unreadable(self) -> bool:
        return self._problem is not None

    async def up_to(self, term: float, end: int, seconds: float) -> Held | None:
        """Return the baskets of a view that is yet to be shown, if they can be had in time."""
        if self._live.stamp.term == term:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._followed.reach(self._live.shown.number)
        shown, path = self._latest
        if shown.stamp.term != term or path.cut is None:
            return None
        start, later = shown.end, []
        while start < end and (offered := self._offered.get((term, start))):
            later.append(offered)
            start += len(offered)
        return Held(path.cut, later) if start == end else None

    async def run(self) -> None:
        while True:
            shown = await self._live.shown_after(self._latest.shown.number)
            try:
                await self._follow(shown)
                self._latest, self._problem = self._back(shown), None
            except (UnavailableError, InputError) as error:
                if not self._problem:
                    log.warning("The recent baskets cannot be read: %s", error)
                self._problem = f"the recent baskets cannot be read: {error}"
            self._followed.advance(shown.number)
            after = shown.stamp.term, shown.end
            self._offered = {key: it for key, it in self._offered.items() if key >= after}
            if self._problem:
                await asyncio.sleep(_RETRY_SECONDS)

    def _new(self, start: WindowPosition) -> RecentBaskets:
        return RecentBaskets(start, self._settings.recent_memory, "--recent-memory")

    def _back(self, shown: Shown) -> Backed:
        cut = shown.path.catalog.labelled(self._baskets.cut())
        return Backed(shown, replace(shown.path, cut=cut))

    async def _follow(self, shown: Shown) -> None:
        position, term = WindowPosition.of(shown.view.window), shown.stamp.term
        # In another term, the same numbers may be other baskets, and the settings may differ.
        if term != self._term or self._problem:
            most = self._settings.recent_memory / _LEAST_BASKET_BYTES
            index = await FileIndex.load(self._storage.store) or FileIndex()
            self._next, skipped, clock = find_horizon(position, index, most)
            self._baskets, self._term = self._new(position._replace(end=skipped, clock=clock)), term
        while self._next < shown.end:
            if (offered := self._offered.pop((term, self._next), None)) is None:
                parts, end = await self._read(self._next, shown.end)
            else:
                parts, end = [offered], self._next + len(offered)
            await asyncio.to_thread(self._append, parts, shown.stamp.ignore)
            self._next = end
        if self._baskets.position.end != position.end:
            raise UnavailableError("the store has moved on from the view")

    async def _read(self, start: int, end: int) -> tuple[Iterable[Baskets], int]:
        """Return the baskets from `start` on, and where they end, which may be before `end`."""
        store = self._storage.store
        stored = await store.journal(start, min(start + STEP_BASKETS, end))
        if stored and Entry.from_bytes(stored[0]).start == start:
            entries = await asyncio.to_thread(lambda: baskets_of(map(Entry.from_bytes, stored)))
            return [entries[: end - start]], min(start + len(entries), end)
        index = await FileIndex.load(store) or FileIndex()
        if not index.start <= start < index.end:
            raise UnavailableError("the store lacks baskets that the view has counted")
        return read_range(self._storage.history, index.files, start, end), min(index.end, end)

    def _append(self, parts: Iterable[Baskets], ignore: tuple[str, ...]) -> None:
        for baskets in parts:
            self._baskets.append(baskets.without(ignore))
