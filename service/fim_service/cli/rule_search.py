"""The rules that `fim mine` lists, and the sets that they were chosen from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from fim_core.itemsets.itemsets import Itemsets
from fim_core.itemsets.rules import Rules
from fim_core.query.best_rules import Attempt, search_top_sets
from fim_core.query.names import ItemFinder
from fim_core.reading.catalog import Catalog

_ITEM_FILTERS = "antecedent_contains", "consequent"


class ChosenRules(NamedTuple):
    rules: Rules
    passing: int
    """How many rules passed the filters, before the best were taken."""
    sets: Itemsets
    top_sets: int | None
    """How many top sets were asked for, unless all that reach the threshold were."""
    absent: list[str]
    """The items that were asked for, and are in none of the sets."""
    doubt: str | None = None
    """Why other sets may give better rules."""


@dataclass(frozen=True)
class RuleSearch:
    mine: Callable[[int | None], Itemsets]
    """Returns so many top sets, or all that reach the threshold."""
    filters: Mapping[str, Any]
    """Those of `Itemsets.rules`."""
    sort: str
    memory: str
    catalog: Catalog

    def best(self, n: int | None, has_threshold: bool, kind: str) -> ChosenRules:
        """Return the first `n` rules, or with a threshold and no `n`, all."""
        # Closed and maximal sets also give their subsets' rules, which count more than they do.
        is_by_count = self.sort in ("count", "support") and kind == "all"
        if n is None or (has_threshold and not is_by_count):
            return self._among(None, n)

        def attempt(top_sets: int) -> tuple[ChosenRules, Attempt]:
            found = self._among(top_sets, n)
            return found, Attempt(found.passing, len(found.sets) == top_sets)

        found, tried = search_top_sets(attempt, n, is_by_count)
        if not tried:
            return found
        if has_threshold:
            return self._among(None, n)
        doubt = f"Only the top {tried:,} sets were tried; with --min-count, all that reach it are."
        return found._replace(doubt=doubt)

    def _among(self, top_sets: int | None, n: int | None) -> ChosenRules:
        sets = self.mine(top_sets)
        finder = ItemFinder(self.catalog, sets)
        named = {name: finder.items(self.filters.get(name, ())) for name in _ITEM_FILTERS}
        rules = sets.rules(memory=self.memory, **{**self.filters, **named}).sorted_by(self.sort)
        asked = (item for items in named.values() for item in items)
        absent = [item for item in asked if not sets.passing(contains=[item]).any()]
        return ChosenRules(rules if n is None else rules.top(n), len(rules), sets, top_sets, absent)
