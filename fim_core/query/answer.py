"""What a query gives, and why it is empty when it is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from fim_core.choices import Source
from fim_core.itemsets.itemsets import Itemsets
from fim_core.itemsets.rules import Rules
from fim_core.query.query import RuleQuery, SetQuery

NO_BASKETS = "no baskets yet"


class SetTable(NamedTuple):
    """What a query is answered from."""

    itemsets: Itemsets
    source: Source
    unlisted_max: Callable[[int], float]
    """Bounds the count of any other set of a given size that could pass the query's filters."""
    why_unknown: Callable[[str], str | None]
    """Says why an item is in none of the sets, if it has no baskets at all."""
    memory: int = 1 << 30
    """For the rules of the sets."""


@dataclass(frozen=True)
class SliceSummary:
    """What a slice came to."""

    baskets: int
    weight: float
    from_: str | None
    to: str | None
    items_left_out: int | None
    """Those that the catalogue has no value for, in `level` or `across`."""

    def describe(self) -> dict[str, Any]:
        return {name.rstrip("_"): value for name, value in vars(self).items()}


@dataclass(frozen=True, repr=False)
class Answer:
    rows: Itemsets | Rules
    """The page."""
    source: Source
    total: int
    """Matches before paging."""
    uncertain: int
    """Rows that pass or fail, depending on where between their bounds the true counts lie."""
    complete: bool
    """False if a row that belongs here may be missing, beside the uncertain ones."""
    more: bool = False
    """Whether there may be matches beyond `total`, further down than anyone has asked."""
    reason: str | None = None
    """Why the page is empty, or is less than the whole truth."""
    slice: SliceSummary | None = None

    def __repr__(self) -> str:
        return "\n".join(filter(None, [f"From the {self.source}: {self.rows!r}", self.reason]))

    def to_rows(self) -> list[dict[str, Any]]:
        return self.rows.to_rows()


@dataclass(frozen=True)
class Count:
    """What is known of one set."""

    items: list[str]
    count: float
    count_max: float
    support: float
    source: Source
    listed: bool
    """Whether a query of itemsets from the same source can show it."""
    labels: list[str] | None = None
    reason: str | None = None
    value: float | None = None
    """The money paid for the items in the baskets that hold them all, where a recount has it."""
    slice: SliceSummary | None = None


@dataclass(frozen=True)
class Listing:
    """Rows that one pass over a slice gives."""

    rows: list[dict[str, Any]]
    source: Source
    slice: SliceSummary
    reason: str | None
    span: tuple[int, int] | None = None
    """With segments, the least and the greatest time of the slice's baskets."""


def why_ignored(item: str) -> str:
    return f"the item {item!r} is left out of every basket by --ignore"


def why_empty(table: SetTable, query: SetQuery, total: int) -> str:
    sets, is_rules = table.itemsets, isinstance(query, RuleQuery)
    if not sets.weight:
        return NO_BASKETS
    if total:
        return f"limit and offset leave none of the {total:,} matches"
    if unknown := next(filter(None, map(table.why_unknown, query.shape["contains"])), None):
        return unknown
    smallest = max(query.shape["min_size"], len(query.shape["contains"]))
    if sets.max_size and smallest > sets.max_size:
        return f"only sets of up to {sets.max_size} items are counted"
    missed = table.unlisted_max(smallest)
    if missed and missed >= sets.threshold(query.min_support, query.min_count):
        return (
            f"nothing passes these filters, but sets that count up to {missed:,.3g} may be missing"
        )
    is_narrow = isinstance(query, RuleQuery) and not query.takes_every_rule
    if is_narrow or query.contains or query.exclude or query.min_size > 1 or query.max_size == 1:
        return "nothing passes these filters"
    what = "set of two or more items" if is_rules else "set"
    if query.has_threshold:
        return f"no {what} reaches the threshold"
    return f"no {what} has been counted"
