"""Any period of a stream, from the rotated files and the journal's tail."""

import asyncio
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.columns import COLUMN_NAMES
from fim_core.baskets.source import BasketSource
from fim_core.parsing.periods import Period
from fim_core.query.dataset import WindowDataset
from fim_core.window.recent import RecentSnapshot
from fim_service.history.chunks import TO_COUNT, ColumnName, read_chunks
from fim_service.history.folder import Folder
from fim_service.runtime.outages import UnavailableError
from fim_service.store.base import Store
from fim_service.store.history import FileIndex, RotatedFile
from fim_service.store.records import Entry

_TRIES = 3
_ENTRIES_A_CHUNK = 1000


@dataclass(frozen=True)
class StoredBaskets(BasketSource):
    """A source for the miners, whose parts can be read on any machine that has the history."""

    location: str
    files: Sequence[RotatedFile]
    tail: Sequence[bytes | Baskets]
    """What follows the files: journal entries, or the same baskets from memory."""
    end: int
    ignore: Sequence[str]
    period: Period = field(default_factory=Period)
    columns: tuple[ColumnName, ...] = TO_COUNT
    threads: int = 1
    span: tuple[int, int] | None = None
    """The times of the first and the last of all baskets, in the period or not."""
    mined: tuple[int, int] = (0, 0)
    """The baskets that are before both this number and this time are left out."""

    @property
    def nbytes(self) -> int:
        """An estimate, for which each file's baskets are spread evenly over its time."""
        held = sum(len(it) if isinstance(it, bytes) else it.nbytes for it in self.tail)
        for file in self.files:
            share = 1.0
            if file.earliest is not None and file.latest and file.latest > file.earliest:
                since, until = self.period.since or 0, self.period.until or file.latest
                overlap = min(until, file.latest) - max(since, file.earliest)
                share = max(overlap, 0) / (file.latest - file.earliest)
            held += int(share * file.journal_bytes * file.baskets / file.end)
        return held

    def chunks(self, chunk_bytes: int) -> Iterator[Baskets]:
        yield from self._in_files()
        for at in range(0, len(self.tail), _ENTRIES_A_CHUNK):
            parts = map(decoded, self.tail[at : at + _ENTRIES_A_CHUNK])
            yield Baskets.concat(list(parts)).without(self.ignore)

    def backwards(self) -> Iterator[Baskets]:
        for part in reversed(self.tail):
            yield decoded(part).without(self.ignore)
        yield from replace(self, threads=1)._in_files(reverse=True)

    def _in_files(self, reverse: bool = False) -> Iterator[Baskets]:
        (since, until), (mined_end, span_start) = self.period, self.mined
        files = [file for file in self.files if file.start < self.end]
        read = partial(read_chunks, since=since, until=until, threads=self.threads, reverse=reverse)
        for chunk in read(Folder(self.location), files, self.columns):
            is_wanted = chunk.numbers < self.end
            if mined_end:
                is_wanted &= (chunk.numbers >= mined_end) | (chunk.times >= span_start)
            baskets = chunk.baskets if is_wanted.all() else chunk.baskets.take(is_wanted)
            yield baskets.without(self.ignore)

    def split(self, parts: int) -> list["StoredBaskets"]:
        in_files = [replace(self, files=[file], tail=(), threads=1) for file in self.files]
        return [*in_files, replace(self, files=())] if self.tail else in_files


def span_of(files: Sequence[RotatedFile], clock: int | None) -> tuple[int, int] | None:
    """Return the times of the first and the last basket, if the files' records have them."""
    earliest = [file.earliest for file in files if file.baskets]
    if not earliest or None in earliest or clock is None:
        return None
    return min(filter(None, earliest), default=0), clock


def decoded(part: bytes | Baskets) -> Baskets:
    return Baskets.from_bytes(Entry.from_bytes(part).baskets) if isinstance(part, bytes) else part


@dataclass(frozen=True)
class StoredHistory:
    baskets: StoredBaskets
    index: FileIndex

    def of_period(self, period: Period, columns: Collection[Any]) -> StoredBaskets:
        files = [file for file in self.baskets.files if file.may_hold(*period)]
        return replace(self.baskets, files=files, period=period, columns=(*TO_COUNT, *columns))

    def why_gone(self, period: Period) -> str | None:
        return self.index.why_gone(period.since)


async def load_history(
    store: Store, folder: Folder, dataset: WindowDataset, columns: Collection[str]
) -> StoredHistory:
    """Return all baskets up to the dataset's view. The latest come from memory if that will do."""
    window = dataset.view.window
    end = window.baskets + dataset.retracted
    recent = None if set(columns) & set(dataset.only_in_history) else dataset.recent
    index, tail = await _read_tail(store, end, recent, dataset.retracted)
    span = span_of(index.files, window.clock_ms)
    about = end, tuple(dataset.ignored)
    threads = dataset.limits.threads or 1
    stored = StoredBaskets(
        folder.location, index.files, tail, *about, threads=threads + 1, span=span
    )
    return StoredHistory(stored, index)


async def _read_tail(
    store: Store, end: int, recent: RecentSnapshot | None, retracted: int
) -> tuple[FileIndex, Sequence[bytes | Baskets]]:
    # A rotation may trim the journal between the two reads.
    for _ in range(_TRIES):
        index = await FileIndex.load(store) or FileIndex()
        if index.end >= end:
            return index, []
        if recent and retracted == index.retracted and recent.start <= index.counted:
            return index, [await asyncio.to_thread(recent.since, index.counted, COLUMN_NAMES)]
        entries = await store.journal(index.end, end)
        if entries and Entry.from_bytes(entries[0]).start == index.end:
            return index, entries
    raise UnavailableError("The journal does not hold the baskets that the view has counted")
