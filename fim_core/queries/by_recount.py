"""Exact answers, by a weighted run of the batch miner on baskets."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from fim_core.choices import Kind, Source
from fim_core.data import columns
from fim_core.limits import NEGLIGIBLE_WEIGHT
from fim_core.mining.eclat import eclat
from fim_core.mining.top import top_itemsets
from fim_core.queries.answer import Answer, SetTable
from fim_core.queries.listing import list_page
from fim_core.queries.query import RuleQuery, SetQuery
from fim_core.results.itemsets import Itemsets
from fim_core.rules.listing import rules_of
from fim_core.rules.search import Attempt, search_top_sets
from fim_core.slices.weighted import WeightedBaskets, exact_sum


@dataclass(frozen=True)
class Recount:
    window: WeightedBaskets
    source: Source
    why_unknown: Callable[[str], str | None]
    memory: int
    threads: int | None = None
    lower_bounds: Itemsets | None = None
    """Counts that are known already, which tell how high the top sets' must be."""

    def answer(self, query: SetQuery) -> Answer:
        if query.has_threshold:
            return self._list(self._frequent(query), query)
        if not isinstance(query, RuleQuery):
            return self._list_top(query, query.wanted)
        if query.takes_every_rule and query.sort == "count":
            return self._list_top(query, query.wanted)

        def attempt(sets: int) -> tuple[Answer, Attempt]:
            answer = self._list_top(query, sets)
            return answer, Attempt(answer.total, answer.more)

        answer, sets = search_top_sets(attempt, query.wanted, query.sort == "count")
        if not sets:
            return answer
        short = f"only the rules of the top {sets:,} sets were tried: set min_support or min_count"
        return replace(answer, complete=False, reason=short)

    def _list_top(self, query: SetQuery, n: int) -> Answer:
        # One more shows a client that pages by `total` that there is another page.
        found = self._mine(query, top=n + 1)
        return replace(self._list(found, query), more=len(found) > n)

    def _frequent(self, query: SetQuery) -> Itemsets:
        """Return every set that the unread baskets could bring up to the threshold."""
        least = self._nothing().threshold(query.min_support, query.min_count)
        if query.kind != "maximal":  # Which sets are maximal depends on the threshold.
            least = max(least - 1.001 * self.window.unread_weight, 0)
        return self._mine(query, least=least)

    def _list(self, found: Itemsets, query: SetQuery) -> Answer:
        window = self.window
        found = replace(found, weight=window.weight, recount=window.count)
        if isinstance(query, RuleQuery) and found.min_size > 1:
            with_sides = rules_of(found, self.memory).table
            assert isinstance(with_sides, Itemsets)
            found = with_sides
        count = most = np.minimum(found.count, window.weight)
        if window.unread_weight:
            most = np.minimum(count + window.unread_weight, window.weight)
        found = replace(found, count=count, count_max=most, labels=window.baskets.labels)
        table = SetTable(found, self.source, lambda _: 0, self.why_unknown, self.memory)
        answer = list_page(table, query)
        unread = window.unread_weight
        if unread < NEGLIGIBLE_WEIGHT:
            return answer
        gone = f"older baskets that weigh up to {unread:,.3g} are no longer in the history"
        return replace(answer, complete=False, reason=answer.reason or gone)

    def _mine(self, query: SetQuery, least: float = 0, top: int | None = None) -> Itemsets:
        """Mine what goes with the items that every set must hold, and then add those."""
        shape, is_rules = query.shape, isinstance(query, RuleQuery)
        given, kind = shape["contains"], "all" if is_rules else query.kind
        rest = self.window.without(query.exclude).holding(given).without(given)
        # For rules, the miner finds the sides sooner than a count of them afterwards would.
        min_size = 1 if is_rules and not (top or given) else shape["min_size"]
        room = (query.max_size or math.inf) - len(given)
        found = self._nothing()
        if room > 0 and min_size - len(given) <= room and len(rest.baskets):
            baskets = replace(rest.baskets, labels={})
            options: dict[str, Any] = {
                "min_size": max(min_size - len(given), 1),
                "max_size": query.max_size and query.max_size - len(given),
                "kind": kind,
                "weights": rest.weights,
                "threads": self.threads,
                "memory": self.memory,
            }
            found = (
                top_itemsets(baskets, top, guess=self._guess(query, top), **options)
                if top
                else eclat(baskets, least, **options)
            )
        if given and room >= 0 and len(rest.baskets):
            is_listed = len(given) >= min_size and (not room or _stands_alone(rest, found, kind))
            bare = [exact_sum(rest.weights)] if is_listed else []
            found = _with_items(found, given, bare)
        return replace(found, min_size=min_size, max_size=query.max_size, kind=kind)

    def _guess(self, query: SetQuery, n: int) -> float:
        known = self.lower_bounds and self.lower_bounds.filter(**query.shape)
        if not known or len(known) < n:
            return 0
        return max(float(np.partition(known.count, -n)[-n]) - 2 * NEGLIGIBLE_WEIGHT, 0)

    def _nothing(self) -> Itemsets:
        none, counts = np.empty(0, np.int32), np.empty(0)
        table = none.astype(np.int64), none, none, columns.string_array([])
        return Itemsets(*table, counts, counts, self.window.weight)


def _stands_alone(rest: WeightedBaskets, found: Itemsets, kind: Kind) -> bool:
    """Whether the given items by themselves are a set of this kind."""
    if kind == "closed":
        return bool(np.bincount(rest.baskets.codes).max(initial=0) < len(rest.baskets))
    return kind == "all" or not len(found)


def _with_items(found: Itemsets, given: tuple[str, ...], bare: list[float]) -> Itemsets:
    """Add `given` to each set, and list them by themselves too if `bare` has their count."""
    offsets, codes = columns.gather(found.starts, found.sizes, found.codes)
    codes, names = columns.drop_unused(codes, found.names)
    ends = np.append(offsets[1:], [offsets[-1]] * len(bare)).astype(np.int64)
    added = np.tile(np.arange(len(given)) + len(names), len(ends))
    sizes = (np.diff(ends, prepend=0) + len(given)).astype(np.int32)
    count = np.append(found.count, bare)
    return replace(
        found,
        starts=columns.offsets_of(sizes)[:-1],
        sizes=sizes,
        codes=np.insert(codes, ends.repeat(len(given)), added),
        names=pa.concat_arrays([names, columns.string_array(given)]),
        count=count,
        count_max=count,
    )
