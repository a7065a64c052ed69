"""Every feature through every interface, on each input at one and ten times its size.

python -m benchmarks.matrix [INPUT ...]

A cell is `tenth → whole`, at the same share of support, and ⚠ marks a cost that grew over twice
as fast as the input. A command's time and memory are those of its whole process. In the library,
memory is the rise during the call; for a service, the rise since its start. On long baskets, and
on those that a service gets several times over, the job itself outgrows the input.
"""

import ctypes
import subprocess
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from benchmarks.common import (
    FIM,
    MIB,
    peak_resident,
    print_table,
    read_lists,
    read_public_baskets,
    reset_peak,
    timed,
)
from benchmarks.history import as_bodies, send
from benchmarks.inputs import GENERATED, written
from fim_core import Baskets, DecayingCounter, mine, read_baskets
from fim_service.process.warm_up import warm_up
from tests import brokers, servers
from tests.public_data import data_folder
from tests.service.talk import get

# The baskets in the larger run of each input, and the least count among them.
SIZES = {
    "retail.dat": (50_000, 50),
    "dense": (10_000, 400),
    "very sparse": (100_000, 20),
    "a million items": (250_000, 20),
    "long names": (20_000, 20),
    "long baskets": (150, 50),
}
ONE_AT_A_TIME = 100
MIN_CONFIDENCE = 0.5
# Ten times the input may cost twice ten times as much, for noise and caches, before it is flagged.
MOST_GROWTH = 20
FLAG = "⚠"


class Cost(NamedTuple):
    seconds: float
    nbytes: int


# A smaller cost is mostly noise, and is taken to be this when growth is judged.
LEAST_JUDGED = Cost(0.002, 4 * MIB)


class Load(NamedTuple):
    path: Path
    lists: list
    min_count: int
    tenths: int

    @property
    def singles(self):
        """The baskets to send one at a time."""
        return self.lists[: ONE_AT_A_TIME * self.tenths // 10]


def loads(name, folder):
    count, min_count = SIZES[name]
    baskets = GENERATED[name].draw(count) if name in GENERATED else read_public_baskets(name)
    lists = read_lists(written(folder / "all.dat", baskets))[:count]
    for tenths in (1, 10):
        part = lists[: len(lists) * tenths // 10]
        yield Load(written(folder / f"{tenths}.dat", part), part, min_count * tenths // 10, tenths)


def in_library(job):
    """Memory is how far this process rises, after it has given back what it no longer uses."""
    pa.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)
    before = reset_peak()
    seconds, _ = timed(job)
    return Cost(seconds, peak_resident() - before)


def in_command(*words):
    """Time and memory are those of the whole process."""
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen([FIM, *map(str, words)], stdout=subprocess.DEVNULL, stderr=log)
        while process.poll() is None:
            peak = max(peak, peak_resident(process.pid))
            time.sleep(0.005)
        log.seek(0)
        assert process.returncode == 0, log.read()
    return Cost(time.perf_counter() - start, peak)


def in_service(service, job):
    """Memory is how far the service rises above its size when it started."""
    reset_peak(service.process.pid)
    seconds, _ = timed(job)
    return Cost(seconds, max(0, peak_resident(service.process.pid) - service.idle_bytes))


def library_costs(load):
    yield "Reading: library", in_library(lambda: read_baskets(load.path))
    baskets, counter = read_baskets(load.path), DecayingCounter()
    yield "Counter: library", in_library(lambda: counter.update(baskets))

    def query():
        view = counter.view().itemsets
        view.top(100).to_rows()
        view.rules().page(0, 100).to_rows()
        view.recommend(load.lists[0])
        counter.trending()

    def count_singly():
        for basket in load.singles:
            counter.update(Baskets.from_lists([basket]))

    yield "Queries: library", in_library(query)
    yield "Counter, one basket a call: library", in_library(count_singly)
    for algorithm in ("auto", "pcy"):
        job = partial(mine, load.path, min_count=load.min_count, algorithm=algorithm)
        yield f"Mining, `{algorithm}`: library", in_library(job)
    found = mine(baskets, min_count=load.min_count)
    yield "Rules: library", in_library(lambda: found.rules(MIN_CONFIDENCE).to_arrow())


def command_costs(load):
    mining = "mine", load.path, "--min-count", load.min_count, "--format", "csv"
    yield "Reading: `fim preview`", in_command("preview", load.path)
    yield "Mining: `fim mine`", in_command(*mining)
    yield "Rules: `fim mine`", in_command(*mining, "--min-confidence", MIN_CONFIDENCE)


def store_costs(load, store, service):
    bodies, singles = as_bodies(load.lists), load.singles

    def through_kafka():
        expected = service.baskets() + len(load.lists)
        in_command("publish", load.path, *service.topic_options)
        assert service.wait_for_baskets(expected) == expected

    def post_singly():
        for basket in singles:
            service.http.post("/v1/baskets", json=basket).raise_for_status()

    def query():
        for path in ("itemsets", "rules", "trending"):
            get(service, f"/v1/{path}")
        get(service, "/v1/recommendations", item=load.lists[0][:10])

    def mine_exactly():
        share = load.min_count / len(load.lists)
        get(service, "/v1/itemsets", exact=True, min_support=max(share, 0.002))

    for what, job in (
        ("Ingest: HTTP", lambda: send(service, bodies)),
        ("Queries: HTTP", query),
        ("Mining, an exact query: HTTP", mine_exactly),
        ("Publishing and ingest: Kafka", through_kafka),
        ("Ingest, one basket a request: HTTP", post_singly),
    ):
        yield f"{what}, {store}", in_service(service, job)
    send(service, [b"[]"])  # Leaves it nothing to count during the next measurement.


def client_costs(load, service):
    place = "--url", service.url
    yield "Publishing: `fim publish`", in_command("publish", load.path, *place, "--ids", "none")
    yield "Queries: `fim top`", in_command("top", *place)


@contextmanager
def services():
    """A new service on each store, with a topic of its own."""
    with ExitStack() as stack:
        broker = stack.enter_context(brokers.Tansu())
        redis = stack.enter_context(servers.RedisServer())
        by_store = {}
        for store, options in (("SQLite", []), ("Redis", ["--redis", redis.url])):
            broker.create_topic(topic := f"bench-{uuid.uuid4().hex[:12]}")
            topic_options = "--kafka", broker.address, "--topic", topic
            service = by_store[store] = servers.Service(*topic_options, "--stream", topic, *options)
            service.topic_options = topic_options
            stack.enter_context(service.start(wait=False))
        for service in by_store.values():
            service.wait_until(service.is_ready, service.start_timeout)
            service.idle_bytes = reset_peak(service.process.pid)
        yield by_store


def costs_of(name):
    with tempfile.TemporaryDirectory() as folder, services() as by_store:
        for load in loads(name, Path(folder)):
            yield from library_costs(load)
            yield from command_costs(load)
            for store, service in by_store.items():
                yield from store_costs(load, store, service)
            yield from client_costs(load, by_store["SQLite"])


def cell(small, large, least, unit):
    flag = f" {FLAG}" if large > MOST_GROWTH * max(small, least) else ""
    return f"{small / unit:,.0f} → {large / unit:,.0f}{flag}"


def warm_up_library():
    """First calls load kernels and import modules."""
    warm_up()
    with tempfile.TemporaryDirectory() as folder:
        list(library_costs(next(loads("long names", Path(folder)))))


def main(names):
    warm_up_library()
    names = [name for name in names if name in GENERATED or data_folder()]
    costs = defaultdict(partial(defaultdict, list))
    for name in names:
        for what, cost in costs_of(name):
            costs[what][name].append(cost)
            print(f"{name}, {what}: {cost.seconds:.3f} s", file=sys.stderr)
    for field, (title, unit) in enumerate((("Time, ms", 1e-3), ("Peak memory, MiB", MIB))):
        rows = [
            [
                what,
                *(cell(*(c[field] for c in [*pair, LEAST_JUDGED]), unit) for pair in by.values()),
            ]
            for what, by in sorted(costs.items())
        ]
        header = [f"{name}, {SIZES[name][0]:,} baskets" for name in names]
        print_table([title, *header], rows)


if __name__ == "__main__":
    main(sys.argv[1:] or list(SIZES))
