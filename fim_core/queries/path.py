"""Chooses where an answer comes from: the counter if its bounds settle it, or else a recount."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import overload

from fim_core.choices import Source
from fim_core.errors import TooLargeError
from fim_core.queries.answer import NO_BASKETS, Answer, Count, why_ignored
from fim_core.queries.by_recount import Recount
from fim_core.queries.from_counter import CLOSE_ENOUGH, from_counter, if_settled, view_table
from fim_core.queries.names import ItemFinder
from fim_core.queries.query import CountQuery, SetQuery
from fim_core.results.itemsets import Itemsets
from fim_core.slices.catalog import Catalog
from fim_core.slices.recent import Cut
from fim_core.slices.weighted import WeightedBaskets, exact_sum
from fim_core.window.view import View

_UNSETTLED = "this is the counter's answer, with its bounds, because"


@dataclass(frozen=True, eq=False)
class QueryPath:
    """Answers about one view. Any number of threads may ask."""

    view: View
    ignored: Collection[str] = ()
    """The items that are left out of every basket."""
    cut: Cut | None = None
    """The recent baskets at the view's sequence number."""
    why_no_cut: str | None = None
    memory: int = 1 << 30
    """For one recount."""
    threads: int | None = None
    catalog: Catalog = field(default_factory=Catalog)
    """The view and the cut have its labels already."""

    @cached_property
    def finder(self) -> ItemFinder:
        tables = [self.view.itemsets, self.cut] if self.cut else [self.view.itemsets]
        return ItemFinder(self.catalog, *tables, ignored=self.ignored)

    @overload
    def answer(self, query: SetQuery) -> Answer: ...
    @overload
    def answer(self, query: CountQuery) -> Count: ...
    def answer(self, query: SetQuery | CountQuery) -> Answer | Count:
        return self.at_once(query) or self.by_recount(query)

    def at_once(self, query: SetQuery | CountQuery) -> Answer | Count | None:
        """Return the counter's answer, if that will do."""
        if query.exact:
            return None
        query = self.finder.in_query(query)
        if isinstance(query, CountQuery):
            found = self._count_in_view(query)
            is_close = found.count >= CLOSE_ENOUGH * found.count_max
            return found if query.exact is False or is_close else None
        table = view_table(self.view)._replace(why_unknown=self.why_unknown)
        return from_counter(table, query) if query.exact is False else if_settled(table, query)

    def by_recount(self, query: SetQuery | CountQuery) -> Answer | Count:
        """Recount the baskets behind the view. If they or the result are too many, say so."""
        query, window = self.finder.in_query(query), None
        try:
            window = self.weighted()
            if isinstance(query, CountQuery):
                return self._recount_one(query, window)
            why_unknown = partial(self._why_not_in, window)
            recount = Recount(
                window, "recount", why_unknown, self.memory, self.threads, self.view.itemsets
            )
            return recount.answer(self._capped(query))
        except TooLargeError as error:
            why = f"{error.problem}: {_advice(query)}" if window else error.problem
            if query.exact:
                raise TooLargeError(why) from None
            return self.without_recount(query, why)

    def weighted(self) -> WeightedBaskets:
        """Return the baskets behind the view, or raise TooLargeError with the reason."""
        if self.cut is None:
            raise TooLargeError(self.why_no_cut or "the recent baskets are not kept")
        return self.cut.weighted()

    def without_recount(self, query: SetQuery | CountQuery, why: str) -> Answer | Count:
        """Return what the counter has, though it does not settle the query."""
        found = self.at_once(replace(query, exact=False))
        assert found
        return replace(found, reason="; ".join(filter(None, [found.reason, f"{_UNSETTLED} {why}"])))

    def why_unknown(self, item: str) -> str | None:
        """Say why the view lacks an item, if it does."""
        return self._why_ignored(item) or view_table(self.view).why_unknown(item)

    def _capped(self, query: SetQuery) -> SetQuery:
        cap = self.view.window.max_size
        return query if query.exact else replace(query, max_size=min(query.max_size or cap, cap))

    def _why_ignored(self, item: str) -> str | None:
        return why_ignored(item) if item in self.ignored else None

    def _why_not_in(self, window: WeightedBaskets, item: str) -> str | None:
        if window.has_item(item):
            return None
        return self._why_ignored(item) or f"unknown item {item!r}: no basket in the window has it"

    def _count_in_view(self, query: CountQuery) -> Count:
        count, most = self.view.bounds(query.items)
        why = None
        if self.view.itemsets.find(query.items) is None:
            why = self._why_unlisted(query, map(self.why_unknown, query.items))
            why = (
                why
                or f"the counter does not list it, and knows only that it counts up to {most:.3g}"
            )
        return _count(query, count, most, self.view.itemsets, "counter", why)

    def _recount_one(self, query: CountQuery, window: WeightedBaskets) -> Count:
        count = exact_sum(window.holding(query.items).weights)
        unknown = () if count else (self._why_not_in(window, item) for item in query.items)
        why = self._why_unlisted(query, unknown)
        if not count:
            why = why or "no basket in the window has these items together"
        sets = replace(self.view.itemsets, weight=window.weight, labels=window.baskets.labels)
        return _count(query, count, count + window.unread_weight, sets, "recount", why)

    def _why_unlisted(self, query: CountQuery, unknown: Iterable[str | None]) -> str | None:
        window = self.view.window
        if not window.baskets:
            return NO_BASKETS
        if why := next(filter(None, unknown), None):
            return why
        if len(query.items) > window.max_size and not query.exact:
            return f"it has more than max_size ({window.max_size}) items"
        return None


def _count(
    query: CountQuery, count: float, most: float, of: Itemsets, source: Source, why: str | None
) -> Count:
    labels = [of.labels.get(item, item) for item in query.items] if of.labels else None
    support = count / (of.weight or 1)
    return Count(list(query.items), count, most, support, source, why is None, labels, why)


def _advice(query: SetQuery | CountQuery) -> str:
    advice = "ask for a higher min_support or min_count, or a lower max_size"
    if type(query) is SetQuery and query.exact and query.kind == "all" and not query.max_size:
        return f"{advice}, or for closed sets"
    return advice
