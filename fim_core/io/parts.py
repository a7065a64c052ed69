"""Baskets on their way through the reader, and the disk that holds them when memory cannot."""

from __future__ import annotations

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from fim_core.baskets import ragged
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.spool import Spool
from fim_core.io.dates import BLANK
from fim_core.io.merging import stable_order
from fim_core.native.arrays import Int64s

FILE_SHIFT = 40
_Held = TypeVar("_Held")


@dataclass(frozen=True)
class Part:
    baskets: Baskets
    places: Int64s
    """Each basket's file, shifted by FILE_SHIFT, plus its first row there."""
    times: Int64s | None = None
    """As `read_times` gives them."""

    def __len__(self) -> int:
        return len(self.places)

    @property
    def nbytes(self) -> int:
        held = (self.baskets, self.baskets.names, self.places, self.times)
        return sum(each.nbytes for each in held if each is not None)

    def id_at(self, row: int) -> str | None:
        return None if self.baskets.ids is None else self.baskets.ids[row].as_py()

    def take(self, rows: NDArray[Any]) -> Part:
        """Return the baskets at these positions."""
        times = None if self.times is None else self.times.take(rows, axis=0)
        return Part(self.baskets.take(rows), self.places.take(rows), times)

    @classmethod
    def concat(cls, parts: Sequence[Part]) -> Part:
        baskets = Baskets.concat([part.baskets for part in parts])
        places = np.concatenate([part.places for part in parts])
        return cls(baskets, places, joined_times([(len(part), part.times) for part in parts]))

    def take_compact(self, rows: Int64s) -> Part:
        """Like `take`, but without the names that only other baskets need, to be put on disk."""
        part = self.take(rows)
        codes, names = ragged.drop_unused(part.baskets.codes, part.baskets.names)
        segments = {name: segment.compact() for name, segment in part.baskets.segments.items()}
        baskets = replace(part.baskets, codes=codes, names=names, labels={}, segments=segments)
        return replace(part, baskets=baskets)


def joined_times(parts: Sequence[tuple[int, Int64s | None]]) -> Int64s | None:
    """Join the times of parts of these lengths, of which some may have none."""
    if all(times is None for _, times in parts):
        return None
    return np.concatenate([np.full((n, 2), BLANK) if it is None else it for n, it in parts])


class SpillPartitions(Generic[_Held]):
    """Things sorted into numbered partitions of a temporary file."""

    def __init__(self) -> None:
        self._spool = Spool()
        self._records: defaultdict[int, list[int]] = defaultdict(list)

    def __bool__(self) -> bool:
        return bool(self._records)

    def put(self, held: _Held, partition: int = 0) -> None:
        self._records[partition].append(len(self._spool))
        self._spool.append(pickle.dumps(held))

    def deal(self, take: Callable[[Int64s], _Held], partitions: NDArray[Any]) -> None:
        """Put each row in its own partition, keeping their order."""
        order = stable_order(partitions)
        bounds = ragged.offsets_of(np.bincount(partitions)).tolist()
        for partition, (start, stop) in enumerate(pairwise(bounds)):
            if start < stop:
                self.put(take(order[start:stop]), partition)

    def __iter__(self) -> Iterator[Iterator[_Held]]:
        """Yield what is in each partition, the lowest first."""
        for _, records in sorted(self._records.items()):
            yield (pickle.loads(self._spool[record].data) for record in records)
