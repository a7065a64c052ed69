"""The stored form of `Itemsets`, as views and snapshots hold it."""

from typing import Literal

import msgspec
import numpy as np

from fim_core.baskets import ragged
from fim_core.baskets.arrow import PackedStrings, pack_strings, unpack_strings
from fim_core.baskets.names import labels_of
from fim_core.baskets.sealing import seal, unseal
from fim_core.errors import InputError
from fim_core.itemsets.counted import CountedSets
from fim_core.itemsets.index import lists_a_set_twice
from fim_core.migrations.itemsets import SetFields

_MAGIC, _VERSION = b"FIMI", 1


class _Stored(msgspec.Struct, array_like=True):
    sizes: memoryview
    codes: bytes
    names: PackedStrings
    count_type: Literal["<i8", "<f8"]
    count: memoryview
    count_max: memoryview | None
    weight: float
    max_size: int | None
    labels: dict[str, str]


_DECODER = msgspec.msgpack.Decoder(_Stored)


def encode(table: CountedSets) -> bytes:
    _, codes = ragged.gather(table.starts, table.sizes, table.codes)
    codes, names = ragged.drop_unused(codes, table.names)
    count_type: Literal["<i8", "<f8"] = "<i8" if table.count.dtype.kind == "i" else "<f8"
    exact = table.count_max is table.count
    stored = _Stored(
        table.sizes.astype("<u2").data,
        ragged.pack_codes(codes, names),
        pack_strings(names),
        count_type,
        np.ascontiguousarray(table.count, count_type).data,
        None if exact else np.ascontiguousarray(table.count_max, count_type).data,
        float(table.weight),
        None if table.max_size is None else int(table.max_size),
        labels_of(names, table.labels),
    )
    return seal(_MAGIC, _VERSION, stored)


def decode(data: bytes) -> SetFields:
    """Return the fields of the table, checked so that no kernel can be led out of bounds."""
    try:
        stored = unseal(data, _MAGIC, _VERSION, _DECODER)
        sizes = np.frombuffer(stored.sizes, "<u2").astype(np.int32)
        offsets = ragged.offsets_of(sizes)
        names = unpack_strings(stored.names)
        codes = ragged.unpack_codes(stored.codes, names, offsets)
        count = count_max = np.frombuffer(stored.count, stored.count_type).copy()
        if stored.count_max is not None:
            count_max = np.frombuffer(stored.count_max, stored.count_type).copy()
        if not len(sizes) == len(count) == len(count_max):
            raise ValueError("the counts do not fit the rest")
        numbers = np.array([stored.weight]), count, count_max
        if not all(0 <= it.min(initial=0) <= it.max(initial=0) < 2.0**63 for it in numbers):
            raise ValueError("a count or the weight is impossible")
        if not sizes.all() or (count > count_max).any():
            raise ValueError("a set is empty, or counts more than its bound")
        ragged.check_distinct(offsets, codes, names)
        if lists_a_set_twice(offsets[:-1], sizes, codes, len(names)):
            raise ValueError("a set is listed twice")
    except (ValueError, msgspec.DecodeError) as error:
        raise InputError(f"cannot load the stored itemsets: {error}") from error
    about = stored.weight, stored.max_size, stored.labels
    return SetFields(offsets[:-1], sizes, codes, names, count, count_max, *about)
