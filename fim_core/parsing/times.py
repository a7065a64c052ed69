"""Times, as milliseconds since the epoch."""

from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

from fim_core.errors import InputError

# As seconds this is the year 5138, and as milliseconds 1973: the two do not meet in real data.
# Nor do milliseconds and microseconds, or those and nanoseconds, each a thousand times further.
FIRST_MILLISECONDS = 10**11
FIRST_MICROSECONDS = END_OF_YEAR_9999 = 253_402_300_800_000
FIRST_NANOSECONDS = 1000 * FIRST_MICROSECONDS
_FIRST_DATE, _LAST_DATE = 1970_01_01, 2999_12_31
"""A whole number between these may be a date. As seconds, it would be in 1970."""


def parse_time(value: str | float, zone: tzinfo = UTC) -> int:
    """Read ISO 8601, a date such as 20260421, or epoch seconds down to nanoseconds.

    >>> {parse_time(each) for each in ("2026-04-21", 20260421, 1776729600, 1776729600_000_000)}
    {1776729600000}
    """
    if (type(value) is float or type(value) is int) and _LAST_DATE < value < 1e14:
        return round(value * 1000 if value < FIRST_MILLISECONDS else value)  # The usual, at once.
    try:
        if 0 <= (number := read_time(value, zone)) < END_OF_YEAR_9999:
            return number
    except (ValueError, TypeError, OverflowError):
        pass
    raise InputError(
        "the time is not ISO 8601, or epoch seconds, milliseconds, microseconds or nanoseconds, "
        "from 1970 on"
    )


def read_time(value: str | float, zone: tzinfo) -> int:
    """As `parse_time`, for any year. Raises ValueError, TypeError or OverflowError."""
    if not isinstance(value, str):
        return -1 if type(value) is bool else _from_number(value, zone)
    if "-" in (text := value.strip()) or len(text) == 8 or not text.replace(".", "", 1).isdigit():
        return milliseconds_of(datetime.fromisoformat(text), zone)
    return _from_number(int(text) if text.isdigit() else float(text), zone)


def milliseconds_of(moment: datetime, zone: tzinfo) -> int:
    """Return the time, which is in `zone` unless it has an offset.

    In the hour that comes twice when clocks go back, that is the first. In the hour that they
    skip, it is as if they had not changed yet.
    """
    return round((moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp() * 1000)


def _from_number(number: float, zone: tzinfo) -> int:
    if number >= FIRST_MILLISECONDS:
        if number < FIRST_MICROSECONDS:
            return round(number)
        return int(number // (1000 if number < FIRST_NANOSECONDS else 1000_000))
    if _FIRST_DATE <= number <= _LAST_DATE and number == int(number):
        with suppress(ValueError):
            return milliseconds_of(datetime.fromisoformat(str(int(number))), zone)
    return round(number * 1000)


def parse_zone(name: str) -> tzinfo:
    """Return the time zone with this IANA name."""
    try:
        return UTC if name.upper() == "UTC" else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InputError(
            f"`timezone=` must be a name such as Europe/London, not {name!r}"
        ) from None


def format_time(milliseconds: float) -> str:
    """Write a time as ISO 8601 in UTC."""
    moment = datetime.fromtimestamp(milliseconds / 1000, UTC)
    precision = "milliseconds" if moment.microsecond else "seconds"
    return moment.isoformat(timespec=precision).replace("+00:00", "Z")
