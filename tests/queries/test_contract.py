"""Each query gives the same rows through every interface, from every source, in every format."""

import csv
import io
import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fim_core import InputError, open_baskets, read_baskets
from fim_core.query import engine
from tests.queries.interfaces import (
    QUERIES,
    command,
    everywhere,
    request,
    rounded,
    rows_of,
    shop_of,
)
from tests.queries.shop import AISLES, DAY, START, by_brute_force, day, make_orders

pytestmark = pytest.mark.servers

CATALOG = "sku,name,aisle\ncake,<b>Cake</b>,bakery\n" + "".join(
    f"{item},Best {item},{aisle}\n" for item, aisle in AISLES.items()
)
DECAY = 1e-3
ASKED = {
    "itemsets": [
        {"limit": 30, "max_size": 4},
        {"min_support": "5%", "contains": "best TEA", "kind": "closed", "max_size": 4, "limit": 99},
        {"sort": "value", "max_size": 2, "offset": 2, "limit": 5},
    ],
    "itemset": [{"item": ["tea", "Best jam"]}],
    "rules": [
        {"sort": "lift", "max_size": 3, "limit": 10},
        {"sort": "affinity", "max_size": 3, "limit": 10},
        {"min_count": 5, "antecedent": "tea", "max_consequent": 2, "max_size": 3, "limit": 99},
    ],
    "trending": [{"limit": 10, "exact": True}],
    "compare": [{"base_from": day(0), "base_to": day(50), "limit": 10}],
    "recommend": [
        {"item": ["tea"], "min_lift": 0},
        {"item": ["jam"], "fill": True, "limit": 4},
        {"item": ["tea"], "customer": "c3", "only": "aisle!=bakery"},
    ],
    "recommend_all": [{"limit": 2, "min_lift": 0}],
    "substitutes": [{"item": "Best gin"}],
    "series": [{"item": ["tea", "jam"], "step": "1w"}],
    "segments": [{}],
    "items": [{"q": "best"}],
    "baskets": [{"item": ["tea", "jam"], "limit": 400}],
}
CASES = [(query, options) for query, several in ASKED.items() for options in several]
PERIOD = {"from_": day(20), "to": day(200)}


def make_shop():
    """In the last days, cake comes with tea."""
    orders = [it | {"time": START + n * DAY // 10} for n, it in enumerate(make_orders(1500))]
    orders = [it | {"customer": f"c{n % 40}"} for n, it in enumerate(orders)]
    for order in orders[-120:]:
        if any(line["sku"] == "tea" for line in order["lines"]):
            order["lines"].append({"sku": "cake", "paid": 2.5})
    return orders


ORDERS = make_shop()


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with shop_of(tmp_path_factory.mktemp("shop"), ORDERS, CATALOG, DECAY) as opened:
        yield opened


def name_of(value):
    return value if isinstance(value, str) else " ".join(value)


def test_every_query_is_asked_here():
    assert {it.names.route for it in engine.QUERIES} == {QUERIES[query][0] for query in ASKED}


@pytest.mark.parametrize(
    "wanted",
    [{}, {"where": "store!=York", "only": "aisle!=grains"}, {"across": "aisle"}],
    ids=name_of,
)
@pytest.mark.parametrize(("query", "options"), CASES, ids=name_of)
def test_a_period_has_the_same_rows_everywhere(shop, fim, query, options, wanted):
    answers = everywhere(shop, fim, query, **PERIOD, **options | wanted)
    expected = rounded(answers["open_baskets"])
    assert expected
    assert rounded(answers) == dict.fromkeys(answers, expected)


def test_those_rows_are_true_and_come_from_each_source(shop, fim):
    wanted = PERIOD | {"where": ["store=Leeds"], "level": "aisle", "to": day(130)}
    answers = everywhere(shop, fim, "itemsets", min_count=1, limit=99, **wanted)
    for rows in answers.values():
        assert {tuple(it["items"]): it["count"] for it in rows} == by_brute_force(ORDERS, **wanted)[
            0
        ]
    sources = [
        request(it, "itemsets", **wanted).json()["source"] for it in (shop.service, shop.cramped)
    ]
    assert sources == ["recount", "history"]


@pytest.mark.parametrize(("query", "options"), CASES, ids=name_of)
def test_the_decaying_window_has_the_same_rows_everywhere(shop, fim, query, options):
    options = options | {"where": "store!=York", "format": "json"}
    if query == "compare":
        options |= {"base_where": ""}
    expected = rounded(rows_of(query, request(shop.service, query, **options).text))
    from_file = command(fim, query, *shop.file_flags, decay=DECAY, **options).out
    del options["format"]
    assert expected
    assert rounded(rows_of(query, from_file)) == expected
    assert rounded(getattr(shop.window, query)(**options).to_rows()) == expected


@pytest.mark.parametrize(("query", "options"), CASES, ids=name_of)
def test_a_data_frame_and_baskets_in_memory_answer_as_their_file_does(shop, query, options):
    expected = rounded(getattr(shop.files, query)(**options, **PERIOD).to_rows())
    for source in (pd.read_csv(shop.file), read_baskets(shop.file)):
        found = getattr(open_baskets(source, **shop.settings), query)(**options, **PERIOD)
        assert rounded(found.to_rows()) == expected


def filled(row):
    """A table has every column in every row, where JSON leaves out what is absent."""
    return {name: value for name, value in rounded(row).items() if value not in (None, False)}


@pytest.mark.parametrize("query", ASKED)
def test_every_format_has_the_same_rows(shop, fim, query, tmp_path):
    options = ASKED[query][-1] | PERIOD
    rows = getattr(shop.files, query)(**options).to_rows()
    for place in (None, ["--url", shop.service.url], shop.file_flags):
        files = {}
        for format in ("jsonl", "parquet", "csv"):
            if place is None:
                files[format] = request(shop.service, query, format=format, **options).content
            else:
                path = tmp_path / f"rows.{format}"
                assert command(fim, query, *place, output=path, **options).status == 0
                files[format] = path.read_bytes()
        lines = map(json.loads, files["jsonl"].splitlines())
        table = pq.read_table(pa.BufferReader(files["parquet"])).to_pylist(maps_as_pydicts="strict")
        assert list(map(filled, lines)) == list(map(filled, table)) == list(map(filled, rows))

        flat = rows
        if query == "segments":
            flat = [{"name": row["name"], **value} for row in rows for value in row["values"]]
        for line, row in zip(csv.DictReader(io.StringIO(files["csv"].decode())), flat, strict=True):
            for name, value in filled(row).items():
                assert value == (
                    line[name] if isinstance(value, str) else rounded(json.loads(line[name]))
                )


@pytest.mark.parametrize("query", ASKED)
def test_a_table_is_the_same_in_a_terminal_in_python_and_in_a_notebook(shop, fim, query):
    options = ASKED[query][0] | PERIOD
    result = getattr(shop.files, query)(**options)
    shown = command(fim, query, *shop.file_flags, **options).out
    assert shown == command(fim, query, "--url", shop.service.url, **options).out
    html = result._repr_html_()
    assert "<b>" not in html
    words = [line.split() for line in shown.splitlines()]
    in_python = [line.split() for line in repr(result).splitlines() if not line.startswith("…")]
    assert sum(line in words for line in in_python) >= len(in_python) - 1 >= 2
    assert html.count("<tr>") - 1 == min(len(result), 20) or query == "segments"


@pytest.mark.parametrize("query", ASKED)
def test_each_front_end_words_an_error_for_its_own_user(shop, fim, query):
    options = ASKED[query][0] | {"from_": "soon"}
    with pytest.raises(InputError, match=r"^`from_=` must be a date") as refusal:
        getattr(shop.files, query)(**options)
    assert refusal.value.option == "from_"
    problem = request(shop.service, query, **options).json()
    assert (problem["status"], problem["parameter"]) == (422, "from")
    assert problem["detail"].startswith("from must be a date")
    for place in (["--url", shop.service.url], shop.file_flags):
        refused = command(fim, query, *place, **options)
        assert refused.status == 2
        assert refused.err.splitlines()[-1].startswith("fim: --from must be a date")


def test_an_error_lists_its_choices(shop):
    for options, choices in [
        ({"kind": "open"}, ["all", "closed", "maximal"]),
        ({"where": "shop=York"}, ["store"]),
        ({"level": "brand"}, ["aisle"]),
    ]:
        with pytest.raises(InputError) as refusal:
            shop.files.itemsets(**options)
        assert ([refusal.value.option], list(refusal.value.choices)) == (list(options), choices)
        assert request(shop.service, "itemsets", **options).json()["choices"] == choices


def test_a_reason_is_worded_for_each_front_end_too(shop, fim):
    options = {"offset": 999, "min_count": 500}
    assert shop.files.itemsets(**options).reason.startswith("`limit=` and `offset=` leave none")
    reason = request(shop.service, "itemsets", **options, **PERIOD).json()["reason"]
    assert reason.startswith("limit and offset leave none")
    for place in (["--url", shop.service.url], shop.file_flags):
        for format, stream in (("table", "out"), ("csv", "err")):
            told = command(fim, "itemsets", *place, format=format, **options, **PERIOD)
            assert "No itemsets: --limit and --offset leave none" in getattr(told, stream)
