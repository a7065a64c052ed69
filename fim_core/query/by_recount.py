"""Exact answers, by a run of the batch miner on the baskets of a slice."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from fim_core.baskets import ragged
from fim_core.baskets.arrow import string_array
from fim_core.choices import Kind
from fim_core.errors import InputError
from fim_core.itemsets.itemsets import Itemsets, listed
from fim_core.itemsets.rule_generation import rules_of
from fim_core.query.answer import Answer, SetTable
from fim_core.query.best_rules import Attempt, search_top_sets
from fim_core.query.chosen import Chosen, Search
from fim_core.query.listing import list_page
from fim_core.query.query import RuleQuery, SetQuery
from fim_core.query.sliced_source import NO_VALUES, SETS_BY_VALUE, mine_across


@dataclass(frozen=True)
class Recount:
    chosen: Chosen
    why_unknown: Callable[[str], str | None]

    def answer(self, query: SetQuery) -> Answer:
        if query.has_threshold:
            return self._list(self._frequent(query), query)
        if query.sort == "value":
            return self._tried(
                self._list_top(query, sets := max(SETS_BY_VALUE, query.wanted)), sets
            )
        if not isinstance(query, RuleQuery) or (query.takes_every_rule and query.sort == "count"):
            return self._list_top(query, query.wanted)

        def attempt(sets: int) -> tuple[Answer, Attempt]:
            answer = self._list_top(query, sets)
            return answer, Attempt(answer.total, answer.more)

        return self._tried(*search_top_sets(attempt, query.wanted, query.sort == "count"))

    def _tried(self, answer: Answer, sets: int | None) -> Answer:
        if not (sets and answer.more):
            return answer
        short = f"only the {sets:,} sets that count most were tried: set min_support or min_count"
        return replace(answer, complete=False, reason=short)

    def _list_top(self, query: SetQuery, n: int) -> Answer:
        # One more shows a client that pages by `total` that there is another page.
        found = mine_across(partial(self._mine, query, 0), n + 1, self.chosen.slicer)
        return replace(self._list(found, query), more=len(found) > n)

    def _frequent(self, query: SetQuery) -> Itemsets:
        """Return every set that the unread baskets could bring up to the threshold."""
        # Finding the weight may take a pass over files.
        weight = self.chosen.weight if query.min_support else 0
        least = listed([], weight).threshold(query.min_support, query.min_count)
        if query.kind != "maximal":  # Which sets are maximal depends on the threshold.
            least = max(least - 1.001 * self.chosen.unread_weight, 0)
        return mine_across(partial(self._mine, query, least), None, self.chosen.slicer)

    def _list(self, found: Itemsets, query: SetQuery) -> Answer:
        chosen, weight = self.chosen, self.chosen.weight
        chosen.slicer.check(chosen.stats)
        found = replace(found, weight=weight, recount=chosen.count)
        if isinstance(query, RuleQuery) and found.min_size > 1:
            with_sides = rules_of(found, chosen.means.memory).table
            assert isinstance(with_sides, Itemsets)
            found = with_sides
        if query.sort == "value":
            if chosen.stats.baskets and not chosen.stats.has_values:
                raise InputError(NO_VALUES)
            found = replace(found, value=chosen.value(found))
        count = most = np.minimum(found.count, weight)
        if chosen.unread_weight:
            most = np.minimum(count + chosen.unread_weight, weight)
        found = replace(found, count=count, count_max=most, labels=chosen.labels(found.labels))
        table = SetTable(found, chosen.source, lambda _: 0, self.why_unknown, chosen.means.memory)
        return list_page(table, query)

    def _mine(self, query: SetQuery, least: float, top: int | None) -> Itemsets:
        """Mine what goes with the items that every set must hold, and then add those."""
        shape, is_rules = query.shape, isinstance(query, RuleQuery)
        given, kind = shape["contains"], "all" if is_rules else query.kind
        # For rules, the miner finds the sides sooner than a count of them afterwards would.
        min_size = 1 if is_rules and not (top or given) else shape["min_size"]
        room = (query.max_size or math.inf) - len(given)
        found = listed([])
        if room >= 0 and min_size - len(given) <= room and not set(given) & set(query.exclude):
            rest = self.chosen.narrowed(given, given + query.exclude)
            if room:
                sizes = max(min_size - len(given), 1), query.max_size and int(room)
                found = rest.mine(Search(least, top, *sizes, kind))
            if given and (count := rest.total()):
                is_listed = len(given) >= min_size and (
                    not room or _stands_alone(rest, found, kind)
                )
                found = _with_items(found, given, [count] if is_listed else [])
        return replace(found, min_size=min_size, max_size=query.max_size, kind=kind)


def _stands_alone(rest: Chosen, found: Itemsets, kind: Kind) -> bool:
    """Whether the given items by themselves are a set of this kind."""
    if kind == "closed" and len(found):
        return bool(rest.count(found.top(1))[0] < rest.count(listed([[]]))[0])
    return kind == "all" or not len(found)


def _with_items(found: Itemsets, given: tuple[str, ...], bare: list[float]) -> Itemsets:
    """Add `given` to each set, and list them by themselves too if `bare` has their count."""
    offsets, codes = ragged.gather(found.starts, found.sizes, found.codes)
    codes, names = ragged.drop_unused(codes, found.names)
    ends = np.append(offsets[1:], [offsets[-1]] * len(bare)).astype(np.int64)
    added = np.tile(np.arange(len(given)) + len(names), len(ends))
    sizes = (np.diff(ends, prepend=0) + len(given)).astype(np.int32)
    count = np.concatenate([found.count, bare]) if len(found) and bare else found.count
    count = count if len(found) else np.array(bare)
    return replace(
        found,
        starts=ragged.offsets_of(sizes)[:-1],
        sizes=sizes,
        codes=np.insert(codes, ends.repeat(len(given)), added),
        names=pa.concat_arrays([names, string_array(given)]),
        count=count,
        count_max=count,
    )
