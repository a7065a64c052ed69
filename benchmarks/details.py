"""Ingest with two segments and prices, beside the same without, from a topic to HTTP."""

import argparse
import json
import random
import time
from functools import partial
from statistics import median

from benchmarks.common import print_table, read_public_baskets
from benchmarks.service import Feed, new_feed, running_service

# The mock broker keeps too few bytes for one large backlog of these messages.
BACKLOGS, BACKLOG_BASKETS = 8, 20_000
PLAIN_PATHS = ["--items-path", "lines[].sku", "--quantity-path", "lines[].quantity"]
DETAIL_PATHS = ["--segment-path", "country", "--segment-path", "channel"]
DETAIL_PATHS += ["--price-path", "lines[].price"]


def facts(choose):
    return {"country": f"Country {choose(30)}", "channel": ("web", "till", "app")[choose(3)]}


def price(item):
    return (int(item) * 37 % 2000 + 49) / 100


def shop_order(items, choose):
    lines = [{"sku": item, "quantity": 1 + choose(3), "price": price(item)} for item in items]
    return facts(choose) | {"lines": lines}


def published(items, choose):
    return {"fim": 1, "items": items}


def published_with_details(items, choose):
    values = [price(item) * (1 + choose(3)) for item in items]
    return published(items, choose) | {"segments": facts(choose), "values": values}


class ShapedFeed(Feed):
    def __init__(self, shape, address, baskets):
        choose = random.Random(0).randrange
        super().__init__(address, [])
        encode = json.JSONEncoder(separators=(",", ":")).encode
        self.items = [encode(shape(items, choose))[:-1].encode() for items in baskets]

    def next_value(self):
        self.sent += 1
        return b'%b,"id":"o-%d"}' % (self.items[self.sent % len(self.items)], self.sent)


CASES = {
    "A shop's orders, by path": [
        (shop_order, PLAIN_PATHS),
        (shop_order, PLAIN_PATHS + DETAIL_PATHS),
    ],
    "From `fim publish`": [(published, []), (published_with_details, [])],
}


def rate(baskets, shape, options):
    seconds = 0
    with (
        new_feed("mock", baskets, partial(ShapedFeed, shape)) as feed,
        running_service(feed, *options) as service,
    ):
        for _ in range(BACKLOGS):
            service.pause()
            feed.send(BACKLOG_BASKETS)
            service.resume()
            start = time.monotonic()
            assert service.wait_for_baskets(feed.sent) == feed.sent
            seconds += time.monotonic() - start
    return BACKLOGS * BACKLOG_BASKETS / seconds


def measure(name, baskets, rounds):
    runs = [[rate(baskets, *side) for side in CASES[name]] for _ in range(rounds)]
    without, with_details = map(median, zip(*runs, strict=True))
    rates = f"{without:,.0f}/s", f"{with_details:,.0f}/s"
    return name, *rates, f"{with_details / without:.0%}", "≥ 80%"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="each rate is their median")
    rounds, baskets = parser.parse_args().rounds, read_public_baskets("retail.dat")
    header = [
        "Messages of retail.dat",
        "Without",
        "With two segments and prices",
        "Ratio",
        "Target",
    ]
    print_table(header, (measure(name, baskets, rounds) for name in CASES))


if __name__ == "__main__":
    main()
