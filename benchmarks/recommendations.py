"""Recommendations through HTTP: their hit rates beside EASE's and TIFU-KNN's.

The carts are those of `fim evaluate`. Each peer's figure is that of its best model.
"""

import argparse
import json
import random
from contextlib import contextmanager
from http.client import HTTPConnection
from statistics import geometric_mean, mean
from urllib.parse import urlencode

import numpy as np

from benchmarks.common import print_table, public_path
from benchmarks.recommenders import LIMIT, Peers, ease_lists, tifu_lists
from fim_core import read_baskets
from fim_core.recommend.evaluation import hold_out, own_purchases, score
from fim_core.recommend.model import BEST_SELLERS
from tests import servers
from tests.service.talk import NDJSON

ONLINE_RETAIL, GROCER = "online_retail_2011_h1.csv.gz", "journey/transactions.parquet"
FILES = [
    *[GROCER, ONLINE_RETAIL, "retail.dat", "groceries.csv"],
    *["BreadBasket_DMS.csv", "kosarak_25k.dat", "BMS1_spmf.txt"],
]
# Each shop's files, and its target over EASE.
WITH_CUSTOMERS = {
    "The grocer": ([GROCER], 1.75),
    "Online Retail": (["online_retail", ONLINE_RETAIL], 1.3),
}
HELD_OUT, CARTS, NEXT_ORDERS = 0.05, 10_000, 500
PATH, LIKELY = "/v1/recommendations", {"sort": "likely", "fill": "true"}


@contextmanager
def serving(baskets):
    customers = (
        [None] * len(baskets) if baskets.customers is None else baskets.customers.to_pylist()
    )
    orders = zip(baskets.to_lists(), customers, strict=True)
    lines = "\n".join(json.dumps({"items": items, "customer": it}) for items, it in orders)
    with servers.Service() as service:
        service.http.post(
            "/v1/baskets?wait=true", content=lines, headers=NDJSON, timeout=300
        ).raise_for_status()
        yield service


def our_lists(service, questions, **order):
    """`questions` are carts, each with its customer or None."""
    connection, lists = HTTPConnection(service.address), []
    for cart, customer in questions:
        query = urlencode({"item": cart, "customer": customer or "", **order}, doseq=True)
        connection.request("GET", f"{PATH}?{query}")
        body = (response := connection.getresponse()).read()
        assert response.status == 200, body
        lists.append([row["item"] for row in json.loads(body)["recommendations"]])
    return lists


class Shop:
    def __init__(self, names, seed):
        self.baskets = read_baskets(list(map(public_path, names)))
        self.earlier, _, self.trials = hold_out(self.baskets, HELD_OUT, CARTS, seed)
        self.peers, self.carts = Peers(self.earlier), [trial.cart for trial in self.trials]
        self.ease = np.max(list(map(self.hit_rates, ease_lists(self.earlier, self.carts))), axis=0)

    def hit_rates(self, lists):
        """Over all carts, and beyond the best sellers."""
        scores = score(self.trials, list(lists), set(self.peers.names[:BEST_SELLERS]), 1)
        return scores["all"]["hit_rate"], scores["beyond_best_sellers"]["hit_rate"]

    def next_orders(self, seed):
        """For some known customers, their first order among the later ones."""
        later, known, orders = (
            self.baskets[len(self.earlier) :],
            set(self.earlier.customers.to_pylist()),
            {},
        )
        for customer, items in zip(later.customers.to_pylist(), later.to_lists(), strict=True):
            if customer and customer in known:
                orders.setdefault(customer, set(items))
        return dict(random.Random(seed).sample(list(orders.items()), min(NEXT_ORDERS, len(orders))))


def rates_for_anyone(shop):
    best = shop.hit_rates(shop.peers.lists(shop.peers.best_sellers(), shop.carts))
    with serving(shop.earlier) as service:
        asked = [(cart, None) for cart in shop.carts]
        likely, default = (shop.hit_rates(our_lists(service, asked, **it)) for it in (LIKELY, {}))
    return {"Best sellers": best, "EASE": shop.ease, "Likely": likely, "Default": default}


def measure_anyone(seed):
    results = {name: rates_for_anyone(Shop([name], seed)) for name in FILES}
    likely = [rates["Likely"][0] / rates["EASE"][0] for rates in results.values()]
    default = [rates["Default"][1] / rates["EASE"][1] for rates in results.values()]
    rows = [
        [f"`{name}`", *("{:.3f} / {:.3f}".format(*it) for it in rates.values()), f"{ratio:.3f}×"]
        for (name, rates), ratio in zip(results.items(), likely, strict=True)
    ]
    print_table(["File", *results[GROCER], "Likely over EASE"], rows)
    return [
        ("Likely, over EASE, in the mean", f"{geometric_mean(likely):.3f}×", "≥ 1.05×"),
        ("The same, on the worst file", f"{min(likely):.3f}×", "≥ 0.97×"),
        ("Default, beyond the best sellers", f"{geometric_mean(default):.3f}×", "≥ 1.05×"),
    ]


def compared(ours, theirs):
    return f"{ours:.3f} against {theirs:.3f}: {ours / theirs:.2f}×"


def measure_customers(seed):
    for name, (files, target) in WITH_CUSTOMERS.items():
        shop = Shop(files, seed)
        orders, asked = shop.next_orders(seed), [(it.cart, it.customer) for it in shop.trials]
        with serving(shop.earlier) as service:
            likely, default = (
                shop.hit_rates(our_lists(service, asked, **it))[0] for it in (LIKELY, {})
            )
            again = our_lists(service, [([], customer) for customer in orders], **LIKELY)
        own = max(
            shop.hit_rates(own_purchases(shop.earlier, shop.trials, shop.peers.names, LIMIT, it))[0]
            for it in (1, 0.95, 0.9)
        )
        ours, cornacs, papers = (
            mean(
                len(it & set(items)) / len(it)
                for it, items in zip(orders.values(), lists, strict=True)
            )
            for lists in (again, *tifu_lists(shop.earlier, orders))
        )
        yield (
            f"{name}: with the customer, over EASE",
            compared(likely, shop.ease[0]),
            f"≥ {target}×",
        )
        yield f"{name}: the same in the default order", compared(default, shop.ease[0]), ""
        yield (
            f"{name}: with the customer, over their own purchases",
            compared(likely, own),
            "≥ 1.15×",
        )
        yield f"{name}: an empty cart, over Cornac's TIFU-KNN", compared(ours, cornacs), "≥ 1×"
        yield f"{name}: the same, over the paper's", compared(ours, papers), ""


def main():
    parts = {"anyone": measure_anyone, "customers": measure_customers}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(parts)}")
    parser.add_argument("--seed", type=int, default=0, help="of the carts")
    options = parser.parse_args()
    rows = [row for name in options.parts or parts for row in parts[name](options.seed)]
    print_table(["Measure", "Measured", "Target"], rows)


if __name__ == "__main__":
    main()
