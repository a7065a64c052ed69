"""The stream clock, which one wrongly dated message must not move."""

import numpy as np

from fim_core.native.arrays import Int64s

_MOST_AHEAD_MILLISECONDS = 5 * 60 * 1000


def replace_future_times(times: Int64s, clock: int | None, now: int) -> int:
    """Set each time that is far ahead of `now` to the stream clock, and return how many were."""
    is_future = times > now + _MOST_AHEAD_MILLISECONDS
    if not is_future.any():
        return 0
    if clock is None:
        # The wall clock would make all of an old backfill late, so it is the last choice.
        clock = now if is_future.all() else int(times[~is_future][0])
    clocks = np.maximum.accumulate(np.where(is_future, clock, np.maximum(times, clock)))
    times[is_future] = clocks[is_future]
    return int(is_future.sum())
