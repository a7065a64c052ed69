"""A made-up grocery shop: staples, things that are bought together, and crazes that pass."""

from collections.abc import Mapping, Sequence

import numpy as np

from fim_core.baskets.arrow import string_array
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.ragged import offsets_of
from fim_core.itemsets.export import text_of
from fim_core.native.arrays import Floats, Int64s
from fim_service.cli.encoding import to_messages

# The most popular first.
_STAPLES = (
    "milk, bread, bananas, eggs, coffee, apples, cheese, yogurt, butter, tomatoes, chicken, "
    "potatoes, onions, orange juice, rice, chocolate, carrots, tea, crisps, pasta, beer, cereal, "
    "ham, lettuce, red wine, sparkling water, biscuits, salmon, peppers, olive oil, lemons, "
    "mushrooms, toilet paper, spinach, frozen peas, honey, grapes, toothpaste, cat food, flour"
)
# The share of shoppers who come for each.
_MEALS = {
    "bread, butter, jam": 0.10,
    "pasta, tomato sauce, parmesan, basil": 0.10,
    "cereal, milk, bananas": 0.08,
    "coffee, croissants": 0.07,
    "tortillas, avocados, salsa, limes": 0.05,
    "beer, crisps, pizza": 0.05,
    "rice, chicken, curry paste, coconut milk": 0.04,
    "flour, eggs, sugar, butter": 0.03,
    "nappies, baby wipes": 0.03,
}
_CRAZES = (
    "charcoal, sausages, burger buns",
    "strawberries, cream",
    "tissues, cough syrup, lemons, honey",
    "ice cream, sun cream",
    "pumpkins, candles, sweets",
    "mulled wine, mince pies",
)
_CRAZE_BASKETS = 8_000
_CRAZE_PEAK_SHARE = 0.3
# The chance that a shopper who came for a meal takes each of its items.
_FOLLOW_THROUGH = 0.85
_FAVOURITES, _LOYALTY = 8, 2


class Shop:
    def __init__(self, seed: int = 0) -> None:
        self._random = np.random.default_rng(seed)
        self._served = 0
        groups = [group.split(", ") for group in (_STAPLES, *_MEALS, *_CRAZES)]
        products = list(dict.fromkeys(name for group in groups for name in group))
        self._names = string_array(products)
        self._in_group = np.array([[name in group for name in products] for group in groups[1:]])
        self._on_a_whim = np.full(len(products), 0.003)
        self._on_a_whim[: len(groups[0])] = 0.9 / (4 + np.arange(len(groups[0])))

    def next_baskets(self, count: int) -> Baskets:
        """Return what the next `count` shoppers buy."""
        turn, progress = np.divmod(np.arange(self._served, self._served + count), _CRAZE_BASKETS)
        self._served += count
        shares = _meal_shares(count)
        # Crazes take turns, and each swells and fades.
        swell = _CRAZE_PEAK_SHARE * np.sin(np.pi * progress / _CRAZE_BASKETS) ** 2
        shares[np.arange(count), len(_MEALS) + turn % len(_CRAZES)] = swell
        return self._sell(shares)

    def next_messages(self, count: int) -> bytes:
        return bytes(text_of(to_messages(self.next_baskets(count))))

    def baskets_with(self, count: int, chances: Mapping[str, Floats]) -> Baskets:
        """Like `next_baskets`, given each shopper's chance of coming for an item's group."""
        shares = _meal_shares(count)
        groups = [group.split(", ") for group in (*_MEALS, *_CRAZES)]
        for item, chance in chances.items():
            column = next(at for at, group in enumerate(groups) if item in group)
            shares[:, column] = chance
        return self._sell(shares)

    def _sell(self, shares: Floats) -> Baskets:
        random, shape = self._random.random, (len(shares), len(self._names))
        wanted = (random(shares.shape) < shares) @ self._in_group
        bought = wanted & (random(shape) < _FOLLOW_THROUGH) | (random(shape) < self._on_a_whim)
        # Nobody leaves with nothing.
        idle = np.flatnonzero(~bought.any(axis=1))
        bought[idle, self._random.integers(len(self._names), size=len(idle))] = True
        codes = np.nonzero(bought)[1].astype(np.int32)
        return Baskets(offsets_of(bought.sum(axis=1)), codes, self._names)


def regulars_of(baskets: Baskets, stores: Sequence[str], per_store: int) -> Int64s:
    """Give each basket to a customer of its store, most likely one whose favourites it holds."""
    random, items = np.random.default_rng(0), len(baskets.names)
    _, store_numbers = np.unique(stores, return_inverse=True)
    popularity = np.bincount(baskets.codes, minlength=items)
    likes = random.random((items, per_store)) < _FAVOURITES * popularity[:, None] / popularity.sum()
    liked = np.add.reduceat(likes[baskets.codes], baskets.offsets[:-1], dtype=np.int8)
    chosen = np.argmax(_LOYALTY * liked + random.gumbel(size=liked.shape), axis=1)
    return np.asarray(store_numbers * per_store + chosen)


def _meal_shares(shoppers: int) -> Floats:
    """Return each shopper's chance of coming for each meal, and then 0 for each craze."""
    return np.tile([*_MEALS.values(), *(0 for _ in _CRAZES)], (shoppers, 1))
