"""Messages from bytes to `Baskets`, against msgspec decoding the same fields into typed structs.

python -m benchmarks.messages
"""

import gzip
import json
import random
import time

import msgspec

from benchmarks.common import print_table, public_path
from fim_core.io.messages.decoder import Decoder
from fim_core.io.options import MessageOptions

ROUNDS = 15
MESSAGES = 4000
ORDERS = {"items_path": "products[].sku", "id_path": "order_id", "time_path": "order_date"}
EVERYTHING = ORDERS | {
    "label_path": "products[].product_name",
    "quantity_path": "products[].quantity",
    "attribute_path": ("city=geoip.city_name",),
    "where": ("type=order",),
}


class Product(msgspec.Struct, gc=False):
    sku: str
    product_name: str
    quantity: int


class Place(msgspec.Struct, gc=False):
    city_name: str | None = None


class Order(msgspec.Struct, gc=False):
    order_id: int
    order_date: str
    type: str
    geoip: Place
    products: list[Product]


class Plain(msgspec.Struct, gc=False):
    items: list[str]
    id: int | None = None
    time: float | None = None
    file: str | None = None
    n: int = 0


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
        yield f"{name}: every option", values, EVERYTHING, Order
    yield "lists", lists, {}, list[str]
    objects = [{"id": n, "time": 1.7e9 + n, "items": x} for n, x in enumerate(lists)]
    yield "objects", objects, {}, Plain
    published = [{"fim": 1, "items": x, "file": "f" * 32, "n": n} for n, x in enumerate(lists)]
    yield "from fim publish", published, {}, Plain


def best_times(*jobs):
    """The least microseconds a message for each job. They take turns, so that drift is shared."""
    times = [[] for _ in jobs]
    for _ in range(ROUNDS):
        for job, taken in zip(jobs, times, strict=True):
            started = time.perf_counter()
            job()
            taken.append(time.perf_counter() - started)
    return [min(taken) * 1e6 / MESSAGES for taken in times]


def measure(name, values, options, struct):
    compact = json.JSONEncoder(separators=(",", ":")).encode
    raws = [each if isinstance(each, bytes) else compact(each).encode() for each in values]
    decoder, typed = Decoder(MessageOptions(**options)), msgspec.json.Decoder(struct).decode
    assert len(decoder.decode(raws, 0).baskets) == len(raws)
    peer, ours = best_times(lambda: list(map(typed, raws)), lambda: decoder.decode(raws, 0))
    size, target = sum(map(len, raws)) // len(raws), "≤ 1.7×" if options else ""
    return name, f"{size:,}", f"{ours:.2f} µs", f"{peer:.2f} µs", f"{ours / peer:.2f}×", target


if __name__ == "__main__":
    header = ["Messages", "Bytes", "To `Baskets`", "msgspec, typed", "Time over its", "Target"]
    print_table(header, (measure(*case) for case in cases()))
