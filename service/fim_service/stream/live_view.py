"""The latest view of the counter, which queries read."""

import time
from collections import ChainMap
from dataclasses import replace
from typing import NamedTuple, TypeVar, cast

from fim_core.queries.path import QueryPath
from fim_core.results.itemsets import Itemsets
from fim_core.slices.recent import Cut
from fim_core.window.counter import DecayingCounter
from fim_core.window.view import View
from fim_service.config.settings import StreamSettings
from fim_service.runtime.progress import Progress
from fim_service.store.records import ViewStamp

Labelled = TypeVar("Labelled", Cut, Itemsets)


class Shown(NamedTuple):
    number: int
    """Counts the views that this process has shown. Number 0 is an empty one."""
    stamp: ViewStamp
    path: QueryPath
    """The way to the counter's own answers."""

    @property
    def view(self) -> View:
        return self.path.view


class LiveView:
    def __init__(self, settings: StreamSettings) -> None:
        empty = DecayingCounter(**settings.counter_options).view()
        self.shown = Shown(0, ViewStamp(time.time(), catching_up=True), QueryPath(empty))
        self.wanted = 0
        """Someone is waiting for a view of this many baskets."""
        self._views = Progress()
        self._names = settings.display_names

    @property
    def view(self) -> View:
        return self.shown.view

    @property
    def stamp(self) -> ViewStamp:
        return self.shown.stamp

    @property
    def has_view(self) -> bool:
        return self.shown.number > 0

    def show(self, view: View, stamp: ViewStamp) -> None:
        if self._names:
            itemsets = self.labelled(view.itemsets)
            view = replace(view, itemsets=itemsets, trends=view.trends.relabelled(itemsets.labels))
        self.shown = Shown(self.shown.number + 1, stamp, QueryPath(view, stamp.ignore))
        self._views.advance(self.shown.number)

    async def shown_after(self, number: int) -> Shown:
        """Return the latest view, once that is a later one than `number`."""
        await self._views.reach(number + 1)
        return self.shown

    async def show_up_to(self, end: int) -> None:
        """Ask for a view of at least `end` baskets, and return once there is one."""
        self.wanted = max(self.wanted, end)
        while self.view.window.baskets < end:
            await self.shown_after(self.shown.number)

    def labelled(self, table: Labelled) -> Labelled:
        """Return `table` with the names of the `labels` setting, which win over its own."""
        if not (names := self._names):
            return table
        own = cast(dict[str, str], table.labels)
        return replace(table, labels=ChainMap(names, own) if own else names)
