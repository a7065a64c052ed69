"""How often a recommender finds an item that was hidden from a later order."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from fim_core.baskets.baskets import Baskets
from fim_core.errors import InputError
from fim_core.parsing.units import some
from fim_core.recommend.model import BEST_SELLERS
from fim_core.recommend.options import CartOptions
from fim_core.recommend.recommender import SliceRecommender

CART_SIZES = 1, 2, 3, 5, 10


class Trial(NamedTuple):
    cart: list[str]
    hidden: str
    customer: str | None = None


class Split(NamedTuple):
    earlier: Baskets
    orders: int
    """The later ones that have two items or more."""
    trials: list[Trial]


def evaluate(split: Split, recommender: SliceRecommender, options: CartOptions) -> dict[str, Any]:
    """Score both orders and the yardsticks, for a recommender that knows the earlier baskets."""
    best, trials = recommender.best_sellers(), split.trials
    likely = replace(options, sort="likely", fill=True)

    def lists(options: CartOptions, knows_customer: bool = False) -> list[list[str]]:
        found = []
        for cart, _, customer in trials:
            asked = replace(options, customer=customer) if knows_customer else options
            found.append([row["item"] for row in recommender.recommend(cart, asked).rows])
        return found

    rivals = {"distinctive": lists(options), "likely": lists(likely)}
    rivals["best_sellers"] = [_first_beyond(it.cart, best, options.limit) for it in trials]
    if any(trial.customer for trial in trials):
        rivals["distinctive_with_customer"] = lists(options, knows_customer=True)
        rivals["likely_with_customer"] = lists(likely, knows_customer=True)
        rivals["own_purchases"] = own_purchases(split.earlier, trials, best, options.limit)
    top = set(best[:BEST_SELLERS])
    return {
        "learnt_from": len(split.earlier),
        "held_out": split.orders,
        "products": len(best),
        "limit": options.limit,
        "scores": {name: score(trials, found, top, len(best)) for name, found in rivals.items()},
    }


def own_purchases(
    earlier: Baskets, trials: Sequence[Trial], best: Sequence[str], limit: int, fading: float = 0.95
) -> list[list[str]]:
    """Offer what each customer has bought most, by orders that fade, and then best sellers."""
    customers = [] if earlier.customers is None else earlier.customers.to_pylist()
    wanted = {trial.customer for trial in trials} - {None}
    rows = [row for row, customer in enumerate(customers) if customer in wanted][::-1]
    bought: defaultdict[str | None, defaultdict[str, float]] = defaultdict(
        lambda: defaultdict(float)
    )
    ages = Counter[str]()
    for row, items in zip(rows, earlier.take(np.array(rows, np.int64)).to_lists(), strict=True):
        customer = customers[row]
        for item in items:
            bought[customer][item] += fading ** ages[customer]
        ages[customer] += 1
    places, lists = {item: place for place, item in enumerate(best)}, []
    for cart, _, customer in trials:
        own = bought[customer]
        favourites = sorted(own, key=lambda item: (-own[item], places.get(item, len(best))))
        others = (item for item in best if item not in own)
        lists.append(_first_beyond(cart, chain(favourites, others), limit))
    return lists


def _first_beyond(cart: Collection[str], items: Iterable[str], limit: int) -> list[str]:
    return list(islice((item for item in items if item not in cart), limit))


def hold_out(baskets: Baskets, share: float, carts: int, seed: int) -> Split:
    """Make carts from the latest `share` of the baskets, each of which is used equally often."""
    start = len(baskets) - max(round(share * len(baskets)), 1)
    if start < 1:
        raise InputError(f"of {some(len(baskets), 'basket')}, none is left to learn from")
    later = baskets[start:]
    if not len(usable := np.flatnonzero(later.sizes > 1)):
        raise InputError(
            f"none of the latest {some(len(later), 'basket')} has two items, "
            "so there is nothing to hide: raise `holdout=`"
        )
    chance, trials = np.random.default_rng(seed), []
    orders = later.take(np.resize(chance.permutation(usable), carts))
    customers = [None] * carts if orders.customers is None else orders.customers.to_pylist()
    for items, customer in zip(orders.to_lists(), customers, strict=True):
        size = min(chance.choice(CART_SIZES), len(items) - 1)
        hidden, *cart = (items[at] for at in chance.choice(len(items), size + 1, replace=False))
        trials.append(Trial(cart, hidden, customer))
    return Split(baskets[:start], min(len(usable), carts), trials)


def score(
    trials: Sequence[Trial], lists: Sequence[Sequence[str]], best: Collection[str], products: int
) -> dict[str, dict[str, Any]]:
    """Score a list for each trial, for each kind of cart. A rate over no carts is None."""
    pairs = list(zip(trials, lists, strict=True))
    kinds = {
        "all": pairs,
        "one_item": [pair for pair in pairs if len(pair[0].cart) == 1],
        "beyond_best_sellers": [pair for pair in pairs if pair[0].hidden not in best],
    }
    return {kind: _rates(some_pairs, products) for kind, some_pairs in kinds.items()}


def _rates(pairs: Sequence[tuple[Trial, Sequence[str]]], products: int) -> dict[str, Any]:
    ranks = [items.index(trial.hidden) + 1 for trial, items in pairs if trial.hidden in items]
    shares = {
        "hit_rate": (len(ranks), len(pairs)),
        "reciprocal_rank": (sum(1 / rank for rank in ranks), len(pairs)),
        "answered": (sum(bool(items) for _, items in pairs), len(pairs)),
        "coverage": (len({item for _, items in pairs for item in items}), products),
    }
    rates = {name: part / of if pairs and of else None for name, (part, of) in shares.items()}
    return {"carts": len(pairs), **rates}
