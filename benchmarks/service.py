"""The service from a topic to HTTP, with a durable Redis, beside Quix Streams only decoding.

Throughput: once a consumer has started and handled one message it is frozen, the topic is filled,
and it is released. The peer is timed from the first of these messages to the last; the service,
more strictly, from its release until a query shows them all.

Under load: batches encoded beforehand are sent at a steady rate beside 50 queries a second, and
as many calls of /healthz. Delays count from when a basket or a request was due, so a stall cannot
hide by holding them back.
"""

import argparse
import asyncio
import json
import random
import re
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from statistics import median

import httpx
import numpy as np
from aiokafka import AIOKafkaProducer

from benchmarks import quix_consumer
from benchmarks.common import STREAM_FILES, print_table, read_public_baskets
from benchmarks.messages import EVERYTHING, nested_order
from benchmarks.quix_consumer import FIRST_LINE, LAST_LINE
from fim_service.runtime.wording import flag
from tests import brokers, servers

PEER = "quixstreams==3.28.1"
TARGET_RATIO, GATED_TARGET_RATIO = 1.5, 2
NESTED_ORDERS = 30_000
MAPPING = [
    f"{flag(name)}={each}"
    for name, value in EVERYTHING.items()
    for each in ([value] if isinstance(value, str) else value)
]
GATE = ("--min-tracked-support", "0.0025")
QUERIES_PER_SECOND = 50
BATCHES_PER_SECOND = 100


@cache
def peer_python():
    """The interpreter of the peer's own environment, which is made on first use."""
    folder = Path(__file__).parents[1] / ".venv" / PEER.replace("==", "-")
    python = folder / "bin" / "python"
    if not (done := folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", PEER], check=True, stdout=sys.stderr)
        done.touch()
    return python


class Peer(servers.Server):
    def __init__(self, feed):
        super().__init__()
        self.arguments = [feed.address, feed.topic, feed.partitions, len(feed.items)]
        # With a token in the environment, it would go to Quix's cloud.
        self.environment = {}

    def command(self):
        return [peer_python(), "-I", quix_consumer.__file__, *self.arguments]

    def is_ready(self):
        return FIRST_LINE in self.log

    def seconds_taken(self):
        return float(self.wait_until(lambda: re.search(rf"{LAST_LINE} (.+)\n", self.log))[1])


class Feed:
    """Sends a file's baskets to a new topic, over and over, each with a new id."""

    partitions = brokers.PARTITIONS

    def __init__(self, address, baskets):
        self.address = address
        self.topic = f"bench-{uuid.uuid4().hex[:12]}"
        self.items = [json.dumps(basket, separators=(",", ":")).encode() for basket in baskets]
        self.sent = 0

    def next_value(self):
        self.sent += 1
        return b'{"id":"o-%d","items":%b}' % (self.sent, self.items[self.sent % len(self.items)])

    def send(self, count):
        records = ((self.next_value(), number % self.partitions) for number in range(count))
        brokers.produce(self.address, self.topic, records)

    def next_batch(self, producer, count, timestamp_ms):
        batch = producer.create_batch()
        for _ in range(count):
            assert batch.append(key=None, value=self.next_value(), timestamp=timestamp_ms)
        return batch


class OrderFeed(Feed):
    """Sends a shop's own orders, which have no `order_id` yet."""

    partitions = 16  # The mock cluster keeps only 5 MB of each.

    def next_value(self):
        self.sent += 1
        return b'{"order_id":%d,%b' % (self.sent, self.items[self.sent % len(self.items)][1:])


@contextmanager
def new_feed(broker, baskets, kind=Feed):
    """A feed whose topic holds one message, on a new broker unless an address is given."""
    if broker in ("mock", "tansu"):
        with brokers.MockKafka() if broker == "mock" else brokers.Tansu() as cluster:
            feed = kind(cluster.address, baskets)
            cluster.create_topic(feed.topic, feed.partitions)
            feed.send(1)
            yield feed
    else:
        feed = kind(broker, baskets)
        brokers.create_topic(broker, feed.topic, feed.partitions)
        feed.send(1)
        yield feed


@contextmanager
def running_service(feed, *options, kind=servers.Service):
    source = ["--kafka", feed.address, "--topic", feed.topic, "--stream", feed.topic]
    with (
        servers.RedisServer() as redis,
        kind(*source, "--redis", redis.url, *options) as service,
    ):
        service.wait_for_baskets(feed.sent)
        yield service


def release_on_backlog(feed, consumer):
    consumer.pause()
    feed.send(len(feed.items))
    consumer.resume()


def peer_rate(broker, baskets, feed_kind=Feed):
    with new_feed(broker, baskets, feed_kind) as feed, Peer(feed) as peer:
        release_on_backlog(feed, peer)
        return len(baskets) / peer.seconds_taken()


def our_rate(broker, baskets, *options, kind=servers.Service, feed_kind=Feed):
    with (
        new_feed(broker, baskets, feed_kind) as feed,
        running_service(feed, *options, kind=kind) as service,
    ):
        release_on_backlog(feed, service)
        start = time.monotonic()
        assert service.wait_for_baskets(feed.sent) == feed.sent
        return len(baskets) / (time.monotonic() - start)


def delays_under_load(broker, baskets, rate, seconds):
    """The seconds until each basket showed in a query, and those of each query and /healthz."""
    with new_feed(broker, baskets) as feed, running_service(feed) as service:
        # An empty window is cheap to count and to query, so fill it first.
        feed.send(len(baskets))
        before = service.wait_for_baskets(feed.sent)
        (asked, answered, shown), health = asyncio.run(send_and_query(feed, service, rate, seconds))
    numbers = np.arange(feed.sent - before)
    first_showing = np.searchsorted(shown, before + numbers + 1)
    freshness = answered[first_showing] - numbers * seconds / len(numbers)
    return freshness, (answered - asked)[asked < seconds], health


async def send_and_query(feed, service, rate, seconds):
    async with AIOKafkaProducer(bootstrap_servers=feed.address, max_batch_size=2**20) as producer:
        now_ms = int(time.time() * 1000)
        batches = [
            feed.next_batch(
                producer,
                round(rate / BATCHES_PER_SECOND),
                now_ms + number * 1000 // BATCHES_PER_SECOND,
            )
            for number in range(seconds * BATCHES_PER_SECOND)
        ]
        start = time.monotonic()
        queries = asyncio.gather(
            asyncio.to_thread(query_steadily, service, start, feed.sent, seconds),
            asyncio.to_thread(check_health_steadily, service, start, seconds),
        )
        for number, batch in enumerate(batches):
            # A batch leaves when its last basket is due.
            await asyncio.sleep(start + (number + 1) / BATCHES_PER_SECOND - time.monotonic())
            await producer.send_batch(batch, feed.topic, partition=number % feed.partitions)
        return await queries


def query_steadily(service, start, total, seconds):
    """Columns of when each query was due, when it was answered, and the baskets it showed."""
    queries, shown = [], 0
    while shown < total:
        if time.monotonic() - start > seconds + servers.PATIENCE_SECONDS:
            raise TimeoutError(f"Queries show {shown} of {total} baskets:\n{service.log}")
        due = len(queries) / QUERIES_PER_SECOND
        time.sleep(max(0, start + due - time.monotonic()))
        response = service.http.get("/v1/itemsets").raise_for_status()
        answered = time.monotonic() - start
        shown = response.json()["window"]["baskets"]
        queries.append((due, answered, shown))
    assert shown == total
    return np.array(queries).T


def check_health_steadily(service, start, seconds):
    """The seconds that each call took. They are due halfway between the queries."""
    taken = []
    with httpx.Client(base_url=service.url, trust_env=False) as http:
        for number in range(seconds * QUERIES_PER_SECOND):
            due = start + (number + 0.5) / QUERIES_PER_SECOND
            time.sleep(max(0, due - time.monotonic()))
            http.get("/healthz").raise_for_status()
            taken.append(time.monotonic() - due)
    return taken


def compare(name, broker, rounds, baskets, settings, feed_kind=Feed):
    """Yields the rows of the peer and of our `settings`, and returns our rate with the first."""
    runs = [
        [peer_rate(broker, baskets, feed_kind)]
        + [our_rate(broker, baskets, *options, feed_kind=feed_kind) for _, options, _ in settings]
        for _ in range(rounds)
    ]
    peer, *ours = map(median, zip(*runs, strict=True))
    yield name, "Quix Streams, only decoding", f"{peer:,.0f}/s", "", ""
    for (about, _, target), rate in zip(settings, ours, strict=True):
        yield (
            name,
            f"Topic to HTTP, {about}",
            f"{rate:,.0f}/s",
            f"{rate / peer:.1f}×",
            f"≥ {target}×",
        )
    return ours[0]


def measure_nested(broker, rounds):
    choose = random.Random(0).randrange
    orders = [nested_order(number, choose) for number in range(NESTED_ORDERS)]
    for order in orders:
        del order["order_id"]
    settings = [("every mapping option", MAPPING, TARGET_RATIO)]
    yield from compare("Nested orders", broker, rounds, orders, settings, OrderFeed)


def measure(name, broker, rounds, seconds):
    baskets = read_public_baskets(name)
    settings = [
        ("default settings", (), TARGET_RATIO),
        (f"gate {GATE[1]}", GATE, GATED_TARGET_RATIO),
    ]
    ours = yield from compare(name, broker, rounds, baskets, settings)

    freshness, *latencies = delays_under_load(broker, baskets, ours / 2, seconds)
    load = f"at {ours / 2:,.0f}/s"
    yield name, f"A basket shows, {load}", f"p99 {np.percentile(freshness, 99):.2f} s", "", "≤ 1 s"
    query, health = (np.percentile(each, [50, 99]) * 1000 for each in latencies)
    shown = "p50 {:.1f} ms, p99 {:.1f} ms".format
    yield name, f"`GET /healthz`, {load}", shown(*health), "", ""
    ratio = f"{query[1] / health[1]:.1f}×"
    yield name, f"`GET /v1/itemsets`, {load}", shown(*query), ratio, "p99 ≤ 5×, and ≤ 50 ms"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", default=STREAM_FILES, help="names of public files")
    parser.add_argument("--broker", default="mock", help="mock, tansu or a bootstrap address")
    parser.add_argument("--rounds", type=int, default=3, help="a throughput is their median")
    parser.add_argument("--seconds", type=int, default=5, help="length of the steady load")
    options = parser.parse_args()
    parts = [measure(it, options.broker, options.rounds, options.seconds) for it in options.files]
    parts.append(measure_nested(options.broker, options.rounds))
    header = ["Messages", "Measure", "Measured", "Ratio", "Target"]
    print_table(header, (row for part in parts for row in part))


if __name__ == "__main__":
    main()
