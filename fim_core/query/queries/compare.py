"""One slice against another: the sets whose support differs by more than chance explains."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Annotated, NamedTuple, NotRequired, TypedDict

from fim_core.errors import InputError
from fim_core.itemsets.display import Row, TableColumn, number_column
from fim_core.limits import DEFAULT_MAX_SIZE
from fim_core.parsing.options import CONDITIONS, MOMENT, option
from fim_core.parsing.periods import Moment, Period
from fim_core.query.base import CUSTOMER_COLUMNS, PRICE_COLUMNS, Names, Query, page_of_changes
from fim_core.query.filters import ChangePage, Slice
from fim_core.query.queries.trending import PRICE, Trending, shown_cause, shown_ratio
from fim_core.query.result import Layout, Result, SliceSummary

if TYPE_CHECKING:
    from fim_core.query.dataset import Dataset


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
    significant: Annotated[bool, "False only for the row of `contains`, if that has not moved."]
    customers: NotRequired[Annotated[int, "How many different ones its baskets in the slice have."]]
    base_customers: NotRequired[int]
    price_change: NotRequired[Annotated[float, "The unit price over that in the base, less 1."]]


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


def _shown_customers(row: Row) -> str:
    return f"{row['customers']:,} / {row['base_customers']:,}" if "customers" in row else ""


_TABLE = (
    TableColumn("Change", shown_ratio),
    number_column("Slice", "support", ".2%"),
    number_column("Base", "base_support", ".2%"),
    number_column("z", "z", ".1f"),
    TableColumn("Customers", _shown_customers),
    PRICE,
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
    columns = ("segments", *CUSTOMER_COLUMNS)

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
        from fim_core.query.compared_slices import ComparedSlices

        source = dataset.slice(self, *self.columns).loaded()
        for chosen in self._bases(dataset):
            base = dataset.slice(chosen.slice, *self.columns).loaded()
            if base.stats.baskets:
                break
        priced = (dataset.slice(it, "segments", *PRICE_COLUMNS) for it in (self, chosen.slice))
        slices = ComparedSlices(source, base, chosen.is_others, *priced)
        max_size = self.max_size or DEFAULT_MAX_SIZE
        if dataset.view:
            cap = dataset.view.window.max_size
            max_size = min(self.max_size or cap, cap)
        first = tuple(sorted(set(self.contains)))
        if not self.passes({"items": first, "related": ()}):
            first = ()
        found = slices.changes(self.direction, max_size, first)

        where, is_others = list(map(str, base.slicer.conditions)), chosen.is_others
        summary = BaseSummary(**vars(slices.base_summary), where=where, others=is_others)
        result = Result(
            self.layout,
            found.rows,
            "history" if "history" in (source.origin, base.origin) else source.origin,
            reason=found.why_none,
            slice=source.summary(),
            details={"base": summary, "threshold": found.least_z},
            lacks=found.lacks,
        )
        page = page_of_changes(
            self, result, lambda it: base.why_unknown(it) and source.why_unknown(it)
        )
        return page.lacking(found.why_partial).lacking(source.why_partial or base.why_partial)


def _moment(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)
