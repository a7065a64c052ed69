"""A range of time as people type it, and its steps in a calendar."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import TYPE_CHECKING, NamedTuple, Self, TypeAlias

from fim_core.errors import InputError
from fim_core.parsing.times import END_OF_YEAR_9999, format_time, milliseconds_of, read_time
from fim_core.parsing.units import parse_duration

if TYPE_CHECKING:
    from fim_core.native.arrays import Bools, Int64s

Moment: TypeAlias = str | date | timedelta

_MONTHS = re.compile(r"(\d{0,4})\s*(?:(mo|mon|months?)|y|years?)")
# As epoch seconds, a shorter number would be before 1973: it is a slip, or a date like 20260301.
_SHORT_NUMBER = re.compile(r"[-+]?\d{1,8}(\.\d*)?")
_HOUR = timedelta(hours=1)


class Period(NamedTuple):
    """From `since` up to, and without, `until`, in epoch milliseconds. None is open."""

    since: int | None = None
    until: int | None = None

    @classmethod
    def of(
        cls,
        from_: Moment | None,
        to: Moment | None,
        clock: int,
        zone: tzinfo,
        options: tuple[str, str] = ("from_", "to"),
    ) -> Self:
        """Durations count back from `clock`. Errors call the two ends by these `options`."""
        since, until = _moment(from_, options[0], clock, zone), _moment(to, options[1], clock, zone)
        if since is not None and until is not None and since > until:
            raise InputError(
                f"`{options[0]}=` ({format_time(since)}) is after "
                f"`{options[1]}=` ({format_time(until)})"
            )
        return cls(since, until)

    def __bool__(self) -> bool:
        return self != (None, None)

    def holds(self, times: Int64s) -> Bools:
        if self.until is None:
            return times >= (self.since or 0)
        return (times >= (self.since or 0)) & (times < self.until)

    def meets(self, earliest: float, latest: float) -> bool:
        is_late_enough = self.since is None or latest >= self.since
        return is_late_enough and (self.until is None or earliest < self.until)


def is_relative(moment: Moment | None) -> bool:
    """Whether it is a duration, which counts back from the stream's clock."""
    if isinstance(moment, str):
        return re.fullmatch(r"(\s*[\d.]+\s*[a-z]+)+\s*", moment.lower()) is not None
    return isinstance(moment, timedelta)


def _moment(moment: Moment | None, option: str, clock: int, zone: tzinfo) -> int | None:
    if moment is None:
        return None
    if is_relative(moment) and not isinstance(moment, date):
        return max(0, clock - round(1000 * parse_duration(moment, option).total_seconds()))
    # A + in a URL arrives as a space.
    text = re.sub(r"(?<=T)(\S+) (\d\d(:?\d\d)?)$", r"\1+\2", str(moment).strip())
    if re.fullmatch(r"\d{4}(-\d\d)?", text):  # A year or a month stands for its first day.
        text = f"{text}-01-01"[:10]
    with suppress(ValueError, OverflowError):
        if _SHORT_NUMBER.fullmatch(text):
            text = date.fromisoformat(text).isoformat()
        if (milliseconds := read_time(text, zone)) < END_OF_YEAR_9999:
            return max(0, milliseconds)
    raise InputError(
        f"`{option}=` must be a date such as 2026-03-01, a time such as 2026-03-01T10:00, or a "
        f"duration such as 30d, not {moment!r}"
    )


@dataclass(frozen=True)
class Steps:
    """Steps of over an hour follow the clocks of `zone`, so they differ in length."""

    months: int
    length: timedelta
    """That of a step, if it is not in months."""
    zone: tzinfo
    origin: datetime
    """The local midnight at which step 0 begins."""

    @classmethod
    def of(cls, step: str | timedelta, since: int | None, zone: tzinfo = UTC) -> Self:
        """Steps start on the day of `since`, or else weeks on Mondays and years in January."""
        day = date(1973, 1, 1) if since is None else _local(since, zone).date()
        origin = datetime.combine(day, time())
        found = _MONTHS.fullmatch(str(step).strip().lower())
        if found and (months := int(found[1] or 1) * (1 if found[2] else 12)):
            return cls(months, timedelta(), zone, origin)
        text = f"1{step}" if isinstance(step, str) and step.isalpha() else step
        return cls(0, parse_duration(text, "step"), zone, origin)

    def start(self, number: int) -> int:
        """Return when this step begins."""
        if self.months:
            year, month = divmod(_month_of(self.origin) + number * self.months, 12)
            return milliseconds_of(datetime(year, month + 1, 1), self.zone)
        if self.length > _HOUR:
            return milliseconds_of(self.origin + number * self.length, self.zone)
        return milliseconds_of(self.origin, self.zone) + number * self._milliseconds

    def number_at(self, moment: int) -> int:
        local = _local(moment, self.zone)
        if self.months:
            return (_month_of(local) - _month_of(self.origin)) // self.months
        if self.length <= _HOUR:
            return (moment - self.start(0)) // self._milliseconds
        number = (local - self.origin) // self.length
        # A step may start in the hour that clocks skip, or in the one that they repeat.
        if self.start(number) > moment:
            return number - 1
        if local.fold and self.start(number + 1) <= moment:
            return number + 1
        return number

    @property
    def _milliseconds(self) -> int:
        return round(1000 * self.length.total_seconds())


def _local(moment: int, zone: tzinfo) -> datetime:
    # The last days of the year 9999 have no local time in every zone.
    return datetime.fromtimestamp(min(moment / 1000, 253_402_000_000), zone).replace(tzinfo=None)


def _month_of(day: date) -> int:
    return 12 * day.year + day.month - 1
