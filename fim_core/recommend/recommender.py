"""Recommendations from one slice of baskets: rows for a cart, or the reason why there are none."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fim_core.baskets.arrow import as_arrow, string_array
from fim_core.itemsets.cart_rules import Advice
from fim_core.native.arrays import Bools, Int64s
from fim_core.recommend.carts import Carts
from fim_core.recommend.layout import MOST_SLOTS, SUGGESTION, RankingRules, Records
from fim_core.recommend.model import NO_CODES, NO_ORDERS, Cart, Model
from fim_core.recommend.options import CartOptions, RecommendOptions

_FAVOURITES = 10
_MOST_FILTERS_KEPT, _MOST_LISTS_KEPT, _LONGEST_KEPT = 64, 4096, 50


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
    never_offer: tuple[str, ...] = ()
    _offered: dict[tuple[tuple[str, ...], ...], Bools] = field(default_factory=dict)
    _of_stand_ins: dict[tuple[object, ...], Records] = field(default_factory=dict)

    def recommend(self, typed: Collection[str], options: CartOptions) -> Advice:
        """Return the best items to go with these, which are codes or display names."""
        items, codes = self._find(typed)
        orders = self.model.orders_of(options.customer) if options.customer else NO_ORDERS
        rules = self.rules(options)
        if len(orders):
            rules = rules._replace(orders=orders, repeat=options.repeat)
        cart = self.carts.cart(items, codes, options.min_count)
        if not (items or options.repeat):
            cart = self._favourites(orders, options)
        if stand_in := self.carts.stand_in(items, codes, options.min_count):
            rows, cart = self._with_stand_in(cart, codes, stand_in, rules, options), stand_in
        else:
            rows = self._rows(cart, self._suggest(cart, rules))

        reasons = []
        if options.customer and not len(orders) and self.model.baskets:
            reasons.append(self._why_no_orders())
        is_only_fill = cart.level and all(row.get("fill") for row in rows)
        if not rows or (is_only_fill and not len(self._suggest(cart, rules.without_fill()))):
            reasons.append(self._why_none(items, codes, cart, rules, options))
        unknown = [item for item, code in zip(items, codes, strict=True) if code < 0]
        return Advice(rows, unknown, "; ".join(reasons) or None)

    def best_sellers(self) -> list[str]:
        """Return the items, the best first."""
        return list(self.model.names.take(as_arrow(self.model.best_sellers)).to_pylist())

    def rules(self, options: RecommendOptions) -> RankingRules:
        excluded = NO_CODES
        if options.exclude:
            excluded = np.array([it for it in self._find(options.exclude)[1] if it >= 0], np.int32)
        is_offered = self._is_offered(options.only, self.never_offer)
        return self.model.rules(options, is_offered, excluded, self.carts.groups)

    def _any_rule(self, options: RecommendOptions) -> RankingRules:
        """Return rules that find one partner, whether or not that may be offered."""
        least = RecommendOptions(limit=1, min_count=options.min_count, min_lift=options.min_lift)
        return self.model.rules(least, self._is_offered((), ()), NO_CODES, self.carts.groups)

    def _is_offered(self, only: tuple[str, ...], never: tuple[str, ...]) -> Bools:
        if (found := self._offered.get((only, never))) is None:
            found = self.carts.catalog.are_offered(self.model.names, only, never, self.carts.level)
            if len(self._offered) < _MOST_FILTERS_KEPT:
                self._offered[only, never] = found
        return found

    def partners_of(self, stand_in: Cart, options: RecommendOptions, more: int) -> Records:
        """Return a stand-in's list with `more` rows. Many items share it."""
        key = stand_in, more, *options.as_dict(RecommendOptions).values()
        if (found := self._of_stand_ins.get(key)) is None:
            rules = self.rules(options)
            found = self._suggest(stand_in, rules._replace(limit=rules.limit + more))
            is_small = len(stand_in.slots) == 1 and len(found) <= _LONGEST_KEPT
            if is_small and len(self._of_stand_ins) < _MOST_LISTS_KEPT:
                self._of_stand_ins[key] = found
        return found

    def _with_stand_in(
        self,
        cart: Cart,
        codes: list[int],
        stand_in: Cart,
        rules: RankingRules,
        options: CartOptions,
    ) -> list[dict[str, Any]]:
        """The cart's own partners come first, and its stand-in's make up the list."""
        own = np.empty(0, SUGGESTION)
        if any(code >= 0 and self.model.counts[code] >= rules.min_count for code in codes):
            own = self._suggest(cart, rules.without_fill())
        rows = self._rows(cart, own)
        if len(own) == rules.limit:
            return rows
        if len(rules.orders):
            rest = self._suggest(stand_in, rules._replace(limit=rules.limit + len(codes)))
        else:
            rest = self.partners_of(stand_in, options, more=len(codes))
        taken = {*codes, *own["item"].tolist()}
        rest = rest[[code not in taken for code in rest["item"].tolist()]][: rules.limit - len(own)]
        if rows:
            rest["score"] = np.minimum(rest["score"], rows[-1]["score"])
        return rows + self._rows(stand_in, rest)

    def _favourites(self, orders: Int64s, options: RecommendOptions) -> Cart:
        """With no cart, what is new for a customer goes with what they buy most."""
        rules = self._any_rule(options)._replace(limit=_FAVOURITES, orders=orders)
        codes = self._suggest(Cart((), ()), rules)["item"].tolist()
        items = sorted(map(self.model.name, codes))
        return self.carts.cart(items, self.carts.codes(items), options.min_count)

    def _suggest(self, cart: Cart, rules: RankingRules) -> Records:
        return self.model.suggest([cart], self.carts.stand_ins.rules_for(cart, rules))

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
        for _, code, slots, bought, count, confidence, lift, score in found.tolist():
            item = self.model.name(code)
            because = [name for at, name in enumerate(cart.slots) if slots >> at & 1]
            row = {"item": item, "count": count, "confidence": confidence, "lift": lift}
            row["score"], row["because"] = score, because
            if labels:
                row["label"] = labels.get(item, item)
                row["because_labels"] = (
                    because if cart.level else [labels.get(i, i) for i in because]
                )
            if bought:
                row["bought"] = bought
            elif not because:
                row["fill"] = True
            if because and cart.level:
                row["level"] = cart.level
            rows.append(row)
        return rows

    def _why_no_orders(self) -> str:
        why = "no order of this customer is known, so this is the answer for anyone"
        if self.model.has_customers:
            return why
        return f"{why}; these baskets have no customers (`customer_column=`, `customer_path=`)"

    def _why_none(
        self,
        items: list[str],
        codes: list[int],
        cart: Cart,
        rules: RankingRules,
        options: CartOptions,
    ) -> str:
        if self.why_no_baskets:
            return self.why_no_baskets
        if not options.limit:
            return "`limit=` is 0"
        if not items and not len(rules.orders):
            return "the cart is empty"
        if items and not cart.slots:
            return self._why_unplaced(items[0]) or self.why_unknown(items[0])
        limits = {
            "those in `exclude=`": options.exclude,
            "those that fail `only=`": options.only,
            "those of `never_offer=`": self.never_offer,
            "those that the customer has bought": not rules.repeat,
        }
        left_out = " and ".join(what for what, is_set in limits.items() if is_set)
        if not cart.slots:
            return f"the customer has bought no item{left_out and f', apart from {left_out}'}"

        own = np.array([code for code in codes if code >= 0], np.int32)

        def has_any(**looser: Any) -> bool:
            any_rule = self._any_rule(replace(options, **looser))._replace(excluded=own)
            return bool(len(self._suggest(cart, any_rule)))

        across, least = self.carts.across, f"{options.min_count:g}"
        other = f"no item of another {across}" if across else "no other item"
        which = "this cart" if len(cart.slots) < MOST_SLOTS else f"the {MOST_SLOTS} items used"
        if cart.level:
            which = f"this cart's {cart.level}"
        elif not items:
            which = "this customer's favourites"
        if has_any():
            return f"{other} goes with {which}, apart from {left_out}"
        if has_any(min_lift=0):
            return (
                f"{other} that sells with {which} at a count of {least} "
                f"reaches a lift of {options.min_lift:g} (`min_lift=`)"
            )
        if cart.level:
            return f"{other} sells with {which} clearly more than with others"
        if not has_any(min_count=0, min_lift=0):
            return f"{other} has been in a basket with {which}"
        most = max((self.model.counts[code] for code in codes if code >= 0), default=0)
        if items and most < options.min_count:
            sold, count = f"{items[0]!r} has", f"{most:g}"
            if len(items) > 1:
                sold, count = "this cart's items have", f"at most {count}"
            return f"{sold} sold too little: a count of {count} is under {least} (`min_count=`)"
        return f"{other} has sold with {which} often enough for a count of {least} (`min_count=`)"

    def _why_unplaced(self, item: str) -> str | None:
        if across := self.carts.across:
            own, _ = self.carts.catalog.groups_at(across, string_array([item]), self.carts.level)
            return f"the catalogue has no {across} for {item!r}" if own[0] < 0 else None
        return None
