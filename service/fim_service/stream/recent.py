"""Follows the journal, so that each view has the recent baskets behind it."""

import asyncio
import logging
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.source import BasketSource
from fim_core.change.finding import WindowCounts
from fim_core.errors import InputError
from fim_core.window.position import WindowPosition
from fim_core.window.recent import RecentBaskets, RecentSnapshot
from fim_service.config.settings import StreamSettings
from fim_service.history.chunks import TO_COUNT, ColumnName, find_horizon, read_range
from fim_service.history.rotated import ROW_GROUP_BASKETS
from fim_service.runtime.outages import UnavailableError
from fim_service.runtime.tasks import Watermark, first_of
from fim_service.store.history import FileIndex
from fim_service.store.records import STEP_BASKETS, Entry, ViewStamp, baskets_of
from fim_service.stream.live_view import LiveView, PublishedView
from fim_service.stream.storage import Storage

log = logging.getLogger(__name__)

_WAIT_SECONDS = 5
_RETRY_SECONDS = 1
_EXPIRY_SECONDS = 10
_LEAST_BASKET_BYTES = 16
_KEPT: tuple[ColumnName, ...] = (*TO_COUNT, "segments", "values", "quantities", "customers")


class Held(NamedTuple):
    """The recent baskets of the last view, and those that have been counted since."""

    recent: RecentSnapshot
    later: list[Baskets]

    @property
    def is_by_time(self) -> bool:
        return self.recent.position.decay is None

    def source(self, window: WindowCounts, columns: Collection[str]) -> BasketSource:
        """Return them all, with their weights in this window."""
        return self.recent.window_in_parts(columns, self.later, window.clock_ms)


class Recent:
    def __init__(self, settings: StreamSettings, live: LiveView, storage: Storage) -> None:
        self._settings = settings
        self._live = live
        self._storage = storage
        self._offered: dict[tuple[float, int], Baskets] = {}
        self._followed = Watermark()
        self._term: float | None = None
        self._next = 0
        """The baskets so far and all retracted ones. In the journal, that is a sequence number."""
        self._changing = asyncio.Lock()
        self._loading_older: asyncio.Task[None] | None = None
        self._baskets = RecentBaskets(WindowPosition.of(live.view.window), settings.recent_memory)
        self._latest = self._back(live.published)
        self._problem: str | None = None

    @property
    def held(self) -> tuple[int, int]:
        """The number of recent baskets, and their bytes."""
        recent = self._latest.dataset.recent
        return (recent.position.end - recent.start, recent.nbytes) if recent else (0, 0)

    def offer(self, term: float, start: int, baskets: Baskets) -> None:
        """Take baskets that the counter has decoded, which saves reading them from the store."""
        self._offered[term, start] = baskets

    async def backed_view(self) -> PublishedView:
        """Return the view of now or a later one, with its recent baskets if they can be had."""
        published = self._live.published
        if self._latest.number < published.number:
            with suppress(TimeoutError):
                async with asyncio.timeout(_WAIT_SECONDS):
                    await self._followed.reach(published.number)
        if self._latest.number >= published.number:
            self._hide_expired()
            return self._latest
        why = self._problem or "the recent baskets are still being read"
        return published._replace(dataset=replace(published.dataset, why_no_recent=why))

    @property
    def is_unreadable(self) -> bool:
        return self._problem is not None

    async def up_to(self, term: float, end: int, seconds: float) -> Held | None:
        """Return the baskets of a view that is yet to be shown, if they can be had in time."""
        if self._live.stamp.term == term:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._followed.reach(self._live.published.number)
        recent = self._latest.dataset.recent
        if self._latest.stamp.term != term or recent is None:
            return None
        start, later = self._latest.end, []
        while start < end and (offered := self._offered.get((term, start))):
            later.append(offered)
            start += len(offered)
        return Held(recent, later) if start == end else None

    async def run(self) -> None:
        try:
            await first_of(self._follow_views(), self._watch_expiry())
        finally:
            self._stop_loading()

    async def _follow_views(self) -> None:
        while True:
            published = await self._live.published_after(self._latest.number)
            try:
                async with self._changing:
                    await self._follow(published)
                    self._latest, self._problem = self._back(published), None
            except (UnavailableError, InputError) as error:
                if not self._problem:
                    log.warning("The recent baskets cannot be read: %s", error)
                self._problem = f"the recent baskets cannot be read: {error}"
                self._stop_loading()
            self._followed.advance(published.number)
            after = published.stamp.term, published.end
            self._offered = {key: it for key, it in self._offered.items() if key >= after}
            if self._problem:
                await asyncio.sleep(_RETRY_SECONDS)

    async def _watch_expiry(self) -> None:
        while True:
            await asyncio.sleep(_EXPIRY_SECONDS)
            await self._storage.refresh_records()
            async with self._changing:
                self._baskets.drop_expired(self._storage.records.file_index.expired)

    def _back(self, published: PublishedView) -> PublishedView:
        return published._replace(
            dataset=replace(published.dataset, recent=self._baskets.snapshot())
        )

    def _hide_expired(self) -> None:
        """What retention has deleted from the files must not be answered from memory."""
        dataset, index = self._latest.dataset, self._storage.records.file_index
        if dataset.recent and dataset.recent.start < (expired := index.expired):
            recent = replace(dataset.recent, start=expired, clock_before=index.expired_clock)
            self._latest = self._latest._replace(dataset=replace(dataset, recent=recent))

    def _stop_loading(self) -> None:
        if self._loading_older:
            self._loading_older.cancel()

    async def _load_older(self, index: FileIndex, end: int, ignore: tuple[str, ...]) -> None:
        """Fill the memory with the first `end` baskets, a row group at a time and backwards."""
        clocks_before = [index.expired_clock, *(file.clock for file in index.files)]
        firsts = accumulate((file.baskets for file in index.files), initial=index.expired)
        files = list(zip(index.files, firsts, clocks_before, strict=False))
        try:
            for file, first, clock_before in reversed(files):
                after = min(first + file.baskets, end)
                for start in reversed(range(first, after, ROW_GROUP_BASKETS)):
                    stop = min(start + ROW_GROUP_BASKETS, after)
                    parts = read_range(self._storage.history, index, start, stop, _KEPT)
                    older = await asyncio.to_thread(_joined_without, parts, ignore)
                    clock = clock_before if start == first else file.clock
                    async with self._changing:
                        has_room = await asyncio.to_thread(self._baskets.prepend, older, clock)
                        self._latest = self._back(self._latest)
                    if not has_room:
                        return
        except (UnavailableError, InputError) as error:
            log.warning("Older baskets are not kept in memory: %s", error)

    async def _follow(self, published: PublishedView) -> None:
        position, term = WindowPosition.of(published.view.window), published.stamp.term
        # In another term, the same numbers may be other baskets, and the settings may differ.
        if term != self._term or self._problem:
            most = self._settings.recent_memory / _LEAST_BASKET_BYTES
            index = await self._index_of(published.stamp)
            _, skipped, clock = find_horizon(position, index, most)
            self._next = skipped + published.stamp.retracted
            horizon = position._replace(end=skipped, clock=clock)
            self._baskets, self._term = RecentBaskets(horizon, self._settings.recent_memory), term
            self._stop_loading()
            if position.is_beyond_horizon(skipped, clock):
                loading = self._load_older(index, skipped, published.stamp.ignore)
                self._loading_older = asyncio.create_task(loading)
        while self._next < published.end:
            if (offered := self._offered.pop((term, self._next), None)) is None:
                parts, end = await self._read(self._next, published)
            else:
                parts, end = [offered], self._next + len(offered)
            await asyncio.to_thread(self._append, parts, published.stamp.ignore)
            self._next = end
        if self._baskets.position.end != position.end:
            raise UnavailableError("the store has moved on from the view")

    async def _index_of(self, stamp: ViewStamp) -> FileIndex:
        index = await FileIndex.load(self._storage.store) or FileIndex()
        if index.revision > stamp.revision or index.retracted != stamp.retracted:
            raise UnavailableError("the store has moved on from the view")
        return index

    async def _read(self, start: int, published: PublishedView) -> tuple[Iterable[Baskets], int]:
        """Return the baskets from `start` on, and where they end, at the view's end or before."""
        store, end = self._storage.store, published.end
        stored = await store.journal(start, min(start + STEP_BASKETS, end))
        if stored and Entry.from_bytes(stored[0]).start == start:
            entries = await asyncio.to_thread(lambda: baskets_of(map(Entry.from_bytes, stored)))
            return [entries[: end - start]], min(start + len(entries), end)
        index = await self._index_of(published.stamp)
        first, after = start - index.retracted, end - index.retracted
        if not index.expired <= first < index.counted:
            raise UnavailableError("the store lacks baskets that the view has counted")
        return read_range(self._storage.history, index, first, after, _KEPT), min(index.end, end)

    def _append(self, parts: Iterable[Baskets], ignore: tuple[str, ...]) -> None:
        for baskets in parts:
            self._baskets.append(replace(baskets, ids=None).without(ignore))


def _joined_without(parts: Iterable[Baskets], ignore: tuple[str, ...]) -> Baskets:
    return Baskets.concat(list(parts)).without(ignore)
