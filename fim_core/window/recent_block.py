"""A block of the recent baskets."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.columns import COLUMN_NAMES
from fim_core.baskets.hashing import with_customer_keys
from fim_core.baskets.inverted_index import InvertedIndex
from fim_core.native.arrays import Floats, Int64s

_PARTS_OF_ONE = 1000
_UNKNOWN = np.iinfo(np.int32).min


@dataclass(frozen=True, eq=False)
class RecentBlock:
    """Baskets that never change, with times, and with codes in the dictionary of all blocks."""

    start: int
    baskets: Baskets
    """Without their values, or the columns that no query reads."""
    clock_before: int | None
    """No earlier basket is later than this."""
    packed_values: NDArray[Any] | None

    @classmethod
    def of(cls, start: int, baskets: Baskets, clock_before: int | None) -> Self:
        packed = None if baskets.values is None else _packed(baskets.values)
        kept = replace(with_customer_keys(baskets), values=None, quantities=None, source_lines=None)
        return cls(start, kept, clock_before, packed)

    def since(self, start: int) -> Self:
        """Return its baskets from this sequence number on."""
        if start <= self.start:
            return self
        cut = start - self.start
        return self.of(start, self.read(COLUMN_NAMES)[cut:], int(self.clocks()[cut - 1]))

    def joined(self, later: Self) -> Self:
        earlier = replace(self.read(COLUMN_NAMES), names=later.baskets.names)
        both = Baskets.concat([earlier, later.read(COLUMN_NAMES)])
        return self.of(self.start, both, self.clock_before)

    def read(self, columns: Collection[str]) -> Baskets:
        baskets = self.baskets.select(*columns)
        values = self.packed_values
        if "values" not in columns or values is None:
            return baskets
        if values.dtype == np.int32:
            values = values / _PARTS_OF_ONE
            if self._has_unknown_values:
                values[self.packed_values == _UNKNOWN] = np.nan
        return replace(baskets, values=values)

    @cached_property
    def _has_unknown_values(self) -> bool:
        return bool(np.any(self.packed_values == _UNKNOWN))

    @property
    def end(self) -> int:
        return self.start + len(self.baskets)

    @cached_property
    def nbytes(self) -> int:
        """With room for `inverted_index`, so that the budget holds whether or not anyone asks."""
        values = 0 if self.packed_values is None else self.packed_values.nbytes
        return self.baskets.nbytes + values + InvertedIndex.most_bytes(self.baskets)

    @cached_property
    def inverted_index(self) -> InvertedIndex:
        return InvertedIndex.of(self.baskets)

    @property
    def times(self) -> Int64s:
        assert self.baskets.times is not None
        return self.baskets.times

    @cached_property
    def span(self) -> tuple[int, int]:
        """The least and the greatest of its times."""
        return int(self.times.min()), int(self.times.max())

    def clocks(self) -> Int64s:
        """Return the stream's clock after each basket."""
        clocks = np.maximum.accumulate(self.times)
        return clocks if self.clock_before is None else np.maximum(clocks, self.clock_before)

    @property
    def clock(self) -> int:
        return self.span[1] if self.clock_before is None else max(self.span[1], self.clock_before)


def _packed(values: Floats) -> NDArray[Any]:
    """Most money is a whole number of thousandths, which takes half the room."""
    parts = values * _PARTS_OF_ONE
    whole = np.rint(parts)
    if ((np.abs(whole - parts) > 1e-6) | (np.abs(whole) >= -_UNKNOWN)).any():
        return values
    return np.nan_to_num(whole, nan=_UNKNOWN).astype(np.int32)
