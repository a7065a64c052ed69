"""An order's store, which with its number makes its key. It is the segment that is named so."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from fim_core.baskets.arrow import string_array
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.hashing import hash_texts
from fim_core.baskets.segments import Segment
from fim_core.io.aliases import named
from fim_core.native.arrays import Int64s

NO_STORE = -1


@lru_cache(maxsize=256)
def store_segments(names: tuple[str, ...]) -> list[str]:
    """Return those of these segments that name a store. A path goes by its end.

    >>> store_segments(("Country", "after.store_id", "shop.name"))
    ['after.store_id', 'shop.name']
    """

    def is_store(name: str) -> bool:
        steps = name.split(".")
        return bool(named([steps[-1], " ".join(steps[-2:])], "store"))

    return sorted(filter(is_store, names), key=str.casefold)


def store_of(segments: Mapping[str, str | None] | None) -> str:
    """Return the store of one line or order, without letter case, or nothing."""
    if segments:
        for name in store_segments(tuple(segments)):
            if value := segments[name]:
                return value.casefold()
    return ""


def stores_of(baskets: Baskets) -> Segment:
    """As `store_of`, for each basket."""
    codes, values = np.full(len(baskets), -1, np.int32), list[str]()
    for name in store_segments(tuple(baskets.segments)):
        segment = baskets.segments[name]
        codes = np.where((codes < 0) & (segment.codes >= 0), segment.codes + len(values), codes)
        values += map(str.casefold, segment.values.to_pylist())
    return Segment.from_codes(codes, values)


def plain_number(text: str) -> str:
    """A spreadsheet drops leading zeros, and pandas may add a point."""
    return text.removesuffix(".0").lstrip("0")


def hash_stores(baskets: Baskets) -> Int64s:
    """Return a hash of each basket's store, or NO_STORE."""
    if not store_segments(tuple(baskets.segments)):
        return np.full(len(baskets), NO_STORE)
    stores = stores_of(baskets)
    names = string_array(plain_number(name) for name in stores.values.to_pylist())
    return np.append(hash_texts(names), NO_STORE).take(stores.codes)
