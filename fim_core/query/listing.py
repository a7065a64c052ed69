"""From a table of sets, wherever it came from, to a page of sets or rules."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fim_core.choices import AnswerSource
from fim_core.itemsets.itemsets import Itemsets
from fim_core.itemsets.rules import Rules
from fim_core.itemsets.splits import count_splits
from fim_core.limits import MAX_BASKET_ITEMS
from fim_core.parsing.units import parse_share
from fim_core.query.filters import RulePage, SetFilter, SetPage
from fim_core.query.result import NO_BASKETS, Result


class CountTable(NamedTuple):
    """What a page of sets or rules is taken from."""

    itemsets: Itemsets
    source: AnswerSource
    unlisted_max: Callable[[int], float]
    """Bounds the count of any other set of a given size that could pass the query's filters."""
    why_unknown: Callable[[str], str | None]
    """Says why an item is in none of the sets, if it has no baskets at all."""
    memory: int = 1 << 30
    """For the rules of the sets."""


def list_page(table: CountTable, query: SetPage) -> Result:
    sets = table.itemsets
    threshold = sets.threshold(query.min_support, query.min_count)
    rows: Itemsets | Rules
    if isinstance(query, RulePage):
        rules, total = _matching_rules(table, query, threshold)
        rows = page = rules.page(query.offset, query.limit, query.sort)
        counts = page.counts if query.sort == "count" else page.counts[:0]
    else:
        matches = matching_sets(sets, query)
        rows, total = matches.page(query.offset, query.limit), len(matches)
        counts = rows.count
    if not query.has_threshold and 0 < len(counts) == query.limit:
        threshold = float(counts.min())
    return Result(
        query.layout,
        rows,
        table.source,
        total,
        uncertain=_count_uncertain(sets, query, threshold),
        complete=is_complete(table, query, threshold),
        reason=None if len(rows) else _why_empty(table, query, total),
    )


def is_complete(table: CountTable, query: SetPage, least: float) -> bool:
    """Whether the table has every set of the query's sizes that could count `least`."""
    sizes = query.max_size, table.itemsets.max_size, MAX_BASKET_ITEMS
    # The bound is not monotonic: counts fall with the size, but what a set can miss grows.
    wanted = range(query.item_filters["min_size"], min(filter(None, sizes)) + 1)
    unlisted = max(map(table.unlisted_max, wanted), default=0)
    return bool(unlisted == 0 or unlisted < least)


def matching_sets(sets: Itemsets, query: SetFilter) -> Itemsets:
    return sets.filter(
        min_support=query.min_support,
        min_count=query.min_count,
        include_uncertain=query.include_uncertain,
        # A miner has judged that already, and exactly.
        kind=query.kind if sets.kind == "all" else "all",
        **query.item_filters,
    )


def possible_rules(sets: Itemsets, query: RulePage, least: float) -> Rules:
    """Return the rules with the right items whose counts may reach `least`."""
    return _rules(_with_sides(sets, least), query, min_count=least, include_uncertain=True)


def _matching_rules(table: CountTable, query: RulePage, threshold: float) -> tuple[Rules, int]:
    """Return the matches, or the first of them that fill the page, and the number of all."""
    sets, least, total = table.itemsets, threshold, None
    if query.takes_every_rule and query.sort == "count" and not query.include_uncertain:
        matches = sets.filter(min_count=threshold, **query.item_filters)
        total = count_splits(matches.sizes, query.max_consequent)
        if 0 < query.end < len(matches):
            least = np.partition(matches.count, -query.end)[-query.end]
    if not query.include_uncertain:
        sets = _with_sides(sets, least)
    rules = _rules(sets, query, least, query.include_uncertain, memory=table.memory).filter(
        **query.measure_filters
    )
    return rules, len(rules) if total is None else total


def _with_sides(sets: Itemsets, least: float) -> Itemsets:
    """Return the sets that may reach `least`. Subsets count more, so they are among them."""
    top = sets.take(sets.count_max >= least)
    # A copy forgets the table, so that only these sets are indexed.
    return replace(top) if len(top) < len(sets) // 2 else sets


def _rules(
    sets: Itemsets, query: RulePage, min_count: float, include_uncertain: bool, **limits: Any
) -> Rules:
    matches = sets.filter(
        min_count=min_count, include_uncertain=include_uncertain, **query.item_filters
    )
    return matches.rules(
        antecedent=query.antecedent,
        consequent=query.consequent,
        max_consequent=query.max_consequent,
        adjusted=True,
        **limits,
    )


def _count_uncertain(sets: Itemsets, query: SetPage, least: float) -> int:
    if sets.count_max is sets.count:
        return 0
    if isinstance(query, RulePage) and not query.takes_every_rule:
        return _count_uncertain_rules(possible_rules(sets, query, least), query, least)
    if not query.has_threshold:
        return 0
    straddling = sets.take((sets.count < least) & (sets.count_max >= least)).filter(
        **query.item_filters
    )
    if isinstance(query, RulePage):
        return count_splits(straddling.sizes, query.max_consequent)
    return len(straddling)


def _count_uncertain_rules(rules: Rules, query: RulePage, least: float) -> int:
    bounds = replace(rules, table=replace(rules.table, count_max=rules.table.count_or_max)).bounds()
    may, must = np.ones((2, len(rules)), np.bool_)
    if query.has_threshold:
        must &= rules.counts >= least
    confidence = float(parse_share(query.min_confidence or 0, "min_confidence"))
    for measure, needed in (("confidence", confidence), ("lift", query.min_lift or 0)):
        may &= bounds[f"{measure}_max"] >= needed
        must &= bounds[f"{measure}_min"] >= needed
    if query.max_lift is not None:
        may &= bounds["lift_min"] <= query.max_lift
        must &= bounds["lift_max"] <= query.max_lift
    if not query.include_redundant:
        may &= ~rules.redundant
        must &= ~rules.maybe_redundant()
    return int(np.count_nonzero(may & ~must))


def _why_empty(table: CountTable, query: SetPage, total: int) -> str:
    sets, filters = table.itemsets, query.item_filters
    if not sets.weight:
        return NO_BASKETS
    if total:
        return query.why_beyond(total)
    if unknown := next(filter(None, map(table.why_unknown, filters["contains"])), None):
        return unknown
    smallest = max(filters["min_size"], len(filters["contains"]))
    if sets.max_size and smallest > sets.max_size:
        return f"only sets of up to {sets.max_size} items are counted"
    missed = table.unlisted_max(smallest)
    if missed and missed >= sets.threshold(query.min_support, query.min_count):
        return (
            f"nothing passes these filters, but sets that count up to {missed:,.3g} may be missing"
        )
    is_narrow = isinstance(query, RulePage) and not query.takes_every_rule
    if is_narrow or query.contains or query.exclude or query.min_size > 1 or query.max_size == 1:
        return "nothing passes these filters"
    what = "set of two or more items" if isinstance(query, RulePage) else "set"
    if query.has_threshold:
        return f"no {what} reaches the threshold"
    return f"no {what} has been counted"
