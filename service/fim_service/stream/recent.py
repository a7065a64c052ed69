"""Follows the journal, so that each view has the recent baskets behind it."""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from fim_core.baskets.baskets import Baskets
from fim_core.errors import InputError
from fim_core.query.path import QueryPath
from fim_core.window.position import WindowPosition
from fim_core.window.recent import RecentBaskets, RecentSnapshot
from fim_service.config.settings import StreamSettings
from fim_service.history.chunks import read_range
from fim_service.history.horizon import find_horizon
from fim_service.runtime.outages import UnavailableError
from fim_service.runtime.watermark import Watermark
from fim_service.store.history import FileIndex
from fim_service.store.records import STEP_BASKETS, Entry, baskets_of
from fim_service.stream.live_view import LiveView, PublishedView
from fim_service.stream.storage import Storage

log = logging.getLogger(__name__)

_WAIT_SECONDS = 5
_RETRY_SECONDS = 1
_LEAST_BASKET_BYTES = 16


class Backed(NamedTuple):
    """A view, and the way to its answers with the recent baskets at its sequence number."""

    published: PublishedView
    path: QueryPath


class Held(NamedTuple):
    """The recent baskets of the last view, and those that have been counted since."""

    cut: RecentSnapshot
    later: list[Baskets]


class Recent:
    def __init__(self, settings: StreamSettings, live: LiveView, storage: Storage) -> None:
        self._settings = settings
        self._live = live
        self._storage = storage
        self._offered: dict[tuple[float, int], Baskets] = {}
        self._followed = Watermark()
        self._term: float | None = None
        self._next = 0
        """The sequence number to go on from."""
        self._baskets = self._new(WindowPosition.of(live.view.window))
        self._latest = self._back(live.published)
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
        published = self._live.published
        if self._latest.published.number < published.number:
            with suppress(TimeoutError):
                async with asyncio.timeout(_WAIT_SECONDS):
                    await self._followed.reach(published.number)
        if self._latest.published.number >= published.number:
            return self._latest
        why = self._problem or "the recent baskets are still being read"
        return Backed(published, replace(published.path, why_no_cut=why))

    @property
    def is_unreadable(self) -> bool:
        return self._problem is not None

    async def up_to(self, term: float, end: int, seconds: float) -> Held | None:
        """Return the baskets of a view that is yet to be shown, if they can be had in time."""
        if self._live.stamp.term == term:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._followed.reach(self._live.published.number)
        published, path = self._latest
        if published.stamp.term != term or path.cut is None:
            return None
        start, later = published.end, []
        while start < end and (offered := self._offered.get((term, start))):
            later.append(offered)
            start += len(offered)
        return Held(path.cut, later) if start == end else None

    async def run(self) -> None:
        while True:
            published = await self._live.published_after(self._latest.published.number)
            try:
                await self._follow(published)
                self._latest, self._problem = self._back(published), None
            except (UnavailableError, InputError) as error:
                if not self._problem:
                    log.warning("The recent baskets cannot be read: %s", error)
                self._problem = f"the recent baskets cannot be read: {error}"
            self._followed.advance(published.number)
            after = published.stamp.term, published.end
            self._offered = {key: it for key, it in self._offered.items() if key >= after}
            if self._problem:
                await asyncio.sleep(_RETRY_SECONDS)

    def _new(self, start: WindowPosition) -> RecentBaskets:
        return RecentBaskets(start, self._settings.recent_memory, "--recent-memory")

    def _back(self, published: PublishedView) -> Backed:
        cut = published.path.catalog.labelled(self._baskets.cut())
        return Backed(published, replace(published.path, cut=cut))

    async def _follow(self, published: PublishedView) -> None:
        position, term = WindowPosition.of(published.view.window), published.stamp.term
        # In another term, the same numbers may be other baskets, and the settings may differ.
        if term != self._term or self._problem:
            most = self._settings.recent_memory / _LEAST_BASKET_BYTES
            index = await FileIndex.load(self._storage.store) or FileIndex()
            self._next, skipped, clock = find_horizon(position, index, most)
            self._baskets, self._term = self._new(position._replace(end=skipped, clock=clock)), term
        while self._next < published.end:
            if (offered := self._offered.pop((term, self._next), None)) is None:
                parts, end = await self._read(self._next, published.end)
            else:
                parts, end = [offered], self._next + len(offered)
            await asyncio.to_thread(self._append, parts, published.stamp.ignore)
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
