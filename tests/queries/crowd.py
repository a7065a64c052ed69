"""Shops with uneven baskets and repeat customers, and their measures by slow, obvious loops."""

import math
from collections import Counter
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fim_core import Baskets, LiveWindow
from tests.queries.shop import DAY, START, day


class Order(NamedTuple):
    items: frozenset
    customer: str | None
    store: str
    time: int
    weight: float = 1


def shop(seed, orders=4000, items=120, customers=300, guests=0.1, favourites=6):
    """No item goes with another. Customers differ in their visits, sizes, store and favourites."""
    random = np.random.default_rng(seed)
    tastes = np.tile(1 / np.arange(8, items + 8), (customers + 1, 1))
    for taste in tastes[:customers]:
        taste[random.choice(items, favourites, replace=False)] *= 8
    visits, appetites = random.lognormal(0, 1, customers), random.lognormal(1, 0.7, customers + 1)
    who = random.choice(customers, orders, p=visits / visits.sum())
    who[random.random(orders) < guests] = customers
    sizes = 1 + random.poisson(appetites[who] * random.gamma(2, 0.5, orders))
    picks = np.argsort(random.exponential(size=(orders, items)) / tastes[who], axis=1)
    return [
        Order(
            frozenset(f"i{item}" for item in picks[number, :size]),
            None if customer == customers else f"c{customer}",
            "York" if (customer if customer < customers else number) % 4 == 0 else "Leeds",
            START + number * 100 * DAY // orders,
        )
        for number, (customer, size) in enumerate(zip(who.tolist(), sizes, strict=True))
    ]


def adding(orders, items, share, when=lambda _: True, seed=0):
    random = np.random.default_rng(seed)
    return [
        it._replace(items=it.items | set(items)) if when(it) and random.random() < share else it
        for it in orders
    ]


def as_baskets(orders, price=None):
    lists = [sorted(it.items) for it in orders]
    return Baskets.from_lists(
        lists,
        [it.time for it in orders],
        segments={"store": [it.store for it in orders]},
        values=price and [[price(it, item) for item in sorted(it.items)] for it in orders],
        customers=[it.customer for it in orders],
    )


def decayed(orders, decay):
    return [it._replace(weight=(1 - decay) ** age) for age, it in enumerate(orders[::-1])][::-1]


def holding(orders, items):
    return [it for it in orders if it.items >= set(items)]


def weight(orders):
    return sum(it.weight for it in orders)


def by_customer(orders):
    weights = Counter()
    for number, order in enumerate(orders):
        weights[order.customer or number] += order.weight
    return weights


def design_effect(orders):
    squares = sum(it**2 for it in by_customer(orders).values())
    return squares / sum(it.weight**2 for it in orders)


def measures(orders, left, right):
    def shares_of(size):
        alike = [it for it in orders if min(len(it.items), 40) == size]
        return weight(holding(alike, right)) / weight(alike)

    carts, both = holding(orders, left), holding(orders, [*left, *right])
    shares = {size: shares_of(size) for size in {min(len(it.items), 40) for it in carts}}
    expected = 0
    for order in carts:
        size = len(order.items)
        if size >= len(left) + len(right):
            room = math.comb(size - len(left), len(right)) / math.comb(size, len(right))
            expected += order.weight * shares[min(size, 40)] * room
    count, trials = weight(both), weight(carts)
    cells = (count, expected), (trials - count, trials - expected)
    g = 2 * sum(seen * math.log(seen / due) for seen, due in cells if seen > 1e-9)
    return {
        "expected": expected,
        "adjusted_lift": count / expected,
        "affinity": math.copysign(math.sqrt(max(g, 0) / design_effect(both)), count - expected),
        "customers": len(by_customer(both)),
    }


def all_rules(orders, max_size):
    sizes = range(2, max_size + 1)
    sets = {items for it in orders for n in sizes for items in combinations(sorted(it.items), n)}
    return [(sorted(set(items) - {right}), [right]) for items in sets for right in items]


def findings(orders):
    """The significant rules, and the trends and changes each way, that a shop has."""
    window = LiveWindow(2.4 / len(orders), max_size=2)
    window.update(as_baskets(orders))
    rules = window.rules(sort="affinity", from_=day(0), exact=True, max_size=3)
    found = {"rules": [it["antecedent"] + it["consequent"] for it in rules if it["significant"]]}
    for way in ("up", "down"):
        lists = {
            "trends": window.trending(way),
            "later": window.compare(way, from_=day(80)),
            "store": window.compare(way, where="store=York", from_=day(0)),
        }
        found |= {f"{name} {way}": [it["items"] for it in rows] for name, rows in lists.items()}
    return {name: sorted(map(sorted, sets)) for name, sets in found.items() if sets}
