"""The recommender's model: weighted baskets, and a few sums for each item. Nothing is trained."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, chain
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fim_core.baskets.arrow import as_arrow, as_numpy
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.inverted_index import MOST_BASKETS, InvertedIndex
from fim_core.native.arrays import Floats, Int32s
from fim_core.recommend.layout import (
    CLASSES,
    MOST_SLOTS,
    PATTERN,
    SUGGESTION,
    TALLY,
    RankingRules,
    Records,
    Run,
    Scratch,
    addresses,
)
from fim_core.recommend.options import RecommendOptions
from fim_core.recommend.ranking import suggest
from fim_core.recommend.sums import add_up

BEST_SELLERS = 20
NO_CODES = np.empty(0, np.int32)


class Cart(NamedTuple):
    entries: tuple[int, ...]
    """A slot and a code in turns, by slot. In place of a slot, `BARRED_ITEM` or `BARRED_GROUP`."""
    slots: tuple[str, ...]
    """What each slot is called, in order."""
    level: str | None = None
    """The catalogue's column, if the slots are its values."""


class Model:
    """Never changes, so any number of threads may ask."""

    def __init__(
        self, runs: Sequence[Run], names: pa.StringArray, weights: Floats, weight: float
    ) -> None:
        """`weights` has one for each basket, and lifts are against the total `weight`."""
        self.names, self.weight = names, float(weight)
        self.entries = sum(len(run.codes) for run in runs)
        self._runs = runs  # The kernels have only their addresses.
        self._sales, self._trend = add_up(addresses(runs), names, weights, self.weight)
        self.counts = self._sales.counts
        self._bounds, self._text = self._sales.name_offsets.data, self._sales.name_bytes.data
        self._spare: list[Scratch] = []

    @classmethod
    def of(cls, baskets: Baskets, weights: Floats, weight: float) -> Self:
        parts = (baskets[at : at + MOST_BASKETS] for at in range(0, len(baskets), MOST_BASKETS))
        return cls(
            [run_of(it, InvertedIndex.of(it)) for it in parts], baskets.names, weights, weight
        )

    def name(self, code: int) -> str:
        """Return an item's name, several times faster than Arrow would."""
        return str(self._text[self._bounds[code] : self._bounds[code + 1]], "utf-8")

    @cached_property
    def best_sellers(self) -> Int32s:
        """Every item that has sold, by count and then by name."""
        table = pa.table({"count": as_arrow(self.counts), "name": self.names})
        order = pc.sort_indices(table, [("count", "descending"), ("name", "ascending")])
        return as_numpy(order)[: np.count_nonzero(self.counts)].astype(np.int32)

    def rules(self, options: RecommendOptions, excluded: Int32s, groups: Int32s) -> RankingRules:
        best, rival_count = self.best_sellers if options.fill else NO_CODES, math.inf
        if options.sort == "likely" and len(best):
            rival_count = self.counts[best[:BEST_SELLERS][-1]].item()
        order = self._likely if options.sort == "likely" else self._distinctive
        limit = min(options.limit, len(self.names))
        least = float(options.min_count), float(options.min_lift)
        return RankingRules(limit, *least, excluded, groups, *order, best, rival_count)

    def suggest(self, carts: Sequence[Cart], rules: RankingRules) -> Records:
        """Return a `SUGGESTION` for each row of each cart's list, in order."""
        starts = np.array([0, *accumulate(len(cart.entries) // 2 for cart in carts)], np.int64)
        entries = np.fromiter(chain.from_iterable(cart.entries for cart in carts), np.int32)
        slots = max((len(cart.slots) for cart in carts), default=0)
        patterns = np.empty(min(1 << slots, self.entries + 1), PATTERN)
        found = np.empty(len(carts) * rules.limit, SUGGESTION)
        try:
            scratch = self._spare.pop()
        except IndexError:
            scratch = self._new_scratch()
        work = starts, entries.reshape(-1, 2), scratch, patterns, found
        length = suggest(self._sales, rules, *work)
        self._spare.append(scratch)
        return found[:length]

    @cached_property
    def _likely(self) -> tuple[float, Floats]:
        # Damp common items, which also get votes from baskets that have little to do with the cart.
        return 0.0, self._trend / (self.counts + 1) ** 0.1

    @cached_property
    def _distinctive(self) -> tuple[float, Floats]:
        return 1.0, self._trend / np.sqrt(self.counts / (self.weight or 1) + 0.01)

    def _new_scratch(self) -> Scratch:
        baskets, items = len(self._sales.weights), len(self.names) + 1
        return Scratch(
            stamp=np.ones(1, np.int64),
            marked=np.empty(baskets + 1, np.int32),
            class_patterns=np.empty(CLASSES, np.int32),
            patterns_of=np.zeros(baskets, np.int32),
            has_voted=np.zeros(baskets, np.int32),
            tallies=np.zeros(items, TALLY),
            is_voted_for=np.zeros(64 * (items // 64 + 1), np.uint8),
            is_barred=np.zeros(items, np.int32),
            candidates=np.empty(items, np.int32),
            scores=np.empty(items),
            is_barred_group=np.zeros(items, np.int32),
            slot_counts=np.zeros((3, MOST_SLOTS)),
        )


def run_of(baskets: Baskets, inverted_index: InvertedIndex) -> Run:
    offsets = np.ascontiguousarray(baskets.offsets, np.int64)
    return Run(offsets, np.ascontiguousarray(baskets.codes, np.int32), inverted_index)
