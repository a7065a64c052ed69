"""How far a set's share of the short window is from its share of the main one."""

import math
from typing import NamedTuple

import numpy as np

from fim_core.native.arrays import Floats

_TINY = 1e-12


class Weights(NamedTuple):
    """Sums over all baskets of their two weights, and of the products of those."""

    short: float
    main: float
    short_squared: float
    short_by_main: float
    main_squared: float

    @property
    def overlap(self) -> float:
        """φ: the variance of the difference of the two shares, over that of a plain sample."""
        if not (self.short**2 and self.main**2):  # The square of a tiny weight is 0 too.
            return 0.0
        short, main = self.short, self.main
        crossed = self.short_by_main / (short * main)
        return short * (self.short_squared / short**2 - 2 * crossed + self.main_squared / main**2)


def z_score(seen: Floats, trials: Floats | float, share: Floats, dispersion: float) -> Floats:
    """Return the signed root of the G statistic, for `seen` of `trials` where `share` is expected.

    >>> weights = Weights(1000, 24000, 500, 960, 12000)
    >>> z_score(np.array([30.0, 10.0]), 1000, np.array([0.01, 0.01]), weights.overlap).round(2)
    array([7.73, 0.  ])
    """
    hits = np.minimum(seen, trials)
    misses, expected = trials - hits, trials * np.minimum(share, 1)
    g = hits * _log_ratio(hits, expected) + misses * _log_ratio(misses, trials - expected)
    z: Floats = np.copysign(np.sqrt(np.maximum(2 * g / dispersion, 0)), hits - expected)
    return z


def threshold(tracked: int) -> float:
    """Return the z that chance alone is unlikely to give any of so many sets."""
    return max(3.0, math.sqrt(2 * math.log(max(tracked, 1))))


def _log_ratio(above: Floats, below: Floats) -> Floats:
    ratio: Floats = np.log(np.maximum(above, _TINY) / np.maximum(below, _TINY))
    return ratio
