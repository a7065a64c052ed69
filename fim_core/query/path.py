"""Chooses where an answer comes from: the counter if its bounds settle it, or else a recount."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, timedelta, tzinfo
from functools import cached_property, partial
from typing import Protocol, overload

from fim_core.errors import InputError, TooLargeError
from fim_core.itemsets.counting import sum_sets
from fim_core.itemsets.itemsets import listed
from fim_core.mining.sources import MemorySource
from fim_core.mining.sources import Source as BasketSource
from fim_core.parsing.periods import Period
from fim_core.query.answer import NO_BASKETS, Answer, Count, Listing, why_ignored
from fim_core.query.by_recount import Recount
from fim_core.query.chosen import Chosen, Decayed, Plain, ResourceLimits
from fim_core.query.from_counter import CLOSE_ENOUGH, from_counter, if_settled, view_table
from fim_core.query.names import ItemFinder
from fim_core.query.overview import list_segments, list_series
from fim_core.query.query import CountQuery, SetQuery
from fim_core.query.sliced_source import SlicedSource
from fim_core.query.slicer import NO_TIMES, Slice, Slicer
from fim_core.reading.catalog import Catalog
from fim_core.window.recent import RecentSnapshot
from fim_core.window.view import View
from fim_core.window.weighted import WeightedBaskets

_UNSETTLED = "this is the counter's answer, with its bounds, because"


class History(Protocol):
    """All baskets that are kept, up to a view."""

    def of_period(self, period: Period, with_values: bool) -> BasketSource:
        """Return at least the baskets of the period."""

    def why_gone(self, period: Period) -> str | None:
        """Say what is no longer kept, if any of it may have been in the period."""


@dataclass(frozen=True, eq=False)
class QueryPath:
    """Answers about one view. Any number of threads may ask."""

    view: View
    ignored: Collection[str] = ()
    """The items that are left out of every basket."""
    retracted: int = 0
    """Baskets that a history still numbers, though they were taken back."""
    cut: RecentSnapshot | None = None
    """The recent baskets at the view's sequence number."""
    why_no_cut: str | None = None
    history: History | None = None
    """For the periods that `needs_history`."""
    catalog: Catalog = field(default_factory=Catalog)
    """The view and the cut have its labels already."""
    zone: tzinfo = UTC
    means: ResourceLimits = field(default_factory=ResourceLimits)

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
        if query.exact or query.needs_baskets:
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
        query, chosen = self.finder.in_query(query), None
        try:
            if isinstance(query, CountQuery):
                return self._recount_one(query, self.choose(query, with_values=True))
            chosen = self.choose(query, with_values=query.sort == "value").loaded()
            answer = Recount(chosen, partial(self._why_not_in, chosen)).answer(self._capped(query))
        except TooLargeError as error:
            why = f"{error.cause}: {_advice(query)}" if chosen else error.cause
            if query.exact or query.needs_baskets:
                raise TooLargeError(why) from None
            return self.without_recount(query, why)
        return replace(
            answer,
            complete=answer.complete and not chosen.why_partial,
            reason=self._reason(chosen, answer.reason),
            slice=chosen.facts() if query.is_sliced else None,
        )

    def segments(self, wanted: Slice) -> Listing:
        chosen = self.choose(wanted)
        rows = list_segments(chosen)
        why = None if rows else chosen.stats.name_segments()
        reason = self._reason(chosen, why)
        return Listing(rows, chosen.source, chosen.facts(), reason, chosen.stats.span)

    def series(self, wanted: Slice, items: Sequence[str], step: str | timedelta) -> Listing:
        """Count a set in each step of the slice's period, which by default is all time."""
        chosen = self.choose(over_all_time(wanted), with_values=True)
        items = items if wanted.level else self.finder.items(items)
        rows = list_series(chosen, items, step, self.zone)
        facts, why = chosen.facts(), None
        if not any(row["count"] for row in rows):
            why = self._why_not_together(chosen, items)
        return Listing(rows, chosen.source, facts, self._reason(chosen, why))

    def slicer(self, wanted: Slice) -> Slicer:
        return wanted.slicer(self.view.window.clock_ms, self.catalog, self.zone)

    def needs_history(self, wanted: Slice) -> bool:
        return wanted.has_period and not (self.cut and self.cut.holds(self.slicer(wanted).period))

    def choose(self, wanted: Slice, with_values: bool = False) -> Chosen:
        """Return the slice's baskets, or raise TooLargeError with the reason."""
        slicer, means = self.slicer(wanted), self.means
        if not wanted.has_period:
            return Decayed.of(self.weighted(with_values), slicer, means)
        if self.view.window.baskets and self.view.window.clock_ms is None:
            raise InputError(NO_TIMES)
        if self.cut and not self.needs_history(wanted):
            recent = MemorySource(self.cut.baskets(with_values=with_values))
            return Plain(SlicedSource(recent, slicer), means, slicer, "recount")
        if self.history is None:
            raise TooLargeError("the period reaches back beyond the recent baskets: mine its files")
        stored = self.history.of_period(slicer.period, with_values)
        sliced = SlicedSource(
            stored, slicer, deadline=means.seconds and time.time() + means.seconds
        )
        return Plain(sliced, means, slicer, "history", self.history.why_gone(slicer.period))

    def weighted(self, with_values: bool = False) -> WeightedBaskets:
        """Return the baskets behind the view, or raise TooLargeError with the reason."""
        if self.cut is None:
            raise TooLargeError(self.why_no_cut or "the recent baskets are not kept")
        return self.cut.weighted(with_values)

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

    def _why_not_in(self, chosen: Chosen, item: str) -> str | None:
        if chosen.has_item(item):
            return None
        where = "window" if chosen.slicer.is_whole else "slice"
        return self._why_ignored(item) or f"unknown item {item!r}: no basket in the {where} has it"

    def _why_not_together(self, chosen: Chosen, items: Sequence[str]) -> str:
        where = "window" if chosen.slicer.is_whole else "slice"
        unknown = (self._why_not_in(chosen, item) for item in items)
        return next(filter(None, unknown), f"no basket in the {where} has these items together")

    def _reason(self, chosen: Chosen, own: str | None) -> str | None:
        if not self.view.window.baskets:
            return NO_BASKETS
        reasons = chosen.slicer.why_empty(chosen.stats) or own, chosen.why_partial
        return "; ".join(filter(None, reasons)) or None

    def _count_in_view(self, query: CountQuery) -> Count:
        sets, (count, most), why = self.view.itemsets, self.view.bounds(query.items), None
        if sets.find(query.items) is None:
            why = next(filter(None, map(self.why_unknown, query.items)), self._why_too_long(query))
            why = (
                why
                or f"the counter does not list it, and knows only that it counts up to {most:.3g}"
            )
        why = why if self.view.window.baskets else NO_BASKETS
        numbers = count, most, count / (sets.weight or 1)
        return Count(
            list(query.items), *numbers, "counter", not why, _labels(query, sets.labels), why
        )

    def _recount_one(self, query: CountQuery, chosen: Chosen) -> Count:
        (count,), (value,) = sum_sets(listed([query.items]), chosen.parts(), with_values=True)
        facts, count = chosen.facts(), min(count.item(), chosen.weight)
        why = self._why_too_long(query) if count else self._why_not_together(chosen, query.items)
        return Count(
            list(query.items),
            *(count, count + chosen.unread_weight, count / (chosen.weight or 1)),
            source=chosen.source,
            listed=not why,
            labels=_labels(query, chosen.labels()),
            reason=self._reason(chosen, why),
            value=float(value) if chosen.stats.has_values else None,
            slice=facts if query.is_sliced else None,
        )

    def _why_too_long(self, query: CountQuery) -> str | None:
        cap = self.view.window.max_size
        is_too_long = len(query.items) > cap and not query.exact
        return f"it has more than max_size ({cap}) items" if is_too_long else None


def over_all_time(wanted: Slice) -> Slice:
    """Give a slice that has no period the one that holds every basket."""
    return wanted if wanted.has_period else replace(wanted, from_="0")


def _labels(query: CountQuery, labels: Mapping[str, str]) -> list[str] | None:
    return [labels.get(item, item) for item in query.items] if labels else None


def _advice(query: SetQuery | CountQuery) -> str:
    advice = "ask for a higher min_support or min_count, or a lower max_size"
    if type(query) is SetQuery and query.exact and query.kind == "all" and not query.max_size:
        return f"{advice}, or for closed sets"
    return advice
