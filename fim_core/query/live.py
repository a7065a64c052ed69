"""The live window for a Python program: a counter, and the recent baskets behind it."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from fim_core.baskets.baskets import Baskets
from fim_core.change.finding import TrendDetector, find_trends
from fim_core.change.review import review
from fim_core.change.trends import Trends
from fim_core.io.api import BasketsLike, as_baskets
from fim_core.io.catalog import read_catalog
from fim_core.limits import ResourceLimits
from fim_core.mining import eclat
from fim_core.parsing.options import refuse_unknown
from fim_core.parsing.times import parse_zone
from fim_core.parsing.units import parse_size
from fim_core.query.base import Query
from fim_core.query.dataset import WindowDataset
from fim_core.query.engine import QueryEngine
from fim_core.query.item_finder import labelled_view
from fim_core.query.queries.trending import TrendingQuery
from fim_core.query.result import Result
from fim_core.window.counter import DecayingCounter
from fim_core.window.position import WindowPosition
from fim_core.window.recent import RecentBaskets


class LiveWindow(QueryEngine):
    """Answers as the service does: from the counter if its bounds settle it, or by a recount.

    The settings are those of `DecayingCounter`. `catalog` is a `Catalog`, or a path or data frame
    to read one from. A trend that `trending` last showed keeps its `since`, and goes on at a lower
    threshold. One thread at a time may use it.

    >>> window = LiveWindow(decay=0.5)
    >>> window.update([["tea", "jam"], ["tea", "jam"], ["tea"]])
    >>> answer = window.itemsets(min_size=2)
    >>> answer.source, answer.rows.to_dict()
    ('recount', {('jam', 'tea'): 0.75})
    """

    _dataset: WindowDataset

    def __init__(
        self,
        decay: float | None = None,
        *,
        catalog: Any = None,
        never_offer: str | Iterable[str] = (),
        recent_memory: str | int = "256MiB",
        recount_memory: str | int = "1GiB",
        timezone: str = "UTC",
        **settings: Any,
    ) -> None:
        refuse_unknown(settings, DecayingCounter, LiveWindow)
        self._counter = DecayingCounter(decay, **settings)
        memory = parse_size(recent_memory, "recent_memory")
        self._recent = RecentBaskets(WindowPosition.of(self._counter.window), memory)
        self._trends, self._is_stale = Trends(), True
        products = read_catalog(catalog)
        super().__init__(
            WindowDataset(
                view=self._counter.view(),
                catalog=products,
                never_offer=products.checked_never_offer(never_offer),
                zone=parse_zone(timezone),
                limits=ResourceLimits(parse_size(recount_memory, "recount_memory")),
            )
        )

    def update(self, baskets: BasketsLike) -> None:
        """Count these baskets, in order."""
        batch = as_baskets(baskets)
        self._counter.update(batch)
        self._recent.append(batch)
        self._is_stale = True

    def ask(self, query: Query) -> Result:
        needs_trends = isinstance(query, TrendingQuery) and not query.needs_baskets
        if needs_trends and (self._is_stale or self._dataset.view.trends is not self._trends):
            recent = self._recent.snapshot()
            by_time = recent.position.decay is None
            self._refresh(partial(review, read=recent.window_in_parts, by_time=by_time))
            self._trends = self._dataset.view.trends
        elif self._is_stale:
            self._refresh(find_trends)
        return super().ask(query)

    def _refresh(self, detector: TrendDetector) -> None:
        view = self._counter.view(earlier=self._trends, detector=detector)
        view = labelled_view(view, self._dataset.catalog)
        self._dataset = replace(self._dataset, view=view, recent=self._recent.snapshot())
        self._is_stale = False


def warm_up() -> None:
    """Compile the kernels of recounts, or load them, so that no query waits."""
    eclat.warm_up()
    window = LiveWindow()
    lists, values = [["tea", "jam", "oat"]] * 2, [[1, 2, 3]] * 2
    window.update(Baskets.from_lists(lists, values=values, customers=["c", "d"]))
    window.itemset(["tea"], exact=True)
    window.rules(contains="tea", max_consequent=2, exact=True).to_rows()
    window.rules(sort="affinity")
    window.trending(exact=True)
    window.recommend("tea", customer="c")
    window.substitutes("tea")
