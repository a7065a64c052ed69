"""Guards the stream clock: one time in the future must not move it, and many must not stop it."""

import numpy as np

from fim_core.limits import MOST_AHEAD_MILLISECONDS
from fim_core.native.arrays import Int64s

# No place's local time is a day ahead of UTC.
_LOCAL_TIME_MILLISECONDS = 24 * 3600 * 1000


def is_absurd(time: int, now: int) -> bool:
    return time > now + _LOCAL_TIME_MILLISECONDS


def replace_future_times(times: Int64s, clock: int | None, now: int, absurd_at: int | None) -> int:
    """Replace the times that are ahead of `now`, and return how many were.

    One that may be a local time becomes `now`, and an absurd one the stream clock. If the basket
    before was absurd too, and came at `absurd_at`, the clock has gone on by the time between them.
    """
    is_future = times > now + MOST_AHEAD_MILLISECONDS
    if not is_future.any():
        return 0
    are_absurd = times > now + _LOCAL_TIME_MILLISECONDS
    times[is_future] = now
    if clock is None:
        # The wall clock would make all of an old backfill late, so it is the last choice.
        clock = int(times[are_absurd.argmin()])
    elif absurd_at is not None and are_absurd.all():
        clock = max(clock, min(clock + now - absurd_at, now))
    clocks = np.maximum.accumulate(np.where(are_absurd, clock, np.maximum(times, clock)))
    times[are_absurd] = clocks[are_absurd]
    return int(is_future.sum())
