"""Whether the findings on a grocer's year are worth acting on, and how long they take over HTTP.

DuckDB, which reads the file itself, judges the answers.
"""

import argparse
import random
import subprocess
from statistics import mean, median

import duckdb

from benchmarks.answers import get
from benchmarks.common import FIM, print_table, public_path
from benchmarks.grocer import PAIRS, RUNS, on_a_new_view
from fim_core import open_baskets
from tests import servers
from tests.queries import crowd

YEAR = "from=2017"
TABLES = """
CREATE TABLE lines AS
SELECT DISTINCT basket_id AS basket, product_id::TEXT AS item, household_id AS household,
    store_id::INTEGER AS store
FROM '{}' WHERE quantity > 0;
CREATE TABLE products AS SELECT product_id::TEXT AS item, product_type AS type FROM '{}'
"""
LARGEST_SHARE = """
SELECT max(baskets) / sum(baskets) FROM (
    SELECT count(*) AS baskets FROM (
        SELECT household FROM lines WHERE item IN $items AND store = coalesce($store, store)
        GROUP BY basket, household HAVING count(*) = len($items)
    ) GROUP BY household
)
"""
COMMON_WITH_KIN = """
SELECT item FROM (SELECT item FROM lines GROUP BY item HAVING count(*) >= 100)
JOIN products USING (item)
WHERE type IS NOT NULL QUALIFY count(*) OVER (PARTITION BY type) > 1 ORDER BY item
"""
HOLIDAY = {"CELERY": "celery", "CRANBERRY SAUCE": "cranberry sauce"}
NULL_SHOPS = 500


def ask(service, path):
    return get(service, path)[1]


def habits(database, sets, store=None):
    """How many of the sets have half their baskets from one household."""
    shares = (
        database.execute(LARGEST_SHARE, {"items": it, "store": store}).fetchall()[0] for it in sets
    )
    return sum(share >= 0.5 for (share,) in shares)


def top_pairs(service, options):
    """Each pair has two rules."""
    rules = ask(service, f"rules?{YEAR}&max_size=2&across=department&limit=150&{options}")["rules"]
    pairs = dict.fromkeys(tuple(sorted(it["antecedent"] + it["consequent"])) for it in rules)
    return list(map(list, pairs))[:50]


def of_rules(service, database):
    path = f"rules?{YEAR}&level=product_category&max_size=2&min_count=500&limit=100000"
    rules = ask(service, path)["rules"]
    plain, adjusted = (median(it[name] for it in rules) for name in ("lift", "adjusted_lift"))
    yield (
        "Median lift of category pairs in 500 baskets or more",
        f"{adjusted:.2f} adjusted; {plain:.2f} plain",
        "0.95 to 1.05",
    )
    by_lift, by_affinity = (
        habits(database, top_pairs(service, it))
        for it in ("sort=lift&min_count=20", "sort=affinity")
    )
    yield (
        "Of the top 50 pairs across departments, one household's",
        f"{by_affinity} by affinity; {by_lift} by lift, from 20 baskets",
        "≤ 1",
    )


def of_changes(service, database, types):
    changes = ask(service, f"compare?{YEAR}&where=store_id=367&base_where=store_id!=367&limit=30")
    sets = [row["items"] for row in changes["changes"]]
    found = habits(database, sets, store=367)
    yield "Of store 367's top 30 changes, one household's", f"{found} of {len(sets)}", "≤ 1"
    rising = ask(service, "trending?from=2017-09-15&to=2017-11-23&limit=200")["trending"]
    places = {}
    for place, row in enumerate(rising, 1):
        for item in row["items"] + row["related"]:
            places.setdefault(types.get(item), place)
    shown = ", ".join(f"{name} {places.get(kind, 'missing')}" for kind, name in HOLIDAY.items())
    yield "Places among the trends before Thanksgiving", f"{shown}, of {len(rising)}", "Found"


def of_substitutes(service, database, types, lines):
    items = [item for (item,) in database.sql(COMMON_WITH_KIN).fetchall()]
    answers = [get(service, f"substitutes?item={item}") for item in items]
    nameless = open_baskets(lines, customer_column="none")
    by_baskets = [nameless.substitutes(item) for item in items]

    def same_type(lists):
        return mean(
            bool(rows) and types.get(rows[0]["item"]) == types[item]
            for item, rows in zip(items, lists, strict=True)
        )

    by_customers = same_type(answer["substitutes"] for _, answer in answers)
    yield (
        f"First substitute of the same type, for {len(items):,} products",
        f"{by_customers:.0%}; {same_type(by_baskets):.0%} without customers",
        "≥ 75%",
    )
    times = sorted(1000 * seconds for seconds, _ in answers[1:])
    measured = f"{median(times):.1f} ms; p99 {times[len(times) * 99 // 100]:.1f} ms"
    yield "One product's substitutes, once warm", measured, "≤ 20 ms"


def of_speed(service):
    paths = f"{PAIRS}&{YEAR}", f"rules?sort=affinity&{YEAR}"
    runs = [[on_a_new_view(service, path)[0] for path in paths] for _ in range(RUNS)]
    pairs, rules = (1000 * median(seconds) for seconds in zip(*runs, strict=True))
    measured = f"{rules:.0f} ms, {rules / pairs:.1f}× the top pairs' {pairs:.0f} ms"
    yield "The year's top 100 rules by affinity", measured, "≤ 3×"


def on_the_grocer():
    lines, products = (public_path(f"journey/{it}.parquet") for it in ("transactions", "products"))
    with servers.Service("--catalog", products) as service, duckdb.connect() as database:
        subprocess.run(
            [FIM, "publish", lines, "--url", service.url], check=True, capture_output=True
        )
        service.http.post("/v1/snapshots?wait=true", timeout=300).raise_for_status()
        database.sql(TABLES.format(lines, products))
        types = dict(database.sql("FROM products").fetchall())
        yield from of_rules(service, database)
        yield from of_changes(service, database, types)
        yield from of_substitutes(service, database, types, lines)
        yield from of_speed(service)


def by_chance():
    listing = 0
    for seed in range(NULL_SHOPS):
        chance = random.Random(seed)
        sizes = chance.choice([2000, 4000, 12_000]), chance.choice([20, 120, 400])
        customers, favourites = chance.choice([60, 300, 3000]), chance.choice([0, 6])
        orders = crowd.shop(seed, *sizes, customers, favourites=favourites)
        listing += bool(crowd.findings(orders))
    yield (
        f"Of {NULL_SHOPS} made-up shops with no associations, those with any finding",
        f"{listing}",
        "Under 1%",
    )


def main():
    parts = {"grocer": on_the_grocer, "chance": by_chance}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(parts)}")
    names = parser.parse_args().parts or parts
    print_table(["Measure", "Measured", "Target"], (row for it in names for row in parts[it]()))


if __name__ == "__main__":
    main()
