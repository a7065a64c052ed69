"""Association rules, of the live window or of a snapshot."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from fim_core.choices import Sort
from fim_core.query.query import RuleQuery
from fim_service.api import models
from fim_service.api.context import stream_of
from fim_service.api.itemsets import answer_live
from fim_service.api.responses import CSV_TOO
from fim_service.api.selection import Count, Exactness, Selection, Share, Size

router = APIRouter(tags=["Rules"])


class RuleSelection(Selection):
    """The filters of itemsets apply to a rule's two sides together."""

    min_confidence: Share | None = None
    min_lift: Count | None = None
    max_lift: Count | None = Field(
        None, description="Under 1, it finds items that are substitutes."
    )
    max_consequent: Size = Field(1, description="The most items on the right side.")
    antecedent: list[str] = Field([], description="Items that the left side must hold.")
    consequent: list[str] = Field([], description="Each item on the right is one of these.")
    include_redundant: bool = Field(
        True, description="Keep rules that a simpler rule matches in confidence."
    )
    sort: Sort = "count"

    asks = RuleQuery
    lists = "rules"


class LiveRuleSelection(RuleSelection, Exactness):
    pass


@router.get("/v1/rules", response_model=models.LiveRules, responses=CSV_TOO)
async def list_rules(
    request: Request, selection: Annotated[LiveRuleSelection, Query()]
) -> Response:
    """Rules such as "who buys pasta and basil buys parmesan", from the live window."""
    return await answer_live(stream_of(request), selection)
