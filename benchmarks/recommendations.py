"""Recommendations through HTTP: their hit rates beside EASE's, their reach, and their speed.

The carts are those of `fim evaluate`. Each EASE figure is the best of four models.
"""

import argparse
import asyncio
import json
import random
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from statistics import geometric_mean, median
from urllib.parse import urlencode

import numpy as np
import uvloop
from aiokafka import AIOKafkaProducer
from scipy import sparse

from benchmarks.common import print_table, public_path, read_public_baskets, timed
from benchmarks.recommenders import Peers
from benchmarks.service import BATCHES_PER_SECOND, new_feed, running_service
from fim_core import read_baskets
from fim_core.recommend.evaluation import CART_SIZES, hold_out, score
from fim_core.recommend.model import BEST_SELLERS
from tests import brokers, servers
from tests.service.talk import NDJSON

ONLINE_RETAIL = "online_retail_2011_h1.csv.gz"
FILES = [
    *[ONLINE_RETAIL, "retail.dat", "groceries.csv"],
    *["BreadBasket_DMS.csv", "kosarak_25k.dat", "BMS1_spmf.txt"],
]
HELD_OUT, CARTS = 0.05, 3000
PATH = "/v1/recommendations"
CLIENTS, RATE = 8, 2000


def post(service, lists):
    lines = "\n".join(map(json.dumps, lists))
    service.http.post("/v1/baskets?wait=true", content=lines, headers=NDJSON).raise_for_status()


@contextmanager
def serving(baskets):
    with servers.Service() as service:
        post(service, baskets.to_lists())
        service.wait_for_baskets(len(baskets))
        yield service


def fetch(connection, path, **query):
    connection.request("GET", f"{path}?{urlencode(query, doseq=True)}")
    body = (response := connection.getresponse()).read()
    assert response.status == 200, body
    return body


def our_lists(service, carts, **order):
    connection = HTTPConnection(service.address)
    answers = (json.loads(fetch(connection, PATH, item=cart, **order)) for cart in carts)
    return [[row["item"] for row in answer["recommendations"]] for answer in answers]


def with_partners(baskets, weights):
    """The items that have a partner at a count of 3 and a lift above 1, by SciPy."""
    held = sparse.csr_array((np.ones(len(baskets.codes)), baskets.codes, baskets.offsets))
    pairs, counts = (held.T @ (held * weights[:, None])).tocoo(), held.T @ weights
    passes = pairs.data * weights.sum() > counts[pairs.row] * counts[pairs.col]
    passes &= (pairs.data >= 3) & (pairs.row != pairs.col)
    return baskets.names.take(np.unique(pairs.row[passes])).to_pylist()


def rates_of(name, seed):
    """For each recommender, its hit rates over all carts and beyond the best sellers; the reach."""
    earlier, _, trials = hold_out(read_baskets(public_path(name)), HELD_OUT, CARTS, seed)
    peers, carts = Peers(earlier), [trial.cart for trial in trials]

    def hit_rates(lists):
        scores = score(trials, list(lists), set(peers.names[:BEST_SELLERS]), len(earlier.names))
        return scores["all"]["hit_rate"], scores["beyond_best_sellers"]["hit_rate"]

    eases = (peers.ease(penalty, by_size) for penalty in (100, 400) for by_size in (False, True))
    rates = {
        "Best sellers": hit_rates(peers.lists(peers.best_sellers(), carts)),
        "Cosine": hit_rates(peers.lists(peers.cosine(), carts)),
        "EASE": np.max([hit_rates(peers.lists(links, carts)) for links in eases], axis=0),
    }
    with serving(earlier) as service:
        rates["Likely"] = hit_rates(our_lists(service, carts, sort="likely", fill="true"))
        rates["Default"] = hit_rates(our_lists(service, carts))
        alone = our_lists(service, [[item] for item in with_partners(earlier, peers.weights)])
    return rates, (sum(map(bool, alone)), len(alone))


def measure_quality(seed):
    results = {name: rates_of(name, seed) for name in FILES}
    rivals = list(results[ONLINE_RETAIL][0])
    rows = (
        [
            f"`{name}`",
            *("{:.3f} / {:.3f}".format(*rates[it]) for it in rivals),
            f"{got:,} of {due:,}",
        ]
        for name, (rates, (got, due)) in results.items()
    )
    print_table(["File", *rivals, "Items with a partner that get one"], rows)

    def ratios(ours, theirs, which):
        return [rates[ours][which] / rates[theirs][which] for rates, _ in results.values()]

    likely, default = ratios("Likely", "EASE", 0), ratios("Default", "EASE", 1)
    over_best = min(ratios("Likely", "Best sellers", 0))
    reach = min(got / due for _, (got, due) in results.values())
    return [
        ("Likely, all carts", "≥ 1.05× EASE", f"{geometric_mean(likely):.3f}×"),
        ("The same, on the worst file", "≥ 1× best sellers", f"{over_best:.3f}×"),
        ("Default, beyond the best sellers", "≥ 1.05× EASE", f"{geometric_mean(default):.3f}×"),
        ("Items with a partner that get one, on the worst file", "≥ 99%", f"{reach:.1%}"),
    ]


def measure_catalogue(_):
    baskets = read_baskets(public_path(ONLINE_RETAIL))
    peers, ours, theirs = Peers(baskets), [], []
    with serving(baskets) as service:
        for basket in baskets[:5].to_lists():
            post(service, [basket])  # On a new view, nothing has been kept.
            connection = HTTPConnection(service.address)
            ours.append(timed(lambda: fetch(connection, f"{PATH}/all"))[0])  # noqa: B023
            theirs.append(timed(lambda: peers.ease(100))[0])
    ours, theirs = median(ours), median(theirs)
    measured = f"{ours:.2f} s against {theirs:.2f} s: {theirs / ours:.1f}×"
    return [("Online Retail's whole catalogue, as CSV", "≥ 2× fitting EASE", measured)]


async def client(port, requests, dues, delays):
    """Plain sockets, since an HTTP library would cost more than the service that is measured."""
    reader, writer = await asyncio.open_connection(servers.HOST, port)
    for due in dues:
        if (early := due - time.perf_counter()) > 0:
            await asyncio.sleep(early)
        started = min(due, time.perf_counter())
        writer.write(random.choice(requests))
        head = await reader.readuntil(b"\r\n\r\n")
        assert head.startswith(b"HTTP/1.1 200"), head
        await reader.readexactly(int(head.partition(b"content-length: ")[2].split()[0]))
        delays.append(time.perf_counter() - started)
    writer.close()


async def load(port, paths, seconds, rate=None):
    """Requests a second, p50 and p90 in ms. At a set rate, a delay counts from when it was due."""
    requests = [f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode() for path in paths]
    start, delays = time.perf_counter(), []
    dues = iter(start + np.arange(rate * seconds) / rate) if rate else until(start + seconds)
    await asyncio.gather(*(client(port, requests, dues, delays) for _ in range(CLIENTS)))
    return len(delays) / (time.perf_counter() - start), *np.percentile(delays, [50, 90]) * 1000


def until(end):
    while (now := time.perf_counter()) < end:
        yield now


async def beside_ingest(feed, baskets_a_second, seconds, work):
    async with AIOKafkaProducer(bootstrap_servers=feed.address, max_batch_size=2**20) as producer:
        size, now_ms = baskets_a_second // BATCHES_PER_SECOND, int(time.time() * 1000)
        count = seconds * BATCHES_PER_SECOND if size else 0
        batches = [feed.next_batch(producer, size, now_ms + number) for number in range(count)]
        start, running = time.monotonic(), asyncio.create_task(work)
        for number, batch in enumerate(batches):
            await asyncio.sleep(start + number / BATCHES_PER_SECOND - time.monotonic())
            await producer.send_batch(batch, feed.topic, partition=number % brokers.PARTITIONS)
        return await running


def measure_speed(options):
    baskets, chance = read_public_baskets("retail.dat"), random.Random(options.seed)
    drawn = chance.choices(baskets, k=20_000)
    carts = (chance.sample(it, min(chance.choice(CART_SIZES), len(it))) for it in drawn)
    paths = [f"{PATH}?{urlencode({'item': cart}, doseq=True)}" for cart in carts]
    runs = [
        (f"Carts at {RATE:,} a second", "p90 ≤ 7 ms", paths, RATE),
        (f"Carts from {CLIENTS} clients that never pause", f"≥ {RATE:,}/s", paths, None),
        ("`/healthz` from the same", "", ["/healthz"], None),
    ]
    with new_feed("mock", baskets) as feed, running_service(feed) as service:
        feed.send(2 * len(baskets))  # More than the horizon.
        for ingest in options.ingest:
            for title, target, asked, rate in runs:
                service.wait_for_baskets(feed.sent)
                work = load(service.port, asked, options.seconds, rate)
                found = uvloop.run(beside_ingest(feed, ingest, options.seconds, work))
                measured = "{:,.0f}/s; p50 {:.1f} ms, p90 {:.1f} ms".format(*found)
                yield f"{title}, beside {ingest:,} baskets/s", target, measured


def main():
    parts = {
        "quality": lambda options: measure_quality(options.seed),
        "catalogue": measure_catalogue,
        "speed": measure_speed,
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(parts)}")
    parser.add_argument("--seed", type=int, default=0, help="of the carts")
    parser.add_argument("--ingest", type=int, nargs="+", default=[2000, 20_000], help="baskets/s")
    parser.add_argument("--seconds", type=int, default=5, help="of each load")
    options = parser.parse_args()
    rows = [row for name in options.parts or parts for row in parts[name](options)]
    print_table(["Measure", "Target", "Measured"], rows)


if __name__ == "__main__":
    main()
