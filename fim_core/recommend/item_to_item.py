"""Every item's partners, as tables."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np
import pyarrow as pa

from fim_core.baskets.arrow import as_arrow, string_array
from fim_core.baskets.ragged import list_array, offsets_of
from fim_core.native.arrays import Bools, Int64s
from fim_core.recommend.layout import SUGGESTION, RankingRules, Records
from fim_core.recommend.model import Cart
from fim_core.recommend.options import RecommendOptions
from fim_core.recommend.recommender import SliceRecommender
from fim_core.recommend.stand_ins import StandIn


@dataclass(frozen=True)
class PartnerRows:
    """For each item, the rows that a cart of it alone would get, made as they are read."""

    recommender: SliceRecommender
    options: RecommendOptions
    progress: Callable[[int, int], None] | None = None
    """Hears how many of how many items are done."""
    _of_stand_ins: dict[tuple[object, ...], tuple[Cart, Records]] = field(default_factory=dict)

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
            if self.progress:
                self.progress(start, len(items))
            yield self._table(items[start : start + step], shown)

    def _lists(self, items: Sequence[str]) -> tuple[Records, list[Cart], Int64s]:
        """Return the rows of all items, the carts that they are from, and each row's cart."""
        recommender, options, codes = (
            self.recommender,
            self.options,
            self.recommender.carts.codes(items),
        )
        carts = [
            recommender.carts.cart([item], [code], options.min_count)
            for item, code in zip(items, codes, strict=True)
        ]
        stand_ins: list[StandIn | None] = [None] * len(items)
        if recommender.carts.has_stand_ins:
            stand_ins = recommender.carts.stand_ins.choose(
                items, np.array(codes, np.int64), options.min_count
            )
        rules = recommender.rules(options)
        is_rare = np.array([it is not None for it in stand_ins], np.bool_)
        of_common = self._own_rows(carts, ~is_rare, rules)
        of_rare = self._own_rows(carts, is_rare, rules.without_fill())

        # Each rare item's rows go on with its stand-in's.
        lengths = np.bincount(of_rare["cart"], minlength=len(items))
        short = np.flatnonzero(is_rare & (lengths < options.limit))
        lists = [self._list_of(stand_ins[at], items[at]) for at in short.tolist()]
        sizes = [len(rows) for _, rows in lists]
        more = _joined([rows for _, rows in lists])
        more["cart"] = np.repeat(short, sizes)
        floors = np.full(len(items), np.inf)
        np.minimum.at(floors, of_rare["cart"], of_rare["score"])
        more["score"] = np.minimum(more["score"], floors[more["cart"]])
        is_new = ~np.isin(_keys(more), _keys(of_rare)) & (
            more["item"] != np.take(codes, more["cart"])
        )

        found = _joined([of_common, of_rare, more[is_new]])
        of_more = len(carts) + np.repeat(np.arange(len(short)), sizes)[is_new]
        sources = np.concatenate([of_common["cart"], of_rare["cart"], of_more])
        order = np.argsort(found["cart"], kind="stable")
        order = order[_ranks(found["cart"][order]) <= options.limit]
        return found[order], carts + [cart for cart, _ in lists], sources[order]

    def _own_rows(self, carts: Sequence[Cart], is_wanted: Bools, rules: RankingRules) -> Records:
        found = self.recommender.model.suggest(list(compress(carts, is_wanted)), rules)
        found["cart"] = np.flatnonzero(is_wanted)[found["cart"]]
        return found

    def _list_of(self, stand_in: StandIn | None, item: str) -> tuple[Cart, Records]:
        """The list has one row too many, in case the item itself is on it."""
        recommender, barred = self.recommender, self.recommender.carts.barred_groups([item])
        if (key := (stand_in, *barred)) not in self._of_stand_ins:
            cart = recommender.carts.stand_ins.cart([stand_in], barred)
            assert cart
            self._of_stand_ins[key] = cart, recommender.partners_of(cart, self.options, more=1)
        return self._of_stand_ins[key]

    def _table(self, items: Sequence[str], shown: pa.StringArray) -> pa.Table:
        """`shown` has the display name of each of the model's items."""
        recommender = self.recommender
        found, carts, sources = self._lists(items)
        labels, numbers, has_rule = recommender.labels, found["cart"], found["because"] != 0
        of_cart, codes = as_arrow(numbers), as_arrow(found["item"])

        def because(texts: Iterator[str]) -> pa.ListArray:
            return list_array(
                offsets_of(has_rule), string_array(texts).take(as_arrow(sources[has_rule]))
            )

        columns = {
            "for_item": string_array(items).take(of_cart),
            "rank": as_arrow(_ranks(numbers)),
            "item": recommender.model.names.take(codes),
            **{name: as_arrow(found[name]) for name in ("count", "confidence", "lift", "score")},
            "because": because("".join(cart.slots) for cart in carts),
        }
        if labels:
            columns["for_label"] = string_array(labels.get(it, it) for it in items).take(of_cart)
            columns["label"] = shown.take(codes)
        if recommender.carts.has_stand_ins:
            levels = pa.array([cart.level for cart in carts] + [None], pa.string())
            columns["level"] = levels.take(as_arrow(np.where(has_rule, sources, len(carts))))
        if self.options.fill:
            columns["fill"] = as_arrow((~has_rule).view(np.int8)).cast(pa.bool_())
        return pa.table(columns)


def _joined(parts: Sequence[Records]) -> Records:
    """Join them as bytes, since NumPy would compare the fields of each two."""
    return np.frombuffer(bytearray().join(part.tobytes() for part in parts), SUGGESTION)


def _keys(rows: Records) -> Int64s:
    return np.asarray(rows["cart"].astype(np.int64) << 32 | rows["item"])


def _ranks(sorted_carts: Records) -> Int64s:
    return np.arange(1, len(sorted_carts) + 1) - np.searchsorted(sorted_carts, sorted_carts)
