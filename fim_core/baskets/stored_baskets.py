"""The stored form of `Baskets`, as the journal holds it."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from fim_core.baskets import ragged
from fim_core.baskets.arrow import PackedStrings, pack_strings, unpack_strings
from fim_core.baskets.columns import COLUMNS, Column
from fim_core.baskets.names import labels_of
from fim_core.baskets.sealing import seal, unseal
from fim_core.native.arrays import Int32s, Int64s

_MAGIC, _VERSION = b"FIMB", 3
_STORED = [column for column in COLUMNS if column.is_stored]
_FIELDS = [(column.name, column.packed_type, column.absent()) for column in _STORED]
# Bytes of an earlier version end sooner, and so lack the later columns.
_Stored = msgspec.defstruct(
    "_Stored",
    [
        *(("sizes", bytes), ("codes", bytes), ("names", PackedStrings)),
        *_FIELDS[:2],
        ("labels", dict[str, str], {}),
        *_FIELDS[2:],
    ],
    array_like=True,
)
_DECODER: "msgspec.msgpack.Decoder[Any]" = msgspec.msgpack.Decoder(_Stored)


def encode(
    sizes: Int64s,
    codes: Int32s,
    names: pa.StringArray,
    labels: Mapping[str, str],
    columns: list[tuple[Column, Any]],
) -> bytes:
    codes, names = ragged.drop_unused(codes, names)
    stored = _Stored(
        sizes=sizes.astype("<u2").tobytes(),
        codes=ragged.pack_codes(codes, names),
        names=pack_strings(names),
        labels=labels_of(names, labels),
        **{column.name: column.pack(cells) for column, cells in columns if column.is_stored},
    )
    return seal(_MAGIC, _VERSION, stored)


def decode(data: bytes) -> dict[str, Any]:
    """Return the fields of the baskets. Raises ValueError or DecodeError for damaged bytes."""
    stored = unseal(data, _MAGIC, _VERSION, _DECODER)
    offsets = ragged.offsets_of(np.frombuffer(stored.sizes, "<u2"))
    names = unpack_strings(stored.names)
    codes = ragged.unpack_codes(stored.codes, names, offsets)
    ragged.check_distinct(offsets, codes, names)
    fields = {"offsets": offsets, "codes": codes, "names": names, "labels": stored.labels}
    for column in _STORED:
        if (packed := getattr(stored, column.name)) is not None:
            fields[column.name] = column.unpack(packed)
    return fields
