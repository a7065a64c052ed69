"""Questions about a slice that take one pass and no miner: its segments, and a set over time."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import timedelta, tzinfo
from typing import Any

import numpy as np

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.names import find_codes
from fim_core.errors import InputError
from fim_core.itemsets.counting import holds_all
from fim_core.limits import MAX_PAGE_ROWS
from fim_core.native.arrays import Bools, Floats
from fim_core.parsing.periods import Steps
from fim_core.parsing.times import format_time
from fim_core.query.chosen import Chosen
from fim_core.query.scan_stats import sum_by_value


def list_segments(chosen: Chosen) -> list[dict[str, Any]]:
    """Return each segment with its values, the commonest first."""
    numbers: defaultdict[str, Counter[str]] = defaultdict(Counter)
    weighed: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for baskets, weights in chosen.parts():
        for name, segment in baskets.segments.items():
            numbers[name].update(sum_by_value(segment))
            weighed[name].update(sum_by_value(segment, weights))
    return [
        {
            "name": name,
            "values": [
                {"value": value, "baskets": baskets, "weight": weighed[name][value]}
                for value, baskets in sorted(values.items(), key=lambda it: (-it[1], it[0]))
            ],
        }
        for name, values in sorted(numbers.items())
        if values
    ]


def list_series(
    chosen: Chosen, items: Sequence[str], step: str | timedelta, zone: tzinfo
) -> list[dict[str, Any]]:
    """Return the baskets of each step of the period, and those that hold all of `items`."""
    since, until = chosen.slicer.period
    steps = Steps.of(step, since or None, zone)
    sums: defaultdict[int, Floats] = defaultdict(lambda: np.zeros(3))
    for baskets, _ in chosen.parts():
        if baskets.times is not None and len(baskets):
            first, last = (steps.number_at(int(f(baskets.times))) for f in (np.min, np.max))
            starts = np.fromiter(_starts(steps, first, last), np.int64)
            places = np.searchsorted(starts[1:], baskets.times, side="right")
            found = _sum_steps(baskets, items, places, len(starts))
            for place in np.flatnonzero(found[:, 0]).tolist():
                sums[first + place] += found[place]
    if not (sums or (since and until)):
        return []
    first = steps.number_at(since) if since else min(sums)
    last = steps.number_at(until - 1) if until else max(sums)
    rows = []
    for number, start in enumerate(_starts(steps, first, last), first):
        total, count, value = sums[number].tolist()
        row = {"start": format_time(start), "baskets": int(total), "count": int(count)}
        row["support"] = count / (total or 1)
        rows.append(row | {"value": round(value, 6)} if chosen.stats.has_values else row)
    return rows


def _starts(steps: Steps, first: int, last: int) -> list[int]:
    if last - first >= MAX_PAGE_ROWS:
        raise InputError(
            f"the series would have over {MAX_PAGE_ROWS:,} steps: take a longer step, or set from "
            "and to closer together"
        )
    return list(steps.starts(first, last))


def _sum_steps(baskets: Baskets, items: Sequence[str], places: np.ndarray, steps: int) -> Floats:
    codes = find_codes(baskets.names, items)
    holds: Bools = holds_all(baskets, codes)
    sums = np.zeros((steps, 3))
    sums[:, 0] = np.bincount(places, minlength=steps)
    sums[:, 1] = np.bincount(places[holds], minlength=steps)
    if baskets.values is not None:
        held = baskets.take(holds)
        assert held.values is not None
        is_paid = np.isin(held.codes, codes) if codes else slice(None)
        of_lines = places[holds].repeat(held.sizes)
        sums[:, 2] = np.bincount(of_lines[is_paid], np.nan_to_num(held.values[is_paid]), steps)
    return sums
