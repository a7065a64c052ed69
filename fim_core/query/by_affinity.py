"""The rules with the highest affinity among all, which no threshold need be given for."""

import math
from collections.abc import Callable
from dataclasses import replace

from fim_core.baskets.baskets import Baskets
from fim_core.change.tables import match_rows
from fim_core.errors import InputError
from fim_core.itemsets.itemsets import Itemsets, joined
from fim_core.itemsets.rules import Rules
from fim_core.limits import DEFAULT_MAX_SIZE
from fim_core.mining.high_affinity import HighAffinitySets
from fim_core.native.threads import Threads
from fim_core.query.filters import DEFAULT_LIMIT, RulePage
from fim_core.query.result import Result
from fim_core.query.slicer import Slicer

_STEP, _LOWEST_BAR = 0.8, 1.5
_MOST_RAISES, _LARGEST_SIZE = 3, 20
_COMMONEST_SETS = 5000


def best_by_affinity(
    finder: HighAffinitySets,
    query: RulePage,
    max_size: int | None,
    rank: Callable[[Itemsets], Result],
    mine_top: Callable[[int, int], Itemsets],
) -> Result:
    """Lower a bar, until the sets that may reach it fill the page with rules that do.

    `rank` gives the page of some sets' rules, and `mine_top` so many of the commonest sets up to a
    size. The bars do not depend on the length of the page.
    """
    size = cap = max_size or max(DEFAULT_MAX_SIZE, query.min_size)
    if cap > _LARGEST_SIZE:
        cause = (
            f"the best rules by affinity are looked for among sets of up to {_LARGEST_SIZE} items"
        )
        raise InputError(cause, "lower `max_size=` or `min_size=`, or set `min_count=`")
    bar, tried, why = finder.guess(DEFAULT_LIMIT), list[Itemsets](), None
    lowest, raised = math.inf, 0
    while True:
        bar = bar if bar >= _LOWEST_BAR else -math.inf
        if (sets := finder.reaching(bar, size, query.max_consequent)) is not None:
            tried, lowest = [_union([sets, *tried], cap)], bar
            found = rank(tried[0])
            if bar == -math.inf or _is_above(found, query, bar):
                return replace(found, more=bar > -math.inf or bool(why)).lacking(why)
            bar *= _STEP
        elif not tried and raised < _MOST_RAISES:
            bar, raised = max(bar, _LOWEST_BAR) / _STEP**2, raised + 1
        else:
            if not why:
                tried = [_union([*tried, mine_top(_COMMONEST_SETS, cap)], cap)]
            if not size > 2 >= query.min_size:
                found = replace(rank(tried[0]), more=True).lacking(why)
                return found.lacking(_why_partial(lowest, "rules", "set `min_count=`"))
            size = 2
            why = _why_partial(lowest, "rules of three items or more", "try `max_size=2`")


def finder_for(
    baskets: Baskets, slicer: Slicer, query: RulePage, threads: int | None
) -> HighAffinitySets:
    """The baskets are those of the slice."""
    groups = None
    if slicer.across:
        groups, _ = slicer.catalog.groups_at(slicer.across, baskets.names, slicer.level)
    baskets, given = baskets.select("weights", "customer_keys"), query.item_filters["contains"]
    return HighAffinitySets(baskets, given, query.exclude, groups, Threads(threads))


def _union(tables: list[Itemsets], max_size: int) -> Itemsets:
    sets, *others = tables
    for other in others:
        sets = joined([sets, other.take(match_rows(other, sets) < 0)])
    return replace(sets, min_size=2, max_size=max_size)


def _is_above(found: Result, query: RulePage, bar: float) -> bool:
    assert isinstance(found.rows, Rules)
    return len(found.rows) == query.limit and bool((found.rows["affinity"] >= bar).all())


def _why_partial(lowest: float, rules: str, advice: str) -> str:
    below = f" under an affinity of {lowest:.1f}" if lowest < math.inf else ""
    return f"there are too many sets to try, so {rules} may be missing{below}: {advice}"
