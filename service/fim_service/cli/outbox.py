"""Baskets waiting to be published, and the messages that they become."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from fim_core.data.baskets import Baskets
from fim_core.data.columns import as_arrow, list_array, offsets_of, string_array, text_offsets
from fim_core.errors import InputError
from fim_core.native.arrays import Bools, Int64s
from fim_core.reading.options import ReadingOptions
from fim_core.reading.parts import FILE_SHIFT, Part, Shelves, stable_order
from fim_core.reading.reader import Reader
from fim_core.results import export
from fim_service.cli.output import note
from fim_service.cli.progress import progress_bar
from fim_service.runtime.startup import quick_start

_MEMORY_BYTES = 1 << 30
_ENCODED_AT_ONCE = 1 << 15
_NUMBER_IN_FILE = (1 << FILE_SHIFT) - 1


class Origins(NamedTuple):
    """For each basket: its file's hash, its number there, and whether it is the file's last."""

    files: pa.StringArray
    numbers: Int64s
    are_last: Bools


@dataclass(frozen=True)
class Parcel:
    """Consecutive messages, each ending in a line feed."""

    lines: pa.StringArray
    places: Int64s
    """Each basket's file, shifted, plus its number among that file's."""
    file_names: Sequence[str]

    def origin(self, index: int) -> str:
        place = int(self.places[index])
        return f"{self.file_names[place >> FILE_SHIFT]}, basket {(place & _NUMBER_IN_FILE) + 1:,}"


class Outbox:
    """Reads whole files, and holds their baskets on disk in the order of sending.

    So a file's hash is known before its first message, even from a pipe, and a bad line stops the
    run before anything is sent.
    """

    def __init__(
        self,
        paths: Sequence[str],
        options: ReadingOptions,
        ids: Literal["file", "column", "none"] = "file",
    ) -> None:
        self.with_ids, self._ids = ids != "none", ids
        self.total = 0
        self._waiting = Shelves()
        reader = Reader(paths, options, memory=_MEMORY_BYTES)
        with quick_start(), progress_bar("Reading", total=None) as advance:
            in_order = reader.in_order(to_publish=True, advance=advance)
            self._names = [account.name for account in reader.accounts]
            self._digests, self._labels = reader.digests, reader.labels
            self._taken = np.zeros(len(self._names), np.int64)
            for baskets, files in in_order:
                for at in range(0, len(baskets), _ENCODED_AT_ONCE):
                    rows = slice(at, at + _ENCODED_AT_ONCE)
                    self._add(baskets[rows], files[rows])
        reader.tell(note)

    def _add(self, baskets: Baskets, files: Int64s) -> None:
        if self._ids != "column":
            baskets = replace(baskets, ids=None)
        elif baskets.ids is None or baskets.ids.null_count:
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
        self._waiting.put(Part(baskets, files << FILE_SHIFT | numbers), 0)
        self.total += len(baskets)

    def pick(self, choices: int) -> int:
        """Return a number below `choices` that is the same in a rerun."""
        return int(self._digests[0], 16) % choices

    def parcels(self, max_bytes: int, max_baskets: int) -> Iterator[Parcel]:
        """Yield all messages in order. One that is over `max_bytes` has a parcel to itself."""
        digests = string_array(self._digests)
        for part in next(iter(self._waiting), ()):
            baskets, origins = replace(part.baskets, labels=self._labels), None
            if self._ids == "file":
                files, numbers = part.places >> FILE_SHIFT, part.places & _NUMBER_IN_FILE
                are_last = numbers + 1 == self._taken[files]
                origins = Origins(digests.take(as_arrow(files)), numbers, are_last)
            lines = to_messages(baskets, origins)
            for rows in _cut(lines, max_bytes, max_baskets):
                yield Parcel(lines[rows], part.places[rows], self._names)


def to_messages(baskets: Baskets, origins: Origins | None = None) -> pa.StringArray:
    """Return a line of JSON for each basket."""
    parts = ['{"fim":1,"items":[', _by_basket(baskets, export.json_values(baskets.names)), "]"]
    if origins is not None:
        numbers = export.json_values(as_arrow(origins.numbers))
        ends = string_array(["", ',"last":true']).take(as_arrow(origins.are_last.astype(np.int8)))
        parts += [',"file":"', origins.files, '","n":', numbers, ends]
    if baskets.times is not None:
        parts += [',"time":', export.json_values(as_arrow(baskets.times))]
    if baskets.ids is not None:
        parts += [',"id":', export.json_values(baskets.ids)]
    for at, (name, segment) in enumerate(baskets.segments.items()):
        key = msgspec.json.encode(name).decode()
        texts = pa.concat_arrays([string_array(["null"]), export.json_values(segment.values)])
        parts += [
            f",{key}:" if at else f',"segments":{{{key}:',
            texts.take(as_arrow(segment.codes + 1)),
        ]
    parts += ["}"] * bool(baskets.segments)
    if baskets.values is not None:
        numbers = export.json_values(as_arrow(baskets.values))
        parts += [',"values":[', export.join_lists(list_array(baskets.offsets, numbers)), "]"]
    if baskets.labels:
        names = baskets.names.to_pylist()
        pairs = string_array(
            msgspec.json.encode({name: baskets.labels.get(name)}).decode()[1:-1] for name in names
        )
        unlabelled = [name for name in names if name not in baskets.labels]
        labelled = replace(baskets, values=None).without(unlabelled)
        parts += [',"labels":{', _by_basket(labelled, pairs), "}"]
    return export.join(*parts, "}\n")


def _by_basket(baskets: Baskets, texts: pa.StringArray) -> pa.StringArray:
    """Join the texts of each basket's items with commas."""
    return export.join_lists(list_array(baskets.offsets, texts.take(as_arrow(baskets.codes))))


def _cut(lines: pa.StringArray, max_bytes: int, max_lines: int) -> Iterator[slice]:
    offsets, start = text_offsets(lines).astype(np.int64), 0
    while start < len(lines):
        fitting = int(offsets.searchsorted(offsets[start] + max_bytes, "right")) - 1
        stop = max(start + 1, min(fitting, start + max_lines))
        yield slice(start, stop)
        start = stop
