"""From a table of sets, wherever it came from, to a page of sets or rules."""

from dataclasses import replace
from typing import Any

import numpy as np

from fim_core.itemsets.itemsets import Itemsets
from fim_core.itemsets.rules import Rules
from fim_core.itemsets.wide_splits import count_splits
from fim_core.limits import MAX_BASKET_ITEMS
from fim_core.parsing.units import parse_share
from fim_core.query.answer import Answer, SetTable, why_empty
from fim_core.query.query import RuleQuery, SetQuery


def list_page(table: SetTable, query: SetQuery) -> Answer:
    sets = table.itemsets
    threshold = sets.threshold(query.min_support, query.min_count)
    rows: Itemsets | Rules
    if isinstance(query, RuleQuery):
        rules, total = _matching_rules(table, query, threshold)
        rows = page = rules.page(query.offset, query.limit, query.sort)
        counts = page.counts if query.sort == "count" else page.counts[:0]
    else:
        matches = matching_sets(sets, query)
        rows, total = matches.page(query.offset, query.limit), len(matches)
        counts = rows.count
    if not query.has_threshold and 0 < len(counts) == query.limit:
        threshold = float(counts.min())
    return Answer(
        rows,
        table.source,
        total,
        _count_uncertain(sets, query, threshold),
        complete=is_complete(table, query, threshold),
        reason=None if len(rows) else why_empty(table, query, total),
    )


def is_complete(table: SetTable, query: SetQuery, least: float) -> bool:
    """Whether the table has every set of the query's sizes that could count `least`."""
    sizes = query.max_size, table.itemsets.max_size, MAX_BASKET_ITEMS
    # The bound is not monotonic: counts fall with the size, but what a set can miss grows.
    wanted = range(query.shape["min_size"], min(filter(None, sizes)) + 1)
    unlisted = max(map(table.unlisted_max, wanted), default=0)
    return bool(unlisted == 0 or unlisted < least)


def matching_sets(sets: Itemsets, query: SetQuery) -> Itemsets:
    return sets.filter(
        min_support=query.min_support,
        min_count=query.min_count,
        include_uncertain=query.include_uncertain,
        # A miner has judged that already, and exactly.
        kind=query.kind if sets.kind == "all" else "all",
        **query.shape,
    )


def possible_rules(sets: Itemsets, query: RuleQuery, least: float) -> Rules:
    """Return the rules with the right items whose counts may reach `least`."""
    return _rules(_with_sides(sets, least), query, min_count=least, include_uncertain=True)


def _matching_rules(table: SetTable, query: RuleQuery, threshold: float) -> tuple[Rules, int]:
    """Return the matches, or the first of them that fill the page, and the number of all."""
    sets, least, total = table.itemsets, threshold, None
    if query.takes_every_rule and query.sort == "count" and not query.include_uncertain:
        matches = sets.filter(min_count=threshold, **query.shape)
        total = count_splits(matches.sizes, query.max_consequent)
        if 0 < query.wanted < len(matches):
            least = np.partition(matches.count, -query.wanted)[-query.wanted]
    if not query.include_uncertain:
        sets = _with_sides(sets, least)
    rules = _rules(sets, query, least, query.include_uncertain, memory=table.memory).filter(
        **query.strength
    )
    return rules, len(rules) if total is None else total


def _with_sides(sets: Itemsets, least: float) -> Itemsets:
    """Return the sets that may reach `least`. Subsets count more, so they are among them."""
    top = sets.take(sets.count_max >= least)
    # A copy forgets the table, so that only these sets are indexed.
    return replace(top) if len(top) < len(sets) // 2 else sets


def _rules(
    sets: Itemsets, query: RuleQuery, min_count: float, include_uncertain: bool, **limits: Any
) -> Rules:
    matches = sets.filter(min_count=min_count, include_uncertain=include_uncertain, **query.shape)
    return matches.rules(
        antecedent_contains=query.antecedent,
        consequent=query.consequent,
        max_consequent=query.max_consequent,
        **limits,
    )


def _count_uncertain(sets: Itemsets, query: SetQuery, least: float) -> int:
    if sets.count_max is sets.count:
        return 0
    if isinstance(query, RuleQuery) and not query.takes_every_rule:
        return _count_uncertain_rules(possible_rules(sets, query, least), query, least)
    if not query.has_threshold:
        return 0
    straddling = sets.take((sets.count < least) & (sets.count_max >= least)).filter(**query.shape)
    if isinstance(query, RuleQuery):
        return count_splits(straddling.sizes, query.max_consequent)
    return len(straddling)


def _count_uncertain_rules(rules: Rules, query: RuleQuery, least: float) -> int:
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
