"""Whole columns of times, in any form, as epoch milliseconds."""

from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fim_core.errors import InputError
from fim_core.native.arrays import Int64s, writable
from fim_core.parsing import times
from fim_core.parsing.times import milliseconds_of, parse_time

_DAY = 86_400_000
_EPOCH = datetime(1970, 1, 1)
_LAST_LOCAL = times.END_OF_YEAR_9999 - 3 * _DAY
# From 1990 to 2100. Other small numbers stay milliseconds, as a simulation counts them from 0.
_SECONDS, _DATES = (631_152_000, 4_102_444_800), (1990_01_01, 2100_01_01)


def epoch_milliseconds(column: Any, zone: tzinfo = UTC) -> Int64s:
    """Read datetimes, NumPy, pandas or Arrow times, ISO 8601 text, or epoch numbers.

    >>> [epoch_milliseconds([each]).item() for each in (date(1970, 1, 2), 1.7e9, 5)]
    [86400000, 1700000000000, 5]
    """
    if hasattr(column, "dtype") and not isinstance(column, np.ndarray):
        with suppress(pa.ArrowException):  # NumPy would drop a time zone without a word.
            column = pa.array(column)
    has_zone = bool(getattr(getattr(column, "type", None), "tz", None))
    values = np.asarray(column)
    if values.ndim != 1:
        raise InputError("times must have one time for each basket")
    if values.dtype.kind not in "iufmM" or not len(values):
        return np.array([_one(each, zone) for each in values.tolist()], np.int64)
    if values.dtype.kind in "fmM" and not np.isfinite(values).all():
        raise InputError(f"the time of basket {np.isfinite(values).argmin() + 1:,} is missing")
    if values.dtype.kind in "mM":
        numbers = values.astype(f"{values.dtype.kind}8[ms]").view(np.int64)
        return numbers if has_zone or values.dtype.kind == "m" else from_local(numbers, zone)
    least, most = values.min(), values.max()
    if _SECONDS[0] <= least and most < _SECONDS[1]:
        return from_epoch(values)
    if _DATES[0] <= least and most < _DATES[1]:
        with suppress(ValueError):
            days, which = np.unique(values, return_inverse=True)
            dates = [date.fromisoformat(str(day).removesuffix(".0")) for day in days]
            return np.array([_one(day, zone) for day in dates], np.int64)[which]
    if most < times.FIRST_MICROSECONDS:
        return writable(values, np.int64)
    return np.where(values < times.FIRST_MICROSECONDS, values.astype(np.int64), from_epoch(values))


def from_epoch(numbers: NDArray[Any]) -> Int64s:
    """Tell each number's unit by its size, as `parse_time` does."""
    numbers = numbers.astype(np.float64 if numbers.dtype.kind == "f" else np.int64)
    firsts = [times.FIRST_MILLISECONDS, times.FIRST_MICROSECONDS, times.FIRST_NANOSECONDS]
    units = [numbers * 1000, numbers, numbers // 1000]
    chosen = np.select([numbers < first for first in firsts], units, numbers // 1_000_000)
    return writable(chosen.clip(-1, times.END_OF_YEAR_9999).round(), np.int64)


def from_local(shown: Int64s, zone: tzinfo) -> Int64s:
    """Return when the clocks of `zone` showed these times, as `milliseconds_of` would."""
    if zone is UTC or not shown.size:
        return shown

    def offsets(moments: Int64s) -> Int64s:
        found = (
            milliseconds_of(_EPOCH + timedelta(milliseconds=each), zone) - each
            for each in moments.clip(0, _LAST_LOCAL).tolist()
        )
        return np.fromiter(found, np.int64, len(moments))

    days, which = np.unique(shown // _DAY * _DAY, return_inverse=True)
    at_start = offsets(days)
    shifts, on_a_change = at_start[which], (at_start != offsets(days + _DAY))[which]
    minutes, which = np.unique(shown[on_a_change] // 60_000 * 60_000, return_inverse=True)
    shifts[on_a_change] = offsets(minutes)[which]
    return shown + shifts


def _one(moment: Any, zone: tzinfo) -> int:
    if isinstance(moment, np.datetime64):
        moment = moment.astype("M8[ms]").item()
    if moment is None or moment != moment:
        raise InputError("a basket's time is missing")
    if isinstance(moment, datetime):  # Pandas' own kind refuses the hours when clocks change.
        return milliseconds_of(datetime.combine(moment.date(), moment.timetz()), zone)
    if isinstance(moment, date):
        return milliseconds_of(datetime.combine(moment, time()), zone)
    try:
        return parse_time(moment, zone)
    except InputError as error:
        raise InputError(f"{error}: {str(moment)[:40]!r}") from None
