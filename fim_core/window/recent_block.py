"""A block of the recent baskets."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.inverted_index import InvertedIndex
from fim_core.native.arrays import Floats, Int64s

_PARTS_OF_ONE = 1000
_UNKNOWN = np.iinfo(np.int32).min


@dataclass(frozen=True, eq=False)
class Block:
    """Baskets that never change, with times, and with codes in the dictionary of all blocks."""

    start: int
    baskets: Baskets
    """Without their values."""
    clock_before: int | None
    """No earlier basket is later than this."""
    packed_values: NDArray[Any] | None

    @classmethod
    def of(cls, start: int, baskets: Baskets, clock_before: int | None) -> Self:
        packed = None if baskets.values is None else _packed(baskets.values)
        return cls(start, replace(baskets, values=None), clock_before, packed)

    @property
    def end(self) -> int:
        return self.start + len(self.baskets)

    @cached_property
    def nbytes(self) -> int:
        """With room for `holders`, so that the budget holds whether or not anyone asks."""
        values = 0 if self.packed_values is None else self.packed_values.nbytes
        return self.baskets.nbytes + values + InvertedIndex.most_bytes(self.baskets)

    @cached_property
    def inverted_index(self) -> InvertedIndex:
        return InvertedIndex.of(self.baskets)

    def with_values(self) -> Baskets:
        if (values := self.packed_values) is not None and values.dtype == np.int32:
            values = np.where(values == _UNKNOWN, np.nan, values / _PARTS_OF_ONE)
        return replace(self.baskets, values=values)

    def clocks(self) -> Int64s:
        """Return the stream's clock after each basket."""
        assert self.baskets.times is not None
        clocks = np.maximum.accumulate(self.baskets.times)
        return clocks if self.clock_before is None else np.maximum(clocks, self.clock_before)

    @cached_property
    def clock(self) -> int:
        return int(self.clocks()[-1])


def _packed(values: Floats) -> NDArray[Any]:
    """Most money is a whole number of thousandths, which takes half the room."""
    parts = values * _PARTS_OF_ONE
    whole = np.rint(parts)
    if ((np.abs(whole - parts) > 1e-6) | (np.abs(whole) >= -_UNKNOWN)).any():
        return values.copy()
    return np.nan_to_num(whole, nan=_UNKNOWN).astype(np.int32)
