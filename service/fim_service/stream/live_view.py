"""The latest view of the counter, which queries read."""

import time
from collections import ChainMap
from dataclasses import replace
from typing import TypeVar

from fim_core.data.baskets import Baskets
from fim_core.results.itemsets import Itemsets
from fim_core.window.counter import DecayingCounter
from fim_core.window.view import View
from fim_service.config.settings import StreamSettings
from fim_service.runtime.progress import Progress
from fim_service.store.records import ViewStamp

Labelled = TypeVar("Labelled", Baskets, Itemsets)


class LiveView:
    def __init__(self, settings: StreamSettings) -> None:
        self.view = DecayingCounter(**settings.counter_options).view()
        """Until `has_view`, an empty one."""
        self.stamp = ViewStamp(time.time(), catching_up=True)
        self.has_view = False
        self.wanted = 0
        """Someone is waiting for a view of this many baskets."""
        self._shown = Progress()
        self._names = settings.display_names

    def show(self, view: View, stamp: ViewStamp) -> None:
        if self._names:
            itemsets = self.labelled(view.itemsets)
            view = replace(view, itemsets=itemsets, trends=view.trends.relabelled(itemsets.labels))
        self.view, self.stamp, self.has_view = view, stamp, True
        self._shown.advance(view.window.baskets)

    async def show_up_to(self, end: int) -> None:
        """Ask for a view of at least `end` baskets, and return once there is one."""
        self.wanted = max(self.wanted, end)
        await self._shown.reach(end)

    def labelled(self, table: Labelled) -> Labelled:
        """Return `table` with the names of the `labels` setting, which win over its own."""
        if not (names := self._names):
            return table
        return replace(table, labels=ChainMap(names, dict(table.labels)) if table.labels else names)
