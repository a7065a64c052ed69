"""A slice beside its base, and the rows of what differs between them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.source import BasketSource
from fim_core.change.comparison import compare_sides, z_of
from fim_core.change.finding import SIGNS, Change
from fim_core.change.prices import item_totals, price_change
from fim_core.change.sides import Sides
from fim_core.change.tempering import usual_size
from fim_core.change.trends import known, named
from fim_core.choices import Direction, Lack, lacking
from fim_core.itemsets.counting import sum_sets
from fim_core.itemsets.customers import crowds_of
from fim_core.itemsets.g_test import change_threshold
from fim_core.itemsets.itemsets import listed
from fim_core.query.result import SliceSummary
from fim_core.query.sliced_source import SlicedSource


class ChangeRows(NamedTuple):
    rows: list[dict[str, Any]]
    why_none: str
    least_z: float = change_threshold(0)
    why_partial: str | None = None
    lacks: Sequence[Lack] = ()


@dataclass(frozen=True)
class ComparedSlices:
    source: SlicedSource
    base: SlicedSource
    is_others: bool
    """Whether the base stands for only those of its baskets that are not in the slice."""
    priced_source: SlicedSource
    priced_base: SlicedSource
    """These two are the same baskets with their prices, which would slow the test's passes."""

    @cached_property
    def base_summary(self) -> SliceSummary:
        summary = self.base.summary()
        if not self.is_others:
            return summary
        baskets = summary.baskets - self.source.stats.baskets
        return replace(summary, baskets=baskets, weight=self._proper(self.base).total_weight())

    def changes(self, direction: Direction, max_size: int, first: tuple[str, ...]) -> ChangeRows:
        """The set `first` leads the rows, moved or not, if any basket has it."""
        if why := self._why_empty():
            return ChangeRows([], why)
        source, (sides, side_sign) = self.source, self._sides()
        tempering = sides.tempering(usual_size(source, self._proper(self.base)))
        sign, keep = side_sign * SIGNS[direction], source.slicer.going_across
        found = compare_sides(sides, sign, tempering, max_size, source.limits, keep)
        if found is None:
            return ChangeRows([], "the slice and its base hold the same baskets, or nearly")

        changes = [it._replace(z=side_sign * it.z) for it in found.changes]
        changes.sort(key=lambda change: change.items != first)
        if first and not (changes and changes[0].items == first):
            changes.insert(0, Change(-1, first, (), side_sign * z_of(first, sides, tempering)))
        rows = self._rows(changes, found.least_z, tempering.has_customers) if changes else []
        rows = [row for row in rows if row["count"] or row["base_count"]]
        more = "more" if direction == "up" else "less"
        why_none = f"nothing sells {more} than in the base, by more than chance explains"
        lacks = lacking(tempering.has_customers, self._has_prices) if rows else ()
        return ChangeRows(rows, why_none, found.least_z, found.why_partial, lacks)

    @property
    def _has_prices(self) -> bool:
        return self.priced_source.stats.has_values or self.priced_base.stats.has_values

    def _proper(self, base: SlicedSource) -> BasketSource:
        return _outside(base, self.source) if self.is_others else base

    def _why_empty(self) -> str | None:
        if why := self.source.why_empty:
            return why
        if why := self.base.why_empty:
            return f"the base is empty, since {why}"
        if not self.base_summary.baskets:
            return "every basket is in the slice, so there are no others"
        return None

    def _sides(self) -> tuple[Sides, int]:
        """Return the two sides, the lighter first, and 1 if that is the slice, or else -1.

        Where one holds all of the other, they differ just as that one does from the rest.
        """
        source, base = self.source, self.base
        # Only the side with decayed weights knows which baskets are still in its window.
        first, second = (source, base) if source.is_decayed else (base, source)

        def in_both(chunk: Baskets) -> Baskets:
            both = chunk.take(second.slicer.rows(chunk))
            return replace(both, weights=both.weights_or_ones**2) if second.is_decayed else both

        shared: BasketSource | None = first.map(in_both)
        mine: BasketSource = source
        theirs: BasketSource = base
        if source.is_decayed == base.is_decayed:
            both = sum(map(len, first.map(in_both)))
            if self.is_others or both == source.stats.baskets:
                theirs, shared = _outside(base, source), None
            elif both == base.stats.baskets:
                mine, shared = _outside(source, base), None
        if theirs.total_weight() < mine.total_weight():
            return Sides(theirs, mine, shared, is_pooled=True), -1
        return Sides(mine, theirs, shared, is_pooled=True), 1

    def _rows(
        self, changes: list[Change], least_z: float, has_customers: bool
    ) -> list[dict[str, Any]]:
        source, base, base_weight = self.source, self._proper(self.base), self.base_summary.weight
        items = sorted({item for change in changes for item in change.items})
        sets = listed([*(change.items for change in changes), *([item] for item in items)])
        counts = source.count(sets).tolist()
        base_counts = sum_sets(sets, base).count.clip(max=base_weight).tolist()
        sold_in_base = dict(zip(items, base_counts[len(changes) :], strict=True))
        now = item_totals(items, self.priced_source)
        before = item_totals(items, self._proper(self.priced_base))
        customers = {}
        if has_customers:
            for name, side in (("customers", source), ("base_customers", base)):
                customers[name] = crowds_of(sets, side).customers.tolist()
        rows, labels = [], {**self.base.labels, **source.labels}
        for at, (_, own, related, z) in enumerate(changes):
            support, base_support = counts[at] / source.weight, base_counts[at] / base_weight
            price = price_change([now[it] for it in own], [before[it] for it in own])
            rows.append(
                {
                    **named("items", own, labels),
                    "z": z,
                    "ratio": support / base_support if base_support else None,
                    "support": support,
                    "base_support": base_support,
                    "count": counts[at],
                    "base_count": base_counts[at],
                    **named("related", related, labels),
                    "new": not all(sold_in_base[item] for item in own),
                    "significant": abs(z) >= least_z,
                    **{name: numbers[at] for name, numbers in customers.items()},
                    **known(price_change=price),
                }
            )
        return rows


def _outside(source: SlicedSource, other: SlicedSource) -> BasketSource:
    """Return the baskets of `source` that are not in the other slice."""
    return source.map(lambda chunk: chunk.take(~other.slicer.rows(chunk)))
