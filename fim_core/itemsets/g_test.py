"""The G-test of a count against its expected share, as a z-score."""

import math

import numpy as np

from fim_core.native.arrays import Floats

_TINY = 1e-12
_MOST_COMMON_SETS = 3000


def z_score(seen: Floats, trials: Floats | float, share: Floats, dispersion: float) -> Floats:
    """Return the signed root of the G statistic, for `seen` of `trials` where `share` is expected.

    >>> z_score(np.array([30.0, 10.0]), 1000, np.array([0.01, 0.01]), 1).round(2)
    array([5.13, 0.  ])
    """
    hits = np.minimum(seen, trials)
    misses, expected = trials - hits, trials * np.minimum(share, 1)
    g = hits * _log_ratio(hits, expected) + misses * _log_ratio(misses, trials - expected)
    z: Floats = np.copysign(np.sqrt(np.maximum(2 * g / dispersion, 0)), hits - expected)
    return z


def threshold(hypotheses: float) -> float:
    """Return the z that chance gives any of so many tests in under one shop of a thousand."""
    return math.sqrt(2 * math.log(100 * max(hypotheses, 1)))


def change_threshold(sets: int) -> float:
    """The same for a change in any of these sets. Of very many, most are too rare to be tested."""
    return threshold(max(min(sets, _MOST_COMMON_SETS), sets / 100))


def _log_ratio(above: Floats, below: Floats) -> Floats:
    ratio: Floats = np.log(np.maximum(above, _TINY) / np.maximum(below, _TINY))
    return ratio
