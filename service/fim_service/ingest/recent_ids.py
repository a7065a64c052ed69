"""The latest ten million ids, as hashes: 16 bytes each in a ring, and 7 in an index over it.

The ring is filled, saved and forgotten a block at a time, so a checkpoint writes only what is new.
"""

import msgspec
import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from fim_core.baskets.hashing import hash_texts
from fim_core.errors import InputError
from fim_core.io.cells import mask
from fim_core.io.stores import NO_STORE
from fim_core.native.arrays import Bools, Int64s, writable
from fim_service.ingest import id_kernels

IDS_KEPT = 10_000_000
BLOCK_IDS = 1 << 16
_MOST_LOAD = 0.625
DAMAGED = "the saved ids are damaged"


class SavedIds(msgspec.Struct):
    """All but the full blocks, which are stored each by itself."""

    first_block: int
    checksums: list[int]
    latest: dict[int, int]
    forgotten_until: int | None
    last_block: bytes

    @property
    def blocks(self) -> range:
        return range(self.first_block, self.first_block + len(self.checksums))


class RecentIds:
    """A row is a repeat if its id is known, unless both have a store and those differ.

    >>> ids, stores = pa.array(["7", "7", "7", None]), np.array([1, 1, 2, 2])
    >>> RecentIds().admit(ids, stores).tolist()
    [True, False, True, True]
    """

    def __init__(self, kept: int = IDS_KEPT, block_ids: int = BLOCK_IDS) -> None:
        self.forgotten_until: int | None = None
        """No basket whose id has been forgotten is later than this."""
        self._block_ids, self._blocks = block_ids, -(-kept // block_ids) + 1
        # Only the pages that have been written take memory.
        self._ring = np.empty(2 * self._blocks * block_ids, np.int64)
        self._table = np.zeros(16, np.uint32)
        self._first_block = self._end = self._dated_end = 0
        self._latest: dict[int, int] = {}
        self._checksums: dict[int, int] = {}

    def __len__(self) -> int:
        return self._end - self._first_block * self._block_ids

    @property
    def full_blocks(self) -> range:
        return range(self._first_block, self._end // self._block_ids)

    def admit(
        self, ids: pa.StringArray, stores: Int64s, among: Bools | None = None, dry_run: bool = False
    ) -> Bools:
        """Return which rows, of those `among`, are new or have no id, and remember the new."""
        among = np.full(len(ids), True) if among is None else among
        has_id = mask(ids.is_valid()) if ids.null_count else np.True_
        is_new = among & has_id
        self._admit(hash_texts(ids), writable(stores, np.int64), is_new, dry_run)
        return is_new | (among & ~has_id)

    def take_over(self, other: "RecentIds") -> None:
        """Remember those of the other's ids that are not known, for any store."""
        for block in range(other._first_block, other.full_blocks.stop + 1):
            hashes = other._entries(block)[::2].copy()
            self._admit(hashes, np.full(len(hashes), NO_STORE), np.full(len(hashes), True))
            self.date(other._latest.get(block, 0))

    def _admit(self, hashes: Int64s, stores: Int64s, is_new: Bools, dry_run: bool = False) -> None:
        start, room = 0, -1 if dry_run else self._room()
        while True:
            rest = hashes[start:], stores[start:], is_new[start:]
            place = self._end % (self._blocks * self._block_ids)
            done, added = id_kernels.admit(self._ring, self._table, *rest, place, room)
            start, self._end = start + done, self._end + added
            if start == len(hashes):
                return
            room = self._make_room()

    def date(self, latest: int) -> None:
        """Note the latest time of the baskets that were admitted since the last call."""
        if self._dated_end < self._end:
            first, last = self._dated_end // self._block_ids, (self._end - 1) // self._block_ids
            for block in range(first, last + 1):
                self._latest[block] = max(self._latest.get(block, 0), latest)
            self._dated_end = self._end
            while (oldest := next(iter(self._latest))) < self._first_block:
                self.forgotten_until = max(self.forgotten_until or 0, self._latest.pop(oldest))

    def _room(self) -> int:
        """Return how many ids fit before a block is begun or the index is full."""
        return min(-self._end % self._block_ids, int(_MOST_LOAD * len(self._table)) - len(self))

    def _make_room(self) -> int:
        if len(self.full_blocks) == self._blocks:
            id_kernels.forget(self._ring, self._table, *self._places(self._first_block))
            self._checksums.pop(self._first_block, None)
            self._first_block += 1
        if len(self) >= int(_MOST_LOAD * len(self._table)):
            self._reindex()
        in_block = self._block_ids - self._end % self._block_ids
        return min(in_block, int(_MOST_LOAD * len(self._table)) - len(self))

    def _reindex(self) -> None:
        del self._table  # The old and the new one need not be in memory together.
        self._table = np.zeros(
            1 << max(4, int((len(self) + 1) / _MOST_LOAD).bit_length()), np.uint32
        )
        for block in range(self._first_block, self.full_blocks.stop + 1):
            id_kernels.refile(self._ring, self._table, *self._places(block))

    def _places(self, block: int) -> tuple[int, int]:
        start = block % self._blocks * self._block_ids
        return start, start + min(self._block_ids, self._end - block * self._block_ids)

    def _entries(self, block: int) -> Int64s:
        start, stop = self._places(block)
        return self._ring[2 * start : 2 * stop]

    def block(self, number: int) -> bytes:
        return self._entries(number).astype("<i8", copy=False).tobytes()

    def saved(self) -> SavedIds:
        blocks = self.full_blocks
        for block in blocks:
            if block not in self._checksums:
                self._checksums[block] = xxh3_64_intdigest(self.block(block))
        checksums, last = [self._checksums[block] for block in blocks], self.block(blocks.stop)
        return SavedIds(blocks.start, checksums, dict(self._latest), self.forgotten_until, last)

    def load_block(self, saved: SavedIds, number: int, data: bytes | None) -> None:
        """Take in one of `saved.blocks`. `load` must follow the last."""
        self._checksums[number] = saved.checksums[number - saved.first_block]
        if data is None or xxh3_64_intdigest(data) != self._checksums[number]:
            raise InputError(DAMAGED)
        self._put(number, data)

    def load(self, saved: SavedIds) -> None:
        self._put(saved.blocks.stop, saved.last_block)
        self._first_block, self._dated_end = saved.first_block, self._end
        self._latest, self.forgotten_until = dict(saved.latest), saved.forgotten_until
        self._reindex()

    def _put(self, block: int, data: bytes) -> None:
        entries = np.frombuffer(data, "<i8")
        self._end = block * self._block_ids + len(entries) // 2
        self._entries(block)[:] = entries
