"""All that a stream holds now: its rotated files, journal, amendments and open groups."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np

from fim_core.baskets.provenance import ImportRecord, Provenance, sum_imports
from fim_core.io.messages.groups import join_lines, to_baskets
from fim_core.io.segments import SegmentNames
from fim_core.limits import MAX_GROUP_LINES
from fim_core.parsing.periods import Period
from fim_service.history.chunks import ColumnName, read_chunks
from fim_service.history.folder import Folder
from fim_service.history.rotated import row_groups_of
from fim_service.runtime.outages import UnavailableError
from fim_service.store.amendments import Amendment, NetChanges, load_amendments
from fim_service.store.base import Store
from fim_service.store.chunk import NO_CHUNK, Chunk
from fim_service.store.groups import Group, load_groups
from fim_service.store.history import FileIndex
from fim_service.store.records import Entry, Head

_TRIES = 3


@dataclass(frozen=True)
class Contents:
    """The methods block."""

    folder: Folder
    head: Head
    index: FileIndex
    tail: list[bytes]
    """The journal's entries after the files."""
    amendments: list[Amendment]
    groups: list[Group]

    @classmethod
    async def load(cls, store: Store, folder: Folder) -> Self:
        # A rotation or a revision may come between the reads.
        for _ in range(_TRIES):
            index = await FileIndex.load(store) or FileIndex()
            head = await Head.load(store) or Head("")
            tail = await store.journal(index.end, head.end)
            amendments, groups = await load_amendments(store), await load_groups(store)
            if index == (await FileIndex.load(store) or FileIndex()):
                return cls(folder, head, index, tail, amendments, groups.grown)
        raise UnavailableError("The history is changing just now")

    @cached_property
    def _changes(self) -> NetChanges:
        return NetChanges.of(self.amendments)

    @property
    def size(self) -> int:
        """How many baskets and open groups there are."""
        added = self.head.pending.added if self.head.pending else 0
        kept = self.head.end - self.head.retracted - self.index.expired
        return kept + added - len(self._changes.removed) + len(self.groups)

    def imports(self) -> dict[str, ImportRecord]:
        """Return the published files that have baskets in the stream, oldest first."""
        in_files = (file.imports for file in self.index.files)
        in_tail = (Entry.from_bytes(entry).imports for entry in self.tail)
        found = sum_imports([*in_files, *in_tail, self._changes.imports])
        return {id: it for id, it in sorted(found.items(), key=lambda it: it[1].at) if it.baskets}

    def chunks(self, columns: Collection[ColumnName], period: Period) -> Iterator[Chunk]:
        """Yield the latest version of each basket that may be in the period."""
        since, until = period
        in_files = read_chunks(self.folder, self.index.files, columns, since=since, until=until)
        outdated = self._changes.outdated
        for chunk in chain(in_files, row_groups_of(map(Entry.from_bytes, self.tail))):
            yield chunk.take(~np.isin(chunk.numbers, outdated))
        yield self._changes.versions

    def open_orders(self) -> Chunk:
        """Return the baskets that the open groups would give, numbered by their places."""
        joinable = ((at, it) for at, it in enumerate(self.groups) if it.size <= MAX_GROUP_LINES)
        orders = {at: order for at, group in joinable if (order := join_lines(group.lines()))}
        if not orders:
            return NO_CHUNK
        baskets = to_baskets(list(orders.values()), SegmentNames(self.head.segments))
        marks = np.array([order.time for order in orders.values()])
        return Chunk(np.array(list(orders)), baskets, Provenance.of_marks(marks))
