"""64-bit hashes of columns. Streams store them, so they must never change."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from fim_core.baskets.arrow import as_numpy
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.dictionary import buffers_of
from fim_core.native.arrays import Bytes, Int32s, Int64s
from fim_core.native.intrinsics import inlined, int64, lean_kernel, load_word
from fim_core.native.pointers import pointer

# The constants of the SplitMix64 generator. Unsigned, since LLVM assumes no signed overflow.
_STEP = np.uint64(0x9E3779B97F4A7C15)
_FIRST = np.uint64(0xBF58476D1CE4E5B9)
_SECOND = np.uint64(0x94D049BB133111EB)


def hash_texts(texts: pa.StringArray) -> Int64s:
    """Return a hash of each text. That of a null means nothing."""
    hashes, (bounds, text) = np.empty(len(texts), np.int64), buffers_of(texts)
    _hash_texts(text, bounds, hashes)
    return hashes


def hash_items(baskets: Baskets) -> Int64s:
    """Return a hash of each basket's items, in whatever order they are."""
    sums = np.zeros(len(baskets.codes) + 1, np.int64)
    np.cumsum(hash_texts(baskets.names).take(baskets.codes), out=sums[1:])
    return np.diff(sums.take(baskets.offsets))


def customer_key(customer: str) -> int:
    text, key = customer.encode(errors="surrogatepass"), np.empty(1, np.int64)
    bounds = np.array([0, len(text)], np.int32)
    bounds.flags.writeable = False  # As those of an Arrow array are.
    _hash_texts(np.frombuffer(text, np.uint8), bounds, key)
    return int(key[0])


def with_customer_keys(baskets: Baskets) -> Baskets:
    """Replace `customers` by `customer_keys`."""
    if baskets.customers is None:
        return baskets
    is_known = as_numpy(baskets.customers.is_valid().cast(pa.int8()))
    return replace(baskets, customers=None, customer_keys=hash_texts(baskets.customers) * is_known)


@inlined
def mix(value: int) -> int:
    """Spread each bit over all 64. No two values give the same result."""
    bits = np.uint64(value) + _STEP
    bits = (bits ^ bits >> np.uint64(30)) * _FIRST
    bits = (bits ^ bits >> np.uint64(27)) * _SECOND
    return int64(bits ^ bits >> np.uint64(31))


@lean_kernel
def _hash_texts(data: Bytes, bounds: Int32s, hashes: Int64s) -> None:
    text = pointer(data)
    for row in range(len(hashes)):
        start, stop = int64(bounds[row]), int64(bounds[row + 1])
        state, rest = mix(stop - start), 0
        while start + 8 <= stop:
            state = mix(state ^ load_word(text, start))
            start += 8
        for at in range(stop - 1, start - 1, -1):
            rest = rest << 8 | text[at]
        hashes[row] = mix(state ^ rest)
