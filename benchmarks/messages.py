"""Reading messages, against a bare `msgspec.json.decode` of the same bytes.

python -m benchmarks.messages
"""

import gzip
import json
import random
import time

import msgspec

from benchmarks.common import print_table, public_path
from fim_core.messages.batches import to_baskets
from fim_core.messages.messages import MessageDecoder
from fim_core.messages.options import MessageOptions

ROUNDS = 15
MESSAGES = 4000
ORDERS = {"items_path": "products[].sku", "id_path": "order_id", "time_path": "order_date"}
EVERYTHING = ORDERS | {
    "label_path": "products[].product_name",
    "quantity_path": "products[].quantity",
    "attribute_path": ("city=geoip.city_name",),
    "where": ("type=order",),
}


def nested_order(number, choose):
    """About 2 kB, with so many brackets that its depth must be worked out."""

    def line():
        price = {"shop": {"amount": f"{choose(9999) / 100}", "currency": "GBP"}}
        taxes = [{"rate": 0.2, "title": "VAT"}]
        sku = f"SKU-{choose(5000)}"
        about = {"sku": sku, "product_name": f'A 12" thing [{sku}]', "quantity": 1 + choose(3)}
        return about | {"price": price, "taxes": taxes, "discounts": [], "properties": []}

    order = {"order_id": number, "order_date": "2026-03-01T10:00:00Z", "type": "order"}
    return order | {"geoip": {"city_name": "Leeds"}, "products": [line() for _ in range(9)]}


def cases():
    choose = random.Random(0).randrange
    with gzip.open(public_path("ecommerce_orders.jsonl.gz")) as file:
        real = file.read().splitlines()[:MESSAGES]
    nested = [nested_order(number, choose) for number in range(MESSAGES)]
    lists = [[f"item {choose(5000)}" for _ in range(8)] for _ in range(MESSAGES)]
    for name, values in (("ecommerce_orders.jsonl", real), ("generated, nested", nested)):
        yield f"{name}: items, id, time", values, ORDERS
        yield f"{name}: every option", values, EVERYTHING
    yield "lists", lists, {}
    yield "objects", [{"id": n, "time": 1.7e9 + n, "items": x} for n, x in enumerate(lists)], {}
    published = [{"fim": 1, "items": x, "file": "f" * 32, "n": n} for n, x in enumerate(lists)]
    yield "from fim publish", published, {}


def best_times(*jobs):
    """The least microseconds a message for each job. They take turns, so that drift is shared."""
    times = [[] for _ in jobs]
    for _ in range(ROUNDS):
        for job, taken in zip(jobs, times, strict=True):
            started = time.perf_counter()
            job()
            taken.append(time.perf_counter() - started)
    return [min(taken) * 1e6 / MESSAGES for taken in times]


def measure(name, values, options):
    compact = json.JSONEncoder(separators=(",", ":")).encode
    raws = [each if isinstance(each, bytes) else compact(each).encode() for each in values]
    decode = MessageDecoder(MessageOptions(**options)).decode
    messages = [decode(raw, 0) for raw in raws]

    # Neither keeps its results, which would charge the peer for the garbage collector.
    def bare():
        for raw in raws:
            msgspec.json.decode(raw)

    def ours():
        for raw in raws:
            decode(raw, 0)

    peer, our, columns = best_times(bare, ours, lambda: to_baskets(messages))
    size = sum(map(len, raws)) // len(raws)
    times = (f"{each:.2f}" for each in (columns, our, peer))
    return name, size, *times, f"{peer / our:.2f}×", "≥ 0.6×" if options else ""


if __name__ == "__main__":
    header = [
        "Messages",
        "Bytes",
        "`to_baskets`, µs",
        "`decode`, µs",
        "msgspec, µs",
        "Ratio",
        "Target",
    ]
    print_table(header, (measure(*case) for case in cases()))
