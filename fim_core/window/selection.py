"""Which sets a view lists: those that count most, with no one size crowding out the smaller."""

from typing import NamedTuple

import numpy as np

from fim_core.native.arrays import Floats, Int32s, Int64s
from fim_core.window.kernels import scanning
from fim_core.window.kernels.layout import SIZE_SHIFT, Records, least_count, levels_of
from fim_core.window.tracker import Tracker


class ViewEntries(NamedTuple):
    """The arrays are indexed by size, and are in the counter's units."""

    entries: Int32s
    threshold: Floats
    """Every tracked set that counts more is listed."""
    left_out_max: Floats
    """The most that a tracked set which is not listed counts, with what it missed."""


def select(tracker: Tracker, tracked: int, limit: int) -> ViewEntries:
    """Choose `limit` of the `tracked` sets of two items or more, each with its subsets."""
    table, sizes = tracker.table, tracker.settings.max_size + 1
    threshold, left_out_max = np.zeros(sizes), np.zeros(sizes)
    if tracked <= limit:
        return ViewEntries(table.reaching(tracker.half, tracked)[0], threshold, left_out_max)
    # Row `size`, column `depth`: the sets that are so many levels under the window's weight.
    top = int(levels_of(tracker.state["weight"]))
    shape = sizes, top - tracker.floor + 1
    histogram, most = np.zeros(shape, np.int32), np.zeros(shape)
    scanning.count_by_level(table.sets, tracker.half, top, histogram, most)
    places, depths = _share_out(histogram.copy(), limit)

    least = np.maximum([least_count(top - depth) for depth in depths], tracker.half)
    entries, counts = table.reaching(least, tracked)
    levels, is_listed = levels_of(counts), np.ones(len(entries), np.bool_)
    for size in range(2, sizes):
        depth = depths[size]
        left_out_max[size] = most[size, depth:].max(initial=0)
        if surplus := histogram[size, : depth + 1].sum() - places[size]:
            edge = np.flatnonzero(levels == top - depth)
            edge = edge[table.sets["key"][entries[edge]] >> SIZE_SHIFT == size]
            dropped = edge[_lowest(table.sets.take(entries[edge]), surplus)]
            is_listed[dropped], threshold[size] = False, counts[dropped].max()
    return ViewEntries(entries.compress(is_listed), np.maximum.accumulate(threshold), left_out_max)


def _share_out(histogram: Int32s, room: int) -> tuple[Int64s, Int64s]:
    """Return each size's places, and the depth at which its list ends. Overwrites `histogram`.

    From pairs up, a size gets half of the room that is left, or more if its counts are high.
    """
    sizes, end = histogram.shape
    places, depths = np.zeros(sizes, np.int64), np.zeros(sizes, np.int64)
    for size in range(2, sizes):
        # By count, and within a level by size.
        in_order = np.minimum(histogram[size:].T.cumsum(), room)
        earned = np.diff(in_order, prepend=0)[:: sizes - size].sum()
        own = histogram[size].cumsum()
        places[size] = max(earned, min((room + 1) // 2, own[-1]))
        depths[size] = end = min(end, int(own.searchsorted(places[size], "right")))
        # A larger set that counts no more than one left out could lack a subset.
        histogram[size + 1 :, end:] = 0
        room -= places[size]
    return places, depths


def _lowest(sets: Records, wanted: int) -> Int64s:
    """Return the rows of the lowest counts. The hash breaks ties: unlike a row, it is saved."""
    cutoff = np.partition(sets["count"], wanted - 1)[wanted - 1]
    order = np.sign(sets["count"] - cutoff).astype(np.int64) << 32 | sets["hash"] >> 1
    rows: Int64s = order.argpartition(wanted - 1)
    return rows[:wanted]
