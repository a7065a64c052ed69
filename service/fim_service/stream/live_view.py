"""The latest view of the counter, which queries read."""

import os
import time
from dataclasses import replace
from typing import NamedTuple

from fim_core.queries.chosen import Means
from fim_core.queries.names import labelled_view
from fim_core.queries.path import QueryPath
from fim_core.slices.catalog import Catalog
from fim_core.times import parse_zone
from fim_core.window.counter import DecayingCounter
from fim_core.window.view import View
from fim_service.config.settings import StreamSettings
from fim_service.runtime.progress import Progress
from fim_service.store.records import ViewStamp


class Shown(NamedTuple):
    number: int
    """Counts the views that this process has shown. Number 0 is an empty one."""
    stamp: ViewStamp
    path: QueryPath
    """The way to the counter's own answers."""

    @property
    def view(self) -> View:
        return self.path.view

    @property
    def end(self) -> int:
        """The sequence number after the view's last basket."""
        return self.view.window.baskets + self.stamp.retracted


class LiveView:
    def __init__(self, settings: StreamSettings, catalog: Catalog) -> None:
        empty = DecayingCounter(**settings.counter_options).view()
        # The other half of the cores is for ingest.
        threads = max(1, (os.cpu_count() or 1) // 2)
        means = Means(settings.snapshot_memory, threads, settings.dask, settings.query_timeout)
        path = QueryPath(empty, catalog=catalog, zone=parse_zone(settings.timezone), means=means)
        self.shown = Shown(0, ViewStamp(time.time(), catching_up=True), path)
        self.wanted = 0
        """Someone is waiting for a view of this many baskets."""
        self._views = Progress()
        self._unlabelled = empty

    @property
    def view(self) -> View:
        return self.shown.view

    @property
    def stamp(self) -> ViewStamp:
        return self.shown.stamp

    @property
    def catalog(self) -> Catalog:
        return self.shown.path.catalog

    @property
    def has_view(self) -> bool:
        return self.shown.number > 0

    def show(self, view: View, stamp: ViewStamp) -> None:
        self._unlabelled, view = view, labelled_view(view, self.catalog)
        path = replace(self.shown.path, view=view, ignored=stamp.ignore, retracted=stamp.retracted)
        self.shown = Shown(self.shown.number + 1, stamp, path)
        self._views.advance(self.shown.number)

    def use_catalog(self, catalog: Catalog) -> None:
        """Show the view again with it, which also retires the answers that are kept."""
        self.shown = self.shown._replace(path=replace(self.shown.path, catalog=catalog))
        if self.has_view:
            self.show(self._unlabelled, self.stamp)

    async def shown_after(self, number: int) -> Shown:
        """Return the latest view, once that is a later one than `number`."""
        await self._views.reach(number + 1)
        return self.shown

    async def show_up_to(self, end: int) -> None:
        """Ask for a view of at least `end` baskets, and return once there is one."""
        self.wanted = max(self.wanted, end)
        while self.shown.end < end:
            await self.shown_after(self.shown.number)
