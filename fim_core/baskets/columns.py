"""The optional columns of `Baskets`: how each is sliced, taken, joined and stored.

A new column is a field of `Baskets` and an entry at the end of `COLUMNS`.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fim_core.baskets.arrow import PackedStrings, as_arrow, pack_strings, unpack_strings
from fim_core.baskets.segments import PackedSegment, Segment, concat_segments
from fim_core.errors import InputError
from fim_core.native.arrays import Int64s


@dataclass(frozen=True)
class Column(ABC):
    """Describes a field of `Baskets`. Its methods take that field's cells."""

    name: str
    is_per_line: bool = False
    """Whether it has a number beside each item, in place of a cell for each basket."""
    is_stored: bool = True

    packed_type: ClassVar[Any]

    def absent(self) -> Any:
        """Return what the field holds in baskets that lack the column."""
        return None

    def slice(self, cells: Any, rows: slice) -> Any:
        return cells[rows]

    def take(self, cells: Any, rows: Int64s) -> Any:
        return cells.take(rows)

    def lengths(self, cells: Any) -> dict[str, int]:
        """Return the length of each of its arrays, by the name to use in an error."""
        return {self.name: len(cells)}

    def nbytes(self, cells: Any) -> int:
        return int(cells.nbytes)

    @abstractmethod
    def concat(self, parts: Sequence[Any], lengths: Sequence[int]) -> Any:
        """Join parts of these lengths, of which some may be absent."""

    @abstractmethod
    def pack(self, cells: Any) -> Any: ...

    @abstractmethod
    def unpack(self, packed: Any) -> Any:
        """Undo `pack`. Raises ValueError for damaged bytes."""


@dataclass(frozen=True)
class NumberColumn(Column):
    dtype: str = "f8"
    default: float | None = None
    """Fills in for baskets that lack the column, when they are joined with others."""

    packed_type = bytes | None

    def concat(self, parts: Sequence[Any], lengths: Sequence[int]) -> NDArray[Any]:
        if self.default is None and any(part is None for part in parts):
            raise InputError(f"baskets with {self.name} cannot be joined with baskets without")
        return np.concatenate(
            [
                np.full(length, self.default, self.dtype) if part is None else part
                for part, length in zip(parts, lengths, strict=True)
            ]
        )

    def pack(self, cells: NDArray[Any]) -> bytes:
        return cells.astype(f"<{self.dtype}", copy=False).tobytes()

    def unpack(self, packed: bytes) -> NDArray[Any]:
        return np.frombuffer(packed, f"<{self.dtype}").astype(self.dtype)


class TextColumn(Column):
    packed_type = PackedStrings | None

    def take(self, cells: pa.StringArray, rows: Int64s) -> pa.StringArray:
        return cells.take(as_arrow(rows % max(len(cells), 1)))  # Arrow takes no negative row.

    def concat(self, parts: Sequence[Any], lengths: Sequence[int]) -> pa.StringArray:
        return pa.concat_arrays(
            [
                pa.nulls(length, pa.string()) if part is None else part
                for part, length in zip(parts, lengths, strict=True)
            ]
        )

    def pack(self, cells: pa.StringArray) -> PackedStrings:
        return pack_strings(cells)

    def unpack(self, packed: PackedStrings) -> pa.StringArray:
        return unpack_strings(packed)


class SegmentsColumn(Column):
    packed_type = dict[str, PackedSegment]

    def absent(self) -> dict[str, Any]:
        return {}

    def slice(self, cells: Mapping[str, Segment], rows: slice) -> dict[str, Segment]:
        return {name: segment[rows] for name, segment in cells.items()}

    def take(self, cells: Mapping[str, Segment], rows: Int64s) -> dict[str, Segment]:
        return {name: segment[rows] for name, segment in cells.items()}

    def lengths(self, cells: Mapping[str, Segment]) -> dict[str, int]:
        return {f"values of {name!r}": len(segment) for name, segment in cells.items()}

    def nbytes(self, cells: Mapping[str, Segment]) -> int:
        return sum(segment.nbytes for segment in cells.values())

    def concat(self, parts: Sequence[Any], lengths: Sequence[int]) -> dict[str, Segment]:
        return concat_segments(parts, lengths)

    def pack(self, cells: Mapping[str, Segment]) -> dict[str, PackedSegment]:
        return {name: segment.pack() for name, segment in cells.items()}

    def unpack(self, packed: Mapping[str, PackedSegment]) -> dict[str, Segment]:
        return {name: Segment.unpack(each) for name, each in packed.items()}


# Stored bytes have the columns in this order.
COLUMNS: tuple[Column, ...] = (
    NumberColumn("times", dtype="i8"),
    TextColumn("ids"),
    SegmentsColumn("segments"),
    NumberColumn("values", is_per_line=True, default=np.nan),
    NumberColumn("weights", is_stored=False, default=1),
    TextColumn("customers"),
    NumberColumn("quantities", is_per_line=True, default=np.nan),
    TextColumn("source_lines"),
    NumberColumn("customer_keys", is_stored=False, dtype="i8", default=0),
)
COLUMN_NAMES = tuple(column.name for column in COLUMNS)
