"""Segments and line values, from files, frames and messages."""

import json
import random
from collections import Counter, defaultdict

import pandas as pd
import polars as pl
import pytest

from fim_core import Baskets, InputError, read_baskets
from fim_core.io.options import ReadingOptions
from fim_core.io.reader import Reader
from fim_core.limits import MAX_SEGMENT_VALUES, MAX_SEGMENTS
from tests.public_data import public_file
from tests.reading.decoded import decoded
from tests.reading.export import as_csv

HEADER = ["order_id", "sku", "Qty", "Unit Price", "Country", "Customer ID", "Till"]
ROWS = [
    [1, "tea", 2, 1.5, "France", 70, 3],
    [2, "jam", 1, None, None, 71, 4],
    [1, "jam", 1, 4, None, 70, 3],
    [1, "tea", 1, 2, None, 70, 3],
    [2, "tea", -1, 1.5, None, 71, 4],
]
PATHS = {"items_path": "lines[].sku", "quantity_path": "lines[].n", "price_path": "lines[].price"}


def segments(baskets):
    return {name: segment.to_list() for name, segment in baskets.segments.items()}


def priced(save, *prices, **options):
    rows = [["order_id", "sku", "price"], *([n, "a", price] for n, price in enumerate(prices))]
    notes = []
    baskets = read_baskets(save(as_csv(rows)), report=notes.append, **options)
    return [value for (value,) in baskets.value_lists()], " ".join(notes)


@pytest.fixture(params=["csv", "parquet", "pandas", "polars"])
def read(request, save, tmp_path):
    frame = pd.DataFrame(ROWS, columns=HEADER).astype({"Country": "category"})
    frame.to_parquet(tmp_path / "orders.parquet")
    return {
        "csv": lambda **options: read_baskets(save(as_csv([HEADER, *ROWS])), **options),
        "parquet": lambda **options: read_baskets(tmp_path / "orders.parquet", **options),
        "pandas": lambda **options: read_baskets(frame, **options),
        "polars": lambda **options: read_baskets(pl.from_pandas(frame), **options),
    }[request.param]


def test_a_country_and_a_price_are_found_and_a_customer_is_no_segment(read):
    baskets = read()
    assert segments(baskets) == {"Country": ["France", None]}
    assert (baskets.to_lists(), baskets.value_lists()) == (
        [["jam", "tea"], ["jam"]],
        [[4, 5], [None]],
    )


def test_the_options_add_rename_and_turn_off(read):
    named = read(segment_column=["till", "land=Country"], value_column="Unit Price")
    assert segments(named) == {"Till": ["3", "4"], "land": ["France", None]}
    assert named.value_lists() == [[4, 3.5], [None]]
    bare = read(segment_column="none", price_column="none")
    assert (bare.segments, bare.values) == ({}, None)
    assert read(keep_returns=True).value_lists()[1] == [None, -1.5]
    assert read(attribute_column="Till").value_lists()[0] == [0, 4, 5]


@pytest.mark.parametrize("memory", [2_000, 10**9])
def test_they_survive_joining_and_sorting_in_any_memory(save, memory):
    rng, totals = random.Random(0), defaultdict(Counter)
    rows = [["order_id", "sku", "qty", "price", "store", "time"]]
    for _ in range(600):
        order, sku, quantity = rng.randrange(80), rng.choice("abcde"), rng.randint(1, 3)
        store = "" if order in totals else f"s{order % 7}"
        rows.append([order, sku, quantity, 0.25, store, 1_800_000_000 - order])
        totals[order][sku] += quantity / 4
    reader = Reader([save(as_csv(rows))], ReadingOptions(), chunk_bytes=2_000, memory=memory)
    baskets, orders = reader.whole(), sorted(totals, reverse=True)
    assert segments(baskets) == {"store": [f"s{order % 7}" for order in orders]}
    assert baskets.value_lists() == [[v for _, v in sorted(totals[n].items())] for n in orders]


@pytest.mark.parametrize(
    ("prices", "values"),
    [
        (["1,234.50", "1,000", "$2", "$ 0.5", "-$3.10", "(4.00)"], [1234.5, 1e3, 2, 0.5, -3.1, -4]),
        (["1.234,50", "1.000", "2,5 €", "EUR 3,-", "1 234,5 €"], [1234.5, 1e3, 2.5, 3, 1234.5]),
        (["CHF 1'234.50", "1,23,456.00", "1e2", "", "N/A"], [1234.5, 123456, 100, None, None]),
        (["1.234", "2"], [1.234, 2]),
        (["1,234", "2,50"], [1.234, 2.5]),
        (["¥1,200", "￥１，２００，０００"], [1200, 1_200_000]),
    ],
)
def test_prices_are_read_as_people_save_them(save, prices, values):
    assert priced(save, *prices)[0] == values


@pytest.mark.parametrize(
    ("price", "complaint"),
    [
        ("1,234", "can be read in two ways"),
        ("1.234 €", "can be read in two ways"),
        ("free", "is no number"),
        ("1.2.3", "is no number"),
        ("1e400", "makes a value over"),
    ],
)
def test_an_unclear_price_stops_the_reading_only_if_it_was_asked_for(save, price, complaint):
    values, notes = priced(save, "2", price)
    assert values == [2, None]
    assert f"left 1 row without a value, as the cell in 'price' {complaint}" in notes
    with pytest.raises(InputError, match=f"line 3: the column 'price' holds .*, which {complaint}"):
        priced(save, "2", price, price_column="price")


@pytest.mark.parametrize(("mark", "values"), [("point", [1234, 1.234]), ("comma", [1.234, 1234])])
def test_the_decimal_mark_settles_it(save, mark, values):
    assert priced(save, "1,234", "1.234", decimal_mark=mark)[0] == values
    lines = [{"sku": "a", "n": 1, "price": "1,234"}, {"sku": "b", "n": 1, "price": "1.234"}]
    assert decoded([{"lines": lines}], decimal_mark=mark, **PATHS).baskets.value_lists() == [values]


@pytest.mark.parametrize(
    ("header", "value"),
    [
        ("quantity,Line Total,price", [[3]]),
        ("quantity,item-price,tax", None),
        ("units,price,tax", [[6]]),
        ("Weight,price,tax", None),
        ("quantity,price,unit price", None),
    ],
)
def test_money_is_found_only_where_it_is_plain(save, header, value):
    assert read_baskets(save(f"order_id,sku,{header}\n1,a,2,3,4\n")).value_lists() == value


def test_a_column_that_changes_within_several_orders_is_no_segment(save):
    text, notes = "order_id,sku,country\n1,tea,India\n1,jam,Wales\n", []
    assert segments(read_baskets(save(text))) == {"country": ["India"]}
    path = save(text + "2,tea,India\n2,oat,Spain\n")
    assert read_baskets(path, report=notes.append).segments == {}
    assert notes[1] == "'country' is not kept as a segment: it changes within orders."


@pytest.mark.parametrize(
    ("cell", "why"),
    [(b"", "over 10,000 values"), (b"x" * 257, "over 256 characters")],
)
def test_a_segment_past_a_limit_is_left_out_unless_it_was_asked_for(save, cell, why):
    count = MAX_SEGMENT_VALUES + 1
    rows = b"".join(b"%d,%b,%d\n" % (n, b"a" * 110, 0 if cell else n) for n in range(count))
    path = save(b"order_id,sku,store\n" + rows + b"last,a," + cell + b"\n")
    reader = Reader([path], ReadingOptions(), chunk_bytes=1 << 16)
    baskets = reader.whole()
    assert (len(baskets), baskets.segments) == (count + 1, {})
    assert why in reader.report.notes[1]
    with pytest.raises(InputError, match=f"{why}|UTF-8"):
        read_baskets(path, segment_column="store")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"segment_column": "id=Till"}, "are taken; write `segment_column='NAME=COLUMN'`"),
        ({"segment_column": ["a=Till", "A=Country"]}, "two have that name"),
        ({"segment_column": [f"s{n}=Till" for n in range(MAX_SEGMENTS + 1)]}, "the limit is 32"),
        ({"segment_column": "Shop"}, "no column 'Shop'"),
        ({"price_column": "Qty", "value_column": "Qty"}, "not both"),
        ({"price_column": "Qty", "item_separator": "comma"}, "a row for each item"),
    ],
)
def test_options_that_cannot_work_are_refused(save, options, complaint):
    with pytest.raises(InputError, match=complaint):
        read_baskets(save(as_csv([HEADER, *ROWS])), **options)


def test_messages_give_them_by_path(save):
    lines = [["tea", 2, "1.50"], ["fee", 1, "?"], ["jam", -1, 9], ["tea", "1", 2], ["oat", 1, None]]
    orders = [
        {
            "to": {"land": "FR"},
            "till": 3,
            "lines": [{"sku": s, "n": n, "price": p} for s, n, p in lines],
        },
        {"lines": [{"sku": "jam", "n": 2, "price": "$1,000.25"}]},
        {"till": 3.0, "lines": [{"sku": "jam", "n": 2, "price": 4}]},
    ]
    path, notes = save("\n".join(map(json.dumps, orders)), "orders.jsonl"), []
    options = {"segment_path": ["country=to.land", "till"], "where": "lines[].sku!=fee"}
    baskets = read_baskets(path, report=notes.append, **options, **PATHS)
    assert segments(baskets) == {"country": ["FR", None, None], "till": ["3", None, "3"]}
    assert baskets.value_lists() == [[None, 5], [2000.5], [8]]
    assert "2 messages lacked to.land" in notes[0]
    assert "1 message lacked lines[].price" in notes[0]
    assert decoded(orders[2:], attribute_path="till", **PATHS).baskets.value_lists() == [[8, 0]]


def test_a_plain_messages_other_fields_are_ignored():
    message = {"items": ["a"], "country": "FR", "segments": {"a": "b"}, "values": "x"}
    baskets = decoded([message]).baskets
    assert (baskets.segments, baskets.values) == ({}, None)


@pytest.mark.parametrize(
    ("message", "options", "complaint"),
    [
        ({"p": ["1,234", 1]}, {"price_path": "p"}, "'1,234', which can be read in two ways"),
        ({"p": [{}, 1]}, {"price_path": "p"}, "an object, not a number"),
        ({"p": [10**400, 1]}, {"price_path": "p"}, "over the limit|out of range"),
        ({"p": 9}, {"value_path": "p"}, "1 values for 2 items"),
        ({"s": "x" * 257}, {"segment_path": "s"}, "the limit is 256"),
        ({}, {"segment_path": "s[]"}, "one value"),
        ({"fim": 1, "values": [1]}, {}, "1 values for 2 items"),
        ({"fim": 1, "values": [1, 1e300]}, {}, "values"),
        ({"fim": 1, "segments": {"s": "x" * 257}}, {}, "256"),
        ({"fim": 1, "segments": {"Time": "x"}}, {}, "are taken"),
        ({"fim": 1, "segments": {f"s{n}": "x" for n in range(33)}}, {}, "the limit is 32"),
    ],
)
def test_a_message_with_unfit_ones_is_rejected(message, options, complaint):
    with pytest.raises(InputError, match=complaint):
        decoded([message | {"items": ["a", "b"]}], **options)


def test_a_basket_a_row_has_segments_too():
    frame = pd.DataFrame({"tea": [1, 0], "jam": [1, 1], "kind": ["web", "till"]})
    baskets = read_baskets(frame, segment_column="kind")
    assert (baskets.to_lists(), segments(baskets)) == (
        [["jam", "tea"], ["jam"]],
        {"kind": ["web", "till"]},
    )
    listed = Baskets.from_lists([["a", "b"]], segments={"s": ["x"]}, values=[[1, 2]])
    assert read_baskets(listed, ignore="a").value_lists() == [[2]]


def test_a_real_shop_needs_no_options():
    baskets = read_baskets(public_file("online_retail_2011_h1.csv.gz"))
    orders = map(dict, map(zip, baskets.to_lists(), baskets.value_lists()))
    worth = [o["22697"] + o["22699"] for o in orders if {"22697", "22699"} <= o.keys()]
    assert (len(baskets), list(baskets.segments)) == (8_402, ["Country"])
    assert segments(baskets)["Country"].count("France") == 159
    assert (len(worth), round(sum(worth), 2)) == (388, 18_442.91)
