"""Where to look for the best rules when no threshold says which sets may give them."""

from collections.abc import Callable
from dataclasses import replace

from fim_core.itemsets.itemsets import Itemsets
from fim_core.limits import MAX_PAGE_ROWS
from fim_core.query.filters import DEFAULT_LIMIT, RuleFilter, RulePage
from fim_core.query.item_finder import ItemFinder
from fim_core.query.result import Result
from fim_core.query.slicer import Slicer

# Rules come from so many top sets, and from ever more while too few pass.
_TOP_SETS = 1000, 8000, 64_000


def search_top_sets(attempt: Callable[[int], Result], wanted: int, is_by_count: bool) -> Result:
    """Return the rules that `attempt` finds in enough top sets, incomplete if others may do better.

    By count, the rules of any further set rank lower. By another measure they need not, so the
    sets are then chosen without regard to `wanted`, or a longer page would start differently.
    """
    if is_by_count:
        tries, enough = sorted({max(sets, wanted) for sets in _TOP_SETS}), wanted
    else:
        tries, enough = list(_TOP_SETS), DEFAULT_LIMIT
    for sets in tries:
        found = attempt(sets)
        if not found.more or (is_by_count and found.total >= enough):
            return found
        if found.total >= enough:
            break
    return found.lacking(why_only_top(sets))


def why_only_top(sets: int) -> str:
    return f"only the top {sets:,} sets were tried: set `min_support=` or `min_count=`"


def best_rules(
    mine: Callable[[int | None, int | None], Itemsets],
    query: RulePage,
    n: int | None,
    memory: str,
    slicer: Slicer,
) -> Result:
    """Return the first `n` rules of what a batch miner finds, or with a threshold and no `n`, all.

    `mine` gives so many top sets, or all that reach the threshold, up to a size. The result's
    `details` are the `itemsets` that it was chosen from, and the items asked for that are `absent`
    from those.
    """

    def among(top_sets: int | None) -> Result:
        sets = mine(top_sets, query.max_size)
        return replace(rank(sets), more=len(sets) == top_sets)

    def rank(sets: Itemsets) -> Result:
        wanted = query.with_items(ItemFinder(slicer.catalog, sets).items)
        rules = sets.rules(adjusted=True, memory=memory, **wanted.as_dict(RuleFilter))
        rules = rules.sorted_by(query.sort)
        asked = wanted.antecedent + wanted.consequent
        absent = [item for item in asked if not sets.passing(contains=[item]).any()]
        best = rules if n is None else rules.top(n)
        result = Result(query.layout, best, "recount", len(rules))
        return replace(result, details={"itemsets": sets, "absent": absent})

    # Closed and maximal sets also give their subsets' rules, which count more than they do.
    is_by_count = query.sort in ("count", "support") and query.kind == "all"
    if n is None or (query.has_threshold and not is_by_count):
        return among(None)
    if query.sort == "affinity" and query.kind == "all":
        page = replace(query, limit=min(n, MAX_PAGE_ROWS))
        if (best := _by_affinity(mine, rank, page, slicer)) is not None:
            return best
    found = search_top_sets(among, n, is_by_count)
    return among(None) if query.has_threshold and not found.complete else found


def _by_affinity(
    mine: Callable[[int | None, int | None], Itemsets],
    rank: Callable[[Itemsets], Result],
    query: RulePage,
    slicer: Slicer,
) -> Result | None:
    """Search all sets, if the miner has the baskets in memory."""
    from fim_core.query.by_affinity import best_by_affinity, finder_for

    first = mine(1, 2)
    if not (first.baskets and (report := first.report) and report.algorithm == "eclat"):
        return None
    baskets = first.baskets.whole()

    def as_mined(sets: Itemsets) -> Result:
        least = int(sets.count.min(initial=report.min_count))
        sets = replace(sets.filter(min_size=query.min_size), recount=first.recount)
        sets = replace(sets, baskets=first.baskets, labels=first.labels)
        return rank(replace(sets, report=replace(report, min_count=least)))

    query = query.with_items(ItemFinder(slicer.catalog, first).items)
    finder = finder_for(baskets, slicer, query, threads=None)
    return best_by_affinity(finder, query, query.max_size, as_mined, mine)
