"""Which baskets the journal already has: the latest ids, and places in the latest files."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import msgspec
import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from fim_core.baskets.arrow import as_arrow, string_array
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.provenance import Provenance
from fim_core.errors import InputError
from fim_core.io.unmatched import SharedIds
from fim_core.native.arrays import Bools
from fim_service.ingest.file_places import FilePlaces
from fim_service.ingest.recent_ids import DAMAGED, RecentIds, SavedIds
from fim_service.migrations.ids import IdDigests
from fim_service.store.records import FileRanges

_CHUNK_BYTES = 4 << 20


class _Header(msgspec.Struct):
    files: FileRanges
    checksum: int
    ids: SavedIds | None = None
    """Release 0.1.0 has only the digests, which follow the header."""


class DeduplicatorState(NamedTuple):
    files: FileRanges
    ids: SavedIds | None
    digests: bytes

    def chunks(self) -> Iterator[bytes]:
        yield msgspec.msgpack.encode(_Header(self.files, self._checksum(), self.ids))
        for at in range(0, len(self.digests), _CHUNK_BYTES):
            yield self.digests[at : at + _CHUNK_BYTES]

    @classmethod
    def from_chunks(cls, chunks: Iterator[bytes]) -> Self:
        try:
            header = msgspec.msgpack.decode(next(chunks, b""), type=_Header)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise InputError(DAMAGED) from error
        saved = cls(header.files, header.ids, b"".join(chunks))
        if saved._checksum() != header.checksum:
            raise InputError(DAMAGED)
        return saved

    def _checksum(self) -> int:
        rest = msgspec.msgpack.encode((self.files, self.ids) if self.ids else self.files)
        return xxh3_64_intdigest(self.digests, seed=xxh3_64_intdigest(rest))


class Deduplicator:
    """Tells new baskets from repeats. `digests` are the bytes of `IdDigests`."""

    def __init__(
        self, ids: RecentIds | None = None, files: FilePlaces | None = None, digests: bytes = b""
    ) -> None:
        self.ids = RecentIds() if ids is None else ids
        self.files = files or FilePlaces()
        self.shared_ids = SharedIds()
        self._digests = IdDigests(digests)

    def admit(
        self, ids: pa.StringArray | None, provenance: Provenance, dry_run: bool = False
    ) -> Bools:
        """Return which baskets are new, and remember those. Then call `ids.date`."""
        is_new, had_ids = self.files.look_up(ids, provenance)
        if ids is not None:
            by_mark = provenance.is_by_mark & ~had_ids  # It may be read in another time zone now.
            if self._digests:
                is_new &= ~self._digests.contain(ids)
            is_new = self.ids.admit(ids, provenance.marks, by_mark, is_new, dry_run)
        if len(provenance.files.values) and not dry_run:
            rows = np.flatnonzero(is_new)
            self.files.mark(None if ids is None else ids.take(as_arrow(rows)), provenance[rows])
        return is_new

    def admit_baskets(self, baskets: Baskets, provenance: Provenance) -> Bools:
        """Like `admit`, and notice an id that different baskets share."""
        is_new = self.admit(baskets.ids, provenance)
        if baskets.ids is not None and not is_new.all():
            repeats = baskets.select("ids").take(~(is_new | provenance.is_by_mark))
            self.shared_ids.add(repeats)
        return is_new

    def has_ids(self, ids: Sequence[str]) -> list[bool]:
        """Tell of each id whether a live message with it would be a repeat."""
        provenance = Provenance.of_marks(np.zeros(len(ids), np.int64))
        return list((~self.admit(string_array(ids), provenance, dry_run=True)).tolist())

    def remember_ids(self, baskets: Baskets, provenance: Provenance) -> None:
        """Restore the ids of baskets that were admitted before."""
        if baskets.ids is not None and baskets.times is not None and len(baskets):
            self.ids.admit(baskets.ids, provenance.marks, np.full(len(baskets), True))
            self.ids.date(int(baskets.times.max()))

    def saved(self) -> DeduplicatorState:
        """Return the state as it is now, but for the full blocks of `ids`."""
        if self.ids.full_blocks.start:  # They are older than ids that have been forgotten.
            self._digests = IdDigests()
        return DeduplicatorState(self.files.ranges(), self.ids.saved(), self._digests.to_bytes())


def warm_up() -> None:
    ids = RecentIds(kept=1, block_ids=1)
    ids.admit(string_array("abc"), np.zeros(3, np.int64), np.full(3, False))
    ids.load(ids.saved())
