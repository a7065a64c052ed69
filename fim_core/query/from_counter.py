"""Answers from the counter's view, and whether its bounds settle them."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fim_core.baskets.names import find_codes
from fim_core.itemsets.counted import CountedSets
from fim_core.itemsets.itemsets import Itemsets
from fim_core.itemsets.rules import Rules
from fim_core.itemsets.subsets import highest_above
from fim_core.native.arrays import Floats
from fim_core.query.answer import Answer, SetTable
from fim_core.query.listing import is_complete, list_page, matching_sets, possible_rules
from fim_core.query.query import RuleQuery, SetQuery
from fim_core.window.view import View

# A count within this share of its `count_max` is as good as exact.
CLOSE_ENOUGH = 0.99


def why_not_in(view: View, item: str) -> str | None:
    if find_codes(view.itemsets.names, [item]) == [-1]:
        return f"unknown item {item!r}: it was never seen, or is too rare or too long ago"
    return None


def view_table(view: View) -> SetTable:
    return SetTable(view.itemsets, "counter", view.unlisted_max, partial(why_not_in, view))


def from_counter(table: SetTable, query: SetQuery) -> Answer:
    answer = list_page(table, query)
    if isinstance(answer.rows, Rules):
        return replace(answer, rows=replace(answer.rows, shows_bounds=True))
    return answer


def if_settled(table: SetTable, query: SetQuery) -> Answer | None:
    sets = table.itemsets
    is_by_count = not isinstance(query, RuleQuery) or query.sort == "count"
    if query.has_threshold or not is_by_count:
        # This much is known before any row is looked at.
        least = sets.threshold(query.min_support, query.min_count)
        if not is_complete(table, query, least):
            return None
    answer = from_counter(table, query)
    return answer if _is_settled(sets, query, answer) else None


def _is_settled(sets: Itemsets, query: SetQuery, answer: Answer) -> bool:
    """Whether the true counts, wherever they lie between the bounds, give the same rows."""
    if not answer.complete or answer.uncertain:
        return False
    page = answer.rows
    if isinstance(page, Rules):
        assert isinstance(query, RuleQuery)
        return _are_rules_settled(sets, query, page)
    least = _least_that_matters(sets, query, page.count)
    near = sets.take(sets.count_max >= least).filter(**query.shape)
    if query.kind == "closed":
        surely_closed = highest_above(near.subset_index, near.count_max) < near.count
        if np.count_nonzero(surely_closed) != len(near.closed()):
            return False
    elif query.kind == "maximal" and not query.has_threshold:
        return not len(sets)  # Which sets are maximal depends on what is left out.
    rivals = matching_sets(near, query)
    return _is_close(page) and _has_clear_edges(rivals.count, rivals.count_max, query)


def _are_rules_settled(sets: Itemsets, query: RuleQuery, page: Rules) -> bool:
    if not _is_close(page.table.take(np.concatenate(page.splits))):
        return False
    if (page.redundant != page.maybe_redundant()).any():
        return False
    rivals = possible_rules(sets, query, _least_that_matters(sets, query, page.counts)).filter(
        **query.strength
    )
    if query.sort != "count":
        return _is_close(rivals.table.take(np.concatenate(rivals.splits)))
    rows = rivals.splits.sets
    return _has_clear_edges(rivals.counts, rivals.table.count_max.take(rows), query, rows)


def _least_that_matters(sets: Itemsets, query: SetQuery, counts: Floats) -> float:
    if query.has_threshold or not len(counts):
        return sets.threshold(query.min_support, query.min_count)
    return float(counts.min())


def _is_close(sets: CountedSets) -> bool:
    return bool((sets.count >= CLOSE_ENOUGH * sets.count_max).all())


def _has_clear_edges(
    count: Floats, count_max: Floats, query: SetQuery, sets: NDArray[Any] | None = None
) -> bool:
    """Whether no row could cross an end of the page. Rules of the same `sets` move together."""
    order = np.argsort(-count, kind="stable")
    sets = np.arange(len(count)) if sets is None else sets
    for edge in {query.offset, query.wanted} - {0}:
        if edge < len(order):
            last, later = order[edge - 1], order[edge:]
            if (count_max[later] > count[last])[sets[later] != sets[last]].any():
                return False
    return True
