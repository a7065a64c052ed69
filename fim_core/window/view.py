"""The view: an immutable copy of the counter's highest counts, for queries to read."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import msgspec

from fim_core.data.baskets import Item, find_codes
from fim_core.data.sealing import seal, unseal
from fim_core.errors import InputError
from fim_core.results.itemsets import Itemsets
from fim_core.sets.index import find_row
from fim_core.trends.trends import Trends
from fim_core.window.bounds import Bounds, bounds_by_subsets, distinct_names

_MAGIC, _VERSION = b"FIMV", 1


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
    """The count that a set's subsets need for it to start; 0 if it is enough to be tracked."""
    memory_bytes: int


_DECODER = msgspec.msgpack.Decoder(tuple[Window, tuple[float, ...], float, Trends, bytes])


@dataclass(frozen=True, eq=False)
class View:
    """Every single item and the larger sets with the highest counts, each with its subsets."""

    itemsets: Itemsets
    window: Window
    untracked_max: tuple[float, ...]
    """For each size from 1, the most that a set can count if it is not tracked."""
    highest_left_out: float
    """The highest count of a tracked set that is not listed, or 0."""
    trends: Trends
    """What is rising and falling in the whole counter."""

    def unlisted_max(self, size: int) -> float:
        """Return the most that any set of this size outside the view can count, tracked or not."""
        if size > self.window.max_size:
            return self._oversized_max
        left_out = self.highest_left_out if size > 1 else 0.0
        return min(self.untracked_max[max(size, 1) - 1] + left_out, self.window.weight)

    @property
    def unlisted_max_by_size(self) -> dict[int, float]:
        """`unlisted_max` for each size that is counted."""
        return {size: self.unlisted_max(size) for size in range(1, self.window.max_size + 1)}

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
        fields = self.window, self.untracked_max, self.highest_left_out, self.trends
        return seal(_MAGIC, _VERSION, (*fields, self.itemsets.to_bytes()))

    @classmethod
    def from_bytes(cls, data: bytes) -> "View":
        """Undo `to_bytes`."""
        try:
            fields = unseal(data, _MAGIC, _VERSION, _DECODER)
            window, untracked, left_out, trends, table = fields
            if not 0 < len(untracked) == window.max_size:
                raise ValueError("the bounds do not fit the rest")
        except (ValueError, msgspec.DecodeError) as error:
            raise InputError(f"cannot load the stored view: {error}") from error
        return cls(Itemsets.from_bytes(table), window, untracked, left_out, trends)
