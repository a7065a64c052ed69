"""Every item's partners, as tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from fim_core.baskets.arrow import as_arrow, string_array
from fim_core.baskets.ragged import list_array, offsets_of
from fim_core.native.arrays import Int64s
from fim_core.recommend.layout import BARRED_ITEM, Records
from fim_core.recommend.model import Cart
from fim_core.recommend.options import RecommendOptions
from fim_core.recommend.recommender import SliceRecommender


@dataclass(frozen=True)
class PartnerRows:
    """For each item, the rows that a cart of it alone would get, made as they are read."""

    recommender: SliceRecommender
    options: RecommendOptions

    def batches(self, size: int) -> Iterator[pa.Table]:
        """Yield tables of about this size, at least one."""
        recommender, options = self.recommender, self.options
        names, scope = recommender.model.names, recommender.scope
        sold = names.take(as_arrow(np.flatnonzero(recommender.model.counts))).to_pylist()
        unsold = () if scope.level else scope.catalog.items_beyond(sold)
        items, lists = sorted([*sold, *unsold]), _Lists(recommender, options)
        shown = string_array(recommender.labels.get(it, it) for it in names.to_pylist())
        step = max(1, size // max(options.limit, 1))
        for start in range(0, len(items) or 1, step):
            some = items[start : start + step]
            yield _table(recommender, options, some, shown, *lists.of(some))


class _Lists:
    def __init__(self, recommender: SliceRecommender, options: RecommendOptions) -> None:
        self._model, self._carts, self._options = recommender.model, recommender.carts, options
        self._catalog = recommender.scope.catalog
        self._rules = recommender.rules(options)
        self._longer = recommender.rules(replace(options, limit=options.limit + 1))
        # A level's list is the same for all its new items, and takes long to make.
        self._by_level: dict[tuple[int, ...], tuple[Cart, Records] | None] = {}

    def of(self, items: Sequence[str]) -> tuple[list[Cart], Records]:
        """Return each item's cart, and the rows of all."""
        codes, carts, of_levels = self._carts.codes(items), [], []
        names = string_array(items)
        levels = [self._catalog.codes_at(it, names)[0].tolist() for it in self._catalog.levels]
        for number, (item, code, *values) in enumerate(zip(items, codes, *levels, strict=True)):
            is_new = self._carts.is_new(code, self._options.min_count)
            if is_new and (stand_in := self._of_level(item, tuple(values))):
                cart, rows = stand_in
                rows = rows[rows["item"] != code][: self._options.limit]
                rows["cart"] = number
                of_levels.append(rows)
            else:
                entries = (0, code, BARRED_ITEM, code) if code >= 0 else ()
                cart = Cart((*entries, *self._carts.barred_groups([item])), (item,))
            carts.append(cart)
        own = np.array([at for at, cart in enumerate(carts) if not cart.level], np.int32)
        found = self._model.suggest([carts[at] for at in own], self._rules)
        found["cart"] = own[found["cart"]]
        found = np.concatenate([found, *of_levels])
        return carts, found[np.argsort(found["cart"], kind="stable")]

    def _of_level(self, item: str, values: tuple[int, ...]) -> tuple[Cart, Records] | None:
        if values not in self._by_level:
            self._by_level[values] = None
            if cart := self._carts.stand_in([item], self._options.min_count):
                cart = cart._replace(entries=(*cart.entries, *self._carts.barred_groups([item])))
                rows = self._model.suggest([cart], self._longer)
                self._by_level[values] = cart._replace(entries=()), rows
        return self._by_level[values]


def _table(
    recommender: SliceRecommender,
    options: RecommendOptions,
    items: Sequence[str],
    shown: pa.StringArray,
    carts: Sequence[Cart],
    found: Records,
) -> pa.Table:
    labels, numbers, has_rule = recommender.labels, found["cart"], found["because"] != 0
    of_cart, codes = as_arrow(numbers), as_arrow(found["item"])

    def because(texts: Iterator[str]) -> pa.ListArray:
        return list_array(
            offsets_of(has_rule), string_array(texts).take(as_arrow(numbers[has_rule]))
        )

    columns = {
        "for_item": string_array(items).take(of_cart),
        "rank": as_arrow(_ranks(numbers)),
        "item": recommender.model.names.take(codes),
        **{name: as_arrow(found[name]) for name in ("count", "confidence", "lift", "score")},
        "because": because(cart.slots[0] for cart in carts),
    }
    if labels:
        columns["for_label"] = string_array(labels.get(it, it) for it in items).take(of_cart)
        columns["label"] = shown.take(codes)
    if recommender.scope.catalog.levels and not recommender.scope.level:
        levels = pa.array([cart.level for cart in carts] + [None], pa.string())
        columns["level"] = levels.take(as_arrow(np.where(has_rule, numbers, len(carts))))
    if options.fill:
        columns["fill"] = as_arrow((~has_rule).view(np.int8)).cast(pa.bool_())
    return pa.table(columns)


def _ranks(numbers: Records) -> Int64s:
    return np.asarray(np.arange(1, len(numbers) + 1) - np.searchsorted(numbers, numbers))
