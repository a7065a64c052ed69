"""Baskets that can be read several times, a chunk at a time."""

from __future__ import annotations

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Protocol, runtime_checkable

import numpy as np

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.spool import Spool
from fim_core.native.arrays import Bools

_CHUNK_BYTES = 1 << 24


class BasketSource(ABC):
    """What miners and queries read. A chunk has `weights` unless each of its baskets weighs 1.

    A source may also have `nbytes`, its size in the unit of `chunk_bytes`, and `span`, the least
    and the greatest time of a larger whole that it is a period of.
    """

    @abstractmethod
    def chunks(self, chunk_bytes: int) -> Iterator[Baskets]:
        """Yield all baskets, the same on every call, in chunks of about this size."""

    def __iter__(self) -> Iterator[Baskets]:
        return self.chunks(_CHUNK_BYTES)

    def backwards(self) -> Iterator[Baskets]:
        """Yield the chunks from the last to the first."""
        return reversed(list(self))

    def whole(self) -> Baskets:
        return Baskets.concat(list(self.chunks(sys.maxsize)))

    def total_weight(self) -> float:
        return sum(chunk.weight for chunk in self)

    def map(self, change: Callable[[Baskets], Baskets]) -> BasketSource:
        """Return the source that changes each chunk so, whenever it is read."""
        return GeneratedSource(lambda chunk_bytes: map(change, self.chunks(chunk_bytes)))

    def take(self, is_wanted: Bools) -> BasketSource:
        """Return the baskets for which this mask over all of them is true."""

        def generate(chunk_bytes: int) -> Iterator[Baskets]:
            start = 0
            for chunk in self.chunks(chunk_bytes):
                yield chunk.take(is_wanted[start : start + len(chunk)])
                start += len(chunk)

        return GeneratedSource(generate)


@runtime_checkable
class Splittable(Protocol):
    """A source whose parts can be sent to other machines, and read there."""

    def split(self, parts: int) -> Sequence[BasketSource]:
        """Return about this many picklable sources that hold each basket once between them."""


@dataclass(frozen=True)
class GeneratedSource(BasketSource):
    generate: Callable[[int], Iterator[Baskets]]

    def chunks(self, chunk_bytes: int) -> Iterator[Baskets]:
        return self.generate(chunk_bytes)


class MemorySource(BasketSource):
    """Batches of baskets that are in memory already."""

    def __init__(self, *batches: Baskets) -> None:
        self._batches = batches

    @cached_property
    def baskets(self) -> Baskets:
        return Baskets.concat(self._batches)

    @property
    def nbytes(self) -> int:
        return sum(batch.codes.nbytes for batch in self._batches)

    def chunks(self, chunk_bytes: int) -> Iterator[Baskets]:
        for batch in self._batches:
            if batch.codes.nbytes <= chunk_bytes:
                yield batch
            else:
                yield from _slices(batch, math.ceil(batch.codes.nbytes / chunk_bytes))

    def split(self, parts: int) -> list[BasketSource]:
        return [MemorySource(part) for part in _slices(self.baskets, parts)]


class SpooledSource(BasketSource):
    """A source that can be read only once, such as a pipe, kept in a temporary file."""

    def __init__(self, source: BasketSource) -> None:
        self._source = source
        self._unread: Iterator[Baskets] | None = None
        self._spool = Spool()

    def chunks(self, chunk_bytes: int) -> Iterator[Baskets]:
        for stored in self._spool:
            yield Baskets.from_bytes(stored.tobytes())
        self._unread = self._unread or self._source.chunks(chunk_bytes)
        for chunk in self._unread:
            self._spool.append(chunk.to_bytes())
            yield chunk

    def backwards(self) -> Iterator[Baskets]:
        for _ in self:  # To fill the spool.
            pass
        for number in reversed(range(len(self._spool))):
            yield Baskets.from_bytes(self._spool[number].tobytes())


def _slices(baskets: Baskets, parts: int) -> Iterator[Baskets]:
    shares = np.arange(1, parts) * len(baskets.codes) // parts
    cuts = {0, len(baskets), *np.searchsorted(baskets.offsets, shares).tolist()}
    return (baskets[start:stop] for start, stop in pairwise(sorted(cuts)))
