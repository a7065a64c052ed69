"""Plain answers over HTTP, beside DuckDB and the library, and what the recent baskets cost.

The service has the file's baskets, and goes on taking them, a hundredth of the file a second.
Each query is the first on its view. The peers get the file alone, which is the smaller window.
"""

import json
import math
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.client import HTTPConnection
from itertools import cycle, islice
from statistics import median

import duckdb
import numpy as np
import pyarrow as pa

from benchmarks.common import print_table, public_path, timed
from benchmarks.history import as_bodies, send
from fim_core import Baskets, read_baskets
from fim_core.mining.top import top_itemsets
from fim_core.window.position import WindowPosition
from fim_core.window.recent import RecentBaskets
from tests import servers
from tests.service.talk import NDJSON

FILES = ["online_retail_2011_h1.csv.gz", "retail.dat"]
DECAY = 1e-4
RUNS = 9
INGEST_SECONDS = 4
PAGE = ["status", "itemsets?min_size=2&limit=15", "trending?limit=5", "trending?direction=down"]
SELF_JOIN = """
SELECT a.item, b.item, sum(a.weight) AS count
FROM lines a JOIN lines b ON a.basket = b.basket AND a.item < b.item
GROUP BY ALL ORDER BY count DESC LIMIT 100
"""


@contextmanager
def repeating(work, seconds):
    done = threading.Event()

    def repeat():
        while not done.wait(seconds):
            work()

    (thread := threading.Thread(target=repeat)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def get(service, path):
    connection = HTTPConnection(service.address)  # httpx would add a millisecond of its own.
    start = time.perf_counter()
    connection.request("GET", f"/v1/{path}")
    body = (response := connection.getresponse()).read()
    seconds = time.perf_counter() - start
    connection.close()
    assert response.status == 200, body
    return seconds, json.loads(body)


def on_new_views(service, path):
    """The median seconds, and the answers' sources."""
    runs = []
    for _ in range(RUNS):
        shown = get(service, "status")[1]["window"]["baskets"]
        while get(service, "status")[1]["window"]["baskets"] == shown:
            time.sleep(0.02)
        runs.append(get(service, path))
    return median(seconds for seconds, _ in runs), "/".join({it["source"] for _, it in runs})


def duckdb_seconds(baskets, weights):
    rows = np.arange(len(baskets)).repeat(baskets.sizes)
    with duckdb.connect() as database:
        columns = {"basket": rows, "item": baskets.codes, "weight": weights[rows]}
        database.from_arrow(pa.table(columns)).create("lines")
        return timed(lambda: database.sql(SELF_JOIN).fetchall(), 5)[0]


def query_rows(baskets):
    weights = (1 - DECAY) ** np.arange(len(baskets))[::-1]
    peer = duckdb_seconds(baskets, weights)
    larger = partial(top_itemsets, baskets, 100, weights=weights, min_size=3, max_size=4)
    library, _ = timed(larger, RUNS)
    lists = baskets.to_lists()
    endless = cycle(lists)
    with servers.Service() as service:
        send(service, as_bodies(lists))

        def trickle():
            [body] = as_bodies(islice(endless, len(lists) // 1000))
            service.http.post("/v1/baskets", content=body, headers=NDJSON).raise_for_status()

        with repeating(trickle, 0.1):
            pairs, source = on_new_views(service, "itemsets?min_size=2&max_size=2")
            ratio = f"{peer / pairs:.0f}× DuckDB's {1000 * peer:.0f} ms"
            yield f"Top 100 pairs ({source})", f"{1000 * pairs:.1f} ms", ratio, "≥ 25×"
            for route, what in (("itemsets", "sets of 3 or more"), ("rules", "rules of those")):
                ours, source = on_new_views(service, f"{route}?min_size=3")
                ratio = f"{ours / library:.2f} of `top_itemsets`"
                yield f"Top 100 {what} ({source})", f"{1000 * ours:.1f} ms", ratio, "≤ 2"
            plain, source = on_new_views(service, "itemsets?limit=10")
            alone, _ = on_new_views(service, "itemsets?limit=10&exact=false")
            ratio = f"{plain / alone:.2f} of `exact=false`"
            yield f"Top 10 sets ({source})", f"{1000 * plain:.1f} ms", ratio, "about 1"


def page_row(baskets):
    bodies = as_bodies(baskets.to_lists())
    with servers.Service() as service:
        bodies *= math.ceil(INGEST_SECONDS / send(service, bodies))
        ratios = []
        for _ in range(3):
            alone = send(service, bodies)
            with repeating(lambda: [get(service, path) for path in PAGE], 1):
                ratios.append(alone / send(service, bodies))
    return (
        "Ingest, with the page's lists asked each second",
        "",
        f"{median(ratios):.0%} of that without",
        "≥ 85%",
    )


def recent_rows(baskets):
    for decay in (DECAY, DECAY / 10):
        recent = RecentBaskets(WindowPosition(0, None, decay, None), 1 << 30)
        stream = Baskets.concat([baskets] * round(20 / decay / len(baskets) + 0.5))
        for start in range(0, len(stream), 10_000):
            recent.append(stream[start : start + 10_000])
        held = recent.snapshot()

        def recount(held=held):
            window = held.window()
            return top_itemsets(window, 100, weights=window.weights, min_size=2, max_size=2)

        size = held.nbytes / sum(len(block.baskets.codes) for block in held.blocks)
        seconds = timed(recount, 3)[0] / len(held.window().codes)
        figures = f"{size:.1f} bytes an item", f"top pairs in {1e9 * seconds:.0f} ns an item"
        yield f"A window of {len(held.window()):,} baskets", *figures, "≤ 12 bytes; linear"


def rows():
    for name in FILES:
        baskets = read_baskets(public_path(name))
        for row in (*query_rows(baskets), page_row(baskets), *recent_rows(baskets)):
            yield name, *row


if __name__ == "__main__":
    print_table(["File", "Measure", "Measured", "Ratio", "Target"], rows())
