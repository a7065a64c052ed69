"""Every item's partners, as tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from fim_core.baskets.arrow import as_arrow, string_array
from fim_core.baskets.ragged import list_array, offsets_of
from fim_core.recommend.layout import BARRED_ITEM, Records
from fim_core.recommend.model import Cart
from fim_core.recommend.options import RecommendOptions
from fim_core.recommend.recommender import SliceRecommender


@dataclass(frozen=True)
class PartnerRows:
    """For each item, the rows that a cart of it alone would get, made as they are read."""

    recommender: SliceRecommender
    options: RecommendOptions
    _by_level: dict[tuple[int, ...], tuple[Cart, Records] | None] = field(default_factory=dict)
    """A level's list is the same for all its new items, and takes long to make."""

    def batches(self, size: int) -> Iterator[pa.Table]:
        """Yield tables of about this size, at least one."""
        recommender = self.recommender
        names, carts = recommender.model.names, recommender.carts
        items = names.take(as_arrow(np.flatnonzero(recommender.model.counts))).to_pylist()
        if not carts.level:
            items = [*items, *carts.catalog.items_beyond(items)]
        items.sort()
        shown = string_array(recommender.labels.get(it, it) for it in names.to_pylist())
        step = max(1, size // max(self.options.limit, 1))
        for start in range(0, len(items) or 1, step):
            yield self._table(items[start : start + step], shown)

    def _lists(self, items: Sequence[str]) -> tuple[list[Cart], Records]:
        """Return each item's cart, and the rows of all."""
        recommender, catalog = self.recommender, self.recommender.carts.catalog
        codes, carts, of_levels = recommender.carts.codes(items), [], []
        names = string_array(items)
        levels = [catalog.codes_at(it, names)[0].tolist() for it in catalog.levels]
        for number, (item, code, *values) in enumerate(zip(items, codes, *levels, strict=True)):
            is_new = recommender.carts.is_new(code, self.options.min_count)
            if is_new and (stand_in := self._of_level(item, tuple(values))):
                cart, rows = stand_in
                rows = rows[rows["item"] != code][: self.options.limit]
                rows["cart"] = number
                of_levels.append(rows)
            else:
                entries = (0, code, BARRED_ITEM, code) if code >= 0 else ()
                cart = Cart((*entries, *recommender.carts.barred_groups([item])), (item,))
            carts.append(cart)
        own = np.array([at for at, cart in enumerate(carts) if not cart.level], np.int32)
        rules = recommender.rules(self.options)
        found = recommender.model.suggest([carts[at] for at in own], rules)
        found["cart"] = own[found["cart"]]
        found = np.concatenate([found, *of_levels])
        return carts, found[np.argsort(found["cart"], kind="stable")]

    def _of_level(self, item: str, values: tuple[int, ...]) -> tuple[Cart, Records] | None:
        recommender = self.recommender
        if values not in self._by_level:
            self._by_level[values] = None
            if cart := recommender.carts.stand_in([item], self.options.min_count):
                entries = *cart.entries, *recommender.carts.barred_groups([item])
                longer = recommender.rules(replace(self.options, limit=self.options.limit + 1))
                rows = recommender.model.suggest([cart._replace(entries=entries)], longer)
                self._by_level[values] = cart._replace(entries=()), rows
        return self._by_level[values]

    def _table(self, items: Sequence[str], shown: pa.StringArray) -> pa.Table:
        """`shown` has the display name of each of the model's items."""
        recommender = self.recommender
        carts, found = self._lists(items)
        labels, numbers, has_rule = recommender.labels, found["cart"], found["because"] != 0
        of_cart, codes = as_arrow(numbers), as_arrow(found["item"])

        def because(texts: Iterator[str]) -> pa.ListArray:
            return list_array(
                offsets_of(has_rule), string_array(texts).take(as_arrow(numbers[has_rule]))
            )

        columns = {
            "for_item": string_array(items).take(of_cart),
            "rank": as_arrow(np.arange(1, len(numbers) + 1) - np.searchsorted(numbers, numbers)),
            "item": recommender.model.names.take(codes),
            **{name: as_arrow(found[name]) for name in ("count", "confidence", "lift", "score")},
            "because": because(cart.slots[0] for cart in carts),
        }
        if labels:
            columns["for_label"] = string_array(labels.get(it, it) for it in items).take(of_cart)
            columns["label"] = shown.take(codes)
        if recommender.carts.catalog.levels and not recommender.carts.level:
            levels = pa.array([cart.level for cart in carts] + [None], pa.string())
            columns["level"] = levels.take(as_arrow(np.where(has_rule, numbers, len(carts))))
        if self.options.fill:
            columns["fill"] = as_arrow((~has_rule).view(np.int8)).cast(pa.bool_())
        return pa.table(columns)
