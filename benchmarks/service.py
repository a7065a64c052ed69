"""The service from a topic to HTTP, with a durable Redis, beside a faust agent that only decodes.

Throughput: once a consumer has started and handled one message it is frozen, the topic is filled,
and it is released. The agent is timed from the first of these messages to the last; the service,
more strictly, from its release until a query shows them all.

Under load: batches encoded beforehand are sent at a steady rate beside 50 queries a second. Delays
count from when a basket or a query was due, so a stall cannot hide by holding them back.
"""

import argparse
import asyncio
import json
import os
import re
import sys
import time
import uuid
from contextlib import contextmanager
from statistics import median

import numpy as np
from aiokafka import AIOKafkaProducer

from benchmarks.common import STREAM_FILES, print_table, read_public_baskets
from benchmarks.faust_agent import FIRST_LINE, LAST_LINE
from tests import brokers, servers

TARGET_RATIO, GATED_TARGET_RATIO = 6, 12
GATE = ("--min-tracked-support", "0.0025")
QUERIES_PER_SECOND = 50
BATCHES_PER_SECOND = 100


class FaustAgent(servers.Server):
    def __init__(self, address, topic, count):
        super().__init__()
        self.arguments = [address, topic, count]
        self.environment["PYTHONPATH"] = os.pathsep.join(sys.path)

    def command(self):
        return [sys.executable, "-m", "benchmarks.faust_agent", *self.arguments]

    def is_ready(self):
        return FIRST_LINE in self.log

    def seconds_taken(self):
        return float(self.wait_until(lambda: re.search(rf"{LAST_LINE} (.+)\n", self.log))[1])


class Feed:
    """Sends a file's baskets to a new topic, over and over, each with a new id."""

    def __init__(self, address, baskets):
        self.address = address
        self.topic = f"bench-{uuid.uuid4().hex[:12]}"
        self.items = [json.dumps(basket, separators=(",", ":")).encode() for basket in baskets]
        self.sent = 0

    def next_value(self):
        self.sent += 1
        return b'{"id":"o-%d","items":%b}' % (self.sent, self.items[self.sent % len(self.items)])

    def send(self, count):
        records = ((self.next_value(), number % brokers.PARTITIONS) for number in range(count))
        brokers.produce(self.address, self.topic, records)

    def next_batch(self, producer, count, timestamp_ms):
        batch = producer.create_batch()
        for _ in range(count):
            assert batch.append(key=None, value=self.next_value(), timestamp=timestamp_ms)
        return batch


@contextmanager
def new_feed(broker, baskets, kind=Feed):
    """A feed whose topic holds one message, on a new broker unless an address is given."""
    if broker in ("mock", "tansu"):
        with brokers.MockKafka() if broker == "mock" else brokers.Tansu() as cluster:
            feed = kind(cluster.address, baskets)
            cluster.create_topic(feed.topic)
            feed.send(1)
            yield feed
    else:
        feed = kind(broker, baskets)
        brokers.create_topic(broker, feed.topic)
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


def peer_rate(broker, baskets):
    with (
        new_feed(broker, baskets) as feed,
        FaustAgent(feed.address, feed.topic, len(baskets)) as agent,
    ):
        release_on_backlog(feed, agent)
        return len(baskets) / agent.seconds_taken()


def our_rate(broker, baskets, *options, kind=servers.Service):
    with new_feed(broker, baskets) as feed, running_service(feed, *options, kind=kind) as service:
        release_on_backlog(feed, service)
        start = time.monotonic()
        assert service.wait_for_baskets(feed.sent) == feed.sent
        return len(baskets) / (time.monotonic() - start)


def delays_under_load(broker, baskets, rate, seconds):
    """The seconds until each basket showed in a query, and those that each query took."""
    with new_feed(broker, baskets) as feed, running_service(feed) as service:
        # An empty window is cheap to count and to query, so fill it first.
        feed.send(len(baskets))
        before = service.wait_for_baskets(feed.sent)
        asked, answered, shown = asyncio.run(send_and_query(feed, service, rate, seconds))
    numbers = np.arange(feed.sent - before)
    first_showing = np.searchsorted(shown, before + numbers + 1)
    freshness = answered[first_showing] - numbers * seconds / len(numbers)
    return freshness, (answered - asked)[asked < seconds]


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
        queries = asyncio.create_task(
            asyncio.to_thread(query_steadily, service, start, feed.sent, seconds)
        )
        for number, batch in enumerate(batches):
            # A batch leaves when its last basket is due.
            await asyncio.sleep(start + (number + 1) / BATCHES_PER_SECOND - time.monotonic())
            await producer.send_batch(batch, feed.topic, partition=number % brokers.PARTITIONS)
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


def measure(name, broker, rounds, seconds):
    baskets = read_public_baskets(name)
    peer = peer_rate(broker, baskets)
    runs = [(our_rate(broker, baskets), our_rate(broker, baskets, *GATE)) for _ in range(rounds)]
    ours, gated = map(median, zip(*runs, strict=True))
    yield name, "A faust agent that only decodes", f"{peer:,.0f}/s", "", ""
    for settings, target, rate in [
        ("default settings", TARGET_RATIO, ours),
        (f"gate {GATE[1]}", GATED_TARGET_RATIO, gated),
    ]:
        figures = f"{rate:,.0f}/s", f"{rate / peer:.1f}×", f"≥ {target}×"
        yield name, f"Topic to HTTP, {settings}", *figures

    freshness, latency = delays_under_load(broker, baskets, ours / 2, seconds)
    load = f"at {ours / 2:,.0f}/s"
    yield name, f"A basket shows, {load}", f"p99 {np.percentile(freshness, 99):.2f} s", "", "≤ 1 s"
    p50, p99 = np.percentile(latency, [50, 99]) * 1000
    measured = f"p50 {p50:.1f} ms, p99 {p99:.1f} ms"
    yield name, f"`GET /v1/itemsets`, {load}", measured, "", "≤ 10 ms, ≤ 50 ms"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", default=STREAM_FILES, help="names of public files")
    parser.add_argument("--broker", default="mock", help="mock, tansu or a bootstrap address")
    parser.add_argument("--rounds", type=int, default=3, help="our throughput is their median")
    parser.add_argument("--seconds", type=int, default=5, help="length of the steady load")
    options = parser.parse_args()
    print_table(
        ["File", "Measure", "Measured", "Ratio", "Target"],
        (
            row
            for name in options.files
            for row in measure(name, options.broker, options.rounds, options.seconds)
        ),
    )


if __name__ == "__main__":
    main()
