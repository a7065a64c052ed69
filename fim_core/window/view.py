"""The view: an immutable copy of the counter's highest counts, for queries to read."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import TypeAlias

import msgspec

from fim_core.baskets.arrow import is_nfc
from fim_core.baskets.names import find_codes
from fim_core.baskets.sealing import seal, unseal
from fim_core.change.trends import Trends
from fim_core.errors import InputError
from fim_core.itemsets import stored_itemsets
from fim_core.itemsets.index import find_row
from fim_core.itemsets.itemsets import Itemsets
from fim_core.migrations.view import bounds_from_version_1, migrate_trends, migrate_view
from fim_core.parsing.spelling import Item, item_names

_MAGIC, _VERSION = b"FIMV", 2

Bounds: TypeAlias = tuple[float, float]

# Every subset gives a bound that holds, so a large set need not try them all.
_MOST_LOOKUPS = 2_000


class Window(msgspec.Struct, frozen=True):
    """The state of the whole counter."""

    baskets: int
    weight: float
    decay: float | None
    half_life_seconds: float | None
    max_size: int
    tracked: int
    clock_ms: int | None
    """The latest time of a basket, if any had one."""
    late_baskets: int
    """Baskets that came too late to start sets."""
    cut_baskets: int
    """Baskets so long that their larger sets were not counted."""
    gate: float
    """The highest count that a set's subsets need for it to start; 0 if being tracked is enough."""
    memory_bytes: int


_DECODER = msgspec.msgpack.Decoder(tuple[Window, list[float], list[float] | float, Trends, bytes])


@dataclass(frozen=True, eq=False)
class View:
    """Every single item and the larger sets with the highest counts, each with its subsets."""

    itemsets: Itemsets
    window: Window
    unlisted_max_by_size: dict[int, float]
    """For each size up to `max_size`, the most that a set which is not listed can truly count."""
    threshold_by_size: dict[int, float]
    """Every tracked set that counts more than its size's is listed. They rise with the size."""
    trends: Trends
    """What is rising and falling in the whole counter."""

    def unlisted_max(self, size: int) -> float:
        """Return the most that any set of this size outside the view can count, tracked or not."""
        if size > self.window.max_size:
            return self._oversized_max
        return self.unlisted_max_by_size[max(size, 1)]

    @cached_property
    def _oversized_max(self) -> float:
        # Such sets are never counted, so only their subsets limit them.
        largest = self.itemsets.count_max[self.itemsets.sizes == self.window.max_size]
        return float(largest.max(initial=self.unlisted_max(self.window.max_size)))

    def bounds(self, items: Iterable[Item]) -> Bounds:
        """Return `count` and `count_max` for any set, listed or not."""
        codes = find_codes(self.itemsets.names, distinct_names(items))
        return bounds_by_subsets(codes, self._look_up, self.unlisted_max, self.window.max_size)

    def _look_up(self, codes: tuple[int, ...]) -> Bounds | None:
        row = find_row(self.itemsets.index, codes)
        if row < 0:
            return None
        return float(self.itemsets.count[row]), float(self.itemsets.count_max[row])

    def to_bytes(self) -> bytes:
        """Return a compact, versioned form."""
        by_size = [*self.unlisted_max_by_size.values()], [*self.threshold_by_size.values()]
        return seal(
            _MAGIC, _VERSION, (self.window, *by_size, self.trends, self.itemsets.to_bytes())
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> "View":
        """Undo `to_bytes`."""
        try:
            window, unlisted, threshold, trends, packed = unseal(data, _MAGIC, _VERSION, _DECODER)
            if not isinstance(threshold, list):
                unlisted, threshold = bounds_from_version_1(unlisted, threshold, window.weight)
            if not 0 < len(unlisted) == len(threshold) == window.max_size:
                raise ValueError("the bounds do not fit the rest")
        except (ValueError, msgspec.DecodeError) as error:
            raise InputError(f"cannot load the stored view: {error}") from error
        table = stored_itemsets.decode(packed)
        if not is_nfc(table.names):
            table, unlisted = migrate_view(table, unlisted)
            trends = msgspec.convert(migrate_trends(msgspec.to_builtins(trends)), Trends)
        by_size = dict(enumerate(unlisted, 1)), dict(enumerate(threshold, 1))
        return cls(Itemsets(*table), window, *by_size, trends)


def distinct_names(items: Iterable[Item] | Item) -> list[str]:
    """Return the names of a set's items, sorted."""
    names = [name for name in item_names(items) if name]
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
