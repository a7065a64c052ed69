"""Which baskets the journal already has: the latest ids, and places in the latest files."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from fim_core.baskets.arrow import string_array
from fim_core.baskets.baskets import Baskets
from fim_core.errors import InputError
from fim_core.io.stores import hash_stores
from fim_core.io.unmatched import SharedIds
from fim_core.native.arrays import Bools
from fim_service.ingest.file_places import FilePlaces
from fim_service.ingest.recent_ids import DAMAGED, RecentIds, SavedIds
from fim_service.migrations.ids import IdDigests
from fim_service.store.chunk import Chunk
from fim_service.store.records import FileRanges

_CHUNK_BYTES = 4 << 20


class _Header(msgspec.Struct):
    files: FileRanges
    checksum: int
    ids: SavedIds | None = None
    """Release 0.1.0 has only the digests, which follow the header."""
    has_stores: bool = False
    """Release 0.2.0 kept each id with its time instead."""


class DeduplicatorState(NamedTuple):
    files: FileRanges
    ids: SavedIds | None
    digests: bytes
    has_stores: bool = True

    def chunks(self) -> Iterator[bytes]:
        yield msgspec.msgpack.encode(
            _Header(self.files, self._checksum(), self.ids, self.has_stores)
        )
        for at in range(0, len(self.digests), _CHUNK_BYTES):
            yield self.digests[at : at + _CHUNK_BYTES]

    @classmethod
    def from_chunks(cls, chunks: Iterator[bytes]) -> Self:
        try:
            header = msgspec.msgpack.decode(next(chunks, b""), type=_Header)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise InputError(DAMAGED) from error
        saved = cls(header.files, header.ids, b"".join(chunks), header.has_stores)
        if saved._checksum() != header.checksum:
            raise InputError(DAMAGED)
        return saved

    def _checksum(self) -> int:
        rest = msgspec.msgpack.encode((self.files, self.ids) if self.ids else self.files)
        seed = xxh3_64_intdigest(rest, seed=self.has_stores)
        return xxh3_64_intdigest(self.digests, seed=seed)


class Deduplicator:
    """Tells new baskets from repeats. `digests` are the bytes of `IdDigests`."""

    def __init__(
        self, ids: RecentIds | None = None, files: FilePlaces | None = None, digests: bytes = b""
    ) -> None:
        self.ids = RecentIds() if ids is None else ids
        self.files = files or FilePlaces()
        self.shared_ids = SharedIds()
        self._digests = IdDigests(digests)

    def admit(self, chunk: Chunk) -> Bools:
        """Return which baskets are new by their ids and places, and remember those."""
        baskets, provenance = chunk.baskets, chunk.provenance
        is_new, _ = self.files.look_up(baskets.ids, provenance)
        if baskets.ids is not None:
            if self._digests:
                is_new &= ~self._digests.contain(baskets.ids)
            is_new = self.ids.admit(baskets.ids, hash_stores(baskets), is_new)
            if not is_new.all():
                self.shared_ids.add(baskets.select("ids").take(~is_new))
        if len(provenance.files.values):
            self._mark_places(chunk.take(is_new))
        return is_new

    def are_new(self, chunk: Chunk) -> Bools:
        """As `admit`, but remember nothing."""
        is_free, _ = self.files.look_up(chunk.baskets.ids, chunk.provenance)
        return is_free & ~self.has_ids(chunk.baskets)

    def has_ids(self, baskets: Baskets) -> Bools:
        """Tell of each basket whether a live message with its id and store would be a repeat."""
        if baskets.ids is None:
            return np.zeros(len(baskets), np.bool_)
        is_known = ~self.ids.admit(baskets.ids, hash_stores(baskets), dry_run=True)
        return is_known | self._digests.contain(baskets.ids) if self._digests else is_known

    def remember(self, chunk: Chunk) -> None:
        """Note baskets that count, without a test."""
        if chunk.baskets.ids is not None and len(chunk):
            self.ids.admit(chunk.baskets.ids, hash_stores(chunk.baskets))
            self.ids.date(int(chunk.times.max()))
        self._mark_places(chunk)

    def _mark_places(self, chunk: Chunk) -> None:
        self.files.mark(chunk.baskets.ids, chunk.provenance)

    def saved(self) -> DeduplicatorState:
        """Return the state as it is now, but for the full blocks of `ids`."""
        if self.ids.full_blocks.start:  # They are older than ids that have been forgotten.
            self._digests = IdDigests()
        return DeduplicatorState(self.files.ranges(), self.ids.saved(), self._digests.to_bytes())


def warm_up() -> None:
    ids = RecentIds(kept=1, block_ids=1)
    ids.admit(string_array("abc"), np.zeros(3, np.int64))
    ids.load(ids.saved())
