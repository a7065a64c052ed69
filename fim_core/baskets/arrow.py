"""Arrow arrays to and from NumPy, Python and bytes."""

import unicodedata
from collections.abc import Iterable
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fim_core.native.arrays import Bools, Int32s
from fim_core.parsing.spelling import normal

PackedStrings = tuple[int, bytes | None, bytes, bytes]


# The byte that starts U+0300 in UTF-8. NFC changes no text whose characters all come before it.
_FIRST_ACCENT = 0xCC


def as_arrow(values: NDArray[Any]) -> pa.Array:
    """View numbers as an Arrow array. `pa.array` would spend 0.3 s importing pandas first."""
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def with_nulls(values: NDArray[Any], is_null: Bools) -> pa.Array:
    """Like `as_arrow`, but null where `is_null` is true."""
    array = as_arrow(values)
    validity = pa.py_buffer(np.packbits(~is_null, bitorder="little"))
    return pa.Array.from_buffers(array.type, len(array), [validity, array.buffers()[1]])


def string_array(texts: Iterable[str]) -> pa.StringArray:
    """Return `texts` as an Arrow array, again without importing pandas."""
    encoded = [text.encode(errors="surrogatepass") for text in texts]
    offsets = np.array([0, *accumulate(map(len, encoded))], np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


def as_numpy(values: pa.Array) -> NDArray[Any]:
    """View Arrow numbers without nulls as a read-only array, again without importing pandas."""
    return np.from_dlpack(values)


def text_offsets(texts: pa.StringArray) -> Int32s:
    """Return where each text starts in the array's buffer, and where the last ends."""
    return np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1, 4 * texts.offset)


def in_nfc(names: pa.StringArray) -> pa.StringArray:
    """Return the names, which are not null, as `normal` spells them: the same array if they are."""
    bounds = text_offsets(names)
    text = np.frombuffer(names.buffers()[2] or b"", np.uint8)[bounds[0] : bounds[-1]]
    if text.max(initial=0) < _FIRST_ACCENT:
        return names
    if unicodedata.is_normalized("NFC", str(text.data, "utf-8", "replace")):
        return names
    normalized = string_array(map(normal, names.to_pylist()))
    return names if normalized.equals(names) else normalized


def is_nfc(names: pa.StringArray) -> bool:
    return in_nfc(names) is names


def pack_strings(strings: pa.StringArray) -> PackedStrings:
    """Return the length and buffers of `strings`, for msgpack."""
    validity, offsets, data = pa.concat_arrays([strings]).buffers()  # A slice keeps only its part.
    nulls = validity.to_pybytes() if strings.null_count else None
    return len(strings), nulls, offsets.to_pybytes(), data.to_pybytes()


def unpack_strings(packed: PackedStrings) -> pa.StringArray:
    length, validity, offsets, data = packed
    buffers = [
        pa.py_buffer(part) if part is not None else None for part in (validity, offsets, data)
    ]
    strings = pa.Array.from_buffers(pa.string(), length, buffers)
    strings.validate(full=True)
    return strings
