"""Where to look for the best rules when no threshold says which sets may give them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from fim_core.io.catalog import Catalog
from fim_core.itemsets.itemsets import Itemsets
from fim_core.itemsets.rules import Rules
from fim_core.query.filters import DEFAULT_LIMIT, RuleFilter
from fim_core.query.item_finder import ItemFinder

Found = TypeVar("Found")

# Rules come from so many top sets, and from ever more while too few pass.
_TOP_SETS = 1000, 8000, 64_000


class Attempt(NamedTuple):
    rules: int
    """How many passed."""
    has_more_sets: bool


def search_top_sets(
    attempt: Callable[[int], tuple[Found, Attempt]], wanted: int, is_by_count: bool
) -> tuple[Found, str | None]:
    """Return what `attempt` found in enough top sets, and a note if others may do better.

    By count, the rules of any further set rank lower. By another measure they need not, so the
    sets are then chosen without regard to `wanted`, or a longer page would start differently.
    """
    if is_by_count:
        tries, enough = sorted({max(sets, wanted) for sets in _TOP_SETS}), wanted
    else:
        tries, enough = list(_TOP_SETS), DEFAULT_LIMIT
    for sets in tries:
        found, (rules, has_more_sets) = attempt(sets)
        if not has_more_sets or (is_by_count and rules >= enough):
            return found, None
        if rules >= enough:
            break
    return found, why_only_top(sets)


def why_only_top(sets: int) -> str:
    return f"only the top {sets:,} sets were tried: set `min_support=` or `min_count=`"


class BestRules(NamedTuple):
    rules: Rules
    passing: int
    """How many rules passed the filters, before the best were taken."""
    sets: Itemsets
    top_sets: int | None
    """How many top sets were asked for, unless all that reach the threshold were."""
    absent: list[str]
    """The items that were asked for, and are in none of the sets."""
    why_partial: str | None = None


@dataclass(frozen=True)
class RuleSearch:
    """The best rules of what any batch miner finds, with the sets that they were chosen from."""

    mine: Callable[[int | None], Itemsets]
    """Returns so many top sets, or all that reach the threshold."""
    filters: RuleFilter
    sort: str
    memory: str
    catalog: Catalog

    def best(self, n: int | None, has_threshold: bool, kind: str) -> BestRules:
        """Return the first `n` rules, or with a threshold and no `n`, all."""
        # Closed and maximal sets also give their subsets' rules, which count more than they do.
        is_by_count = self.sort in ("count", "support") and kind == "all"
        if n is None or (has_threshold and not is_by_count):
            return self._among(None, n)

        def attempt(top_sets: int) -> tuple[BestRules, Attempt]:
            found = self._among(top_sets, n)
            return found, Attempt(found.passing, len(found.sets) == top_sets)

        found, why_partial = search_top_sets(attempt, n, is_by_count)
        if why_partial and has_threshold:
            return self._among(None, n)
        return found._replace(why_partial=why_partial)

    def _among(self, top_sets: int | None, n: int | None) -> BestRules:
        sets, filters = self.mine(top_sets), self.filters
        finder = ItemFinder(self.catalog, sets)
        left, right = finder.items(filters.antecedent), finder.items(filters.consequent)
        options = filters.as_dict(RuleFilter)
        options.update(antecedent=left, consequent=right)
        rules = sets.rules(memory=self.memory, **options).sorted_by(self.sort)
        absent = [item for item in left + right if not sets.passing(contains=[item]).any()]
        return BestRules(rules if n is None else rules.top(n), len(rules), sets, top_sets, absent)
