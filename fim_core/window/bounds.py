"""What is known of a set that is not listed."""

from collections.abc import Callable, Iterable
from itertools import combinations
from typing import TypeAlias

from fim_core.errors import InputError
from fim_core.parsing.spelling import Item, item_name

Bounds: TypeAlias = tuple[float, float]

# Every subset gives a bound that holds, so a large set need not try them all.
_MOST_LOOKUPS = 2_000


def distinct_names(items: Iterable[Item] | Item) -> list[str]:
    """Return the names of a set's items, sorted."""
    names = sorted(set(map(item_name, [items] if isinstance(items, str | int) else items)) - {""})
    if not names:
        raise InputError("an itemset needs at least one item")
    return names


def bounds_by_subsets(
    codes: list[int],
    look_up: Callable[[tuple[int, ...]], Bounds | None],
    unlisted_max: Callable[[int], float],
    max_size: int,
) -> Bounds:
    """Return the bounds of a listed set, or else 0 and the lowest bound among its subsets.

    A code of -1 is an item that is not listed.
    """
    if -1 in codes:
        return 0.0, unlisted_max(1)
    if len(codes) <= max_size and (listed := look_up(tuple(codes))):
        return listed
    lowest, lookups = unlisted_max(len(codes)), 0
    for size in range(1, min(len(codes) - 1, max_size) + 1):
        for subset in combinations(codes, size):
            listed = look_up(subset)
            lowest = min(lowest, listed[1] if listed else unlisted_max(size))
            if (lookups := lookups + 1) > _MOST_LOOKUPS:
                return 0.0, lowest
    return 0.0, lowest
