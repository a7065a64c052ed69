"""What each basket of a decaying window weighs, and how far back the window reaches."""

import math
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from fim_core.baskets.baskets import Baskets
from fim_core.limits import NEGLIGIBLE_WEIGHT
from fim_core.native.arrays import Floats
from fim_core.window.view import Window


class WindowPosition(NamedTuple):
    """A window as it stands after `end` baskets."""

    end: int
    clock: int | None
    decay: float | None
    half_life_seconds: float | None

    @classmethod
    def of(cls, window: Window) -> Self:
        return cls(window.baskets, window.clock_ms, window.decay, window.half_life_seconds)

    def weight_before(self, start: Any, clock: Any) -> Any:
        """Bound the weight of the first `start` baskets, none of which is later than `clock`.

        It takes numbers or arrays. The horizon is the last `start` at which this is negligible.
        """
        if self.decay is not None:
            fading = math.log1p(-self.decay)
            return np.exp(fading * (self.end - start)) * -np.expm1(fading * start) / self.decay
        if clock is None or self.clock is None:
            return start
        return start * np.exp2(self._half_lives(np.minimum(clock - self.clock, 0)))

    def is_beyond_horizon(self, start: Any, clock: Any) -> Any:
        return self.weight_before(start, clock) < NEGLIGIBLE_WEIGHT

    def weights(self, baskets: Baskets, end: int) -> Floats:
        """Return the weight of each of `baskets`, which are numbered up to `end`."""
        if self.decay is not None:
            return _faded(self.decay, self.end - end, len(baskets)).copy()
        if baskets.times is None or self.clock is None:
            return np.ones(len(baskets))
        return np.asarray(np.exp2(self._half_lives(baskets.times - self.clock)))

    def _half_lives(self, milliseconds: Any) -> Any:
        assert self.half_life_seconds
        return milliseconds / (1000 * self.half_life_seconds)


@lru_cache(1)  # Once a window is full, every view has the same weights.
def _faded(decay: float, youngest: int, baskets: int) -> Floats:
    ages = np.arange(youngest + baskets - 1, youngest - 1, -1.0)
    return np.asarray(np.exp(ages * math.log1p(-decay)))
