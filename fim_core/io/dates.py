"""A table's column of times, as milliseconds since the epoch.

01/02/2026 has two readings, and the row that rules one out may come much later. So each time is
kept both ways, day first and month first, until all have been seen.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from functools import cache, lru_cache
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fim_core.baskets.arrow import as_numpy, string_array
from fim_core.baskets.moments import from_epoch, from_local
from fim_core.errors import Answer, Question
from fim_core.io.cells import Numbers, NumberStyle, encoded, read_amounts, trimmed
from fim_core.itemsets.export import join
from fim_core.native.arrays import Floats, Int64s, writable
from fim_core.parsing.times import END_OF_YEAR_9999, parse_time

BLANK, UNREADABLE = -1, -2

_CLOCK = r"(?P<h>[01]?\d|2[0-3]):(?P<m>[0-5]\d)(?::(?P<s>[0-5]\d(?:\.\d+)?))?"
_DAY_AND_MONTH = re.compile(r"(?:^|\s)(\d\d?)[-/. ]+(\d\d?)[-/. ]+\d\d")
_ZONED = re.compile(r":.*(?:Z|[+-]\d\d:?\d\d)$")
_SPREADSHEET_DAY_OF_EPOCH = 25_569
_EPOCH_UNITS: dict[tuple[int, ...], str] = {(10,): "s", (13,): "ms", (16,): "us", (19,): "ns"}
"""By the number of digits."""
_FIRST_EPOCH = 10**8
_HOUR = 3_600_000
_LONGEST = 64
DAY_OR_MONTH = [
    Answer({"day_first": True}, "if the day comes first"),
    Answer({"day_first": False}, "if the month does"),
]
# Square names zones as Ruby on Rails does: by a city, but for these.
_ZONES = {
    "eastern time (us & canada)": "America/New_York",
    "central time (us & canada)": "America/Chicago",
    "mountain time (us & canada)": "America/Denver",
    "pacific time (us & canada)": "America/Los_Angeles",
    "atlantic time (canada)": "America/Halifax",
    "indiana (east)": "America/Indiana/Indianapolis",
    "edinburgh": "Europe/London",
    "osaka": "Asia/Tokyo",
    "sapporo": "Asia/Tokyo",
}


def read_times(column: pa.Array, zone: tzinfo = UTC) -> Int64s:
    """Return a row for each time: day first, then month first. A negative one is no time."""
    if pa.types.is_temporal(column.type):
        with suppress(pa.ArrowNotImplementedError):
            return _both_ways(column, zone)
    if _is_epoch(column):
        numbers = read_amounts(column, "", NumberStyle()).numbers
        times = np.where(np.isnan(numbers), BLANK, from_epoch(np.nan_to_num(numbers)))
        return np.column_stack([np.where(times < END_OF_YEAR_9999, times, UNREADABLE)] * 2)
    texts = column.cast(pa.string())
    first = (len(texts) and texts[0].as_py()) or ""
    with suppress(pa.ArrowInvalid):  # Arrow reads the regular forms far faster.
        digits = pc.unique(pc.binary_length(texts)).to_pylist() if first.isdigit() else []
        if unit := _EPOCH_UNITS.get(tuple(digits)):
            return _both_ways(texts.cast(pa.int64()).cast(pa.timestamp(unit, "UTC")), zone)
        return _both_ways(
            texts.cast(pa.timestamp("us", "UTC" if _ZONED.search(first) else None)), zone
        )
    values, codes = encoded(texts)
    distinct = pa.concat_arrays([trimmed(values, "").fill_null(_text("")), string_array([""])])
    return _read_spelled(distinct, zone).take(codes, axis=0)


def read_moments(
    cells: pa.Array, style: NumberStyle, zone: tzinfo, judge: Callable[[Floats], Any]
) -> Numbers:
    """Read times one way. The order of day and month may stay open if `judge` does not mind."""
    times, day_first = read_times(cells, zone), style.day_first
    is_unreadable = times == UNREADABLE
    ways = np.where(times < 0, np.nan, times)
    if day_first is None and style.learns and len(set(bad := is_unreadable.sum(axis=0))) > 1:
        day_first = bool(bad[0] < bad[1])
    no_time = Question("is no time")
    if day_first is not None:
        way = 0 if day_first else 1
        return Numbers(ways[:, way], [(no_time, is_unreadable[:, way])])
    first, second = np.where(is_unreadable, ways[:, ::-1], ways).T
    is_unclear = (judge(first) != judge(second)) & (first == first)
    unclear = Question("could have the day or the month first", DAY_OR_MONTH)
    return Numbers(first, [(no_time, is_unreadable.all(axis=1)), (unclear, is_unclear)])


def with_clock(days: pa.Array, clocks: pa.Array | None = None) -> pa.Array:
    """Join a column of dates and one of times of day."""
    if clocks is None:
        return days
    days = pc.replace_substring_regex(trimmed(days, ""), r"[T ]00:00:00[.0]*$", "")
    return join(days, " ", trimmed(clocks, "").fill_null(_text("")))


@lru_cache(maxsize=256)
def zone_named(name: str) -> tzinfo | None:
    """Return the zone that a cell names, as Europe/Paris or Paris."""
    if re.search(r"[-+]\d", name):  # IANA's GMT+1 is an hour behind.
        return None
    known = _ZONES.get(name.lower())
    ending = "/" + name.lower().replace(" ", "_")
    found = known or min((z for z in _zones() if f"/{z.lower()}".endswith(ending)), default=None)
    return ZoneInfo(found) if found else None


_zones = cache(available_timezones)


def _is_epoch(column: pa.Array) -> bool:
    """As text, floats would have exponents. A longer whole number may be a date and a time."""
    is_float = pa.types.is_floating(column.type)
    if not (is_float or pa.types.is_integer(column.type)):
        return False
    least, most = (each.as_py() or 0 for each in pc.min_max(column).values())
    return bool(least >= _FIRST_EPOCH and (is_float or most < 10**13))


def _both_ways(moments: pa.Array, zone: tzinfo) -> Int64s:
    numbers = moments.cast(pa.timestamp("ms", "UTC"), safe=False).cast(pa.int64())
    times = writable(as_numpy(numbers.fill_null(0) if numbers.null_count else numbers), np.int64)
    if not getattr(moments.type, "tz", None):
        times = from_local(times, zone)
    times[times < 0] = UNREADABLE
    if numbers.null_count:
        times[as_numpy(pc.indices_nonzero(numbers.is_null()))] = BLANK
    return np.broadcast_to(times[:, None], (len(times), 2))


def _read_spelled(texts: pa.StringArray, zone: tzinfo) -> Int64s:
    # The parser is slow, so it sees each day once, at one o'clock, and the clock is added after.
    days = pc.replace_substring_regex(texts, _CLOCK, "01:00", max_replacements=1)
    days = days.dictionary_encode()
    known = np.array(list(map(_read_day, days.dictionary.to_pylist())), np.int64).reshape(-1, 4)
    times, hours_round, is_local = np.hsplit(known[as_numpy(days.indices)], [2, 3])
    hours, minutes, seconds = (
        as_numpy(pc.utf8_lpad(pc.coalesce(part, _text("")), 1, "0").cast(pa.float64()))[:, None]
        for part in pc.extract_regex(texts, _CLOCK).flatten()
    )
    clock = ((hours % hours_round * 60 + minutes) * 60 + seconds) * 1000
    shown = times + clock.round().astype(np.int64)
    moments = np.where(is_local, from_local(shown.ravel(), zone).reshape(shown.shape), shown)
    return np.where(times < 0, times, np.where(moments < 0, UNREADABLE, moments))


@lru_cache(maxsize=1 << 14)
def _read_day(text: str) -> tuple[int, int, int, bool]:
    """Return both readings of the day's start, its clock's hours, and whether it is local."""
    from dateutil import parser

    if not text:
        return BLANK, BLANK, 24, False
    if len(text) > _LONGEST:
        return UNREADABLE, UNREADABLE, 24, False
    if re.fullmatch(r"(?:\d{9,13}|\d{16}|\d{19})(?:\.\d+)?", text):
        return parse_time(text), parse_time(text), 24, False
    if serial := re.fullmatch(r"([3-6]\d{4}(?:[.,]\d+)?)(?: 01:00)?", text):
        seconds = round((float(serial[1].replace(",", ".")) - _SPREADSHEET_DAY_OF_EPOCH) * 86_400)
        return 1000 * seconds, 1000 * seconds, 24, True
    text = re.sub(r"(?:GMT|UTC)(?=[-+]\d)", "", text)  # The parser takes GMT+1 for an hour behind.
    numbers = _DAY_AND_MONTH.search(text)
    readings = []
    for day_first in (True, False):
        try:
            # Whatever the text lacks is taken from the default, so two of them show it.
            moment, again = (
                parser.parse(
                    text, default=default, tzinfos=_zone, dayfirst=day_first and bool(numbers)
                )
                for default in (datetime(1904, 1, 1), datetime(1908, 3, 3))
            )
            start = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000
        except (ValueError, ArithmeticError):
            return UNREADABLE, UNREADABLE, 24, False
        start -= _HOUR * ("01:00" in text and moment.hour % 12 == 1)
        # Given a month of 13, the parser swaps it with the day unasked.
        fits = not numbers or int(numbers[1 if day_first else 2]) == moment.day
        readings.append(round(start) if fits and moment == again and start >= 0 else UNREADABLE)
    hours = 12 if re.search(r"(?i)[\d\s][ap]\.?m\b", text) else 24
    return readings[0], readings[1], hours, moment.tzinfo is None


def _zone(name: str | None, offset: int | None) -> int | None:
    """The parser would take a name such as CET for the machine's zone, or else ignore it."""
    if name and offset is None:
        raise ValueError(name)
    return offset


def _text(value: str) -> pa.Scalar:
    return string_array([value])[0]
