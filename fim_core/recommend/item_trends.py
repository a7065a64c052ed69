"""How much more, or less, each item sells now than it does in all baskets."""

from collections.abc import Sequence

import numpy as np

from fim_core.native.arrays import Floats, Int32s, Int64s
from fim_core.native.intrinsics import lean_kernel
from fim_core.native.pointers import pointer
from fim_core.recommend.layout import Run

_DOUBT = 10
"""Is added to what was sold and to what was expected, so that a rare item has no trend."""


def item_trends(runs: Sequence[Run], counts: Floats, baskets: int) -> tuple[Floats, Floats]:
    """Return each item's count in the window, and its trend."""
    sums, totals = np.zeros((len(counts), 2)), np.zeros(2)
    for run in runs:
        _add_up(run.offsets, run.codes, run.weights, sums, totals)
    (in_window, lately), (weight, weight_lately) = sums.T, totals
    slow = (in_window + _DOUBT) / (counts * (weight / (baskets or 1)) + _DOUBT)
    quick = (lately + _DOUBT) / (in_window * (weight_lately / (weight or 1)) + _DOUBT)
    return in_window.copy(), (slow * quick**3) ** 0.1


@lean_kernel
def _add_up(offsets: Int64s, codes: Int32s, weights: Floats, sums: Floats, totals: Floats) -> None:
    """Add each basket's weight, and its weight in a window an eighth as long."""
    by_item, items = pointer(sums), pointer(codes)
    for row, weight in enumerate(weights):
        lately = weight**8
        totals[0] += weight
        totals[1] += lately
        for at in range(offsets[row], offsets[row + 1]):
            by_item[2 * items[at]] += weight
            by_item[2 * items[at] + 1] += lately
