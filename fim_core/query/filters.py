"""The groups of options that several queries share."""

from dataclasses import dataclass
from typing import Any, ClassVar

from fim_core.choices import Direction, Kind, Sort
from fim_core.errors import InputError
from fim_core.itemsets.display import Row
from fim_core.limits import MAX_PAGE_ROWS
from fim_core.parsing.options import (
    CONDITIONS,
    ITEMS,
    MOMENT,
    NUMBER,
    SHARE,
    SIZE,
    SWITCH,
    TEXT,
    Options,
    one_of,
    option,
    whole_number,
)
from fim_core.parsing.periods import Moment, is_relative
from fim_core.parsing.spelling import item_names
from fim_core.parsing.units import Share
from fim_core.query.result import Layout

DEFAULT_LIMIT = 100
SETS_BY_VALUE = 20_000
"""With no threshold, so many top sets are ranked by value."""


@dataclass(frozen=True)
class Slice(Options):
    """Which baskets a query is about, and which items, as the user typed it."""

    where: tuple[str, ...] = option(
        CONDITIONS,
        (),
        "Only baskets with this segment, such as Country=France or Country!=France. Repeatable.",
    )
    from_: Moment | None = option(
        MOMENT,
        None,
        "Baskets from this date or time on, or from so long before the latest, such as 30d.",
    )
    to: Moment | None = option(
        MOMENT,
        None,
        "Baskets before this date or time. With `from_=` or `to=`, every basket weighs 1.",
    )
    level: str | None = option(
        TEXT, None, "Replace each item by its value in this column of the catalogue."
    )
    across: str | None = option(
        TEXT, None, "Only sets whose items all differ in this column of the catalogue."
    )
    only: tuple[str, ...] = option(
        CONDITIONS,
        (),
        "Only items that pass this in the catalogue, such as category=Tea. Repeatable.",
    )

    @property
    def is_sliced(self) -> bool:
        return bool(self.where or self.level or self.across or self.only) or self.has_period

    @property
    def has_period(self) -> bool:
        return self.from_ is not None or self.to is not None

    @property
    def is_decayed(self) -> bool:
        """Whether it is of the decaying window, where there is one. Otherwise baskets weigh 1."""
        return not self.has_period

    @property
    def needs_clock(self) -> bool:
        """Whether its meaning depends on the time of the latest basket."""
        return is_relative(self.from_) or is_relative(self.to)


@dataclass(frozen=True)
class Page(Options):
    limit: int = option(whole_number(0, MAX_PAGE_ROWS), DEFAULT_LIMIT, "How many rows to give.")
    offset: int = option(whole_number(0, 2**31), 0, "How many rows to pass over first.")

    @property
    def end(self) -> int:
        """How far down the ranking the page ends."""
        return self.offset + self.limit

    def why_beyond(self, total: int) -> str:
        return f"`limit=` and `offset=` leave none of the {total:,} matches"


@dataclass(frozen=True)
class ItemFilter(Options):
    min_size: int = option(SIZE, 1, "Only sets with at least this many items.")
    max_size: int | None = option(SIZE, None, "Only sets with at most this many items.")
    contains: tuple[str, ...] = option(ITEMS, (), "Only rows with this item. Repeatable.")
    exclude: tuple[str, ...] = option(ITEMS, (), "Only rows without this item. Repeatable.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_size is not None and self.max_size < self.min_size:
            raise InputError(f"`max_size=` is below `min_size=` ({self.min_size})")


@dataclass(frozen=True)
class SetFilter(ItemFilter):
    min_support: Share | None = option(
        SHARE,
        None,
        "Only sets in at least this share of the baskets, such as 0.01 or 1%.",
        positional=True,
    )
    min_count: float | None = option(NUMBER, None, "Only sets with at least this count.")
    kind: Kind = option(
        one_of(Kind),
        "all",
        "Closed hides a set that a superset matches in count; maximal, any that has a superset.",
    )
    include_uncertain: bool = option(
        SWITCH, False, "Also list the sets whose upper bound alone reaches the threshold."
    )

    @property
    def has_threshold(self) -> bool:
        return self.min_support is not None or self.min_count is not None

    @property
    def item_filters(self) -> dict[str, Any]:
        """What a set must be like, as options of `Itemsets.filter`."""
        return self.as_dict(ItemFilter)


@dataclass(frozen=True)
class RuleFilter(Options):
    min_confidence: Share | None = option(
        SHARE, None, "Only rules that hold in at least this share of their baskets, such as 50%."
    )
    min_lift: float | None = option(NUMBER, None, "Only rules with at least this lift.")
    max_lift: float | None = option(NUMBER, None, "Only rules with at most this lift.")
    max_consequent: int = option(SIZE, 1, "The most items on the right.")
    antecedent: tuple[str, ...] = option(
        ITEMS, (), "Only rules with this item on the left. Repeat it for several together."
    )
    consequent: tuple[str, ...] = option(
        ITEMS, (), "Only rules with this item on the right. Repeat it to allow several."
    )
    include_redundant: bool = option(
        SWITCH, True, "Whether to list a rule though one with a part of its left side is as sure."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_lift is not None and self.max_lift < (self.min_lift or 0):
            raise InputError(f"`max_lift=` is below `min_lift=` ({self.min_lift:g})")

    @property
    def measure_filters(self) -> dict[str, Any]:
        """What a rule's measures must be, as options of `Rules.filter`."""
        names = "min_confidence", "min_lift", "max_lift", "include_redundant"
        return {name: getattr(self, name) for name in names}

    @property
    def takes_every_rule(self) -> bool:
        """Whether each set gives a rule for each way to split it."""
        narrowing = self.min_confidence, self.min_lift, self.antecedent, self.consequent
        return self.include_redundant and self.max_lift is None and not any(narrowing)


@dataclass(frozen=True)
class SetPage(Page, SetFilter):
    layout: ClassVar[Layout]
    sort = "count"


@dataclass(frozen=True)
class RulePage(RuleFilter, SetPage):
    """The filters of sets apply to a rule's two sides together."""

    sort: Sort = option(one_of(Sort), "count", "The measure to order rules by.")

    @property
    def item_filters(self) -> dict[str, Any]:
        right = self.consequent if len(self.consequent) == 1 else ()
        in_every_rule = item_names(self.contains + self.antecedent + right)
        return super().item_filters | {"min_size": max(self.min_size, 2), "contains": in_every_rule}


@dataclass(frozen=True)
class ChangePage(Page, ItemFilter):
    """A page of the sets that move one way. `contains` and `exclude` look at `related` too."""

    direction: Direction = option(
        one_of(Direction),
        "up",
        "Up lists the sets that sell more, and down those that sell less.",
        positional=True,
    )

    def passes(self, row: Row) -> bool:
        size, involved = len(row["items"]), {*row["items"], *row["related"]}
        fits = self.min_size <= size <= (self.max_size or size)
        return fits and involved.issuperset(self.contains) and involved.isdisjoint(self.exclude)
