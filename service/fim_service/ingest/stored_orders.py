"""Finds stored orders by their keys: in the rotated files, the journal and the amendments."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fim_core.baskets.provenance import is_time
from fim_core.native.arrays import Int64s
from fim_service.history.chunks import EVERYTHING, ColumnName, FileReader, read_chunks
from fim_service.history.folder import Folder
from fim_service.history.rotated import ROW_GROUP_BASKETS, read_seal, row_groups_of
from fim_service.ingest.order_keys import Keys, order_keys
from fim_service.ingest.recent_ids import IDS_KEPT
from fim_service.store.amendments import last_of_each
from fim_service.store.base import RefusedError
from fim_service.store.chunk import NO_CHUNK, Chunk
from fim_service.store.claim import Claim
from fim_service.store.history import FileIndex, RotatedFile

REACH = 38 * 3600 * 1000
"""A dropped time of day and a time zone together move an order by less than this."""
ANY_TIME = -1

_ROWS_KEPT_BYTES = 128 << 20
_OF_AN_ORDER = [column for column in EVERYTHING if column != "labels"]


class Candidates(NamedTuple):
    """Pairs of an order that is looked for, and a stored one with its key."""

    rows: Int64s
    stored: Chunk


class _KeyIndex(NamedTuple):
    keys: Keys
    marks: Int64s

    @classmethod
    def of(cls, chunks: Iterator[Chunk]) -> "_KeyIndex":
        keys, marks, before = [order_keys(NO_CHUNK, True)], [NO_CHUNK.times], 0
        for chunk in chunks:
            hashes, rows = order_keys(chunk, is_stored=True)
            keys.append(Keys(hashes, rows + before))
            marks.append(chunk.provenance.marks)
            before += len(chunk)
        return cls(Keys.concat(*keys).sorted(), np.concatenate(marks))

    def look_up(self, keys: Keys, times: Int64s) -> tuple[Int64s, Int64s]:
        rows, stored = keys.pairs_with(self.keys)
        wanted, marks = times[rows], self.marks[stored]
        is_kept = (wanted == ANY_TIME) | ~is_time(marks) | (np.abs(wanted - marks) < REACH)
        return rows[is_kept], stored[is_kept]


class _Held:
    """Chunks in memory, oldest first. Small ones are joined, so that there are few."""

    def __init__(self) -> None:
        self._parts: list[tuple[Chunk, _KeyIndex]] = []

    def add(self, chunk: Chunk) -> None:
        while self._parts and len(self._parts[-1][0]) <= len(chunk) < ROW_GROUP_BASKETS // 10:
            chunk = Chunk.concat([self._parts.pop()[0], chunk])
        chunk = chunk.with_columns(labels={})
        self._parts.append((chunk, _KeyIndex.of(iter([chunk]))))

    def find(self, keys: Keys, times: Int64s) -> Iterator[Candidates]:
        for chunk, index in self._parts:
            rows, stored = index.look_up(keys, times)
            if len(rows):
                yield Candidates(rows, chunk.take(stored))


class StoredOrders:
    """One caller at a time, and the journal must not grow meanwhile. Nothing is read unasked."""

    def __init__(self, claim: Claim, folder: Folder, index: Callable[[], FileIndex]) -> None:
        self._claim, self._folder, self._index = claim, folder, index
        self._of_files: dict[str, _KeyIndex] = {}
        self._row_groups: OrderedDict[tuple[str, int], Chunk] = OrderedDict()
        self._tail, self._tail_range = _Held(), range(0)
        self._amended = _Held()
        self._tombstones: dict[str, Int64s] = {}

    @property
    def expired_clock(self) -> int | None:
        return self._index().expired_clock

    def amend(self, versions: Chunk) -> None:
        self._amended.add(versions)

    async def find(
        self, keys: Keys, times: Int64s, end: int, unwritten: Chunk = NO_CHUNK
    ) -> Candidates:
        """Return the latest version of each stored order that has a row's key, near its time.

        `end` is the journal's, which `unwritten` will follow.
        """
        files = await self._follow_journal(end)
        return await asyncio.to_thread(self._find, files, keys, times, unwritten)

    async def tombstones(self) -> Int64s:
        """Return a row for each."""
        names = [file.name for file in self._index().files if file.tombstones]
        for name in set(names) - self._tombstones.keys():
            seal = await asyncio.to_thread(read_seal, self._folder, name)
            self._tombstones[name] = np.array(seal.tombstones, np.int64)
        return np.concatenate(
            [np.empty((0, 3), np.int64), *map(self._tombstones.__getitem__, names)]
        )

    async def _follow_journal(self, end: int) -> list[RotatedFile]:
        """Return the files that the tail follows."""
        while True:
            index = self._index()
            if self._tail_range.start != index.end:
                self._tail, self._tail_range = _Held(), range(index.end, index.end)
            if (start := self._tail_range.stop) >= end:
                return index.files
            try:
                entries = await self._claim.entries(start, min(start + ROW_GROUP_BASKETS, end))
            except RefusedError:
                if self._index().end == index.end:  # Else a rotation has trimmed them.
                    raise
                continue
            for chunk in await asyncio.to_thread(list, row_groups_of(entries)):
                await asyncio.to_thread(self._tail.add, chunk)
            self._tail_range = range(index.end, entries[-1].end)

    def _find(
        self, files: Sequence[RotatedFile], keys: Keys, times: Int64s, unwritten: Chunk
    ) -> Candidates:
        found = [
            it for file in _within_reach(files, times) for it in self._in_file(file, keys, times)
        ]
        latest = _Held()
        latest.add(unwritten)
        found += [*self._tail.find(keys, times), *latest.find(keys, times)]
        # At any time, or an earlier version could pass for the latest.
        found += self._amended.find(keys, np.full_like(times, ANY_TIME))
        rows = np.concatenate([NO_CHUNK.numbers, *(each.rows for each in found)])
        stored = Chunk.concat([each.stored for each in found])
        kept = last_of_each(np.unique(stored.numbers, return_inverse=True)[1] + (rows << 32))
        return Candidates(rows[kept], stored.take(kept))

    def _in_file(self, file: RotatedFile, keys: Keys, times: Int64s) -> Iterator[Candidates]:
        rows, stored = self._keys_of(file).look_up(keys, times)
        if not len(rows):
            return
        reader = FileReader(self._folder, file, _OF_AN_ORDER)
        groups = reader.bounds.searchsorted(stored, "right") - 1
        for group in np.unique(groups).tolist():
            its, key = groups == group, (file.name, group)
            if key not in self._row_groups:
                self._row_groups[key] = reader.read(group)
            self._row_groups.move_to_end(key)
            chunk = self._row_groups[key]
            while sum(it.baskets.nbytes for it in self._row_groups.values()) > _ROWS_KEPT_BYTES:
                self._row_groups.popitem(last=False)
            yield Candidates(rows[its], chunk.take(stored[its] - reader.bounds[group]))

    def _keys_of(self, file: RotatedFile) -> _KeyIndex:
        if file.name not in self._of_files:
            if sum(len(it.marks) for it in self._of_files.values()) > 2 * IDS_KEPT:
                self._of_files.clear()
            columns: list[ColumnName] = ["ids", "times", "segments", "provenance"]
            if file.has_untimed and file.ids < file.baskets:
                columns.append("items")
            self._of_files[file.name] = _KeyIndex.of(read_chunks(self._folder, [file], columns))
        return self._of_files[file.name]


def _within_reach(files: Sequence[RotatedFile], times: Int64s) -> list[RotatedFile]:
    """Without times on either side, the search goes as far back as ids are remembered."""
    known, found, later = times[times != ANY_TIME], [], 0
    for file in reversed(files):
        if not (file.ids or file.imports or file.has_untimed):
            continue
        is_near = len(known) and file.may_hold(known.min() - REACH, known.max() + REACH)
        if is_near or (later < IDS_KEPT and (file.has_untimed or len(known) < len(times))):
            found.append(file)
        later += file.baskets
    return found[::-1]
