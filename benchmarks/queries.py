"""Queries beside a running ingest, with over a million sets tracked, and what trends cost ingest.

The routes take turns while baskets arrive at a steady rate. Each cart is a basket of the file.
A query is "on a new view" if it is its route's first since the counts changed, so that nothing
can have been kept for it. Ingest is timed as in `benchmarks.service`, in turns with a service
whose search for trends is taken out.
"""

import argparse
import asyncio
import json
import random
import sys
import time
from collections import defaultdict
from http.client import HTTPConnection
from statistics import median
from urllib.parse import urlencode

import numpy as np
from aiokafka import AIOKafkaProducer

from benchmarks.common import print_table, read_public_baskets
from benchmarks.service import BATCHES_PER_SECOND, new_feed, our_rate, running_service
from tests import brokers, servers

TARGETS_MS = {"/v1/recommendations": 5, "/v1/trending": 20, "/v1/rules": 20, "/metrics": 20}
QUERIES_PER_SECOND = 40
OVER_A_MILLION = ("--decay", "0.00008")
WITHOUT_TRENDS = """
from fim_core import DecayingCounter
from fim_core.change.finding import WindowCounts
from fim_core.change.trends import Trends
from fim_service.cli import main
from fim_service.worker.trend_review import TrendReview
async def detector(*_, **__):
    return lambda *_: Trends()
assert DecayingCounter._window_counts and TrendReview.detector
DecayingCounter._window_counts = lambda *_: WindowCounts(None, 0, 0, None, 10)
TrendReview.detector = detector
main()
"""


class ServiceWithoutTrends(servers.Service):
    def command(self):
        return [sys.executable, "-c", WITHOUT_TRENDS, *super().command()[3:]]


async def query_under_load(feed, service, carts, rate, seconds):
    async with AIOKafkaProducer(bootstrap_servers=feed.address, max_batch_size=2**20) as producer:
        size, now_ms = rate // BATCHES_PER_SECOND, int(time.time() * 1000)
        count = seconds * BATCHES_PER_SECOND
        batches = [feed.next_batch(producer, size, now_ms + number) for number in range(count)]
        start = time.monotonic()
        queries = asyncio.create_task(asyncio.to_thread(query_in_turns, service, carts, seconds))
        for number, batch in enumerate(batches):
            await asyncio.sleep(start + number / BATCHES_PER_SECOND - time.monotonic())
            await producer.send_batch(batch, feed.topic, partition=number % brokers.PARTITIONS)
        return await queries


def query_in_turns(service, carts, seconds):
    """By route, each query's milliseconds and the baskets shown; and the sets tracked."""
    timings, tracked, paths = defaultdict(list), [], list(TARGETS_MS)
    start, shown, chance = time.monotonic(), 0, random.Random(0)
    connection = HTTPConnection(service.address)  # httpx would add a millisecond of its own.
    for number in range(seconds * QUERIES_PER_SECOND):
        time.sleep(max(0, start + number / QUERIES_PER_SECOND - time.monotonic()))
        path = paths[number % len(paths)]
        cart = {"item": chance.choice(carts)} if path == "/v1/recommendations" else {}
        query = urlencode(cart, doseq=True)
        asked = time.monotonic()
        connection.request("GET", f"{path}?{query}")
        body = (response := connection.getresponse()).read()
        taken = time.monotonic() - asked
        assert response.status == 200, body
        if path != "/metrics":
            window = json.loads(body)["window"]
            shown = window["baskets"]
            tracked.append(window["tracked"])
        timings[path].append((taken * 1000, shown))
    connection.close()
    return timings, median(tracked)


def measure_queries(baskets, rate, seconds):
    with new_feed("mock", baskets) as feed, running_service(feed, *OVER_A_MILLION) as service:
        feed.send(len(baskets))
        service.wait_for_baskets(feed.sent)
        timings, tracked = asyncio.run(query_under_load(feed, service, baskets, rate, seconds))
        service.wait_for_baskets(feed.sent)
    yield f"Sets tracked, at {rate:,} baskets/s", "", f"{tracked:,.0f}"
    for path, target in TARGETS_MS.items():
        taken, shown = np.array(timings[path]).T
        p50, p99 = np.percentile(taken, [50, 99])
        on_new_view = np.median(taken[np.diff(shown, prepend=0) > 0])
        measured = f"p50 {p50:.1f} ms ({on_new_view:.1f} on a new view), p99 {p99:.1f} ms"
        yield f"`GET {path}`", f"p50 ≤ {target} ms", measured


def measure_ingest(baskets, rounds):
    kinds = servers.Service, ServiceWithoutTrends
    runs = [[our_rate("mock", baskets, kind=kind) for kind in kinds] for _ in range(rounds)]
    ours, without = map(median, zip(*runs, strict=True))
    yield "Ingest without trends", "", f"{without:,.0f}/s"
    yield "Ingest with trends", "≥ 90% of that", f"{ours:,.0f}/s, {ours / without:.0%}"


def measure(options):
    baskets = read_public_baskets(options.file)
    if options.seconds:
        yield from measure_queries(baskets, options.rate, options.seconds)
    if options.rounds:
        yield from measure_ingest(baskets, options.rounds)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", nargs="?", default="retail.dat", help="the name of a public file")
    parser.add_argument("--rate", type=int, default=20_000, help="baskets/s beside the queries")
    parser.add_argument("--seconds", type=int, default=8, help="of queries; 0 skips them")
    parser.add_argument("--rounds", type=int, default=3, help="of ingest; 0 skips it")
    print_table(["Measure", "Target", "Measured"], measure(parser.parse_args()))


if __name__ == "__main__":
    main()
