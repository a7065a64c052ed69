"""How far back the decaying window reaches, and what each basket in it weighs."""

import math
from typing import NamedTuple, Self

import numpy as np

from fim_core.data.baskets import Baskets
from fim_core.native.arrays import Floats
from fim_core.window.view import Window
from fim_service.store.history import FileIndex

NEGLIGIBLE_WEIGHT = 0.01


class Horizon(NamedTuple):
    start: int
    """The first basket to read."""
    unread_weight: float
    """At least the weight of all baskets before it."""
    clock: int | None
    """With a half-life: no basket before it is later than this."""


class WindowPosition(NamedTuple):
    """A window as it stands after `end` baskets."""

    end: int
    clock: int | None
    decay: float | None
    half_life_seconds: float | None

    @classmethod
    def of(cls, window: Window) -> Self:
        return cls(window.baskets, window.clock_ms, window.decay, window.half_life_seconds)

    def horizon(self, index: FileIndex) -> Horizon:
        """Return the latest start that leaves a negligible weight unread, if the files reach it."""
        if self.decay is not None:
            fading = math.log1p(-self.decay)
            reach = math.ceil(math.log(NEGLIGIBLE_WEIGHT * self.decay) / fading)
            start = max(self.end - reach, index.start)
            unread = math.exp(fading * (self.end - start)) * -math.expm1(fading * start)
            return Horizon(start, unread / self.decay, None)
        best = self._cut(index.start, index.expired_clock)
        for file in index.files:
            cut = self._cut(file.end, file.clock)
            if cut.unread_weight >= NEGLIGIBLE_WEIGHT:
                break
            best = cut
        return best

    def _cut(self, start: int, clock: int | None) -> Horizon:
        if clock is None or self.clock is None:
            return Horizon(start, start, clock)
        return Horizon(start, start * 2 ** -max(0, self._half_lives(self.clock - clock)), clock)

    def weights(self, baskets: Baskets) -> Floats:
        """Return the weight of each of `baskets`, which are the window's last."""
        if self.decay is not None:
            return np.asarray(np.exp(np.arange(len(baskets))[::-1] * math.log1p(-self.decay)))
        if baskets.times is None or self.clock is None:
            return np.ones(len(baskets))
        return np.asarray(np.exp2((baskets.times - self.clock) * self._half_lives(1)))

    def _half_lives(self, milliseconds: float) -> float:
        assert self.half_life_seconds
        return milliseconds / 1000 / self.half_life_seconds
