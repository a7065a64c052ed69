"""A block of the recent baskets."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.columns import COLUMN_NAMES
from fim_core.baskets.hashing import with_customer_keys
from fim_core.baskets.inverted_index import InvertedIndex
from fim_core.native.arrays import Floats, Int64s

_PARTS_OF_ONE = 1000
_UNKNOWN = np.iinfo(np.int32).min


class PackedNumbers(NamedTuple):
    """Most quantities take one byte, and most money four, as a whole number of thousandths."""

    cells: NDArray[Any]
    has_unknown: bool = False

    @classmethod
    def of(cls, numbers: Floats) -> Self:
        if np.array_equal(small := numbers.clip(0, 255).round(), numbers):
            return cls(small.astype(np.uint8))
        parts = numbers * _PARTS_OF_ONE
        whole = np.rint(parts)
        if ((np.abs(whole - parts) > 1e-6) | (np.abs(whole) >= -_UNKNOWN)).any():
            return cls(numbers)
        return cls(np.nan_to_num(whole, nan=_UNKNOWN).astype(np.int32), bool(np.isnan(whole).any()))

    def unpacked(self) -> Floats:
        if self.cells.dtype != np.int32:
            return self.cells.astype(np.float64, copy=False)
        numbers: Floats = self.cells / _PARTS_OF_ONE
        if self.has_unknown:
            numbers[self.cells == _UNKNOWN] = np.nan
        return numbers


@dataclass(frozen=True, eq=False)
class RecentBlock:
    """Baskets that never change, with times, and with codes in the dictionary of all blocks."""

    start: int
    baskets: Baskets
    """Without the `packed` columns, or those that no query reads."""
    clock_before: int | None
    """No earlier basket is later than this."""
    packed: Mapping[str, PackedNumbers]

    @classmethod
    def of(cls, start: int, baskets: Baskets, clock_before: int | None) -> Self:
        columns = {"values": baskets.values, "quantities": baskets.quantities}
        packed = {name: PackedNumbers.of(it) for name, it in columns.items() if it is not None}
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
        unpacked: dict[str, Any] = {
            name: it.unpacked() for name, it in self.packed.items() if name in columns
        }
        return replace(baskets, **unpacked) if unpacked else baskets

    @property
    def end(self) -> int:
        return self.start + len(self.baskets)

    @cached_property
    def nbytes(self) -> int:
        """With room for `inverted_index`, so that the budget holds whether or not anyone asks."""
        packed = sum(it.cells.nbytes for it in self.packed.values())
        return self.baskets.nbytes + packed + InvertedIndex.most_bytes(self.baskets)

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
