"""From the items that a user names to the cart that the model takes."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fim_core.baskets.arrow import string_array
from fim_core.baskets.dictionary import Dictionary
from fim_core.io.catalog import Catalog
from fim_core.native.arrays import Int32s
from fim_core.recommend.explaining import ROUNDING
from fim_core.recommend.layout import BARRED_GROUP, BARRED_ITEM, MOST_SLOTS
from fim_core.recommend.model import NO_CODES, Cart, Model


class Carts:
    """Any number of threads may use it."""

    def __init__(self, model: Model, catalog: Catalog, level: str | None, across: str | None):
        """`level` and `across` are those of the slice."""
        self._model, self.catalog, self.level, self.across = model, catalog, level, across
        self._dictionary = Dictionary()
        self._dictionary.encode(model.names)
        self._levels: dict[str, Int32s] = {}

    def codes(self, items: Sequence[str]) -> list[int]:
        """Return each item's code, or -1 if no basket has it."""
        counts, codes = self._model.counts, self._dictionary.find_few(items).tolist()
        return [code if code >= 0 and counts[code] else -1 for code in codes]

    def is_new(self, code: int, min_count: float) -> bool:
        """Whether the item has sold too little to be in any rule."""
        return code < 0 or bool(self._model.counts[code] < min_count * ROUNDING)

    def cart(self, items: Sequence[str], codes: Sequence[int], min_count: float) -> Cart:
        """`items` are distinct and sorted. If all are new, their catalogue level stands in."""
        known = [(code, item) for code, item in zip(codes, items, strict=True) if code >= 0]
        barred = [number for code, _ in known for number in (BARRED_ITEM, code)]
        barred += self.barred_groups(items)
        is_new = all(self.is_new(code, min_count) for code in codes)
        if is_new and (stand_in := self.stand_in(items, min_count)):
            return stand_in._replace(entries=(*stand_in.entries, *barred))
        if len(known) > MOST_SLOTS:  # Keep the rarest items that have sold enough for a rule.
            counts = self._model.counts
            known.sort(key=lambda it: (self.is_new(it[0], min_count), counts[it[0]]))
            known = sorted(known[:MOST_SLOTS], key=lambda it: it[1])
        slots = [number for slot, (code, _) in enumerate(known) for number in (slot, code)]
        return Cart((*slots, *barred), tuple(item for _, item in known))

    def stand_in(self, items: Sequence[str], min_count: float) -> Cart | None:
        """Return a slot for each of the items' values, in the first level where one has sold."""
        catalog, counts = self.catalog, self._model.counts
        if self.level:
            return None
        for level in catalog.levels:
            own, values = catalog.codes_at(level, string_array(items))
            entries: list[int] = []
            slots: list[str] = []
            for value in np.unique(own[own >= 0]).tolist():
                members = np.flatnonzero((self._codes_at(level) == value) & (counts > 0))
                if len(members) and counts[members].max() >= min_count * ROUNDING:
                    entries += [n for code in members.tolist() for n in (len(slots), code)]
                    slots.append(values[value].as_py())
                if len(slots) == MOST_SLOTS:
                    break
            if slots:
                return Cart(tuple(entries), tuple(slots), level)
        return None

    def barred_groups(self, items: Sequence[str]) -> list[int]:
        """Return the entries that keep `across` from suggesting what is like these items."""
        if not self.across:
            return []
        own, _ = self.catalog.codes_at(self.across, string_array(items))
        groups = np.unique(self._group_of_value[own[own >= 0]]).tolist()
        return [number for group in groups if group >= 0 for number in (BARRED_GROUP, group)]

    @cached_property
    def groups(self) -> Int32s:
        """For `across`: each item's group, which is the code of one of its items."""
        across = self.across
        return np.maximum(self._group_of_value[self._codes_at(across)], 0) if across else NO_CODES

    @cached_property
    def _group_of_value(self) -> Int32s:
        assert self.across
        codes, values = self.catalog.codes_at(self.across, self._model.names)
        groups = np.full(len(values) + 1, -1, np.int32)
        groups[codes] = np.arange(len(codes))
        return groups

    def _codes_at(self, level: str) -> Int32s:
        if level not in self._levels:
            self._levels[level], _ = self.catalog.codes_at(level, self._model.names)
        return self._levels[level]
