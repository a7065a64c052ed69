"""Making a result fit a limit on the sets of each size, by giving each size its own threshold.

A size's threshold is the lowest that leaves no more than the limit, and is never under that of the
size before. So every subset of a listed set is listed, and sets that tie go or stay together.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fim_core.itemsets.itemsets import Itemsets


def fitting_count(counts: Iterable[NDArray[Any]], min_count: int, limit: int) -> int:
    """Return the lowest threshold from `min_count` up that at most `limit` of the counts reach."""
    kept = np.empty(0, np.int32)
    for part in counts:
        kept = np.concatenate([kept, part[part >= min_count]])
        if len(kept) > limit:
            kept.partition(-limit - 1)
            min_count = int(kept[-limit - 1]) + 1
            kept = kept[kept >= min_count]
    return min_count


def fit(found: Itemsets, mined_at: Mapping[int, int], limit: int) -> Itemsets:
    """Cut a result down, and report its thresholds. `mined_at` has those raised so far, by size."""
    assert found.report is not None
    assert found.max_size is not None
    min_counts = [found.report.min_count]
    for size in range(1, found.max_size + 1):
        least = max(min_counts[-1], mined_at.get(size, 0))
        min_counts.append(fitting_count([found.count[found.sizes == size]], least, limit))
    notes = found.report.notes
    if raised := [size for size, count in enumerate(min_counts) if count > min_counts[0]]:
        used = ", ".join(f"{min_counts[size]:,} for sets of {size}" for size in raised)
        notes += (
            f"to list at most {limit:,} sets of each size, "
            f"the threshold of {min_counts[0]:,} baskets was raised to {used}",
        )
    report = replace(found.report, min_counts=tuple(min_counts[1:]), notes=notes)
    return replace(found.take(found.count >= np.take(min_counts, found.sizes)), report=report)
