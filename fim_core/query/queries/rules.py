"""Association rules."""

from dataclasses import dataclass
from typing import Annotated, NotRequired, TypedDict

from fim_core.itemsets.display import RULE_COLUMNS
from fim_core.query.base import Names
from fim_core.query.filters import RulePage
from fim_core.query.queries.itemsets import ExactEnvelope, SetsOrRulesQuery
from fim_core.query.result import Layout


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
    confidence_min: NotRequired[Annotated[float, "From the counter only, as the next 3."]]
    confidence_max: NotRequired[float]
    lift_min: NotRequired[float]
    lift_max: NotRequired[float]


@dataclass(frozen=True)
class RulesQuery(RulePage, SetsOrRulesQuery):
    """Show rules such as "who buys pasta and basil buys parmesan"."""

    names = Names("rules", "list_rules", "Rules", command="rules")
    layout = Layout("rules", Rule, RULE_COLUMNS, ExactEnvelope)
