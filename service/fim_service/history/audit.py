"""The audit: the live counter's view beside the exact counts of the same baskets."""

import time

import numpy as np

from fim_core.errors import TooLargeError
from fim_core.results.changes import match_rows
from fim_core.window.view import View
from fim_service.history.exact import Exact, WeightedWindow
from fim_service.store.history import Audit

_SUPPORT = 0.002
_LEAST_COUNT = 5.0
# The two sides add the same weights in different units and orders.
_ROUNDING = 1e-7


def audit(view: View, window: WeightedWindow) -> Audit:
    """Check the bounds of every set that either side finds frequent."""
    live = view.itemsets
    threshold, (exact, unlisted_max) = _frequent(view, window)
    slack = _ROUNDING * max(window.weight, 1)

    rows = match_rows(exact, live)
    bound_by_size = np.array([view.unlisted_max(size) for size in range(view.window.max_size + 1)])
    count = np.append(live.count, 0)[rows]
    count_max = np.where(rows >= 0, np.append(live.count_max, 0)[rows], bound_by_size[exact.sizes])
    is_broken = (count > exact.count_max + slack) | (count_max < exact.count - slack)
    is_overcounted = live.count > unlisted_max + slack
    is_overcounted[rows[rows >= 0]] = False

    is_frequent = exact.count >= threshold
    is_found = count[is_frequent] >= threshold - slack
    errors = np.append(np.abs(exact.count - count), live.count[is_overcounted] - unlisted_max)
    return Audit(
        at=time.time(),
        baskets=view.window.baskets,
        min_count=threshold,
        frequent=len(is_found),
        recall=float(is_found.mean()) if len(is_found) else 1.0,
        largest_error=float(errors.max(initial=0)),
        broken_bounds=int(is_broken.sum() + is_overcounted.sum()),
    )


def _frequent(view: View, window: WeightedWindow) -> tuple[float, Exact]:
    # Sets under the gate or below the view are left out on purpose, and say nothing of recall.
    left_out = max(view.window.gate, view.highest_left_out)
    threshold = max(_SUPPORT * window.weight, _LEAST_COUNT, left_out)
    while True:
        try:
            return threshold, window.frequent(threshold, view.window.max_size)
        except TooLargeError:
            if threshold > window.weight:
                raise
            threshold *= 4
