"""A uniform sample of a stream of baskets. Its rate is halved whenever it outgrows its memory."""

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
        self._random = np.random.default_rng(0)

    @property
    def baskets(self) -> Baskets:
        return Baskets.concat(self._parts)

    def add(self, chunk: Baskets, share: float = 1) -> None:
        """Sample these baskets, which are themselves a sample at the rate `share`."""
        self._lower_to(share)
        self._parts.append(part := self._subsample(chunk, self._share / share))
        self._nbytes += _size(part)
        while self._nbytes > self._room and any(map(len, self._parts)):
            self._lower_to(self._share / 2)

    def merge(self, other: "BernoulliSample") -> None:
        self.add(other.baskets, other._share)

    def _lower_to(self, share: float) -> None:
        if share < self._share:
            self._parts, self._share = [self._subsample(self.baskets, share / self._share)], share
            self._nbytes = _size(self._parts[0])

    def _subsample(self, chunk: Baskets, share: float) -> Baskets:
        taken = chunk.select().take(self._random.random(len(chunk)) < share)
        codes, names = ragged.drop_unused(taken.codes, taken.names)
        return replace(taken, codes=codes, names=names)


def _size(baskets: Baskets) -> int:
    return int(baskets.nbytes + baskets.names.nbytes)
