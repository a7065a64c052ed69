"""Where to look for the best rules when no threshold says which sets may give them."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

Found = TypeVar("Found")

# Rules come from so many top sets, and from ever more while too few pass.
_TOP_SETS = 1000, 8000, 64_000


class Attempt(NamedTuple):
    rules: int
    """How many passed."""
    has_more_sets: bool


def search_top_sets(
    attempt: Callable[[int], tuple[Found, Attempt]], wanted: int, is_by_count: bool
) -> tuple[Found, int | None]:
    """Return what `attempt` found in enough top sets, and their number if others may do better.

    By count, the rules of any further set rank lower. By another measure, they need not.
    """
    for sets in sorted({max(sets, wanted) for sets in _TOP_SETS}):
        found, (rules, has_more_sets) = attempt(sets)
        if not has_more_sets or (is_by_count and rules >= wanted):
            return found, None
        if rules >= wanted:
            break
    return found, sets
