"""A small random sample of baskets that go by, however many they turn out to be."""

from dataclasses import replace

import numpy as np

from fim_core.baskets import ragged
from fim_core.baskets.baskets import Baskets

_MOST_BYTES = 1 << 23


class BernoulliSample:
    def __init__(self, memory: int) -> None:
        self._room = min(_MOST_BYTES, memory // 16)
        self._share, self._nbytes = 1.0, 0
        self._parts: list[Baskets] = []
        self._chance = np.random.default_rng(0)

    @property
    def baskets(self) -> Baskets:
        return Baskets.concat(self._parts)

    def add(self, chunk: Baskets, share: float = 1) -> None:
        """Take baskets, which may be a random `share` of theirs already."""
        self._lower_to(share)
        self._parts.append(part := self._some(chunk, self._share / share))
        self._nbytes += _size(part)
        while self._nbytes > self._room and any(map(len, self._parts)):
            self._lower_to(self._share / 2)

    def merge(self, other: "BernoulliSample") -> None:
        self.add(other.baskets, other._share)

    def _lower_to(self, share: float) -> None:
        if share < self._share:
            self._parts, self._share = [self._some(self.baskets, share / self._share)], share
            self._nbytes = _size(self._parts[0])

    def _some(self, chunk: Baskets, share: float) -> Baskets:
        taken = chunk.select().take(self._chance.random(len(chunk)) < share)
        codes, names = ragged.drop_unused(taken.codes, taken.names)
        return replace(taken, codes=codes, names=names)


def _size(baskets: Baskets) -> int:
    return int(baskets.nbytes + baskets.names.nbytes)
