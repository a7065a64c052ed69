"""Recommendations from baskets that a program holds."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import timedelta
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from fim_core.baskets.arrow import as_arrow
from fim_core.baskets.baskets import Baskets
from fim_core.errors import InputError
from fim_core.itemsets.cart_rules import Advice
from fim_core.native.arrays import Floats
from fim_core.parsing.spelling import Item, item_names
from fim_core.parsing.times import parse_zone
from fim_core.query.advising import adviser_of
from fim_core.query.chosen import Decayed, ResourceLimits
from fim_core.query.names import ItemFinder
from fim_core.query.slicer import Slice
from fim_core.reading.catalog import Catalog, read_catalog
from fim_core.reading.in_memory import BasketsLike, as_baskets
from fim_core.recommend.evaluation import hold_out, score
from fim_core.recommend.item_to_item import partner_tables
from fim_core.recommend.model import BEST_SELLERS
from fim_core.recommend.options import Wishes
from fim_core.window.counter import DecayingCounter
from fim_core.window.position import WindowPosition
from fim_core.window.weighted import WeightedBaskets, exact_sum


class Recommender:
    """What to offer with a cart, from baskets in the order in which they came.

    Each basket weighs 1, unless `decay` or `half_life` makes older ones fade as in the service.
    The other options are those of a slice. Any number of threads may ask.

    >>> recommender = Recommender([["tea", "jam"]] * 3 + [["milk"]])
    >>> [(row["item"], row["because"], row["count"]) for row in recommender.recommend(["tea"])]
    [('jam', ['tea'], 3.0)]
    >>> recommender.advise(["milk"]).reason
    'no other item has been in a basket with this cart'
    """

    def __init__(
        self,
        baskets: BasketsLike,
        *,
        decay: float | None = None,
        half_life: str | float | timedelta | None = None,
        catalog: Any = None,
        timezone: str = "UTC",
        **slicing: Any,
    ) -> None:
        products = Catalog() if catalog is None else read_catalog(catalog)
        held, wanted = products.labelled(as_baskets(baskets)), Slice(**slicing)
        clock = int(held.times.max()) if held.times is not None and len(held) else None
        weights = _weights(held, clock, decay, half_life)
        weights = np.ones(len(held)) if wanted.has_period else weights
        window = WeightedBaskets(replace(held, ids=None, values=None), weights, exact_sum(weights))
        chosen = Decayed.of(
            window, wanted.slicer(clock, products, parse_zone(timezone)), ResourceLimits()
        )
        place = "slice" if wanted.is_sliced else "data"
        self._adviser = adviser_of(chosen, ItemFinder(products, held), place)

    def recommend(self, cart: Iterable[Item] | Item, **options: Any) -> list[dict[str, Any]]:
        """Return the rows of `GET /v1/recommendations`, whose parameters are the options."""
        return self.advise(cart, **options).rows

    def advise(self, cart: Iterable[Item] | Item, **options: Any) -> Advice:
        """Return the same `rows`, with the `unknown` items and the `reason` for an empty list."""
        return self._adviser.advise(item_names(cart), wishes_of(**options))

    def recommend_all(self, **options: Any) -> pa.Table:
        """Return every item's partners, as `GET /v1/recommendations/all` does."""
        return pa.concat_tables(self.batches(**options))

    def batches(self, **options: Any) -> Iterator[pa.Table]:
        """Yield the table of `recommend_all` in parts."""
        return partner_tables(self._adviser, wishes_of(**options))

    def best_sellers(self) -> list[str]:
        """Return the items by falling count."""
        model = self._adviser.model
        return list(model.names.take(as_arrow(model.best_sellers)).to_pylist())


def wishes_of(exclude: Iterable[Item] | Item = (), **options: Any) -> Wishes:
    return Wishes(exclude=item_names(exclude), **options)


def evaluate(
    baskets: Baskets, share: float, carts: int, seed: int, wishes: dict[str, Any], **fading: Any
) -> dict[str, Any]:
    """Score both orders and the best sellers on the latest `share` of the baskets."""
    earlier, orders, trials = hold_out(baskets, share, carts, seed)
    recommender = Recommender(earlier, **fading)
    best, limit = recommender.best_sellers(), wishes_of(**wishes).limit

    def lists(**order: Any) -> list[list[str]]:
        found = (recommender.recommend(trial.cart, **wishes, **order) for trial in trials)
        return [[row["item"] for row in rows] for rows in found]

    rivals = {
        "distinctive": lists(),
        "likely": lists(sort="likely", fill=True),
        "best_sellers": [
            list(islice((it for it in best if it not in trial.cart), limit)) for trial in trials
        ],
    }
    top = set(best[:BEST_SELLERS])
    return {
        "learnt_from": len(earlier),
        "held_out": orders,
        "products": len(best),
        "limit": limit,
        "scores": {name: score(trials, found, top, len(best)) for name, found in rivals.items()},
    }


def _weights(baskets: Baskets, clock: int | None, decay: float | None, half_life: Any) -> Floats:
    if not decay and half_life is None:
        return np.ones(len(baskets))
    position = WindowPosition.of(DecayingCounter(decay, half_life=half_life).window)
    if half_life is not None and clock is None and len(baskets):
        raise InputError("half_life needs a time for each basket, and these have none")
    return position._replace(end=len(baskets), clock=clock).weights(baskets, len(baskets))
