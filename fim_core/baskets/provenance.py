"""Where each basket came from, for deduplication and retraction."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntFlag
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from fim_core.baskets.arrow import string_array
from fim_core.baskets.segments import PackedSegment, Segment, concat_segments
from fim_core.native.arrays import Bools, Int64s

_NO_TEXTS = string_array([])
_YEAR_2100 = 4_102_444_800_000
ANY_MARK = -1
"""Release 0.1.0 stored no marks, and took an id to be unique."""


class Rule(IntFlag):
    """What a publisher says of an order. Messages in topics have these numbers."""

    KEEP_STORED = 1
    ALLOW_RETRACTED = 2
    ALLOW_LATE = 4
    LOCAL_TIME = 8
    """Its time is what the stream's clocks showed, and not yet UTC."""
    CUSTOMER_IN_ID = 16
    UNIQUE_NUMBER = 32
    """Any stored order with its store and number is the same order."""
    NEW_NUMBER = 64
    """No order of another file is the same order."""
    BY_EVIDENCE = 128
    """Times and items tell whether a stored order is the same order."""

    MATCHED = UNIQUE_NUMBER | NEW_NUMBER | BY_EVIDENCE


NO_RULES = Rule(0)


def is_time(marks: Int64s) -> Bools:
    """Tell which marks are times. A hash is larger, but for one in a million."""
    return (marks >= 0) & (marks < _YEAR_2100)


class ImportRecord(msgspec.Struct, frozen=True, array_like=True):
    """A published file, and how many baskets of it some part of the stream holds."""

    name: str | None
    at: float
    baskets: int


def sum_imports(parts: Iterable[Mapping[str, ImportRecord]]) -> dict[str, ImportRecord]:
    """Add up parts of a stream, oldest first. An import keeps its first name and time."""
    total: dict[str, ImportRecord] = {}
    for part in parts:
        for file, it in part.items():
            first = total.get(file)
            total[file] = (
                ImportRecord(first.name, first.at, first.baskets + it.baskets) if first else it
            )
    return total


class PackedProvenance(msgspec.Struct, frozen=True, array_like=True):
    marks: bytes | None
    """None if they are the baskets' times."""
    files: PackedSegment | None
    places: bytes | None


@dataclass(frozen=True, eq=False)
class Provenance:
    """Columns beside a batch of baskets."""

    marks: Int64s
    """The time that was sent. A published order without one has a hash of its items."""
    files: Segment
    """The hash of the published file, which is the import's id."""
    places: Int64s
    """Twice the basket's number in that file, plus 1 for the file's last."""
    names: Mapping[str, str] = field(default_factory=dict)
    """The files' names. They are stored with the imports."""
    rules: Int64s | None = None
    """Each basket's `Rule` flags. They are not stored."""

    @classmethod
    def of_marks(cls, marks: Int64s) -> Provenance:
        no_files = Segment(np.full(len(marks), -1, np.int32), _NO_TEXTS)
        return cls(marks, no_files, np.zeros_like(marks))

    @classmethod
    def concat(cls, parts: Sequence[Provenance]) -> Provenance:
        if len(parts) == 1:
            return parts[0]
        names = {file: name for it in parts for file, name in it.names.items()}
        files = concat_segments([{"": it.files} for it in parts], [len(it.marks) for it in parts])
        marks, places = [it.marks for it in parts], [it.places for it in parts]
        rules = np.concatenate([it._rules for it in parts])
        return cls(np.concatenate(marks), files[""], np.concatenate(places), names, rules)

    @property
    def _rules(self) -> Int64s:
        return np.zeros(len(self.marks), np.int64) if self.rules is None else self.rules

    def has(self, rule: Rule) -> Bools:
        return self._rules & int(rule) > 0

    @property
    def is_timed(self) -> Bools:
        return is_time(self.marks)

    def __getitem__(self, rows: slice | NDArray[Any]) -> Provenance:
        columns = self.marks[rows], self.files[rows], self.places[rows]
        return Provenance(*columns, self.names, self._rules[rows])

    def baskets_by_file(self) -> dict[str, int]:
        counts = np.bincount(self.files.codes + 1)[1:].tolist()
        return {
            file: n for file, n in zip(self.files.values.to_pylist(), counts, strict=False) if n
        }

    def imports(self, at: float) -> dict[str, ImportRecord]:
        counts = self.baskets_by_file().items()
        return {file: ImportRecord(self.names.get(file), at, count) for file, count in counts}

    def pack(self, times: Int64s) -> PackedProvenance:
        marks = None if np.array_equal(self.marks, times) else self.marks.astype("<i8").tobytes()
        if not len(self.files.values):
            return PackedProvenance(marks, None, None)
        return PackedProvenance(marks, self.files.pack(), self.places.astype("<i8").tobytes())

    @classmethod
    def unpack(cls, packed: PackedProvenance | None, times: Int64s) -> Provenance:
        if packed is None:
            return cls.of_marks(np.full(len(times), ANY_MARK))
        marks = times if packed.marks is None else np.frombuffer(packed.marks, "<i8")
        if packed.files is None or packed.places is None:
            return cls.of_marks(marks)
        return cls(marks, Segment.unpack(packed.files), np.frombuffer(packed.places, "<i8"))
