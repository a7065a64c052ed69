"""How often a recommender finds an item that was hidden from a later order."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from fim_core.baskets.baskets import Baskets
from fim_core.errors import InputError
from fim_core.parsing.units import some
from fim_core.recommend.model import BEST_SELLERS
from fim_core.recommend.options import RecommendOptions
from fim_core.recommend.recommender import SliceRecommender

CART_SIZES = 1, 2, 3, 5, 10


class Trial(NamedTuple):
    cart: list[str]
    hidden: str


class Split(NamedTuple):
    earlier: Baskets
    orders: int
    """The later ones that have two items or more."""
    trials: list[Trial]


def evaluate(
    split: Split, recommender: SliceRecommender, options: RecommendOptions
) -> dict[str, Any]:
    """Score both orders and the best sellers, for a recommender that knows the earlier baskets."""
    best, trials = recommender.best_sellers(), split.trials

    def lists(options: RecommendOptions) -> list[list[str]]:
        found = (recommender.recommend(trial.cart, options).rows for trial in trials)
        return [[row["item"] for row in rows] for rows in found]

    rivals = {
        "distinctive": lists(options),
        "likely": lists(replace(options, sort="likely", fill=True)),
        "best_sellers": [
            list(islice((it for it in best if it not in trial.cart), options.limit))
            for trial in trials
        ],
    }
    top = set(best[:BEST_SELLERS])
    return {
        "learnt_from": len(split.earlier),
        "held_out": split.orders,
        "products": len(best),
        "limit": options.limit,
        "scores": {name: score(trials, found, top, len(best)) for name, found in rivals.items()},
    }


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
    for items in later.take(np.resize(chance.permutation(usable), carts)).to_lists():
        size = min(chance.choice(CART_SIZES), len(items) - 1)
        hidden, *cart = (items[at] for at in chance.choice(len(items), size + 1, replace=False))
        trials.append(Trial(cart, hidden))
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
