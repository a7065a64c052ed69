"""The two sides of a comparison, each counted plainly and tempered."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.source import BasketSource
from fim_core.change.finding import Counts
from fim_core.change.tempering import Tempering
from fim_core.change.weights import Weights
from fim_core.itemsets.counting import sum_sets
from fim_core.itemsets.customers import crowds_of
from fim_core.itemsets.itemsets import Itemsets
from fim_core.native.arrays import Floats

_TINY = 1e-9


class Tally(NamedTuple):
    count: Floats  # type: ignore[assignment]
    weight: float
    squared: float
    """The sum of the squares of the weights."""


class Sides(NamedTuple):
    """A short window and the main one, or if `is_pooled`, the lighter side and the heavier."""

    short: BasketSource
    other: BasketSource
    shared: BasketSource | None
    """The baskets that are in both, each with the product of its two weights."""
    is_pooled: bool

    def counts(self, sets: Itemsets, tempering: Tempering) -> tuple[Counts, Counts]:
        """Return the plain counts and the tempered ones."""
        crossed = np.zeros(2)
        if self.shared is not None:
            for baskets in self.shared:
                weights = baskets.weights_or_ones
                crossed += weights.sum(), (weights * tempering.scales(baskets) ** 2).sum()
        shorts, others = tally(sets, self.short, tempering), tally(sets, self.other, tempering)
        plain, tempered = (
            self._joined(sets, *three) for three in zip(shorts, others, crossed, strict=True)
        )
        # The search for causes divides by these.
        count = np.maximum(tempered.sets.count, _TINY)
        tempered = tempered._replace(sets=replace(sets, count=count, count_max=count))
        if tempering.has_customers:
            tempered = tempered._replace(design_effects=partial(self._design_effects, tempering))
        return plain, tempered

    def commoner(self, sign: int) -> BasketSource:
        """Return the side on which the sets that move this way are the commoner."""
        return self.short if sign > 0 else self.other

    def tempering(self, usual_size: float) -> Tempering:
        return Tempering.of(usual_size, self.short, self.other)

    def _design_effects(self, tempering: Tempering, sets: Itemsets, sign: int) -> Floats:
        return crowds_of(sets, self.commoner(sign).map(tempering.applied)).design_effect

    def _joined(self, sets: Itemsets, short: Tally, main: Tally, crossed: float) -> Counts:
        if self.is_pooled:
            squared = short.squared + main.squared + 2 * crossed
            main = Tally(short.count + main.count, short.weight + main.weight, squared)
            crossed += short.squared
        weights = Weights(short.weight, main.weight, short.squared, float(crossed), main.squared)
        sets = replace(sets, count=main.count, count_max=main.count, weight=main.weight)
        return Counts(sets, short.count, weights, self.is_pooled)


def two_windows(decayed: BasketSource, trend_ratio: float, least: float) -> Sides:
    """Return the short and the main window, each from the first basket that weighs `least`."""

    def raised_to(power: float) -> BasketSource:
        def heavy_end(baskets: Baskets) -> Baskets:
            is_heavy = np.append(baskets.weights_or_ones >= least ** (1 / power), True)
            end = baskets[int(is_heavy.argmax()) :]
            return replace(end, weights=end.weights_or_ones**power)

        return decayed.map(heavy_end)

    return Sides(raised_to(trend_ratio), raised_to(1), raised_to(trend_ratio + 1), is_pooled=False)


def end_and_rest(source: BasketSource, trend_ratio: float) -> Sides:
    """Split baskets by time, or else by their order, so that one in `trend_ratio` is at the end."""
    times = np.concatenate(
        [np.zeros(len(it), np.int64) if it.times is None else it.times for it in source]
    )
    is_late = np.zeros(len(times), np.bool_)
    is_late[np.argsort(times, kind="stable")[len(times) - int(len(times) / trend_ratio) :]] = True
    return Sides(source.take(is_late), source.take(~is_late), None, is_pooled=True)


def tally(sets: Itemsets, source: BasketSource, tempering: Tempering) -> tuple[Tally, Tally]:
    """Count plainly and tempered, in one pass."""
    count, excess, sums = np.zeros(len(sets)), np.zeros(len(sets)), np.zeros(4)
    for chunk in source:
        baskets, weights = chunk.select("weights"), chunk.weights_or_ones
        tempered = weights * tempering.scales(chunk)
        sums += weights.sum(), (weights**2).sum(), tempered.sum(), (tempered**2).sum()
        count += sum_sets(sets, [baskets]).count
        if (is_large := tempered < weights).any():
            large = replace(baskets, weights=weights - tempered).take(is_large)
            excess += sum_sets(sets, [large]).count
    totals = sums.tolist()
    return Tally(count, *totals[:2]), Tally(np.maximum(count - excess, 0), *totals[2:])
