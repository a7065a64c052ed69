"""The live window for a Python program: a counter, and the recent baskets behind it."""

from collections.abc import Iterable
from datetime import timedelta
from functools import partial
from typing import Any

from fim_core.change.finding import TrendDetector, find_trends
from fim_core.change.review import review
from fim_core.change.trends import Direction, Trends
from fim_core.itemsets.counted import Share
from fim_core.mining import eclat
from fim_core.parsing.spelling import Item, item_names
from fim_core.parsing.times import parse_zone
from fim_core.parsing.units import parse_size
from fim_core.query.advising import advising
from fim_core.query.answer import Answer, Count
from fim_core.query.chosen import ResourceLimits
from fim_core.query.compare import CompareQuery, compare
from fim_core.query.movers import MoverQuery, Movers
from fim_core.query.names import labelled_view
from fim_core.query.path import QueryPath
from fim_core.query.query import CountQuery, RuleQuery, SetQuery
from fim_core.query.recommender import wishes_of
from fim_core.query.slicer import Slice
from fim_core.query.trending import is_in_view, trending
from fim_core.reading.catalog import Catalog, read_catalog
from fim_core.reading.in_memory import BasketsLike, as_baskets
from fim_core.recommend.recommender import Adviser
from fim_core.window.counter import DecayingCounter
from fim_core.window.position import WindowPosition
from fim_core.window.recent import RecentBaskets

_SLICING = frozenset(Slice.__dataclass_fields__)


class LiveWindow:
    """Answers as the service does: from the counter if its bounds settle it, or by a recount.

    The settings are those of `DecayingCounter`, and the filters those of the HTTP routes.
    `catalog` is a `Catalog`, or a path or data frame to read one from. One thread at a time may
    use it.

    >>> window = LiveWindow(decay=0.5)
    >>> window.update([["tea", "jam"], ["tea", "jam"], ["tea"]])
    >>> answer = window.itemsets(min_size=2)
    >>> answer.source, answer.rows.to_dict()
    ('recount', {('jam', 'tea'): 0.75})
    """

    def __init__(
        self,
        decay: float | None = None,
        *,
        catalog: Any = None,
        recent_memory: str | int = "256MiB",
        recount_memory: str | int = "1GiB",
        timezone: str = "UTC",
        **settings: Any,
    ) -> None:
        self._counter = DecayingCounter(decay, **settings)
        self._catalog = Catalog() if catalog is None else read_catalog(catalog)
        memory = parse_size(recent_memory, "recent_memory")
        self._recent = RecentBaskets(WindowPosition.of(self._counter.window), memory)
        self._means = ResourceLimits(parse_size(recount_memory, "recount_memory"))
        self._zone = parse_zone(timezone)
        self._path: QueryPath | None = None
        self._advising: tuple[QueryPath, Slice, Adviser] | None = None
        self._trends = Trends()

    def update(self, baskets: BasketsLike) -> None:
        """Count these baskets, in order."""
        batch = as_baskets(baskets)
        self._counter.update(batch)
        self._recent.append(batch)
        self._path = None

    def itemsets(self, min_support: Share | None = None, **filters: Any) -> Answer:
        """Return the top 100 sets that pass the filters, or `limit` of them."""
        return self._now().answer(SetQuery(min_support=min_support, **filters))

    def rules(self, min_support: Share | None = None, **filters: Any) -> Answer:
        """Return the top 100 rules that pass the filters, or `limit` of them."""
        return self._now().answer(RuleQuery(min_support=min_support, **filters))

    def itemset(self, items: Iterable[Item], **options: Any) -> Count:
        """Return the count of one set."""
        return self._now().answer(CountQuery(items=item_names(items), **options))

    def segments(self, **wanted: Any) -> list[dict[str, Any]]:
        """Return each segment of the slice, with its values and their baskets."""
        return self._now().segments(Slice(**wanted)).rows

    def series(
        self, items: Iterable[Item] = (), step: str | timedelta = "1d", **wanted: Any
    ) -> list[dict[str, Any]]:
        """Return a set's count in each step of the slice's period."""
        return self._now().series(Slice(**wanted), item_names(items), step).rows

    def trending(self, direction: Direction = "up", **filters: Any) -> Movers:
        """Return the sets that are rising, or falling: one row a cause, the strongest first.

        A trend that the last call showed keeps its `since`, and goes on at a lower threshold.
        """
        query = MoverQuery(direction=direction, **filters)
        if is_in_view(query) and not (self._path and self._path.view.trends is self._trends):
            self._path = self._look(partial(review, cut=self._recent.cut()))
            self._trends = self._path.view.trends
        return trending(self._now(), query)

    def compare(self, direction: Direction = "up", **filters: Any) -> Movers:
        """Return the sets that sell more, or less, in a slice than in its base."""
        return compare(self._now(), CompareQuery(direction=direction, **filters))

    def recommend(self, cart: Iterable[Item] | Item, **options: Any) -> list[dict[str, Any]]:
        """Return what to offer with a cart. The options are those of the HTTP route."""
        wanted = Slice(**{name: options.pop(name) for name in _SLICING.intersection(options)})
        path = self._now()
        if self._advising is None or self._advising[:2] != (path, wanted):
            self._advising = path, wanted, advising(path, wanted).adviser
        return self._advising[2].advise(item_names(cart), wishes_of(**options)).rows

    def _now(self) -> QueryPath:
        self._path = self._path or self._look(find_trends)
        return self._path

    def _look(self, detector: TrendDetector) -> QueryPath:
        catalog = self._catalog
        view = labelled_view(self._counter.view(earlier=self._trends, detector=detector), catalog)
        cut = catalog.labelled(self._recent.cut())
        return QueryPath(view, cut=cut, catalog=catalog, zone=self._zone, means=self._means)


def warm_up() -> None:
    """Compile the kernels of recounts, or load them, so that no query waits."""
    eclat.warm_up()
    window = LiveWindow()
    window.update([["tea", "jam", "oat"]] * 2)
    window.rules(contains="tea", max_consequent=2, exact=True).to_rows()
    window.trending(exact=True)
    window.recommend("tea")
