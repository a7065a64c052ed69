"""A message's time, as milliseconds since the epoch."""

from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

from fim_core.errors import InputError

# As seconds this is the year 5138, and as milliseconds 1973: the two do not meet in real data.
_FIRST_MILLISECONDS = 1e11
_END_OF_YEAR_9999 = 253_402_300_800_000


def parse_time(value: str | float) -> int:
    """Read ISO 8601 (UTC unless it has an offset), or epoch seconds or milliseconds."""
    try:
        if type(value) is str:
            text = value.strip()
            # Eight digits are an ISO date, and as epoch seconds would be in 1970.
            if "-" not in text and len(text) != 8 and text.replace(".", "", 1).isdigit():
                return parse_time(float(text))
            moment = datetime.fromisoformat(text)
            number = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() * 1000
        else:
            number = -1 if type(value) is bool else float(value)
            if number < _FIRST_MILLISECONDS:
                number *= 1000
        if 0 <= number < _END_OF_YEAR_9999:
            return round(number)
    except (ValueError, TypeError, OverflowError):
        pass
    raise InputError("the time is not ISO 8601, or epoch seconds or milliseconds, from 1970 on")


def parse_zone(name: str) -> tzinfo:
    """Return the time zone with this IANA name."""
    try:
        return UTC if name.upper() == "UTC" else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InputError(f"--timezone must be a name such as Europe/London, not {name!r}") from None


def format_time(milliseconds: float) -> str:
    """Write a time as ISO 8601 in UTC."""
    moment = datetime.fromtimestamp(milliseconds / 1000, UTC)
    precision = "milliseconds" if moment.microsecond else "seconds"
    return moment.isoformat(timespec=precision).replace("+00:00", "Z")
