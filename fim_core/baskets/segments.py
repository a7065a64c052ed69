"""An attribute of each whole basket, such as its country or store."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fim_core.baskets import ragged
from fim_core.baskets.arrow import (
    PackedStrings,
    as_arrow,
    as_numpy,
    pack_strings,
    string_array,
    unpack_strings,
    with_nulls,
)
from fim_core.native.arrays import Floats, Int32s
from fim_core.parsing.spelling import normal

PackedSegment = tuple[bytes, PackedStrings]


@dataclass(frozen=True, eq=False)
class Segment:
    """Basket `i` has the value `values[codes[i]]`, or none if its code is -1.

    Values are distinct, trimmed, in NFC and not empty. They are in no order; some may be unused.

    >>> Segment.of(["France", None, " France", ""]).to_list()
    ['France', None, 'France', None]
    """

    codes: Int32s
    values: pa.StringArray

    @classmethod
    def of(cls, texts: Sequence[str | None]) -> Segment:
        """Make a segment from each basket's text."""
        places = {text: place for place, text in enumerate(dict.fromkeys(texts))}
        codes = np.fromiter(map(places.__getitem__, texts), np.int32, len(texts))
        return cls.from_codes(codes, places)

    @classmethod
    def from_codes(cls, codes: Int32s, texts: Iterable[str | None]) -> Segment:
        """Make a segment from indices into raw texts. The index `len(texts)` means no value."""
        code_of = {"": -1}
        new_codes = [
            code_of.setdefault(normal((text or "").strip()), len(code_of) - 1) for text in texts
        ]
        return cls(
            np.array([*new_codes, -1], np.int32).take(codes), string_array(list(code_of)[1:])
        )

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def nbytes(self) -> int:
        return int(self.codes.nbytes + self.values.nbytes)

    def __getitem__(self, rows: slice | NDArray[Any]) -> Segment:
        return Segment(self.codes[rows], self.values)

    def grouped(self, owners: NDArray[Any], groups: int) -> Segment:
        """Return the first value in each group, given the group of each basket."""
        firsts, filled = np.full(groups, len(self)), np.flatnonzero(self.codes >= 0)
        np.minimum.at(firsts, owners.take(filled), filled)
        return Segment(np.append(self.codes, np.int32(-1)).take(firsts), self.values)

    def sums(self, weights: Floats | None = None) -> dict[str, Any]:
        """Return the number of baskets with each value that is in use, or their weight."""
        sums = np.bincount(self.codes + 1, weights, len(self.values) + 1)[1:]
        used = np.flatnonzero(sums)
        values = self.values.take(as_arrow(used)).to_pylist()
        return dict(zip(values, sums[used].tolist(), strict=True))

    def compact(self) -> Segment:
        """Return the same segment with only the values that are in use."""
        is_used = np.zeros(len(self.values) + 1, np.bool_)
        is_used[self.codes] = True
        used = np.flatnonzero(is_used[:-1])
        if len(used) == len(self.values):
            return self
        new_codes = np.full(len(is_used), -1, np.int32)
        new_codes[used] = np.arange(len(used), dtype=np.int32)
        return Segment(new_codes.take(self.codes), self.values.take(as_arrow(used)))

    def to_arrow(self) -> pa.StringArray:
        """Return each basket's value, or null."""
        return self.values.take(with_nulls(self.codes, self.codes < 0))

    def to_list(self) -> list[str | None]:
        return list(self.to_arrow().to_pylist())

    def pack(self) -> PackedSegment:
        kept = self.compact()
        stored = (kept.codes + 1).astype(_stored_type(kept.values))
        return stored.tobytes(), pack_strings(kept.values)

    @classmethod
    def unpack(cls, packed: PackedSegment) -> Segment:
        """Undo `pack`. Raises ValueError for damaged bytes."""
        values = unpack_strings(packed[1])
        stored = np.frombuffer(packed[0], _stored_type(values))
        if stored.max(initial=0) > len(values) or len(values.unique().drop_null()) < len(values):
            raise ValueError("a segment's codes do not fit its values")
        return cls(stored.astype(np.int32) - 1, values)


def concat_segments(
    parts: Sequence[Mapping[str, Segment]], lengths: Sequence[int]
) -> dict[str, Segment]:
    """Join the segments of batches of these lengths. A batch that lacks one has no values in it."""
    names = dict.fromkeys(name for part in parts for name in part)
    return {name: _concat([part.get(name) for part in parts], lengths) for name in names}


def _concat(parts: Sequence[Segment | None], lengths: Sequence[int]) -> Segment:
    starts = ragged.offsets_of(np.array(lengths)).tolist()
    # Otherwise unused values would pile up as a stream is sliced and joined.
    present = [
        (start, part.compact() if len(part.values) > len(part) else part)
        for start, part in zip(starts, parts, strict=False)
        if part is not None
    ]
    merged = pa.concat_arrays([part.values for _, part in present]).dictionary_encode()
    new_codes, codes = as_numpy(merged.indices), np.full(starts[-1], -1, np.int32)
    for start, part in present:
        its, new_codes = new_codes[: len(part.values)], new_codes[len(part.values) :]
        codes[start : start + len(part)] = np.append(its, np.int32(-1)).take(part.codes)
    return Segment(codes, merged.dictionary)


def _stored_type(values: pa.StringArray) -> np.dtype[Any]:
    return np.min_scalar_type(len(values)).newbyteorder("<")
