"""Slices of a grocer's year over HTTP, beside DuckDB with the table in its memory.

The service has default settings and the catalogue. No timed answer has been given before: a basket
of one item joins the period before each. DuckDB has all cores, and its counts must agree.
"""

import subprocess
import time
from statistics import median

import duckdb

from benchmarks.answers import get
from benchmarks.common import FIM, print_table, public_path, timed
from tests import servers
from tests.service.talk import post

RUNS = 15
PAIRS = "itemsets?min_size=2&max_size=2"
SET = 1082185, 995242
LINES = """
CREATE TABLE lines AS
SELECT DISTINCT basket_id::BIGINT AS basket, product_id::INTEGER AS item,
    store_id::INTEGER AS store, transaction_timestamp::TIMESTAMP AS time
FROM '{}' WHERE quantity > 0 ORDER BY time, basket
"""
PRODUCTS = """
CREATE TABLE products AS
SELECT product_id::INTEGER AS item, dense_rank() OVER (ORDER BY product_category) AS category
FROM '{}' WHERE product_category IS NOT NULL
"""
SELF_JOIN = """
WITH chosen AS MATERIALIZED ({})
SELECT count(*) AS count
FROM chosen a JOIN chosen b ON a.basket = b.basket AND a.item < b.item
GROUP BY a.item, b.item ORDER BY count DESC LIMIT 100
"""
SERIES = f"""
SELECT count_if(held = 2), count(*)
FROM (SELECT min(time)::DATE AS day, count_if(item IN {SET}) AS held FROM lines GROUP BY basket)
GROUP BY day ORDER BY day
"""
ALL = "SELECT basket, item FROM lines"
CASES = [
    ("Top pairs of the year", f"{PAIRS}&from=2017", SELF_JOIN.format(ALL), 20),
    (
        "Top pairs of November",
        f"{PAIRS}&from=2017-11&to=2017-12",
        SELF_JOIN.format(f"{ALL} WHERE time >= '2017-11-01' AND time < '2017-12-01'"),
        10,
    ),
    (
        "Top pairs of categories, the year",
        f"{PAIRS}&from=2017&level=product_category",
        SELF_JOIN.format(
            "SELECT DISTINCT basket, category AS item FROM lines JOIN products USING (item)"
        ),
        10,
    ),
    (
        "Top pairs of one store's year",
        f"{PAIRS}&from=2017&where=store_id=367",
        SELF_JOIN.format(f"{ALL} WHERE store = 367"),
        2,
    ),
    ("A pair's daily series", f"series?item={SET[0]}&item={SET[1]}", SERIES, 2),
]


def on_a_new_view(service, path):
    post(service, [{"items": ["filler"], "time": "2017-11-15"}]).raise_for_status()
    time.sleep(0.3)  # For the recent baskets to follow, and the view's other work to end.
    return get(service, path)


def rows(service, database):
    for what, path, sql, target in CASES:
        runs = [on_a_new_view(service, path) for _ in range(RUNS)]
        ours, answer = median(seconds for seconds, _ in runs), runs[0][1]
        peer, found = timed(lambda sql=sql: database.sql(sql).fetchall(), RUNS // 2)
        counts = [
            row["count"]
            for row in answer.get("itemsets") or answer["series"]
            if row.get("baskets") != 0
        ]
        assert counts == [row[0] for row in found], what
        times = (f"{1000 * seconds:,.1f} ms" for seconds in (ours, peer))
        yield what, *times, f"{peer / ours:.1f}×", f"≥ {target}×"


def main():
    transactions, products = (
        public_path(f"journey/{name}.parquet") for name in ("transactions", "products")
    )
    with servers.Service("--catalog", products) as service, duckdb.connect() as database:
        publish = [FIM, "publish", transactions, "--url", service.url]
        subprocess.run(publish, check=True, capture_output=True)
        # As after some hours: the baskets are in rotated files, and no job is running.
        service.http.post("/v1/snapshots?wait=true", timeout=300).raise_for_status()
        database.sql("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        database.sql(LINES.format(transactions))
        database.sql(PRODUCTS.format(products))
        print_table(["Query", "Ours", "DuckDB", "Ratio", "Target"], rows(service, database))


if __name__ == "__main__":
    main()
