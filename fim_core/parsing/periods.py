"""A range of time as people type it, and its steps in a calendar."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from fim_core.errors import InputError
from fim_core.native.arrays import Bools, Int64s
from fim_core.parsing.times import format_time, milliseconds_of, read_time
from fim_core.parsing.units import parse_duration

Moment: TypeAlias = str | date | timedelta

_DAY = 86_400_000
_MONTHS = re.compile(r"(\d{0,4})\s*(?:(mo|mon|months?)|y|years?)")


class Period(NamedTuple):
    """From `since` up to, and without, `until`, in epoch milliseconds. None is open."""

    since: int | None = None
    until: int | None = None

    @classmethod
    def of(cls, from_: Moment | None, to: Moment | None, clock: int, zone: tzinfo) -> Self:
        since, until = _moment(from_, "from", clock, zone), _moment(to, "to", clock, zone)
        if since is not None and until is not None and since > until:
            raise InputError(f"from ({format_time(since)}) is after to ({format_time(until)})")
        return cls(since, until)

    def __bool__(self) -> bool:
        return self != (None, None)

    def holds(self, times: Int64s) -> Bools:
        is_in = np.ones(len(times), np.bool_) if self.since is None else times >= self.since
        return is_in if self.until is None else is_in & (times < self.until)

    def meets(self, earliest: float, latest: float) -> bool:
        is_late_enough = self.since is None or latest >= self.since
        return is_late_enough and (self.until is None or earliest < self.until)


def is_relative(moment: Moment | None) -> bool:
    """Whether it is a duration, which counts back from the stream's clock."""
    if isinstance(moment, str):
        return re.fullmatch(r"(\s*[\d.]+\s*[a-z]+)+\s*", moment.lower()) is not None
    return isinstance(moment, timedelta)


def _moment(moment: Moment | None, name: str, clock: int, zone: tzinfo) -> int | None:
    if moment is None:
        return None
    if is_relative(moment) and not isinstance(moment, date):
        return max(0, clock - round(1000 * parse_duration(moment, name).total_seconds()))
    # A + in a URL arrives as a space, and a year or a month stands for its first day.
    text = re.sub(r"(?<=T)(\S+) (\d\d(:?\d\d)?)$", r"\1+\2", str(moment).strip())
    text += "-01" * (2 - text.count("-")) if re.fullmatch(r"\d{4}(-\d\d)?", text) else ""
    with suppress(ValueError, OverflowError):
        return max(0, read_time(text, zone))
    raise InputError(
        f"{name} must be a date such as 2026-03-01, a time such as 2026-03-01T10:00, or a "
        f"duration such as 30d, not {moment!r}"
    )


@dataclass(frozen=True)
class Steps:
    """Days and months begin at midnight in `zone`, so they differ in length."""

    months: int
    milliseconds: int
    zone: tzinfo
    origin: date
    """A step begins on this day."""

    @classmethod
    def of(cls, step: str | timedelta, since: int | None, zone: tzinfo = UTC) -> Self:
        """Steps start on the day of `since`, or else weeks on Mondays and years in January."""
        origin = date(1973, 1, 1) if since is None else _day_of(since, zone)
        found = _MONTHS.fullmatch(str(step).strip().lower())
        if found and (months := int(found[1] or 1) * (1 if found[2] else 12)):
            return cls(months, 0, zone, origin)
        text = f"1{step}" if isinstance(step, str) and step.isalpha() else step
        return cls(0, round(1000 * parse_duration(text, "step").total_seconds()), zone, origin)

    def number_at(self, moment: int) -> int:
        if self.milliseconds % _DAY:
            return (moment - self._midnight(self.origin)) // self.milliseconds
        day = _day_of(moment, self.zone)
        if self.months:
            return (_month_of(day) - _month_of(self.origin)) // self.months
        return (day - self.origin).days // (self.milliseconds // _DAY)

    def starts(self, first: int, last: int) -> Iterator[int]:
        """Yield when each of these steps begins."""
        for number in range(first, last + 1):
            if self.milliseconds % _DAY:
                yield self._midnight(self.origin) + number * self.milliseconds
            elif self.months:
                year, month = divmod(_month_of(self.origin) + number * self.months, 12)
                yield self._midnight(date(year, month + 1, 1))
            else:
                yield self._midnight(self.origin + number * timedelta(0, 0, 0, self.milliseconds))

    def _midnight(self, day: date) -> int:
        return milliseconds_of(datetime.combine(day, time()), self.zone)


def _day_of(moment: int, zone: tzinfo) -> date:
    # The last days of the year 9999 have no local time in every zone.
    return datetime.fromtimestamp(min(moment / 1000, 253_402_000_000), zone).date()


def _month_of(day: date) -> int:
    return 12 * day.year + day.month - 1
