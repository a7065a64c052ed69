"""The audit: the live counter's view beside the exact counts of the same baskets."""

import time

import numpy as np

from fim_core.change.tables import match_rows
from fim_core.errors import TooLargeError
from fim_core.mining.eclat import eclat
from fim_core.query.dataset import WindowDataset
from fim_core.query.filters import Slice
from fim_core.query.sliced_source import SlicedSource
from fim_core.window.view import View
from fim_service.runtime.wording import with_flags
from fim_service.store.history import Audit, SizeAudit

_SUPPORT = 0.002
_LEAST_COUNT = 5.0
_RAISE = 2
# A few million sets of one size say as much about the counter as any more would.
_MOST_MEMORY = 256 << 20
# The two sides add the same weights in different units and orders.
_ROUNDING = 1e-7


def audit_of(dataset: WindowDataset) -> Audit:
    """Audit the dataset's view, or say why that cannot be done."""
    try:
        return audit(dataset.view, dataset.slice(Slice()), min(dataset.limits.memory, _MOST_MEMORY))
    except TooLargeError as error:
        baskets, why = dataset.view.window.baskets, f"it could not run: {with_flags(error.cause)}"
        return Audit(time.time(), baskets, None, None, None, None, None, reason=why)


def audit(view: View, window: SlicedSource, memory: int = _MOST_MEMORY) -> Audit:
    """Check the bounds of every set that either side finds frequent."""
    threshold, sizes = max(_SUPPORT * window.weight, _LEAST_COUNT), []
    least = threshold
    for size in range(1, view.window.max_size + 1):
        while True:
            try:
                sizes.append(_audit_size(view, window, size, least, memory))
                break
            except TooLargeError:
                if least > window.weight:
                    raise
                least *= _RAISE
    frequent = recall = reason = None
    if raised := [it.size for it in sizes if it.min_count > threshold]:
        reason = (
            f"too many sets of {raised[0]} or more items reach {threshold:,.1f} to count them all: "
            "`sizes` has the higher thresholds at which they were compared"
        )
    else:
        frequent = sum(it.frequent for it in sizes)
        recall = sum(it.found for it in sizes) / frequent if frequent else 1.0
    errors = max(it.largest_error for it in sizes), sum(it.broken_bounds for it in sizes)
    return Audit(
        time.time(), view.window.baskets, threshold, frequent, recall, *errors, sizes, reason
    )


def _audit_size(
    view: View, window: SlicedSource, size: int, threshold: float, memory: int
) -> SizeAudit:
    live, unread = view.itemsets.filter(min_size=size, max_size=size), window.unread_weight
    sets = {"min_size": size, "max_size": size, "threads": 1, "memory": memory}
    baskets = window.whole().select("weights")
    exact = eclat(baskets, threshold, weights=baskets.weights, **sets)  # type: ignore[arg-type]
    slack = _ROUNDING * max(window.weight, 1)

    rows = match_rows(exact, live)
    count = np.append(live.count, 0)[rows]
    count_max = np.append(live.count_max, view.unlisted_max(size))[rows]
    is_broken = (count > exact.count + unread + slack) | (count_max < exact.count - slack)
    is_overcounted = live.count > threshold + unread + slack
    is_overcounted[rows[rows >= 0]] = False
    errors = np.append(np.abs(exact.count - count), live.count[is_overcounted] - threshold)
    return SizeAudit(
        size=size,
        min_count=threshold,
        frequent=len(exact),
        found=int(np.count_nonzero(count >= threshold - slack)),
        largest_error=float(errors.max(initial=0)),
        broken_bounds=int(is_broken.sum() + is_overcounted.sum()),
    )
