"""The latest view of the counter, which queries read."""

import os
import time
from dataclasses import replace
from typing import NamedTuple

from fim_core.io.catalog import Catalog
from fim_core.limits import ResourceLimits
from fim_core.parsing.times import parse_zone
from fim_core.query.dataset import WindowDataset
from fim_core.query.item_finder import labelled_view
from fim_core.window.counter import DecayingCounter
from fim_core.window.view import View
from fim_service.config.settings import StreamSettings
from fim_service.runtime.tasks import Watermark
from fim_service.store.records import ViewStamp


class PublishedView(NamedTuple):
    number: int
    """Counts the views that this process has shown. Number 0 is an empty one."""
    stamp: ViewStamp
    dataset: WindowDataset
    """Without the recent baskets, unless it comes from `Recent.backed_view`."""

    @property
    def view(self) -> View:
        return self.dataset.view

    @property
    def end(self) -> int:
        """The sequence number after the view's last basket."""
        return self.view.window.baskets + self.stamp.retracted


class LiveView:
    def __init__(self, settings: StreamSettings, catalog: Catalog) -> None:
        empty = DecayingCounter(**settings.counter_options).view()
        # The other half of the cores is for ingest.
        threads = max(1, (os.cpu_count() or 1) // 2)
        limits = ResourceLimits(
            settings.snapshot_memory, threads, settings.dask, settings.query_timeout
        )
        dataset = WindowDataset(
            view=empty,
            catalog=catalog,
            never_offer=settings.never_offer,
            zone=parse_zone(settings.timezone),
            limits=limits,
            only_in_history=["ids"],
        )
        self.published = PublishedView(0, ViewStamp(time.time(), catching_up=True), dataset)
        self.wanted = 0
        """Someone is waiting for a view of this many baskets."""
        self._views = Watermark()
        self._unlabelled = empty

    @property
    def view(self) -> View:
        return self.published.view

    @property
    def stamp(self) -> ViewStamp:
        return self.published.stamp

    @property
    def catalog(self) -> Catalog:
        return self.published.dataset.catalog

    @property
    def has_view(self) -> bool:
        return self.published.number > 0

    def show(self, view: View, stamp: ViewStamp) -> None:
        self._unlabelled, view = view, labelled_view(view, self.catalog)
        dataset = replace(
            self.published.dataset, view=view, ignored=stamp.ignore, retracted=stamp.retracted
        )
        self.published = PublishedView(self.published.number + 1, stamp, dataset)
        self._views.advance(self.published.number)

    def use_catalog(self, catalog: Catalog) -> None:
        """Show the view again with it, which also retires the answers that are kept."""
        self.published = self.published._replace(
            dataset=replace(self.published.dataset, catalog=catalog)
        )
        if self.has_view:
            self.show(self._unlabelled, self.stamp)

    async def published_after(self, number: int) -> PublishedView:
        """Return the latest view, once that is a later one than `number`."""
        await self._views.reach(number + 1)
        return self.published

    async def show_up_to(self, end: int) -> None:
        """Ask for a view of at least `end` baskets, and return once there is one."""
        self.wanted = max(self.wanted, end)
        while self.published.end < end:
            await self.published_after(self.published.number)

    async def show_revision(self, revision: int) -> None:
        while self.stamp.revision < revision:
            await self.published_after(self.published.number)
