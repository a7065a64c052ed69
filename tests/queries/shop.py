"""A small shop with stores, prices and a catalogue, and its slices by brute force."""

import random
from collections import Counter
from datetime import UTC, datetime
from itertools import combinations

from fim_core import Baskets

DAY = 86_400_000
START = int(datetime(2026, 1, 1, tzinfo=UTC).timestamp()) * 1000
AISLES = {"tea": "drinks", "gin": "drinks", "jam": "spreads", "honey": "spreads", "oat": "grains"}
ITEMS = [*AISLES, "bag"]
CATALOG = "sku,aisle\n" + "".join(f"{item},{aisle}\n" for item, aisle in AISLES.items())


def make_orders(count, seed=0):
    """Ten a day, of which some come days late."""
    chance = random.Random(seed)
    return [
        {
            "id": f"o-{number}",
            "time": START + max(0, number * DAY // 10 - chance.choice([0] * 9 + [9 * DAY])),
            "store": chance.choice(["Leeds", "Leeds", "York", "Hull", None]),
            "lines": [
                {"sku": item, "paid": chance.randrange(1, 999) / 100}
                for item in chance.sample(ITEMS, chance.randrange(1, 6))
            ],
        }
        for number in range(count)
    ]


def as_baskets(orders):
    return Baskets.from_lists(
        [[line["sku"] for line in order["lines"]] for order in orders],
        [order["time"] for order in orders],
        segments={"store": [order["store"] for order in orders]},
        values=[[line["paid"] for line in order["lines"]] for order in orders],
    )


def day(number):
    return datetime.fromtimestamp((START + number * DAY) / 1000, UTC).date().isoformat()


def some_slice(chance, days):
    first, last = sorted(chance.sample(range(days + 1), 2))
    options = [
        {"where": chance.choice([["store=leeds"], ["store!=Leeds"], ["store=York", "store=Hull"]])},
        {"from_": day(first)},
        {"to": day(last)},
        {chance.choice(["level", "across"]): "aisle"},
    ]
    return {name: value for it in options if chance.random() < 0.5 for name, value in it.items()}


def by_brute_force(orders, decay=0, where=(), from_=None, to=None, level=None, across=None):
    """Each set's count and value, and the slice's weight."""
    counts, values, total = Counter(), Counter(), 0
    for age, order in enumerate(reversed(orders)):
        date, store = day((order["time"] - START) // DAY), (order["store"] or "").lower()
        wanted = [it[6:].lower() for it in where if "!=" not in it]
        if (wanted and store not in wanted) or f"store!={store}" in map(str.lower, where):
            continue
        if not (from_ or "") <= date < (to or "9"):
            continue
        weight, paid = 1 if from_ or to else (1 - decay) ** age, Counter()
        total += weight
        for line in order["lines"]:
            if line["sku"] in AISLES or not (level or across):
                paid[AISLES[line["sku"]] if level else line["sku"]] += line["paid"]
        for size in range(1, 5):
            for items in combinations(sorted(paid), size):
                if not across or len({AISLES[item] for item in items}) == size:
                    counts[items] += weight
                    values[items] += weight * sum(paid[item] for item in items)
    return counts, values, total
