"""By default, release 0.1.0 stored a published basket with neither its number nor its place.

So it is known again by its items: together with its minute, or with those of its neighbours.
"""

import numpy as np

from fim_core.baskets.hashing import hash_items
from fim_core.baskets.provenance import ANY_MARK
from fim_core.native.arrays import Bools, Int64s
from fim_service.store.chunk import Chunk

_MINUTE = 60_000
_SPREAD = 0x2545F4914F6CDD1D
# So many baskets in a row are alike in two files only if one is a copy.
_RUN = 8


def is_anonymous(chunk: Chunk) -> Bools:
    return np.asarray(~chunk.has_id & (chunk.provenance.marks == ANY_MARK))


def content_keys(chunk: Chunk) -> list[tuple[Int64s, Int64s]]:
    """Return kinds of hashes, each with the rows that they are of."""
    items, rows = hash_items(chunk.baskets), np.arange(len(chunk))
    keys = [(items + chunk.times // _MINUTE * _SPREAD, rows)]
    if len(chunk) >= _RUN:
        runs = np.zeros(len(chunk) - _RUN + 1, np.int64)
        for step in range(_RUN):
            runs = runs * _SPREAD + items[step : step + len(runs)]
        runs, firsts, counts = np.unique(runs, return_index=True, return_counts=True)
        runs, firsts = runs[counts == 1], firsts[counts == 1]
        keys += [(runs, firsts), (~runs, firsts + _RUN - 1)]
    return keys
