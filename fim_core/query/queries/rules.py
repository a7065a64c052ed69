"""Association rules."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, NotRequired, TypedDict

from fim_core.choices import ADJUSTED_MEASURES
from fim_core.errors import TooLargeError
from fim_core.itemsets.display import RULE_COLUMNS
from fim_core.query.base import CUSTOMER_COLUMNS, Names
from fim_core.query.filters import RulePage
from fim_core.query.queries.itemsets import ExactEnvelope, SetsOrRulesQuery
from fim_core.query.result import Layout, Result

if TYPE_CHECKING:
    from fim_core.query.dataset import Dataset
    from fim_core.window.view import View


class Rule(TypedDict):
    antecedent: list[str]
    consequent: Annotated[list[str], "One item, or up to `max_consequent`."]
    antecedent_labels: NotRequired[list[str]]
    consequent_labels: NotRequired[list[str]]
    count: Annotated[float, "Of both sides together."]
    count_max: float
    support: float
    confidence: float
    lift: float
    conviction: Annotated[float | None, "Null at a confidence of 1."]
    p_value: float
    redundant: bool
    expected: NotRequired[
        Annotated[float, "The count that basket sizes explain. It needs baskets, as do the next 4."]
    ]
    adjusted_lift: NotRequired[Annotated[float, "count / expected."]]
    affinity: NotRequired[Annotated[float, "Its z-score, allowing for repeat customers."]]
    customers: NotRequired[Annotated[int, "How many different ones its baskets have."]]
    significant: NotRequired[Annotated[bool, "Whether affinity is beyond chance, and matters."]]
    confidence_min: NotRequired[Annotated[float, "From the counter only, as the next 3."]]
    confidence_max: NotRequired[float]
    lift_min: NotRequired[float]
    lift_max: NotRequired[float]


@dataclass(frozen=True)
class RulesQuery(RulePage, SetsOrRulesQuery):
    """Show rules such as "who buys pasta and basil buys parmesan"."""

    names = Names("rules", "list_rules", "Rules", command="rules")
    layout = Layout("rules", Rule, RULE_COLUMNS, ExactEnvelope)
    columns = CUSTOMER_COLUMNS

    @property
    def needs_baskets(self) -> bool:
        return super().needs_baskets or self.sort in ADJUSTED_MEASURES

    def from_counter(
        self, dataset: "Dataset", view: "View", *, is_last_resort: bool
    ) -> Result | None:
        """The page's adjusted measures are counted in the window, if that is at hand."""
        from fim_core.itemsets.rules import Rules

        result = super().from_counter(dataset, view, is_last_resort=is_last_resort)
        if result is None or self.exact is False or is_last_resort:
            return result
        assert isinstance(result.rows, Rules)
        with suppress(TooLargeError):
            window = dataset.slice(self, *self.columns).loaded()
            return replace(result, rows=replace(result.rows, baskets=window))
        return result
