"""Slices in Python: on the live window, and on baskets or files with `mine`."""

import random
from datetime import date, timedelta

import pytest

from fim_core import Baskets, InputError, LiveWindow, mine, read_baskets
from tests.public_data import public_file
from tests.queries.naive import true_rules
from tests.queries.shop import CATALOG, as_baskets, by_brute_force, day, make_orders, some_slice

ORDERS = make_orders(400)


@pytest.fixture
def catalog(tmp_path):
    (path := tmp_path / "catalog.csv").write_text(CATALOG)
    return path


@pytest.fixture
def window(catalog):
    window = LiveWindow(0.001, catalog=catalog)
    window.update(as_baskets(ORDERS))
    return window


def column(rows, name):
    return {tuple(row["items"]): row[name] for row in rows.to_rows()}


def test_random_slices_equal_a_count_by_brute_force(window, catalog):
    chance = random.Random(0)
    for _ in range(40):
        wanted = some_slice(chance, days=40)
        counts, values, weight = by_brute_force(ORDERS, 0.001, **wanted)
        answer = window.itemsets(sort="value", limit=1000, **wanted)
        assert column(answer, "count") == pytest.approx(counts)
        assert list(column(answer, "value").values()) == pytest.approx(
            sorted(values.values())[::-1]
        )
        assert answer.rows.weight == pytest.approx(weight)
        top = window.itemsets(limit=7, min_size=2, exact=True, max_size=4, **wanted)
        larger = [count for items, count in counts.most_common() if len(items) > 1]
        assert list(column(top, "count").values()) == pytest.approx(larger[:7])
        frequent = {items: n for items, n in counts.items() if n >= 0.1001 * weight}
        rules = window.rules(0.1001, limit=1000, exact=True, max_size=4, **wanted).to_rows()
        assert {(tuple(it["antecedent"]), *it["consequent"]): it["lift"] for it in rules} == (
            pytest.approx({key: it[2] for key, it in true_rules(counts, frequent, weight).items()})
        )

        counts, values, _ = by_brute_force(ORDERS, **wanted)
        options = {"min_count": 2, "max_size": 4, "sort": "value", "catalog": catalog} | wanted
        found = mine(as_baskets(ORDERS), algorithm=chance.choice(["auto", "pcy"]), **options)
        assert column(found, "value") == pytest.approx(
            {s: values[s] for s in counts if counts[s] > 1}
        )


def test_a_duration_counts_back_from_the_latest_basket(window):
    latest = max(order["time"] for order in ORDERS)
    true = sum(order["time"] >= latest - 3 * 86_400_000 for order in ORDERS)
    for back in ("3d", "72h", timedelta(days=3)):
        assert window.itemsets(from_=back).slice.baskets == true
    assert mine(as_baskets(ORDERS), from_="3d").weight == true


@pytest.mark.parametrize(
    "spelling",
    [
        "2026-02",
        "2026-02-01",
        "20260201",
        "2026-02-01T01:00+01:00",
        "2026-02-01T01:00 01:00",
        "1769904000",
        date(2026, 2, 1),
    ],
)
def test_a_moment_has_many_spellings(window, spelling):
    assert window.itemsets(from_=spelling).slice.from_ == "2026-02-01T00:00:00Z"


def test_a_series_has_empty_steps_and_follows_the_shops_days():
    window = LiveWindow(timezone="Europe/London")
    hours = [1774738800, 1774825200 - 60, 1774825200, 1775000000]  # The clocks change on the 29th.
    lists, values = [["tea"], ["tea", "jam"], ["jam"], ["tea"]], [[1], [2, 9], [9], [4]]
    window.update(Baskets.from_lists(lists, [1000 * it for it in hours], values=values))
    assert [
        (it["start"], it["baskets"], it["count"], it["value"]) for it in window.series("tea")
    ] == [
        ("2026-03-28T00:00:00Z", 1, 1, 1),
        ("2026-03-29T00:00:00Z", 1, 1, 2),
        ("2026-03-29T23:00:00Z", 1, 0, 0),
        ("2026-03-30T23:00:00Z", 0, 0, 0),
        ("2026-03-31T23:00:00Z", 1, 1, 4),
    ]
    assert [it["count"] for it in window.series("tea", "1mo", from_="2026-02", to="2026-05")] == [
        0,
        2,
        1,
    ]
    assert [it["start"][:10] for it in window.series(step="1w")] == ["2026-03-23", "2026-03-29"]
    with pytest.raises(InputError, match="longer `step=`"):
        window.series("tea", "1s")


def test_segments_have_their_values_and_baskets(window):
    [store] = window.segments(to=day(100))
    true = {name: sum(it["store"] == name for it in ORDERS) for name in ("Leeds", "York", "Hull")}
    assert {it["value"]: it["baskets"] for it in store["values"]} == true
    assert store["values"][0]["value"] == "Leeds"


def test_an_empty_or_impossible_slice_lists_what_there_is(window):
    assert "store is 'Leeds', " in window.itemsets(where="store=Bath").reason
    assert "they run from 2026-01-01" in window.rules(to="2025").reason
    assert "no basket in the slice has it" in window.itemset(["tea"], level="aisle").reason
    assert window.itemsets(level="aisle").slice.items_left_out == 1
    for wanted, words in [
        ({"where": "shop=Leeds"}, "the segments are 'store'"),
        ({"level": "brand"}, "the catalogue has 'aisle'"),
        ({"from_": "2026-02-01", "to": "2026-01-01"}, "is after `to=`"),
        ({"from_": "last spring"}, "`from_=` must be a date"),
        ({"where": "store=Leeds", "exact": False}, "the counter has no slices"),
    ]:
        with pytest.raises(InputError, match=words):
            window.itemsets(**wanted)


def test_baskets_without_times_or_prices_say_so():
    window = LiveWindow()
    window.update([["tea"]])
    for options, words in [({"from_": "2026"}, "needs a time"), ({"sort": "value"}, "no prices")]:
        with pytest.raises(InputError, match=words):
            window.itemsets(**options)
        with pytest.raises(InputError, match=words):
            mine([["tea"]], **options)


MARCH = {"from_": "2011-03-01", "to": "2011-04-01"}
REAL_SHOP = [
    ({"where": "Country=France", "from_": "2011"}, 159, ["22556", "POST"], 30),
    (MARCH, 1531, ["22720", "22722"], 79),
    (MARCH | {"where": "Country!=United Kingdom"}, 146, ["22326", "POST"], 18),
]


def test_a_real_shop_over_time():
    path = public_file("online_retail_2011_h1.csv.gz")
    window = LiveWindow(max_size=2)
    window.update(read_baskets(path))
    for wanted, orders, pair, count in REAL_SHOP:
        live = window.itemsets(min_size=2, limit=1, **wanted).rows
        for found in (live, mine(path, top=1, min_size=2, **wanted)):
            assert (found.weight, found.to_dict()) == (orders, {tuple(pair): count})
    cups = window.itemset([22697, 22699], from_="2011")
    assert (cups.count, cups.value) == (388, 18_442.91)
    assert [it["count"] for it in window.series([22697, 22699], "1mo")] == [38, 69, 70, 69, 86, 56]
