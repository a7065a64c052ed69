"""Recommendations from one slice of baskets: rows for a cart, or the reason why there are none."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fim_core.baskets.arrow import as_arrow, string_array
from fim_core.itemsets.cart_rules import Advice
from fim_core.recommend.carts import Carts
from fim_core.recommend.layout import MOST_SLOTS, RankingRules, Records
from fim_core.recommend.model import NO_CODES, Cart, Model
from fim_core.recommend.options import RecommendOptions


@dataclass(frozen=True, eq=False)
class SliceRecommender:
    """Any number of threads may ask."""

    model: Model
    carts: Carts
    labels: Mapping[str, str]
    items_named: Callable[[Iterable[str]], Sequence[str]]
    """Replaces display names by their items."""
    why_unknown: Callable[[str], str]
    why_no_baskets: str | None = None

    def recommend(self, typed: Collection[str], options: RecommendOptions) -> Advice:
        """Return the best items to go with these, which are codes or display names."""
        items, codes = self._find(typed)
        cart = self.carts.cart(items, codes, options.min_count)
        rows = self._rows(cart, self.model.suggest([cart], self.rules(options)))
        unknown = [item for item, code in zip(items, codes, strict=True) if code < 0]
        return Advice(rows, unknown, None if rows else self._why_none(items, codes, cart, options))

    def best_sellers(self) -> list[str]:
        """Return the items by falling count."""
        return list(self.model.names.take(as_arrow(self.model.best_sellers)).to_pylist())

    def rules(self, options: RecommendOptions) -> RankingRules:
        excluded = NO_CODES
        if options.exclude:
            excluded = np.array([it for it in self._find(options.exclude)[1] if it >= 0], np.int32)
        return self.model.rules(options, excluded, self.carts.groups)

    def _find(self, typed: Collection[str]) -> tuple[list[str], list[int]]:
        """Return the distinct items, sorted, and their codes."""
        items = sorted(set(typed))
        codes = self.carts.codes(items)
        if -1 not in codes:
            return items, codes
        others = self.items_named(item for item, code in zip(items, codes, strict=True) if code < 0)
        if level := self.carts.level:  # A product stands for its value.
            own, values = self.carts.catalog.codes_at(level, string_array(others))
            pairs = zip(others, own.tolist(), strict=True)
            others = [item if value < 0 else values[value].as_py() for item, value in pairs]
        items = sorted({*others, *(it for it, code in zip(items, codes, strict=True) if code >= 0)})
        return items, self.carts.codes(items)

    def _rows(self, cart: Cart, found: Records) -> list[dict[str, Any]]:
        rows, labels = [], self.labels
        for _, code, slots, count, confidence, lift, score in found.tolist():
            item = self.model.name(code)
            because = [name for at, name in enumerate(cart.slots) if slots >> at & 1]
            row = {"item": item, "count": count, "confidence": confidence, "lift": lift}
            row["score"], row["because"] = score, because
            if labels:
                row["label"] = labels.get(item, item)
                row["because_labels"] = (
                    because if cart.level else [labels.get(i, i) for i in because]
                )
            if not because:
                row["fill"] = True
            elif cart.level:
                row["level"] = cart.level
            rows.append(row)
        return rows

    def _why_none(
        self, items: list[str], codes: list[int], cart: Cart, options: RecommendOptions
    ) -> str:
        if self.why_no_baskets:
            return self.why_no_baskets
        if not options.limit:
            return "`limit=` is 0"
        if not items:
            return "the cart is empty"
        if not cart.slots:
            return self._why_unplaced(items[0]) or self.why_unknown(items[0])

        def has_any(**looser: Any) -> bool:
            rules = self.rules(replace(options, limit=1, exclude=(), fill=False, **looser))
            return bool(len(self.model.suggest([cart], rules)))

        across, least = self.carts.across, f"{options.min_count:g}"
        other = f"no item of another {across}" if across else "no other item"
        which = "this cart" if len(cart.slots) < MOST_SLOTS else f"the {MOST_SLOTS} items used"
        if cart.level:
            which = f"this cart's {cart.level}"
        if options.exclude and has_any():
            return f"{other} goes with {which}, apart from those in `exclude=`"
        if has_any(min_lift=0):
            return (
                f"{other} that sells with {which} at a count of {least} "
                f"reaches a lift of {options.min_lift:g} (`min_lift=`)"
            )
        if not has_any(min_count=0, min_lift=0):
            return f"{other} has been in a basket with {which}"
        most = max((self.model.counts[code] for code in codes if code >= 0), default=0)
        if not cart.level and most < options.min_count:
            sold, count = f"{items[0]!r} has", f"{np.floor(100 * most) / 100:g}"
            if len(items) > 1:
                sold, count = "this cart's items have", f"at most {count}"
            return f"{sold} sold too little: a count of {count} is under {least} (`min_count=`)"
        return f"{other} has sold with {which} often enough for a count of {least} (`min_count=`)"

    def _why_unplaced(self, item: str) -> str | None:
        if level := self.carts.across:
            own, _ = self.carts.catalog.codes_at(level, string_array([item]))
            return f"the catalogue has no {level} for {item!r}" if own[0] < 0 else None
        return None
