"""What a segment may be called."""

from collections.abc import Iterable

from fim_core.errors import InputError
from fim_core.limits import MAX_SEGMENT_NAME, MAX_SEGMENTS

# A segment is a column of the rotated files, beside these.
ORIGIN_COLUMNS = ("id_mark", "import_id", "import_place")
DETAIL_COLUMNS = ("basket_customer", "source_lines", "line_quantities", "line_values")
BASKET_COLUMNS = ("seq", "time", "id", "items", *ORIGIN_COLUMNS, *DETAIL_COLUMNS)
# `where` could not name a segment that had one of these.
_OPERATORS = frozenset("=!<>")


def why_unfit(name: str) -> str | None:
    """Say why a segment cannot have this name, if it cannot."""
    if not 0 < len(name) <= MAX_SEGMENT_NAME:
        return f"a name has 1 to {MAX_SEGMENT_NAME} characters"
    if not name.isprintable() or name != name.strip() or _OPERATORS & set(name):
        return "a name has no =, !, <, > or control character, and no space at its ends"
    if name.partition(".")[0].casefold() in BASKET_COLUMNS:
        return f"the names {', '.join(BASKET_COLUMNS)} are taken"
    return None


def check_names(names: Iterable[str], advice: str | None = None) -> None:
    """Refuse the segments of one basket or file, unless they can all be kept."""
    seen: set[str] = set()
    for name in names:
        if why := why_unfit(name) or ("two have that name" if name.casefold() in seen else None):
            raise InputError(f"a segment cannot be called {name[:80]!r}: {why}", advice)
        seen.add(name.casefold())
        if len(seen) > MAX_SEGMENTS:
            raise InputError(f"there are too many segments; the limit is {MAX_SEGMENTS}")
