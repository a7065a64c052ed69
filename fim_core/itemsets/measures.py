"""How strong a rule is. Each measure is worked out from four counts, when it is asked for."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from fim_core.itemsets.index import in_parts
from fim_core.itemsets.splits import Splits
from fim_core.native.arrays import Floats, kernel

_TINY = float(np.finfo(np.float64).tiny)
_LOGS_KEPT = 4096
# The z of Wilson's score interval.
_WILSON_Z = 2.0


class Measures:
    """The measures of rules I → J. All are finite but conviction, at a confidence of 1."""

    def __init__(self, counts: Floats, weight: float, rules: Splits) -> None:
        self._counts, self._weight, self._rules = counts, weight or 1.0, rules

    @cached_property
    def count(self) -> Floats:
        return self._counts.take(self._rules.sets)

    # Rounding can leave a decayed count a hair above its subset's.
    @cached_property
    def _left(self) -> Floats:
        return np.maximum(self._counts.take(self._rules.antecedents), self.count)

    @cached_property
    def _right(self) -> Floats:
        return np.maximum(self._counts.take(self._rules.consequents), self.count)

    @cached_property
    def _excess(self) -> Floats:
        """The leverage in squared counts: exactly 0 for whole counts that are independent."""
        return self.count * self._weight - self._left * self._right

    @property
    def support(self) -> Floats:
        return self.count / self._weight

    @property
    def antecedent_support(self) -> Floats:
        return self._left / self._weight

    @property
    def consequent_support(self) -> Floats:
        return self._right / self._weight

    @property
    def confidence(self) -> Floats:
        return self._strength(is_lift=False)

    @property
    def lift(self) -> Floats:
        return self._strength(is_lift=True)

    def _strength(self, is_lift: bool) -> Floats:
        values = np.empty(len(self._rules.sets))
        counts, weight, rules = self._counts, float(self._weight), self._rules
        in_parts(
            len(values), lambda at: _strength(counts, weight, rules.part(at), is_lift, values[at])
        )
        return values

    @property
    def interest(self) -> Floats:
        return _ratio(self._excess, self._left * self._weight)

    @property
    def leverage(self) -> Floats:
        return self._excess / self._weight**2

    @property
    def conviction(self) -> Floats:
        expected_misses = self._left * np.maximum(self._weight - self._right, 0)
        return _ratio(expected_misses, (self._left - self.count) * self._weight, math.inf)

    @property
    def jaccard(self) -> Floats:
        return _ratio(self.count, self._left - self.count + self._right)

    @property
    def kulczynski(self) -> Floats:
        return (self.confidence + _ratio(self.count, self._right)) / 2

    @property
    def zhangs_metric(self) -> Floats:
        most = np.maximum(
            self.count * (self._weight - self._left), self._left * (self._right - self.count)
        )
        return _ratio(self._excess, most).clip(-1, 1)

    @property
    def certainty(self) -> Floats:
        return _ratio(self._excess, self._left * (self._weight - self._right))

    @property
    def p_value(self) -> Floats:
        """Fisher's exact test, one-sided: the chance of this count or more, were I and J unrelated.

        Decayed counts are rounded to whole baskets first.
        """
        values = np.empty(len(self.count))
        count, left, right, weight = self.count, self._left, self._right, float(self._weight)
        in_parts(
            len(values), lambda at: _fisher(count[at], left[at], right[at], weight, values[at])
        )
        return values


def _ratio(above: Floats, below: Floats, at_zero: float = 0.0) -> Floats:
    values = np.full(len(above), at_zero)
    np.divide(above, below, out=values, where=below > 0)
    return values


@kernel
def _strength(counts: Floats, weight: float, rules: Splits, is_lift: bool, values: Floats) -> None:
    """Confidence or lift, by one division, so that a rule exactly at a threshold passes it."""
    sets, antecedents, consequents = rules
    for rule in range(len(values)):
        above = counts[np.uint32(sets[rule])]
        below = max(counts[np.uint32(antecedents[rule])], above)
        if is_lift:
            below *= max(counts[np.uint32(consequents[rule])], above)
            above *= weight
        values[rule] = above / max(below, _TINY)


@kernel
def _log_factorial(number: float) -> float:
    if number < 16:
        product = 1.0
        for factor in range(2, int(number) + 1):
            product *= factor
        return math.log(product)
    # Stirling's series is right to 1e-11 from here, and several times faster than lgamma.
    inverse = 1 / number
    series = inverse * (1 / 12 - inverse**2 * (1 / 360 - inverse**2 / 1260))
    return (number + 0.5) * math.log(number) - number + math.log(2 * math.pi) / 2 + series


@kernel
def _fisher(counts: Floats, lefts: Floats, rights: Floats, weight: float, values: Floats) -> None:
    # A direct-mapped cache of log factorials, since rules share most of their counts.
    numbers, logs = np.zeros(_LOGS_KEPT), np.zeros(_LOGS_KEPT)

    def log_factorial(number: float) -> float:
        slot = np.uint64(number) & np.uint64(_LOGS_KEPT - 1)
        if numbers[slot] != number:
            numbers[slot], logs[slot] = number, _log_factorial(number)
        return float(logs[slot])

    for rule in range(len(values)):
        both, left, right = np.rint(counts[rule]), np.rint(lefts[rule]), np.rint(rights[rule])
        only_left, only_right = left - both, right - both
        total = max(np.rint(weight), left + only_right)
        neither = total - left - only_right
        log_chance = -log_factorial(total)
        for margin in (left, total - left, right, total - right):
            log_chance += log_factorial(margin)
        for cell in (both, only_left, only_right, neither):
            log_chance -= log_factorial(cell)
        # Sum the tail whose terms shrink: from this count up, or else all below it.
        is_upper = both * total > left * right
        if not is_upper:
            both, neither, only_left, only_right = only_left, only_right, both, neither
        term, beyond = 1.0, 0.0
        while term > 1e-12 * (1 + beyond):
            both, neither = both + 1, neither + 1
            term *= only_left * only_right / (both * neither)
            only_left, only_right = only_left - 1, only_right - 1
            beyond += term
        chance = math.exp(log_chance)
        values[rule] = min(chance * (1 + beyond), 1.0) if is_upper else 1 - chance * beyond


def least_confidence(together: Any, carts: Any) -> Any:
    """Return Wilson's lower bound, which distrusts a rule that was seen a few times."""
    spread = _WILSON_Z * np.sqrt(together * np.maximum(1 - together / carts, 0) + _WILSON_Z**2 / 4)
    return (together + _WILSON_Z**2 / 2 - spread) / (carts + _WILSON_Z**2)
