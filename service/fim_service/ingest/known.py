"""Which baskets the journal already has: the latest ids, and ranges of the latest files."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import Self

import msgspec
from xxhash import xxh3_64_intdigest, xxh3_128_digest

from fim_core.errors import InputError
from fim_core.messages.messages import Message
from fim_core.reading.shared_ids import SharedIds
from fim_service.store.records import FileRanges

IDS_KEPT = 1_000_000
_FILES_KEPT = 100_000
_DIGEST_BYTES = 16
_CHUNK_BYTES = 4 << 20
_BEYOND_ANY_FILE = 1 << 62


class _Header(msgspec.Struct):
    files: FileRanges
    checksum: int


class KnownBaskets:
    def __init__(self, ids_kept: int = IDS_KEPT, files_kept: int = _FILES_KEPT) -> None:
        self._ids_kept, self._files_kept = ids_kept, files_kept
        # Digests bound the memory whatever the ids' length; at 128 bits they do not collide.
        self._digests: set[bytes] = set()
        self._oldest_first = bytearray()
        self.files: FileRanges = {}
        self.shared_ids = SharedIds()

    def admit(self, messages: Iterable[Message], taken: FileRanges) -> list[Message]:
        """Return and remember the new messages, and add their files' ranges to `taken`."""
        new = []
        for message in messages:
            if message.file is None or self._is_new_in_file(message, taken):
                if message.id is None or self._is_new_id(message.id):
                    new.append(message)
                else:
                    self.shared_ids.add(message.id, message.items)
        return new

    def has_ids(self, ids: Iterable[str]) -> list[bool]:
        """Tell of each id whether a live message with it would be a repeat."""
        return [xxh3_128_digest(each.encode()) in self._digests for each in ids]

    def remember(self, ids: Iterable[str], files: FileRanges) -> None:
        """Take in again what `admit` once let through."""
        for basket_id in ids:
            self._is_new_id(basket_id)
        for file, ranges in files.items():
            for start, stop in ranges:
                _add_range(self._ranges_of(file), start, stop)

    def _is_new_id(self, basket_id: str) -> bool:
        digest = xxh3_128_digest(basket_id.encode())
        if digest in self._digests:
            return False
        self._digests.add(digest)
        self._oldest_first += digest
        if len(self._digests) > self._ids_kept:
            self._digests.remove(bytes(self._oldest_first[:_DIGEST_BYTES]))
            del self._oldest_first[:_DIGEST_BYTES]  # A bytearray drops its start without copying.
        return True

    def _is_new_in_file(self, message: Message, taken: FileRanges) -> bool:
        assert message.file is not None
        # Beside a file that shares its orders, a file has fewer baskets than it has alone.
        stop = _BEYOND_ANY_FILE if message.last else message.n + 1
        is_new = _add_range(self._ranges_of(message.file), message.n, stop)
        if is_new:
            _add_range(taken.setdefault(message.file, []), message.n, stop)
        return is_new

    def _ranges_of(self, file: str) -> list[tuple[int, int]]:
        if file not in self.files and len(self.files) >= self._files_kept:
            del self.files[next(iter(self.files))]
        return self.files.setdefault(file, [])

    def chunks(self) -> Iterator[bytes]:
        """Return the state as it is now; later changes do not show in the chunks."""
        digests = bytes(self._oldest_first)
        header = _Header(self.files, _checksum(self.files, digests))
        pieces = (digests[at : at + _CHUNK_BYTES] for at in range(0, len(digests), _CHUNK_BYTES))
        return iter([msgspec.msgpack.encode(header), *pieces])

    @classmethod
    def from_chunks(cls, chunks: Iterator[bytes]) -> Self:
        try:
            header = msgspec.msgpack.decode(next(chunks, b""), type=_Header)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise InputError("the saved ids are damaged") from error
        digests = b"".join(chunks)
        if _checksum(header.files, digests) != header.checksum:
            raise InputError("the saved ids are damaged")
        known = cls()
        known.files = header.files
        starts = range(0, len(digests), _DIGEST_BYTES)
        known._oldest_first = bytearray(digests)
        known._digests = {digests[at : at + _DIGEST_BYTES] for at in starts}
        return known


def _checksum(files: FileRanges, digests: bytes) -> int:
    return xxh3_64_intdigest(digests, seed=xxh3_64_intdigest(msgspec.msgpack.encode(files)))


def _add_range(ranges: list[tuple[int, int]], start: int, stop: int) -> bool:
    """Add a range to sorted, separate ones, and return whether any of it is new."""
    # A file is published in order, so nearly every call extends the last range.
    if ranges and ranges[-1][1] == start:
        ranges[-1] = (ranges[-1][0], stop)
        return True
    first = bisect_right(ranges, start - 1, key=lambda taken: taken[1])
    after = bisect_right(ranges, stop, key=lambda taken: taken[0])
    touched = ranges[first:after]
    if touched:
        start, stop = min(start, touched[0][0]), max(stop, touched[-1][1])
    ranges[first:after] = [(start, stop)]
    return touched != [(start, stop)]
