"""A revision: the rotated files written again, with the amendments in them.

Only the files that change are written, and the journal's tail is sealed into the last. They stay
hidden until the store has recorded them all in one write.
"""

import secrets
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec.structs import replace

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.provenance import sum_imports
from fim_core.native.arrays import Bools
from fim_service.history.chunks import read_chunks
from fim_service.history.folder import Folder
from fim_service.history.rotated import (
    RotatedFileBuilder,
    Seal,
    file_name,
    read_seal,
    row_groups_of,
    staged_name,
)
from fim_service.store.amendments import UNNUMBERED, NetChanges
from fim_service.store.chunk import Chunk
from fim_service.store.history import FileIndex, RotatedFile
from fim_service.store.records import Entry, FileRanges, Head


class Revision:
    """Call `rewrite`, and then `finish`. Both block."""

    def __init__(
        self,
        folder: Folder,
        head: Head,
        index: FileIndex,
        tail: Sequence[Entry],
        changes: NetChanges,
    ) -> None:
        self.removed: list[Chunk] = []
        self.replaced: list[Chunk] = []
        """The baskets that have gone, and the old versions of those that stay."""
        self._folder, self._head, self._index, self._tail = folder, head, index, tail
        self._changes, self._outdated = changes, changes.outdated
        self._token, self._number = secrets.token_hex(4), head.revision + 1
        in_files = (file.imports for file in index.files)
        self._imports = sum_imports([*in_files, *(it.imports for it in tail), changes.imports])
        self._files: list[RotatedFile] = []
        self._clock = index.expired_clock or 0
        self._last = RotatedFileBuilder(head.segments)

        versions = changes.versions
        is_placed = np.isin(versions.numbers, changes.placed)
        self._in_place, placed = versions.take(~is_placed), versions.take(is_placed)
        placed = placed.take(np.argsort(placed.times, kind="stable"))
        is_added = placed.numbers >= UNNUMBERED
        numbers = np.where(is_added, head.end + np.cumsum(is_added) - 1, placed.numbers)
        self._unplaced = Chunk(numbers, placed.baskets, placed.provenance)
        self._end = head.end + int(is_added.sum())

    def rewrite(self) -> None:
        """Write all files but the last, which also has the stream's state."""
        files = list(self._index.files)
        last = [files.pop()] if self._end == self._index.end else []
        for file in files:
            if self._is_affected(file):
                builder = RotatedFileBuilder(self._head.segments)
                self._amend(builder, read_chunks(self._folder, [file]))
                self._write(builder, read_seal(self._folder, file.name))
            else:
                self._clock = max(self._clock, self._latest_in(file))
                self._files.append(replace(file, clock=self._clock))
        self._amend(self._last, read_chunks(self._folder, last))
        self._amend(self._last, row_groups_of(self._tail))
        self._last.add(self._unplaced)

    def finish(self, published: FileRanges) -> tuple[Head, FileIndex]:
        """Return what the store must record."""
        head = replace(
            self._head,
            end=self._end,
            retracted=self._head.retracted + sum(map(len, self.removed)),
            clock=max(self._clock, self._last.latest or 0) or None,
            pending=None,
            revision=self._number,
        )
        if self._end == self._index.end:
            seal = read_seal(self._folder, self._index.files[-1].name)
        else:
            seal = Seal.new(self._index.end, head, published)
        file = replace(seal.file, journal_bytes=head.bytes_appended)
        self._write(
            self._last, Seal(file, head, published, seal.tombstones + self._changes.tombstones)
        )
        trimmed = {"journal_start": head.end, "trimmed_bytes": head.bytes_appended}
        return head, replace(self._index, files=self._files, retracted=head.retracted, **trimmed)

    def _is_affected(self, file: RotatedFile) -> bool:
        if (
            len(self._unplaced)
            and file.baskets
            and self._unplaced.times[0] < (file.latest or file.clock)
        ):
            return True
        held = file.number_range
        first, after = self._outdated.searchsorted([held.start, held.stop])
        if first == after or not file.revision:
            return bool(first < after)
        chunks = read_chunks(self._folder, [file], [])
        return any(np.isin(chunk.numbers, self._outdated).any() for chunk in chunks)

    def _latest_in(self, file: RotatedFile) -> int:
        if file.latest is not None:
            return file.latest
        chunks = read_chunks(self._folder, [file], ["times"])
        return max((int(chunk.times.max()) for chunk in chunks), default=0)

    def _amend(self, builder: RotatedFileBuilder, chunks: Iterable[Chunk]) -> None:
        for chunk in chunks:
            builder.add(self._with_placed(self._with_versions(chunk)))

    def _with_versions(self, chunk: Chunk) -> Chunk:
        is_outdated = np.isin(chunk.numbers, self._outdated)
        if not is_outdated.any():
            return chunk
        is_removed = np.isin(chunk.numbers, self._changes.removed)
        self.removed.append(_summary(chunk, is_removed))
        self.replaced.append(_summary(chunk, is_outdated & ~is_removed))
        stays = np.flatnonzero(np.isin(chunk.numbers, self._in_place.numbers))
        versions = self._in_place.take(self._in_place.numbers.searchsorted(chunk.numbers[stays]))
        rows = np.where(is_outdated, -1, np.arange(len(chunk)))
        rows[stays] = len(chunk) + np.arange(len(stays))
        return Chunk.concat([chunk, versions]).take(rows[rows >= 0])

    def _with_placed(self, chunk: Chunk) -> Chunk:
        """Put each waiting order before the first basket that is later."""
        clocks, waiting = np.maximum.accumulate(chunk.times), self._unplaced
        count = int(waiting.times.searchsorted(clocks.max(initial=0)))
        if not count:
            return chunk
        older, self._unplaced = waiting[:count], waiting[count:]
        order = np.argsort(np.append(clocks, older.times), kind="stable")
        return Chunk.concat([chunk, older]).take(order)

    def _write(self, builder: RotatedFileBuilder, seal: Seal) -> None:
        self._clock = max(self._clock, builder.latest or 0)
        name = file_name(seal.file.start, seal.file.end, self._token, self._number)
        file = replace(seal.file, name=name, revision=self._number, clock=self._clock)
        file, data = builder.finish(replace(seal, file=file), self._imports)
        self._folder.write(staged_name(name), data)
        self._files.append(file)


def _summary(chunk: Chunk, rows: Bools) -> Chunk:
    """Return those baskets without their lines, which could be most of the stream."""
    own = chunk.baskets
    baskets = Baskets.empty(len(chunk), times=own.times, ids=own.ids, segments=own.segments)
    return Chunk(chunk.numbers, baskets, chunk.provenance).take(rows)
