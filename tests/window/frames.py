"""A saved counter, taken apart and put together by the format that `saved.py` describes."""

import struct

import msgspec
from xxhash import xxh3_64_intdigest

START = 5
FRAME = struct.Struct("<IQ")


def bodies_of(counter):
    data, at, bodies = counter.to_bytes(), START, []
    while at < len(data):
        at += FRAME.size + (length := FRAME.unpack_from(data, at)[0])
        bodies.append(data[at - length : at])
    return bodies


def header_of(counter):
    return msgspec.msgpack.decode(bodies_of(counter)[0])


def with_right_checksums(bodies, version=2):
    data, checksum = b"FIMC" + bytes([version]), 0
    for body in bodies:
        checksum = xxh3_64_intdigest(body, checksum)
        data += FRAME.pack(len(body), checksum) + body
    return data
