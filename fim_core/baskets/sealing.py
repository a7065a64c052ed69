"""The frame around stored bytes: what they are, their format's version, and a checksum."""

from typing import TypeVar

import msgspec
from xxhash import xxh3_64_digest

from fim_core.errors import InputError

_Stored = TypeVar("_Stored")
_CHECKSUM_BYTES = 8


def seal(magic: bytes, version: int, fields: object) -> bytes:
    """Return `fields` as msgpack, in the frame."""
    body = msgspec.msgpack.encode(fields)
    return b"".join((magic, bytes([version]), xxh3_64_digest(body), body))


def unseal(
    data: bytes, magic: bytes, version: int, decoder: "msgspec.msgpack.Decoder[_Stored]"
) -> _Stored:
    """Undo `seal`. Raises ValueError for all but whole data of this format, up to `version`."""
    header = len(magic) + 1
    if len(data) < header or data[: len(magic)] != magic:
        raise InputError("they are in another format")
    if not 1 <= data[header - 1] <= version:
        raise InputError(f"they have format version {data[header - 1]}, and not {version}")
    body = memoryview(data)[header + _CHECKSUM_BYTES :]
    if xxh3_64_digest(body) != data[header : header + _CHECKSUM_BYTES]:
        raise InputError("the checksum is wrong")
    return decoder.decode(body)
