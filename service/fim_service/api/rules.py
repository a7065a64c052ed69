"""Association rules, of the live window or of a snapshot."""

from dataclasses import replace
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from fim_core.choices import Sort
from fim_core.results.itemsets import Itemsets
from fim_service.api import models
from fim_service.api.context import context_of, stream_of
from fim_service.api.live import Exactness, exact_table, view_table
from fim_service.api.responses import CSV_TOO, csv_response, json_response
from fim_service.api.rows import csv_rows, json_rows
from fim_service.api.selection import Count, Selection, SetTable, Share, why_empty

router = APIRouter(tags=["Rules"])


class RuleSelection(Selection):
    """The filters of itemsets apply to a rule's two sides together."""

    min_confidence: Share | None = None
    min_lift: Count | None = None
    antecedent: list[str] = Field([], description="Items that the left side must hold.")
    consequent: list[str] = Field([], description="The right side must be one of these.")
    include_redundant: bool = Field(
        True, description="Keep rules that a simpler rule matches in confidence."
    )
    # By confidence, the first page would be the sets that happened once.
    sort: Sort = "count"

    @property
    def takes_every_rule(self) -> bool:
        """Whether each set that passes the filters gives a rule for each of its items."""
        narrowing = self.min_confidence, self.min_lift, self.antecedent, self.consequent
        return self.kind == "all" and self.include_redundant and not any(narrowing)


class LiveRuleSelection(RuleSelection, Exactness):
    pass


@router.get("/v1/rules", response_model=models.LiveRules, responses=CSV_TOO)
async def list_rules(
    request: Request, selection: Annotated[LiveRuleSelection, Query()]
) -> Response:
    """Rules such as "who buys pasta and basil buys parmesan", from the live window."""
    stream = stream_of(request)
    if selection.exact:
        table = await exact_table(stream, selection, True)
        return await context_of(request).queries.run(answer_rules, table, selection)
    return await context_of(request).queries.run(_answer_from_view, view_table(stream), selection)


def _answer_from_view(table: SetTable, selection: RuleSelection) -> Response:
    """Answer from the highest counts that will do: in a view, they include all their subsets."""
    sets, total = table.itemsets, None
    least = sets.threshold(selection.min_support, selection.min_count)
    if selection.include_uncertain:
        return answer_rules(table, selection)
    if selection.takes_every_rule and selection.sort == "count":
        matches = selection.select(sets)
        counts, wanted = matches.count[matches.sizes > 1], selection.offset + selection.limit
        total = int(matches.sizes.sum()) - (len(matches) - len(counts))
        if 0 < wanted < len(counts):
            least = np.partition(counts, -wanted)[-wanted]
    top = sets.take(sets.count >= least)
    if 0 < len(top) < len(sets) // 2:
        # A copy forgets the view, so that only these sets are indexed.
        table = table._replace(itemsets=replace(top))
    return answer_rules(table, selection, total, sets)


def answer_rules(
    table: SetTable,
    selection: RuleSelection,
    total: int | None = None,
    whole: Itemsets | None = None,
) -> Response:
    """If `table` is the top of a `whole`, `total` may give the number of rules in that."""
    rules = selection.select(table.itemsets).rules(
        selection.min_confidence,
        min_lift=selection.min_lift,
        antecedent_contains=selection.antecedent or (),
        consequent=selection.consequent,
        include_redundant=selection.include_redundant,
        contains=selection.contains,
    )
    page = rules.page(selection.offset, selection.limit, selection.sort)
    if selection.format == "csv":
        return csv_response(csv_rows(page), "rules")
    total = len(rules) if total is None else total
    answer = table.about | {"total": total, "rules": json_rows(page)}
    if not len(page):
        answer["reason"] = why_empty(whole or table.itemsets, selection, total)
    return json_response(answer)
