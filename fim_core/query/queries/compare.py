"""One slice against another: the sets whose support differs by more than chance explains."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, NotRequired, TypedDict

from fim_core.errors import InputError
from fim_core.itemsets.display import TableColumn, number_column
from fim_core.limits import DEFAULT_MAX_SIZE
from fim_core.parsing.options import CONDITIONS, MOMENT, option
from fim_core.parsing.periods import Moment, Period
from fim_core.query.base import Names, Query, page_of_changes
from fim_core.query.filters import ChangePage, Slice
from fim_core.query.queries.trending import Trending, shown_cause, shown_ratio
from fim_core.query.result import Layout, Result, SliceSummary

if TYPE_CHECKING:
    from fim_core.baskets.baskets import Baskets
    from fim_core.baskets.source import BasketSource
    from fim_core.change.finding import Change
    from fim_core.change.sides import Sides
    from fim_core.query.dataset import Dataset
    from fim_core.query.sliced_source import SlicedSource


class ChangeRow(TypedDict):
    items: list[str]
    labels: NotRequired[Annotated[list[str], "Display names, where any are known."]]
    z: Annotated[float, "Standard deviations from no change; negative when it sells less."]
    ratio: Annotated[float | None, "support / base_support; null if that is 0."]
    support: float
    base_support: float
    count: float
    base_count: float
    related: Annotated[list[str], "Further items of the same craze."]
    related_labels: NotRequired[list[str]]
    new: Annotated[bool, "Whether one of the items is in no basket of the base."]


@dataclass(frozen=True)
class BaseSummary(SliceSummary):
    """What the slice was compared with."""

    where: list[str]
    others: Annotated[bool, "Whether it is all of its period's baskets that are not in the slice."]


class Compared(Trending):
    base: BaseSummary


class _Base(NamedTuple):
    slice: Slice
    is_others: bool = False
    """Whether it stands for only those of its baskets that are not in the slice."""


_TABLE = (
    TableColumn("Change", shown_ratio),
    number_column("Slice", "support", ".2%"),
    number_column("Base", "base_support", ".2%"),
    number_column("z", "z", ".1f"),
    TableColumn("Items", partial(shown_cause, if_new="not in the base"), is_text=True),
)


@dataclass(frozen=True)
class CompareQuery(Query, ChangePage):
    """Show what sells more, or less, in one period or segment than in another.

    By default the base is as long a time before the period, or else the other baskets.
    """

    base_where: tuple[str, ...] | None = option(
        CONDITIONS,
        None,
        "The base's segment, in place of `where=`; left empty, it is all segments. Repeatable.",
    )
    base_from: Moment | None = option(MOMENT, None, "The start of the base's period.")
    base_to: Moment | None = option(
        MOMENT, None, "The end of the base's period, which is not included."
    )

    names = Names("compare", "compare_slices", "Trends", command="compare")
    layout = Layout("changes", ChangeRow, _TABLE, Compared)
    columns = ("segments",)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self._has_base and self.from_ is None and (self.to is not None or not self.where):
            raise InputError(
                "say what to compare: set `from_=` or `where=`, or name a base with `base_from=`, "
                "`base_to=` or `base_where=`"
            )

    @property
    def _has_base(self) -> bool:
        return any(it is not None for it in (self.base_where, self.base_from, self.base_to))

    def slices(self, dataset: "Dataset") -> tuple[Slice, ...]:
        return self, *(base.slice for base in self._bases(dataset))

    def _bases(self, dataset: "Dataset") -> list[_Base]:
        """Return the base, and any that is to take its place if it is empty."""
        own, clock = Slice(**self.as_dict(Slice)), dataset.clock or 0
        since, until = period = dataset.slicer(self).period
        if not self._has_base:
            others = _Base(replace(own, where=()), is_others=True)
            if since is None:
                return [others]
            until = max(clock + 1, since) if until is None else until
            before = replace(own, from_=_moment(max(0, 2 * since - until)), to=_moment(since))
            return [_Base(before), others] if self.where else [_Base(before)]
        if self.base_from is not None or self.base_to is not None:
            ends = self.base_from, self.base_to
            if Period.of(*ends, clock, dataset.zone, ("base_from", "base_to")) == period:
                own = replace(own, where=())  # Or it would be the slice again.
            own = replace(own, from_=self.base_from, to=self.base_to)
        if self.base_where is not None:
            own = replace(own, where=tuple(filter(None, self.base_where)))
        return [_Base(own)]

    def run(self, dataset: "Dataset") -> Result:
        from fim_core.change.comparison import compare_sides
        from fim_core.change.finding import SIGNS
        from fim_core.change.sides import usual_size
        from fim_core.change.significance import threshold

        source = dataset.slice(self, *self.columns).loaded()
        for chosen in self._bases(dataset):
            base = dataset.slice(chosen.slice, *self.columns).loaded()
            if base.stats.baskets:
                break
        is_others = chosen.is_others
        compared_with, summary = _base_of(source, base, is_others)
        rows, least_z, why_partial = [], threshold(0), None
        why_none = _why_empty(source, base, summary)
        if not why_none:
            sides, is_flipped = _sides_to_test(source, base, is_others)
            sign = -SIGNS[self.direction] if is_flipped else SIGNS[self.direction]
            max_size = self.max_size or DEFAULT_MAX_SIZE
            if dataset.view:
                cap = dataset.view.window.max_size
                max_size = min(self.max_size or cap, cap)
            usual, keep = usual_size(source, compared_with), source.slicer.going_across
            why_none = "the slice and its base hold the same baskets, or nearly"
            if found := compare_sides(sides, sign, usual, max_size, source.limits, keep):
                rows = self._rows(found.changes, source, base, compared_with, summary.weight)
                least_z, why_partial = found.least_z, found.why_partial
                more = "more" if self.direction == "up" else "less"
                why_none = f"nothing sells {more} than in the base, by more than chance explains"
        origin = "history" if "history" in (source.origin, base.origin) else source.origin
        details = {"base": summary, "threshold": least_z}
        result = Result(
            self.layout, rows, origin, reason=why_none, slice=source.summary(), details=details
        )
        page = page_of_changes(
            self, result, lambda it: base.why_unknown(it) and source.why_unknown(it)
        )
        return page.lacking(why_partial).lacking(source.why_partial or base.why_partial)

    def _rows(
        self,
        changes: list["Change"],
        source: "SlicedSource",
        base: "SlicedSource",
        compared_with: "BasketSource",
        base_weight: float,
    ) -> list[dict[str, Any]]:
        from fim_core.change.trends import named
        from fim_core.itemsets.counting import sum_sets
        from fim_core.itemsets.itemsets import listed

        singles = {(item,) for change in changes for item in change.items}
        sets = sorted(singles.union(change.items for change in changes))
        in_base = sum_sets(listed(sets), compared_with).count.clip(max=base_weight)
        counts = dict(zip(sets, source.count(listed(sets)).tolist(), strict=True))
        base_counts = dict(zip(sets, in_base.tolist(), strict=True))
        rows, labels = [], {**base.labels, **source.labels}
        for _, items, related, z in changes:
            support, base_support = counts[items] / source.weight, base_counts[items] / base_weight
            rows.append(
                {
                    **named("items", items, labels),
                    "z": abs(z) if self.direction == "up" else -abs(z),
                    "ratio": support / base_support if base_support else None,
                    "support": support,
                    "base_support": base_support,
                    "count": counts[items],
                    "base_count": base_counts[items],
                    **named("related", related, labels),
                    "new": not all(base_counts[item,] for item in items),
                }
            )
        return rows


def _moment(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)


def _outside(source: "SlicedSource", other: "SlicedSource") -> "BasketSource":
    """Return the baskets of `source` that are not in the other slice."""
    return source.map(lambda chunk: chunk.take(~other.slicer.rows(chunk)))


def _base_of(
    source: "SlicedSource", base: "SlicedSource", is_others: bool
) -> tuple["BasketSource", BaseSummary]:
    where = list(map(str, base.slicer.conditions))
    summary = BaseSummary(**vars(base.summary()), where=where, others=is_others)
    if not is_others:
        return base, summary
    others, baskets = _outside(base, source), summary.baskets - source.stats.baskets
    return others, replace(summary, baskets=baskets, weight=others.total_weight())


def _why_empty(source: "SlicedSource", base: "SlicedSource", summary: BaseSummary) -> str | None:
    if why := source.why_empty:
        return why
    if why := base.why_empty:
        return f"the base is empty, since {why}"
    return None if summary.baskets else "every basket is in the slice, so there are no others"


def _sides_to_test(
    source: "SlicedSource", base: "SlicedSource", is_others: bool
) -> tuple["Sides", bool]:
    """Return the two sides, and whether the base is the lighter, which comes first.

    Where one holds all of the other, they differ just as that one does from the rest.
    """
    from fim_core.change.sides import Sides

    # Only the side with decayed weights knows which baskets are still in its window.
    first, second = (source, base) if source.is_decayed else (base, source)

    def in_both(chunk: "Baskets") -> "Baskets":
        both = chunk.take(second.slicer.rows(chunk))
        return replace(both, weights=both.weights_or_ones**2) if second.is_decayed else both

    shared: BasketSource | None = first.map(in_both)
    mine: BasketSource = source
    theirs: BasketSource = base
    if source.is_decayed == base.is_decayed:
        both = sum(map(len, first.map(in_both)))
        if is_others or both == source.stats.baskets:
            theirs, shared = _outside(base, source), None
        elif both == base.stats.baskets:
            mine, shared = _outside(source, base), None
    if theirs.total_weight() < mine.total_weight():
        return Sides(theirs, mine, shared, is_pooled=True), True
    return Sides(mine, theirs, shared, is_pooled=True), False
