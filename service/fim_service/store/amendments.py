"""Changes to stored baskets. They are durable at once, and wait in a list for the next revision."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from fim_core.baskets.provenance import ImportRecord, sum_imports
from fim_core.native.arrays import Int64s
from fim_service.store.base import WHOLE_LIST, Store
from fim_service.store.chunk import NO_CHUNK, Chunk
from fim_service.store.records import Entry, Record

AMENDMENTS = "amendments"
UNNUMBERED = 1 << 60
"""Older orders are numbered from here, until the revision gives them their sequence numbers."""


class Tombstone(NamedTuple):
    """Keeps an order that was taken back from being published again. It holds only hashes."""

    key: int
    store: int
    mark: int


class Amendment(Record, frozen=True):
    entry: Entry | None = None
    """New versions of orders, and older orders."""
    numbers: list[int] = []
    """Of the entry's baskets."""
    placed: list[int] = []
    """Those of the numbers that go where their time belongs, and not where they were."""
    emptied: list[int] = []
    """Those that have lost every line. Unlike the retracted, a later version brings one back."""
    retracted: list[int] = []
    tombstones: list[Tombstone] = []
    hidden_since: float | None = None
    """Snapshots that ended after this lack the retracted: release 0.2.0 passed over them."""

    def chunk(self) -> Chunk:
        if self.entry is None:
            return NO_CHUNK
        return replace(self.entry.unpack(), numbers=np.array(self.numbers, np.int64))


async def load_amendments(store: Store) -> list[Amendment]:
    return list(map(Amendment.from_bytes, await store.get_list(AMENDMENTS, 0, WHOLE_LIST)))


class NetChanges(NamedTuple):
    """What some amendments come to."""

    versions: Chunk
    """The last of each basket that stays, by number."""
    withdrawn: Chunk
    """The last version of each that does not, if it has one here."""
    placed: Int64s
    removed: Int64s
    tombstones: list[Tombstone]
    imports: dict[str, ImportRecord]

    @classmethod
    def of(cls, amendments: Sequence[Amendment]) -> Self:
        versions = Chunk.concat([each.chunk() for each in amendments])
        versions = versions.take(last_of_each(versions.numbers))
        emptied: set[int] = set()
        for each in amendments:
            emptied.difference_update(each.numbers)
            emptied.update(each.emptied)
        removed = np.array(sorted(emptied.union(*(it.retracted for it in amendments))), np.int64)
        is_removed = np.isin(versions.numbers, removed)
        return cls(
            versions.take(~is_removed),
            versions.take(is_removed),
            np.fromiter(chain.from_iterable(it.placed for it in amendments), np.int64),
            removed,
            [tombstone for it in amendments for tombstone in it.tombstones],
            sum_imports(it.entry.imports for it in amendments if it.entry),
        )

    @property
    def outdated(self) -> Int64s:
        """The numbers of the baskets that no longer are as they were stored."""
        return np.union1d(self.versions.numbers, self.removed)


def last_of_each(values: Int64s) -> Int64s:
    """Return the last place of each distinct value, in the order of the values."""
    return len(values) - 1 - np.unique(values[::-1], return_index=True)[1]
