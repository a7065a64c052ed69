"""The frequent itemsets."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, NotRequired, TypedDict

from fim_core.choices import SetOrder
from fim_core.itemsets.display import ITEMSET_COLUMNS
from fim_core.parsing.options import one_of, option
from fim_core.query.base import CounterQuery, Names
from fim_core.query.filters import SetPage
from fim_core.query.result import Envelope, Layout, Result

if TYPE_CHECKING:
    from fim_core.query.dataset import Dataset
    from fim_core.window.view import View


class Itemset(TypedDict):
    items: list[str]
    labels: NotRequired[Annotated[list[str], "Display names, where any are known."]]
    count: Annotated[float, "The true count is at least this."]
    count_max: Annotated[float, "The true count is at most this."]
    support: float
    value: NotRequired[Annotated[float, "The money paid for the items in those baskets."]]


class ExactEnvelope(Envelope):
    exact: NotRequired[bool]


@dataclass(frozen=True)
class SetsOrRulesQuery(CounterQuery, SetPage):
    def from_counter(
        self, dataset: "Dataset", view: "View", *, is_last_resort: bool
    ) -> Result | None:
        from fim_core.query.from_counter import sets_in_view

        must_settle = self.exact is None and not is_last_resort
        return sets_in_view(view, self, dataset.why_not_in_view, must_settle)

    def run(self, dataset: "Dataset") -> Result:
        from fim_core.query.by_recount import recount_sets

        columns = ("values",) if self.sort == "value" else self.columns
        result = recount_sets(dataset.slice(self, *columns), self, self.size_cap(dataset))
        return replace(result, details={"exact": True}) if self.exact else result


@dataclass(frozen=True)
class ItemsetsQuery(SetsOrRulesQuery):
    """Show the sets of items that go together, the highest count first."""

    sort: SetOrder = option(
        one_of(SetOrder),
        "count",
        "Value is the money paid for a set's items, in the baskets that hold them all.",
    )

    names = Names("itemsets", "list_itemsets", "Itemsets", command="top")
    layout = Layout("itemsets", Itemset, ITEMSET_COLUMNS, ExactEnvelope)

    @property
    def needs_baskets(self) -> bool:
        return super().needs_baskets or self.sort == "value"
