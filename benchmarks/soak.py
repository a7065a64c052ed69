"""Ever-new item names, labels and ids against two services: does anything keep growing?

One is on Redis and reads a topic. The other is embedded, and takes POSTs.

Each basket has a new id, an item that is never seen again, and three from a catalogue that is
wholly replaced every few seconds. Every item comes with a label, and every tenth basket from a new
published file. Meanwhile files are rotated, mined and expired, bad lines are sent, and new paths
and items are asked for.

First each service gets as many ids as it remembers. The table gives the highest sample in each
sixth of the run that follows. The first two sixths fill the files that are kept, and the retention;
the run fails if the last two are over a tenth above the middle two.
"""

import argparse
import random
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import msgspec
import psutil
import redis

from benchmarks.common import print_table
from fim_service.ingest.recent_ids import IDS_KEPT
from tests import brokers, servers
from tests.service.talk import NDJSON, status

CATALOGUE_ITEMS = 200
BASKETS_TO_A_NEW_PRODUCT = 100
BASKETS_TO_A_NEW_FILE = 10
SENDS_PER_SECOND = 4
IDS_A_POST = 50_000
SAMPLE_SECONDS = 2
MOST_GROWTH = 1.1
MIB = 2**20
TOPIC = "baskets"
MEASURES = ["Memory, MiB", "Open files", "Store, MiB", "History, MiB", "Metric series"]


def message(number, rng):
    oldest = number // BASKETS_TO_A_NEW_PRODUCT
    # Neighbours go together, so that there are sets, rules and trends to report.
    first = oldest + rng.randrange(CATALOGUE_ITEMS)
    products = first, first + 1, oldest + rng.randrange(CATALOGUE_ITEMS)
    items = [f"once-{number}", *(f"sku-{product}" for product in products)]
    labels = {item: f"The name of {item}" for item in items}
    file = {} if number % BASKETS_TO_A_NEW_FILE else {"file": f"{number:032x}", "last": True}
    return {"fim": 1, "id": f"order-{number}", "items": items, "labels": labels} | file


def post(service, lines):
    body = b"\n".join(lines)
    while (answer := service.http.post("/v1/baskets", content=body, headers=NDJSON)).is_error:
        assert answer.status_code in (429, 503), answer.text
        time.sleep(0.1)


def fill_ids(layout):
    for start in range(0, IDS_KEPT, IDS_A_POST):
        numbers = range(start, start + IDS_A_POST)
        post(layout.service, [b'{"fim":1,"id":"%d","items":["old"]}' % n for n in numbers])


class Embedded:
    name = "SQLite, POSTs"

    def __init__(self, stack, flags):
        self.service = stack.enter_context(servers.Service(*flags))

    def send(self, lines):
        post(self.service, lines)

    def store_bytes(self):
        return sum(path.stat().st_size for path in self.service.data_dir.glob("*.sqlite*"))


class OnRedis:
    name = "Redis, a topic"

    def __init__(self, stack, flags):
        server = stack.enter_context(servers.RedisServer())
        self._store = stack.enter_context(redis.Redis.from_url(server.url))
        self._kafka = stack.enter_context(brokers.MockKafka())
        self._kafka.create_topic(TOPIC)
        places = "--redis", server.url, "--kafka", self._kafka.address
        self.service = stack.enter_context(servers.Service(*places, *flags))

    def send(self, lines):
        records = [(line, at % brokers.PARTITIONS) for at, line in enumerate(lines)]
        brokers.produce(self._kafka.address, TOPIC, records)

    def store_bytes(self):
        return self._store.info("memory")["used_memory"]


def ask(service, number):
    product = f"sku-{number // BASKETS_TO_A_NEW_PRODUCT}"
    for path in (f"itemsets?contains={product}", f"recommendations?item={product}", "trending"):
        service.http.get(f"/v1/{path}").raise_for_status()
    service.http.get(f"/v1/items?q={product}").raise_for_status()
    assert service.http.get(f"/v1/absent-{number}").status_code == 404


def sample(layout):
    service = layout.service
    process = psutil.Process(service.process.pid)
    scrape = service.http.get("/metrics").raise_for_status().text
    return (
        process.memory_info().rss / MIB,
        process.num_fds(),
        layout.store_bytes() / MIB,
        folder_bytes(service.data_dir / "history") / MIB,
        sum(not line.startswith("#") for line in scrape.splitlines()),
    )


def folder_bytes(folder):
    try:
        return sum(path.stat().st_size for path in folder.rglob("*"))
    except FileNotFoundError:  # Retention took a file meanwhile.
        return folder_bytes(folder)


def soak(layouts, seconds, rate):
    """Returns the baskets sent, and for each layout and measure, the highest sample by sixths."""
    rng, sent, start, sampled_at = random.Random(0), 0, time.monotonic(), 0
    highest = defaultdict(lambda: [0] * 6)
    while (now := time.monotonic() - start) < seconds:
        numbers = range(sent, sent := sent + rate // SENDS_PER_SECOND)
        lines = [*(msgspec.json.encode(message(n, rng)) for n in numbers), b'{"bad-%d": 1}' % sent]
        for layout in layouts:
            layout.send(lines)
        if now - sampled_at >= SAMPLE_SECONDS:
            sampled_at, sixth = now, int(6 * now / seconds)
            for layout in layouts:
                ask(layout.service, sent)
                for measure, value in zip(MEASURES, sample(layout), strict=True):
                    sixths = highest[layout.name, measure]
                    sixths[sixth] = max(sixths[sixth], value)
        time.sleep(max(0, start + sent / rate - time.monotonic()))
    return sent, highest


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--rate", type=int, default=4000, help="baskets a second")
    options = parser.parse_args()
    seconds = options.minutes * 60
    history = {
        "rotate-every": seconds / 30,
        "snapshot-span": seconds / 30,
        "retention": seconds / 8,
    }
    flags = [f"--{name}={round(value)}s" for name, value in history.items()]
    with ExitStack() as stack:
        layouts = [layout(stack, flags) for layout in (OnRedis, Embedded)]
        with ThreadPoolExecutor() as threads:
            list(threads.map(fill_ids, layouts))
        sent, highest = soak(layouts, seconds, options.rate)
        for layout in layouts:
            assert layout.service.wait_for_baskets(IDS_KEPT + sent) == IDS_KEPT + sent
            assert status(layout.service)["audit"]["broken_bounds"] == 0
    ends = [f"To {options.minutes * sixth / 6:g} min" for sixth in range(1, 7)]
    rows = [(*key, *(f"{value:,.0f}" for value in sixths)) for key, sixths in highest.items()]
    print_table([f"{sent:,} baskets each", "Highest", *ends], rows)
    grown = [
        ": ".join(key)
        for key, sixths in highest.items()
        if max(sixths[4:]) > MOST_GROWTH * max(sixths[2:4])
    ]
    sys.exit(f"Still growing: {'; '.join(grown)}" if grown else 0)


if __name__ == "__main__":
    main()
