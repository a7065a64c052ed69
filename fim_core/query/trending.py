"""What is rising and falling: in the live window, or in a slice."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from msgspec import structs

from fim_core.change.finding import QUIET_WEIGHT, SIGNS, as_trend, find_changes
from fim_core.change.onsets import dated
from fim_core.change.sides import Pair, Part, Side, two_windows, usual_size
from fim_core.change.significance import threshold
from fim_core.change.trends import Trends
from fim_core.errors import TooLargeError
from fim_core.native.arrays import Bools
from fim_core.query.answer import NO_BASKETS
from fim_core.query.chosen import Chosen
from fim_core.query.compare import count_candidates, side_of, why_in_none
from fim_core.query.movers import MoverQuery, Movers, joined, page_of
from fim_core.query.path import QueryPath

_LEAST_WEIGHT = 1e-12
# For its time, its place in their order, and its weight.
_BYTES_A_BASKET = 64
_TOO_FEW = "too few baskets in the slice to compare the latest with the earlier ones"
_TOO_QUIET = "too little traffic in the slice, whose latest baskets weigh {:.1f}"


def is_in_view(query: MoverQuery) -> bool:
    return not (query.is_sliced or query.exact)


def trending(path: QueryPath, query: MoverQuery) -> Movers:
    query = path.finder.in_query(query)
    moving = "rising" if query.direction == "up" else "falling"
    why_none = f"nothing is {moving} by more than chance explains"
    if is_in_view(query):
        trends = path.view.trends
        rows = trends.rows(query.direction)
        page, total, why = page_of(rows, query, trends.reason or why_none, path.why_unknown)
        return Movers(page, total, trends.threshold, "counter", why)
    chosen = path.choose(query).loaded()
    facts = chosen.facts()
    why_empty = chosen.slicer.why_empty(chosen.stats) if path.view.window.baskets else NO_BASKETS
    trends, why_partial = (
        (Trends(reason=why_empty), None) if why_empty else _in(chosen, path, query)
    )
    rows = trends.relabelled(chosen.labels()).rows(query.direction)
    page, total, why = page_of(rows, query, trends.reason or why_none, why_in_none([chosen]))
    why = joined(why, why_partial, chosen.why_partial)
    found = Movers(page, total, trends.threshold, chosen.source, why)
    return replace(found, slice=facts) if query.is_sliced else found


def _in(chosen: Chosen, path: QueryPath, query: MoverQuery) -> tuple[Trends, str | None]:
    """Return the trends of one direction, and why some may be missing."""
    window, ratio, whole = path.view.window, path.view.trends.trend_ratio, side_of(chosen)
    if query.has_period:
        pair = _end_and_rest(chosen, whole, ratio)
    else:
        pair = two_windows(list(whole()), ratio, _LEAST_WEIGHT)
    sign, usual = SIGNS[query.direction], usual_size(whole)
    if not (counted := count_candidates(pair, sign, usual, window.max_size, chosen)):
        return Trends(reason=_TOO_FEW), None
    counts, tempered, candidates = counted
    least_z, weight = threshold(candidates.possible), counts.weights.short
    movers = find_changes(counts, tempered, sign, least_z)
    found = [as_trend(mover, counts, window.clock_ms, window.baskets) for mover in movers]
    found = dated(found, whole, usual, by_time=query.has_period or window.decay is None)
    trends = Trends(reason=_TOO_QUIET.format(weight) if weight < QUIET_WEIGHT else None)
    trends = structs.replace(trends, threshold=least_z, **{query.direction: tuple(found)})
    return trends, candidates.why_partial


def _end_and_rest(chosen: Chosen, whole: Side, trend_ratio: float) -> Pair:
    """Split a period's baskets by time, so that one in `trend_ratio` is at its end."""
    if chosen.weight * _BYTES_A_BASKET > chosen.means.memory:
        raise TooLargeError("the period has too many baskets for trends", "take a shorter one")
    times = np.concatenate([it.times for it, _ in whole() if it.times is not None])
    is_late = np.zeros(len(times), np.bool_)
    is_late[np.argsort(times, kind="stable")[len(times) - int(len(times) / trend_ratio) :]] = True

    def those(is_wanted: Bools) -> Side:
        def side() -> Iterator[Part]:
            end = 0
            for baskets, weights in whole():
                rows, end = is_wanted[end : end + len(baskets)], end + len(baskets)
                yield baskets.take(rows), weights[rows]

        return side

    return Pair(those(is_late), those(~is_late), list, is_pooled=True)
