"""Answers from the counter's view, and whether its bounds settle them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fim_core.itemsets.counted import CountedSets
from fim_core.itemsets.itemsets import Itemsets
from fim_core.itemsets.rules import Rules
from fim_core.itemsets.subsets import highest_above
from fim_core.native.arrays import Floats
from fim_core.query.filters import RulePage, SetPage
from fim_core.query.listing import CountTable, is_complete, list_page, matching_sets, possible_rules
from fim_core.query.result import Result
from fim_core.window.view import View

# A count within this share of its `count_max` is as good as exact.
CLOSE_ENOUGH = 0.99


def sets_in_view(
    view: View, query: SetPage, why_unknown: Callable[[str], str | None], must_settle: bool
) -> Result | None:
    """Return the view's page of sets or rules, unless it must settle the query and does not."""
    sets = view.itemsets
    table = CountTable(sets, "counter", view.unlisted_max, why_unknown)
    if must_settle and (query.has_threshold or query.sort != "count"):
        # This much is known before any row is looked at.
        least = sets.threshold(query.min_support, query.min_count)
        if not is_complete(table, query, least):
            return None
    result = list_page(table, query)
    if isinstance(result.rows, Rules):
        result = replace(result, rows=replace(result.rows, shows_bounds=True))
    if must_settle and not _is_settled(sets, query, result):
        return None
    if _is_capped(view, query) and result.total > query.end:
        # The number of matches would only tell the size of the view.
        reason = None if query.limit else "`limit=` is 0"
        return replace(result, total=query.end + 1, more=True, reason=reason)
    return result


def _is_capped(view: View, query: SetPage) -> bool:
    """Whether the view lacks tracked sets that could pass the query."""
    largest = min(query.max_size or view.window.max_size, view.window.max_size)
    left_out = view.threshold_by_size[largest]
    return left_out > 0 and left_out >= view.itemsets.threshold(query.min_support, query.min_count)


def _is_settled(sets: Itemsets, query: SetPage, result: Result) -> bool:
    """Whether the true counts, wherever they lie between the bounds, give the same rows."""
    if not result.complete or result.uncertain:
        return False
    page = result.rows
    if isinstance(page, Rules):
        assert isinstance(query, RulePage)
        return _are_rules_settled(sets, query, page)
    assert isinstance(page, Itemsets)
    least = _least_that_matters(sets, query, page.count)
    near = sets.take(sets.count_max >= least).filter(**query.item_filters)
    if query.kind == "closed":
        surely_closed = highest_above(near.subset_index, near.count_max) < near.count
        if np.count_nonzero(surely_closed) != len(near.closed()):
            return False
    elif query.kind == "maximal" and not query.has_threshold:
        return not len(sets)  # Which sets are maximal depends on what is left out.
    rivals = matching_sets(near, query)
    return _is_close(page) and _has_clear_order(rivals.count, rivals.count_max, query)


def _are_rules_settled(sets: Itemsets, query: RulePage, page: Rules) -> bool:
    if not _is_close(page.table.take(np.concatenate(page.splits))):
        return False
    if (page.redundant != page.maybe_redundant()).any():
        return False
    rivals = possible_rules(sets, query, _least_that_matters(sets, query, page.counts)).filter(
        **query.measure_filters
    )
    if query.sort != "count":
        return _is_close(rivals.table.take(np.concatenate(rivals.splits)))
    rows = rivals.splits.sets
    return _has_clear_order(rivals.counts, rivals.table.count_max.take(rows), query, rows)


def _least_that_matters(sets: Itemsets, query: SetPage, counts: Floats) -> float:
    if query.has_threshold or not len(counts):
        return sets.threshold(query.min_support, query.min_count)
    return float(counts.min())


def _is_close(sets: CountedSets) -> bool:
    return bool((sets.count >= CLOSE_ENOUGH * sets.count_max).all())


def _has_clear_order(
    count: Floats, count_max: Floats, query: SetPage, sets: NDArray[Any] | None = None
) -> bool:
    """Whether no row could overtake one of the page. Rules of the same `sets` move together.

    Otherwise a longer page, which a recount answers, could start in another order.
    """
    sets = np.arange(len(count)) if sets is None else sets
    order = np.lexsort((sets, -count))
    most_from = np.maximum.accumulate(count_max[order][::-1])[::-1]
    could_overtake = (most_from[1:] > count[order][:-1]) & (np.diff(sets[order]) != 0)
    return not could_overtake[max(query.offset - 1, 0) : query.end].any()
