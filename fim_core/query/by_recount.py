"""Exact sets and rules, by a run of the batch miner on the baskets of a slice."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from fim_core.baskets import ragged
from fim_core.baskets.arrow import string_array
from fim_core.choices import Kind, lacking
from fim_core.errors import TooLargeError
from fim_core.itemsets.itemsets import Itemsets, listed
from fim_core.itemsets.rule_generation import rules_of
from fim_core.itemsets.rules import Rules
from fim_core.mining.eclat import eclat
from fim_core.mining.runner import run_miner
from fim_core.mining.settings import MiningSettings
from fim_core.mining.top import top_itemsets
from fim_core.query.across import mine_across
from fim_core.query.best_rules import search_top_sets, why_only_top
from fim_core.query.by_affinity import best_by_affinity, finder_for
from fim_core.query.filters import DEFAULT_LIMIT, SETS_BY_VALUE, RulePage, SetPage
from fim_core.query.listing import CountTable, list_page
from fim_core.query.result import Result
from fim_core.query.sliced_source import SlicedSource

_FEW_MAXIMAL = (
    f"the threshold is the highest at which over {DEFAULT_LIMIT} sets are maximal: for others, set "
    "`min_support=` or `min_count=`"
)


def recount_sets(source: SlicedSource, query: SetPage, cap: int | None) -> Result:
    """No set has more than `cap` items, whatever the query allows."""
    max_size = min(filter(None, [cap, query.max_size]), default=None)
    try:
        source = source.loaded()
        result = _Recount(source, query, max_size).result()
        if isinstance(result.rows, Rules):
            _ = result.rows.adjusted  # Now, and within the time limit.
        if query.sort == "affinity":
            result = replace(result, lacks=lacking(source.stats.has_customers))
        return source.described(result)
    except TooLargeError as error:
        advice = "ask for a higher `min_support=` or `min_count=`, or a lower `max_size=`"
        if not (max_size or isinstance(query, RulePage)) and query.kind == "all":
            advice += ", or for closed sets"
        raise TooLargeError(error.cause, advice) from None


def mine_source(source: SlicedSource, least: float, top: int | None, **sets: Any) -> Itemsets:
    """Return the `top` sets, or else those that count `least`. `sets` are their sizes and kind."""
    limits = source.limits
    options: dict[str, Any] = sets | {"threads": limits.threads, "memory": limits.memory}
    if not source.fits:
        dask = limits.dask if source.origin == "history" else None  # Its workers read the files.
        settings = MiningSettings(min_count=max(math.ceil(least), 1), top=top, dask=dask, **options)
        return run_miner(source, settings, "auto", source.check_time)
    baskets = source.whole().select("weights")
    if top:
        return top_itemsets(baskets, top, weights=baskets.weights, **options)
    return eclat(baskets, least, weights=baskets.weights, **options)


def with_bounds(found: Itemsets, source: SlicedSource) -> Itemsets:
    """Give mined sets the slice's weight and labels, and allow for the baskets that were unread."""
    weight = source.weight
    count = most = np.minimum(found.count, weight)
    if source.unread_weight:
        most = np.minimum(count + source.unread_weight, weight)
    return replace(found, weight=weight, count=count, count_max=most, labels=source.labels)


@dataclass(frozen=True)
class _Recount:
    source: SlicedSource
    query: SetPage
    max_size: int | None

    def result(self) -> Result:
        """Only a ranking by count may look further for a longer page: others would change."""
        query = self.query
        if query.has_threshold:
            return self._list(self._frequent())
        if query.sort == "value":
            result = self._list_top(SETS_BY_VALUE)
            return result.lacking(why_only_top(SETS_BY_VALUE) if result.more else None)
        if not isinstance(query, RulePage):
            if query.kind == "maximal":
                result = self._list_top(DEFAULT_LIMIT)
                return result.lacking(
                    _FEW_MAXIMAL if result.more and query.end > result.total else None
                )
            return self._list_top(query.end)
        if query.sort == "affinity" and self.source.fits:
            source = self.source
            finder = finder_for(source.whole(), source.slicer, query, source.limits.threads)
            return best_by_affinity(finder, query, self.max_size, self._list, self._mine_top)
        if query.takes_every_rule and query.sort == "count":
            return self._list_top(query.end)
        return search_top_sets(self._list_top, query.end, query.sort == "count")

    def _list_top(self, n: int) -> Result:
        # One more shows a client that pages by `total` that there is another page.
        found = self._mine_across(0, n + 1)
        return replace(self._list(found), more=len(found) > n)

    def _mine_top(self, n: int, max_size: int) -> Itemsets:
        return replace(self, max_size=max_size)._mine_across(0, n)

    def _frequent(self) -> Itemsets:
        """Return every set that the unread baskets could bring up to the threshold."""
        query = self.query
        # Finding the weight may take a pass over files.
        weight = self.source.weight if query.min_support else 0
        least = listed([], weight).threshold(query.min_support, query.min_count)
        if query.kind != "maximal":  # Which sets are maximal depends on the threshold.
            least = max(least - 1.001 * self.source.unread_weight, 0)
        return self._mine_across(least, None)

    def _list(self, found: Itemsets) -> Result:
        source, query = self.source, self.query
        found = replace(found, weight=source.weight, recount=source.count, baskets=source)
        if isinstance(query, RulePage) and found.min_size > 1:
            with_sides = rules_of(found, source.limits.memory).table
            assert isinstance(with_sides, Itemsets)
            found = with_sides
        if query.sort == "value":
            found = replace(found, value=source.value(found))
        sets, memory = with_bounds(found, source), source.limits.memory
        table = CountTable(sets, source.origin, lambda _: 0, source.why_unknown, memory)
        return list_page(table, query)

    def _mine_across(self, least: float, top: int | None) -> Itemsets:
        kind = "all" if isinstance(self.query, RulePage) else self.query.kind
        mine = partial(self._mine, least)
        return mine_across(mine, self.source.slicer, top, kind, self.query.has_threshold)

    def _mine(self, least: float, top: int | None, kind: Kind) -> Itemsets:
        """Mine what goes with the items that every set must hold, and then add those."""
        query, filters = self.query, self.query.item_filters
        given, min_size = filters["contains"], filters["min_size"]
        if isinstance(query, RulePage) and not (top or given):
            min_size = 1  # The miner finds rules' sides sooner than a count afterwards would.
        room = (self.max_size or math.inf) - len(given)
        found = listed([])
        if room >= 0 and min_size - len(given) <= room and not set(given) & set(query.exclude):
            rest = self.source.narrowed(given, given + query.exclude)
            if room:
                sizes = {"min_size": max(min_size - len(given), 1)}
                if self.max_size:
                    sizes["max_size"] = int(room)
                found = mine_source(rest, least, top, kind=kind, **sizes)
            if given and (count := rest.total_weight()):
                is_listed = len(given) >= min_size and (
                    not room or _stands_alone(rest, found, kind)
                )
                found = _with_items(found, given, [count] if is_listed else [])
        return replace(found, min_size=min_size, max_size=self.max_size, kind=kind)


def _stands_alone(rest: SlicedSource, found: Itemsets, kind: Kind) -> bool:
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
    count = found.count
    if bare:
        count = np.append(count, bare) if len(found) else np.array(bare)
    return replace(
        found,
        starts=ragged.offsets_of(sizes)[:-1],
        sizes=sizes,
        codes=np.insert(codes, ends.repeat(len(given)), added),
        names=pa.concat_arrays([names, string_array(given)]),
        count=count,
        count_max=count,
    )
