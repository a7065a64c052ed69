"""From the items that a user names to the cart that the model takes."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fim_core.baskets.arrow import string_array
from fim_core.baskets.dictionary import Dictionary
from fim_core.io.catalog import Catalog
from fim_core.native.arrays import Int32s
from fim_core.recommend.layout import BARRED_GROUP, BARRED_ITEM, MOST_SLOTS
from fim_core.recommend.model import NO_CODES, Cart, Model
from fim_core.recommend.stand_ins import ENOUGH_SALES, StandIns


class Carts:
    """Any number of threads may use it."""

    def __init__(self, model: Model, catalog: Catalog, level: str | None, across: str | None):
        """`level` and `across` are those of the slice."""
        self._model, self.catalog, self.level, self.across = model, catalog, level, across
        self._dictionary = Dictionary()
        self._dictionary.encode(model.names)
        self.has_stand_ins = bool(catalog.levels) and not level
        self.stand_ins = StandIns(model, catalog)

    def codes(self, items: Sequence[str]) -> list[int]:
        """Return each item's code, or -1 if no basket has it."""
        counts, codes = self._model.counts, self._dictionary.find_few(items).tolist()
        return [code if code >= 0 and counts[code] else -1 for code in codes]

    def cart(self, items: Sequence[str], codes: Sequence[int], min_count: float) -> Cart:
        """`items` are distinct and sorted."""
        known = [(code, item) for code, item in zip(codes, items, strict=True) if code >= 0]
        if len(known) > MOST_SLOTS:  # Keep the rarest items that have sold enough for a rule.
            counts = self._model.counts
            known.sort(key=lambda it: (counts[it[0]] < min_count, counts[it[0]]))
            known = sorted(known[:MOST_SLOTS], key=lambda it: it[1])
        slots = [number for slot, (code, _) in enumerate(known) for number in (slot, code)]
        barred = [number for code in codes if code >= 0 for number in (BARRED_ITEM, code)]
        return Cart((*slots, *barred, *self.barred_groups(items)), tuple(item for _, item in known))

    def stand_in(self, items: Sequence[str], codes: Sequence[int], min_count: float) -> Cart | None:
        """Return what stands in for a cart whose items are all rare. It does not bar them."""
        counts = self._model.counts
        if not self.has_stand_ins or any(it >= 0 and counts[it] >= ENOUGH_SALES for it in codes):
            return None
        chosen = self.stand_ins.choose(items, np.array(codes, np.int64), min_count)
        return self.stand_ins.cart(chosen, self.barred_groups(items))

    def barred_groups(self, items: Sequence[str]) -> list[int]:
        """Return the entries that keep `across` from suggesting what is like these items."""
        if not self.across:
            return []
        own, _ = self.catalog.groups_at(self.across, string_array(items), self.level)
        groups = np.unique(self._group_of_value[own[own >= 0]]).tolist()
        return [number for group in groups if group >= 0 for number in (BARRED_GROUP, group)]

    @cached_property
    def groups(self) -> Int32s:
        """For `across`: each item's group, which is the code of one of its items."""
        if not self.across:
            return NO_CODES
        values, _ = self.catalog.groups_at(self.across, self._model.names, self.level)
        return np.maximum(self._group_of_value[values], 0)

    @cached_property
    def _group_of_value(self) -> Int32s:
        assert self.across
        codes, values = self.catalog.groups_at(self.across, self._model.names, self.level)
        groups = np.full(len(values) + 1, -1, np.int32)
        groups[codes] = np.arange(len(codes))
        return groups
