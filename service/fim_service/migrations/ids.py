"""The ids in a checkpoint of 0.1.0: 128-bit digests, oldest first, with no marks.

Ids are now hashed another way, so they are read again from the rotated files. Only those of expired
files have to be kept as digests.
"""

import numpy as np
import pyarrow as pa
from xxhash import xxh3_128_digest

from fim_core.native.arrays import Bools
from fim_service.store.history import FileIndex

_DIGEST_BYTES = 16
_DIGESTS_KEPT = 1_000_000


class IdDigests:
    def __init__(self, data: bytes = b"") -> None:
        self._sorted = np.sort(np.frombuffer(data, f"S{_DIGEST_BYTES}"))

    def __len__(self) -> int:
        return len(self._sorted)

    def to_bytes(self) -> bytes:
        return self._sorted.tobytes()

    def contain(self, ids: pa.StringArray) -> Bools:
        digests = (xxh3_128_digest((it or "").encode()) for it in ids.to_pylist())
        wanted = np.frombuffer(b"".join(digests), self._sorted.dtype)
        found = self._sorted.take(self._sorted.searchsorted(wanted), mode="clip")
        return np.asarray(found == wanted)


def digests_of_expired_files(digests: bytes, seen_end: int, index: FileIndex) -> bytes:
    """Return those of a checkpoint's digests, which end at `seen_end`, that no file has."""
    if not digests or not index.start:
        return b""
    in_files = sum(file.ids for file in index.files if file.end <= seen_end)
    return digests[: max(0, len(digests) - _DIGEST_BYTES * in_files)]


def has_every_id(digests: bytes) -> bool:
    """Tell whether the checkpoint was taken before 0.1.0 had to forget any id."""
    return len(digests) < _DIGEST_BYTES * _DIGESTS_KEPT
