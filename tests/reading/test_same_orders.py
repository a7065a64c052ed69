"""The same orders give the same baskets in every format."""

import json
from collections import Counter
from datetime import UTC, datetime

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fim_core import read_baskets
from tests.reading.export import as_csv

PRODUCTS = [("007", "Tea"), ("7", "Café, ground"), ("A-1", 'Pizza 7"'), (None, "Jam")]
LINE = st.tuples(
    st.sampled_from(PRODUCTS), st.integers(1, 4), st.integers(200, 99_999), st.integers(0, 150)
)
ORDER = st.tuples(
    st.integers(1_700_000_000, 1_800_000_000),
    st.sampled_from(["c1", "0042", None]),
    st.sampled_from(["Bath", "York"]),
    st.lists(LINE, min_size=1, max_size=5),
    st.booleans(),
)
OF_LINES = {"items": "sku", "label": "product_name", "quantity": "quantity", "price": "unit_price"}
OF_LINES |= {"discount": "line_discount_amount"}
OF_ORDERS = {"time_path": "order_date", "customer_path": "customer_id", "segment_path": "store"}


def rows_of(orders):
    for number, (time, customer, store, lines, has_return) in enumerate(orders):
        order = {
            "order_id": f"o{number}",
            "order_date": datetime.fromtimestamp(time, UTC).isoformat(),
        }
        order |= {"customer_id": customer, "store": store}
        for (sku, name), quantity, cents, off in [
            *lines,
            *[(PRODUCTS[0], -1, 100, 0)] * has_return,
        ]:
            yield order | dict(
                zip(OF_LINES.values(), (sku, name, quantity, cents / 100, off / 100), strict=True)
            )


def by_the_obvious_way(orders):
    for number, (time, customer, store, lines, _) in enumerate(orders):
        paid, bought = Counter(), Counter()
        for (sku, name), quantity, cents, off in lines:
            paid[sku or name] += quantity * cents - off
            bought[sku or name] += quantity
        items = sorted(paid)
        yield (
            1000 * time,
            f"o{number}",
            customer,
            store,
            items,
            [paid[it] for it in items],
            [bought[it] for it in items],
        )


def as_read(baskets):
    cents = [[round(100 * value) for value in values] for values in baskets.value_lists()]
    counts = iter(baskets.sorted_by_name().quantities.tolist())
    bought = [[next(counts) for _ in values] for values in cents]
    customers = baskets.customers.to_pylist() if baskets.customers else [None] * len(baskets)
    own = (
        baskets.times.tolist(),
        baskets.ids.to_pylist(),
        customers,
        baskets.segments["store"].to_list(),
    )
    return list(zip(*own, baskets.to_lists(), cents, bought, strict=True))


def saved(rows, folder):
    """Yields each file, with its options."""
    table = [list(rows[0]), *(list(row.values()) for row in rows)]
    (folder / "a.csv").write_text(as_csv(table))
    book = openpyxl.Workbook()
    for cells in table:
        book.active.append(cells)
    book.save(folder / "a.xlsx")
    pd.DataFrame(rows).assign(order_date=lambda it: pd.to_datetime(it.order_date)).to_parquet(
        folder / "a.parquet"
    )
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    yield from ((folder / name, {}) for name in ("a.csv", "a.xlsx", "a.parquet", "rows.jsonl"))
    paths = {f"{option}_path": field for option, field in OF_LINES.items()}
    yield folder / "rows.jsonl", paths | OF_ORDERS | {"group_by": "order_id"}
    nested = {}
    for row in rows:
        nested.setdefault(row["order_id"], row | {"lines": []})["lines"].append(row)
    (folder / "nested.jsonl").write_text("\n".join(map(json.dumps, nested.values())))
    paths = {option: f"lines[].{field}" for option, field in paths.items()}
    yield folder / "nested.jsonl", paths | OF_ORDERS | {"id_path": "order_id"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("formats")


@settings(max_examples=40)
@given(st.lists(ORDER, min_size=1, max_size=6, unique_by=lambda order: order[0]))
def test_every_format_gives_the_same_baskets_times_and_money(folder, orders):
    right = sorted(by_the_obvious_way(orders))
    for path, options in saved(list(rows_of(orders)), folder):
        assert as_read(read_baskets(path, **options)) == right, (path.name, options)
