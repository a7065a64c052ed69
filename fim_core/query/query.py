"""What a user asks for."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar, get_args

from fim_core.choices import SORTS, Kind
from fim_core.errors import InputError
from fim_core.itemsets.counted import Share
from fim_core.itemsets.rule_generation import check_max_consequent
from fim_core.itemsets.rules import check_lifts
from fim_core.parsing.spelling import item_names
from fim_core.query.slicer import Slice


@dataclass(frozen=True, kw_only=True)
class Query(Slice):
    exact: bool | None = None
    """True always recounts, and False never. By default it recounts unless the bounds settle it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.exact is False and self.needs_baskets:
            raise InputError("the counter has no slices or values: leave out exact=false")
        for option in fields(self):
            if option.type == tuple[str, ...] and option.name != "where":
                object.__setattr__(self, option.name, item_names(getattr(self, option.name)))

    @property
    def needs_baskets(self) -> bool:
        """Whether the counter knows nothing of it."""
        return self.is_sliced


@dataclass(frozen=True, kw_only=True)
class CountQuery(Query):
    """The count of one set."""

    items: tuple[str, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.items or "" in self.items:
            raise InputError("an itemset needs at least one item, and none may be empty")


@dataclass(frozen=True, kw_only=True)
class SetQuery(Query):
    """A page of the sets that pass the filters of `Itemsets.filter`, the highest count first."""

    min_support: Share | None = None
    min_count: float | None = None
    min_size: int = 1
    max_size: int | None = None
    contains: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    kind: Kind = "all"
    include_uncertain: bool = False
    limit: int = 100
    offset: int = 0
    sort: str = "count"

    sorts: ClassVar[tuple[str, ...]] = ("count", "value")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kind not in get_args(Kind):
            raise InputError(f"kind must be all, closed or maximal, not {self.kind!r}")
        if self.min_size < 1 or self.limit < 0 or self.offset < 0:
            raise InputError("min_size must be at least 1, and offset and limit at least 0")
        if self.max_size is not None and self.max_size < self.min_size:
            raise InputError(f"max_size is below min_size ({self.min_size})")
        if self.sort not in self.sorts:
            raise InputError(f"sort must be one of {', '.join(self.sorts)}, not {self.sort!r}")

    @property
    def needs_baskets(self) -> bool:
        return self.is_sliced or self.sort == "value"

    @property
    def has_threshold(self) -> bool:
        return self.min_support is not None or self.min_count is not None

    @property
    def wanted(self) -> int:
        """How far down the ranking the page ends."""
        return self.offset + self.limit

    @property
    def shape(self) -> dict[str, Any]:
        """The filters on a set's items."""
        sizes = {"min_size": self.min_size, "max_size": self.max_size}
        return sizes | {"contains": self.contains, "exclude": self.exclude}


@dataclass(frozen=True, kw_only=True)
class RuleQuery(SetQuery):
    """A page of rules. The filters of sets apply to a rule's two sides together."""

    min_confidence: Share | None = None
    min_lift: float | None = None
    max_lift: float | None = None
    max_consequent: int = 1
    antecedent: tuple[str, ...] = ()
    consequent: tuple[str, ...] = ()
    include_redundant: bool = True

    sorts = SORTS

    def __post_init__(self) -> None:
        super().__post_init__()
        check_lifts(self.min_lift, self.max_lift)
        check_max_consequent(self.max_consequent)

    @property
    def strength(self) -> dict[str, Any]:
        """The filters on a rule's measures."""
        names = "min_confidence", "min_lift", "max_lift", "include_redundant"
        return {name: getattr(self, name) for name in names}

    @property
    def required(self) -> tuple[str, ...]:
        """The items that are in every rule that passes."""
        right = self.consequent if len(self.consequent) == 1 else ()
        return item_names(self.contains + self.antecedent + right)

    @property
    def shape(self) -> dict[str, Any]:
        return super().shape | {"min_size": max(self.min_size, 2), "contains": self.required}

    @property
    def takes_every_rule(self) -> bool:
        """Whether each set that passes the filters gives a rule for each way to split it."""
        narrowing = self.min_confidence, self.min_lift, self.antecedent, self.consequent
        return self.include_redundant and self.max_lift is None and not any(narrowing)
