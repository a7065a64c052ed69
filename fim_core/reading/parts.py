"""Baskets on their way through the reader, and the disk that holds them when memory cannot."""

from __future__ import annotations

import pickle
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fim_core.baskets import ragged
from fim_core.baskets.arrow import pack_strings, unpack_strings
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.spool import Spool
from fim_core.messages.groups import Line
from fim_core.native.arrays import Int64s

FILE_SHIFT = 40


@dataclass(frozen=True)
class Part:
    baskets: Baskets
    places: Int64s
    """Each basket's file, shifted by FILE_SHIFT, plus its first row there."""
    times: Int64s | None = None
    """As `read_times` gives them."""
    lines: Sequence[Line] = ()
    """Under `group_by`, a file gives these in place of baskets, and `places` are theirs."""

    def __len__(self) -> int:
        return len(self.places)

    @property
    def nbytes(self) -> int:
        held = (self.baskets, self.baskets.names, self.places, self.times)
        return sum(each.nbytes for each in held if each is not None)

    def take(self, rows: NDArray[Any]) -> Part:
        """Return the baskets at these positions."""
        times = None if self.times is None else self.times.take(rows, axis=0)
        return Part(self.baskets.take(rows), self.places.take(rows), times)

    def times_or_blanks(self) -> Int64s:
        return np.full((len(self), 2), -1) if self.times is None else self.times


class Shelves:
    """Parts sorted onto numbered shelves in a temporary file."""

    def __init__(self) -> None:
        self._spool = Spool()
        self._records: defaultdict[int, list[int]] = defaultdict(list)

    def put(self, part: Part, shelf: int) -> None:
        codes, names = ragged.drop_unused(part.baskets.codes, part.baskets.names)
        ids = part.baskets.ids
        ids = ids and unpack_strings(pack_strings(ids))  # A slice alone.
        segments = {name: segment.compact() for name, segment in part.baskets.segments.items()}
        baskets = replace(
            part.baskets, codes=codes, names=names, ids=ids, labels={}, segments=segments
        )
        self._records[shelf].append(len(self._spool))
        self._spool.append(pickle.dumps(replace(part, baskets=baskets)))

    def deal(self, part: Part, shelves: NDArray[Any]) -> None:
        """Put each basket on its own shelf, keeping their order."""
        order = stable_order(shelves)
        bounds = ragged.offsets_of(np.bincount(shelves)).tolist()
        for shelf, (start, stop) in enumerate(pairwise(bounds)):
            if start < stop:
                self.put(part.take(order[start:stop]), shelf)

    def __iter__(self) -> Iterator[Iterator[Part]]:
        """Yield what is on each shelf, the lowest first."""
        for shelf in sorted(self._records):
            yield (pickle.loads(self._spool[record].data) for record in self._records[shelf])


def stable_order(numbers: NDArray[Any]) -> Int64s:
    """Like a stable argsort, and several times faster, for numbers below 2**31."""
    packed = numbers.astype(np.int64) << 32
    packed |= np.arange(len(numbers))
    packed.sort()
    packed &= 0xFFFF_FFFF
    return packed
