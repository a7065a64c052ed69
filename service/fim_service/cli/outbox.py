"""Baskets waiting to be published, with what the service deduplicates them by."""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

import msgspec
import numpy as np
import pyarrow as pa

from fim_core.baskets.arrow import as_arrow, string_array, text_offsets
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.hashing import hash_items
from fim_core.baskets.provenance import NO_RULES, Rule
from fim_core.baskets.ragged import offsets_of
from fim_core.errors import InputError
from fim_core.io.finish import without_attributes
from fim_core.io.merging import stable_order
from fim_core.io.options import ReadingOptions
from fim_core.io.parts import FILE_SHIFT, Part, SpillPartitions
from fim_core.io.reader import Reader
from fim_core.io.report import FileReport
from fim_core.itemsets import export
from fim_core.limits import MAX_LABEL
from fim_core.native.arrays import Int64s
from fim_service.cli.encoding import to_messages
from fim_service.cli.output import note
from fim_service.cli.progress import progress_bar

_MEMORY_BYTES = 1 << 30
_ENCODED_AT_ONCE = 1 << 15
_NUMBER_IN_FILE = (1 << FILE_SHIFT) - 1
_MARK_BITS = (1 << 62) - 1

_RULES_OF_IDS = {"column": Rule.UNIQUE_NUMBER, "new": Rule.NEW_NUMBER}


@dataclass(frozen=True)
class Parcel:
    """Consecutive messages, each ending in a line feed."""

    lines: pa.StringArray
    places: Int64s
    """Each basket's file, shifted, plus its number among that file's."""
    file_names: Sequence[str]

    @property
    def body(self) -> bytes:
        return bytes(export.text_of(self.lines))

    def origin(self, index: int) -> str:
        place = int(self.places[index])
        return f"{self.file_names[place >> FILE_SHIFT]}, basket {(place & _NUMBER_IN_FILE) + 1:,}"


class Outbox:
    """Reads whole files, and holds their baskets on disk in the order of sending.

    So a file's hash is known before its first message, even from a pipe, and a bad line stops the
    run before anything is sent. Baskets from before `since` are left out.
    """

    def __init__(
        self,
        paths: Sequence[str],
        options: ReadingOptions,
        ids: str = "auto",
        since: int | None = None,
        rules: Rule = NO_RULES,
    ) -> None:
        self.total = self.skipped = 0
        self._ids, self._options, self._since = ids, options, since
        self._times: list[Int64s] = []
        self._waiting = SpillPartitions[Part]()
        reader = Reader(paths, options, memory=_MEMORY_BYTES)
        with progress_bar("Reading", total=None) as advance:
            in_order = reader.in_order(to_publish=True, advance=advance)
            self._names = [file.name for file in reader.report.files]
            self._digests, self._labels = reader.digests, reader.labels
            self.superseded = reader.superseded
            rules |= _RULES_OF_IDS.get(ids, NO_RULES)
            self._rules = [rules | _rules_of(file, options) for file in reader.report.files]
            self._taken = np.zeros(len(self._names), np.int64)
            for baskets, files in in_order:
                for at in range(0, len(baskets), _ENCODED_AT_ONCE):
                    rows = slice(at, at + _ENCODED_AT_ONCE)
                    self._add(baskets[rows], files[rows])
        reader.tell(note)
        self.times = np.concatenate(self._times) if self._times else None
        """In ascending order."""
        self._times.clear()
        # With no ids every run counts, so each is an import of its own.
        self.imports = [secrets.token_hex(16) if ids == "none" else it for it in self._digests]

    def _add(self, baskets: Baskets, files: Int64s) -> None:
        if self._ids in ("file", "none"):
            baskets = replace(baskets, ids=None)
        elif self._ids == "column" and (baskets.ids is None or baskets.ids.null_count):
            row = 0 if baskets.ids is None else baskets.ids.to_pylist().index(None)
            raise InputError(
                f"--ids column needs order numbers, and {self._names[files[row]]} has a basket "
                "without one: name it with --basket-column or --id-path"
            )
        # Each file's baskets are numbered in the order of sending, so the service keeps one range.
        counts = np.bincount(files, minlength=len(self._taken))
        numbers = np.empty_like(files)
        numbers[stable_order(files)] = np.arange(len(files))
        numbers += (self._taken - offsets_of(counts)[:-1])[files]
        self._taken += counts
        baskets = baskets.select("times", "ids", "segments", "values", "customers", "quantities")
        part, rows = Part(baskets, files << FILE_SHIFT | numbers), np.arange(len(baskets))
        if self._since is not None:
            if baskets.times is None:
                raise InputError("--from needs times: name them with --time-column or --time-path")
            rows = np.flatnonzero(baskets.times >= self._since)
        self._waiting.put(part := part.take_compact(rows))
        if part.baskets.times is not None:
            self._times.append(part.baskets.times)
        self.total += len(part)
        self.skipped += len(baskets) - len(part)

    def read_as_local(self, are_local: Sequence[bool]) -> None:
        """Have the stream take the times of these files for those of its own time zone."""
        for file in np.flatnonzero(are_local).tolist():
            self._rules[file] |= Rule.LOCAL_TIME

    def before(self, time: int) -> int:
        """Return how many baskets are earlier than `time`. They are the first."""
        return 0 if self.times is None else int(self.times.searchsorted(time))

    def pick(self, choices: int) -> int:
        """Return a number below `choices` that is the same in a rerun."""
        return int(self._digests[0], 16) % choices

    def parcels(self, max_bytes: int, max_baskets: int, split_at: int = 0) -> Iterator[Parcel]:
        """Yield all messages in order. One that is over `max_bytes` has a parcel to itself.

        No parcel holds baskets from both sides of number `split_at`.
        """
        for start, stop in ((0, split_at), (split_at, self.total)):
            for part in self._parts(start, stop, _ENCODED_AT_ONCE):
                baskets = replace(part.baskets, labels=self._labels)
                lines = to_messages(baskets, list(self._fields(part)))
                for rows in _parcel_rows(lines, max_bytes, max_baskets):
                    yield Parcel(lines[rows], part.places[rows], self._names)

    def _parts(self, start: int, stop: int, most: int) -> Iterator[Part]:
        if start >= stop:
            return
        for part in next(iter(self._waiting), ()):
            for at in range(max(start, 0), min(stop, len(part)), most):
                rows = slice(at, min(at + most, stop))
                yield Part(part.baskets[rows], part.places[rows])
            start, stop = start - len(part), stop - len(part)
            if stop <= 0:
                return

    def _fields(self, part: Part) -> Iterator[str | pa.StringArray]:
        baskets = part.baskets
        files, numbers = part.places >> FILE_SHIFT, part.places & _NUMBER_IN_FILE
        of_files = map(_file_fields, self.imports, self._names, self._rules)
        yield string_array(of_files).take(as_arrow(files))
        yield export.json_values(as_arrow(numbers))
        are_last = numbers + 1 == self._taken[files]
        yield string_array(["", ',"last":true']).take(as_arrow(are_last.astype(np.int8)))
        if self._ids == "auto":
            yield ',"by_mark":true'
        if baskets.times is None:
            yield from (',"mark":', export.json_values(as_arrow(hash_items(baskets) & _MARK_BITS)))
        if (goods := without_attributes(baskets, self._options)) is not baskets:
            yield from (',"attributes":', export.json_values(as_arrow(baskets.sizes - goods.sizes)))


def _rules_of(file: FileReport, options: ReadingOptions) -> Rule:
    is_in_id = (
        file.schema.customer in file.schema.keys if file.schema else options.groups_by_customer
    )
    return Rule.CUSTOMER_IN_ID if is_in_id else NO_RULES


def _file_fields(import_id: str, path: str, rules: Rule) -> str:
    name = PurePath(path).name.encode(errors="replace").decode()[:MAX_LABEL]
    ruled = f',"rules":{rules.value}' if rules else ""
    return f'{ruled},"file":"{import_id}","name":{msgspec.json.encode(name).decode()},"n":'


def _parcel_rows(lines: pa.StringArray, max_bytes: int, max_lines: int) -> Iterator[slice]:
    offsets, start = text_offsets(lines).astype(np.int64), 0
    while start < len(lines):
        fitting = int(offsets.searchsorted(offsets[start] + max_bytes, "right")) - 1
        stop = max(start + 1, min(fitting, start + max_lines))
        yield slice(start, stop)
        start = stop
