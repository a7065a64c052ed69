"""Small questions that once had wrong answers, through every interface that they apply to."""

import json
import os
import pickle
import random
from dataclasses import replace
from itertools import combinations

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fim_core import Baskets, InputError, LiveWindow, mine, open_baskets, read_baskets
from tests.queries.interfaces import command, everywhere, request, shop_of, write_orders
from tests.queries.shop import DAY, START, day
from tests.service.talk import post

CATALOG = "sku,category\ntea,drinks\ncoffee,drinks\njam,spreads\n"
JULY = START + 181 * DAY


def order(number, time, store, items):
    lines = [{"sku": item, "paid": 1} for item in items]
    return {"id": f"o-{number}", "time": time, "store": store, "lines": lines}


# Bath sells only in March, and York from then until July.
MARCH = [(START + 60 * DAY + n, "Bath", ["tea", "coffee", "jam"]) for n in range(3)]
MARCH += [
    (START + 61 * DAY + n, ["Bath", "York"][n % 2], [["bun"], ["oat"]][n % 2]) for n in range(80)
]
ORDERS = [order(n, *it) for n, it in enumerate([*MARCH, (JULY + DAY // 2, "York", ["oat"])])]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    with shop_of(folder, ORDERS, CATALOG, timezone="Europe/London") as opened:
        yield opened


def sets(rows):
    return [" + ".join(row["items"]) for row in rows]


@pytest.mark.servers
@pytest.mark.parametrize("kind", ["closed", "maximal"])
@pytest.mark.parametrize("threshold", [{}, {"min_count": 2}])
def test_closed_and_maximal_are_judged_among_the_sets_that_go_across(shop, fim, kind, threshold):
    options, true = {"across": "category", "kind": kind, **threshold}, ["coffee + jam", "jam + tea"]
    for rows in everywhere(shop, fim, "itemsets", from_="2026", **options).values():
        assert sets(rows) == true
    assert sets(shop.window.itemsets(**options)) == true
    assert sets(mine(shop.file, **options, **shop.settings).to_rows()) == true


@given(
    st.lists(st.sets(st.sampled_from("abcdef"), min_size=1), min_size=1, max_size=12),
    st.sampled_from(["closed", "maximal"]),
    st.integers(1, 3),
    st.integers(1, 4),
)
def test_sets_across_equal_those_of_brute_force(lists, kind, least, top):
    groups = dict(zip("abcdef", "xxyyzw", strict=True))
    catalog = pa.table({"sku": list(groups), "group": list(groups.values())})
    counts = {
        items: count
        for size in range(1, 5)
        for items in combinations(groups, size)
        if len({groups[item] for item in items}) == size
        and (count := sum(basket.issuperset(items) for basket in lists)) >= least
    }
    true = {
        items: count
        for items, count in sorted(counts.items(), key=lambda it: (-it[1], len(it[0]), it[0]))
        if not any(
            set(items) < set(s) and (kind == "maximal" or counts[s] == count) for s in counts
        )
    }
    options = {"across": "group", "kind": kind, "min_count": least}
    assert open_baskets(lists, catalog=catalog).itemsets(**options).rows.to_dict() == true
    found = mine(lists, catalog=catalog, top=top, **options).to_dict()
    assert list(found.items()) == list(true.items())[:top]


@pytest.mark.parametrize(
    ("query", "options"),
    [
        ("rules", {"sort": "lift"}),
        ("rules", {"sort": "confidence", "min_lift": 30}),
        ("rules", {}),
        ("itemsets", {}),
        ("itemsets", {"kind": "maximal"}),
        ("itemsets", {"kind": "closed"}),
        ("itemsets", {"sort": "value"}),
    ],
    ids=str,
)
def test_a_ranking_does_not_depend_on_limit(query, options):
    chance, popularity = random.Random(0), [1 / (rank + 3) for rank in range(300)]
    lists = [chance.choices(range(300), popularity, k=chance.randrange(2, 8)) for _ in range(3000)]
    baskets = Baskets.from_lists(lists, values=[[item + 1 for item in it] for it in lists])
    window = LiveWindow(0.002)
    window.update(baskets)
    for source in (window, open_baskets(baskets)):
        short, long = (
            [row.get("items") or (row["antecedent"], row["consequent"]) for row in page[:15]]
            for page in (getattr(source, query)(limit=n, **options) for n in (15, 100_000))
        )
        assert len(short) == 15
        assert short == long


def test_the_best_rules_of_a_file_do_not_depend_on_top(fim, tmp_path):
    chance, path = random.Random(0), tmp_path / "baskets.dat"
    path.write_text("\n".join(" ".join(map(str, chance.sample(range(90), 5))) for _ in range(3000)))
    short, long = (
        fim("mine", path, "--sort=lift", "--format=jsonl", f"--top={n}").out.splitlines()
        for n in (15, 100_000)
    )
    assert len(short) == 15
    assert short == long[:15]


@pytest.mark.servers
def test_a_duration_counts_back_from_the_latest_basket_of_any_store(shop, fim):
    options = {"where": "store=Bath", "from_": "7d"}
    assert not any(everywhere(shop, fim, "itemsets", **options).values())
    for source in (shop.file, read_baskets(shop.file)):
        assert len(mine(source, **options)) == 0
    mined = fim("mine", shop.file, "--where=store=Bath", "--from=7d", "--format=json")
    assert json.loads(mined.out)["itemsets"] == []
    assert "no basket has 'store=Bath'" in mined.err
    assert mine(shop.file, where="store=York", from_="7d").to_dict() == {("oat",): 1}


@pytest.mark.servers
def test_a_where_that_matches_nothing_has_one_outcome(shop, fim):
    for source in (shop.file, read_baskets(shop.file)):
        for period in ({}, {"from_": "7d"}):
            with pytest.raises(InputError, match="no basket is left"):
                mine(source, where="store=Hull", **period)
    assert not any(everywhere(shop, fim, "itemsets", where="store=Hull", from_="2026").values())


@pytest.mark.servers
def test_on_a_file_where_may_also_choose_rows_by_any_column(shop, fim):
    shown = command(fim, "itemsets", *shop.file_flags, where=["sku!=bun", "store=Bath"], max_size=1)
    assert [line.split()[-1] for line in shown.out.splitlines()[2:]] == ["coffee", "jam", "tea"]
    assert shown.err.count("orders.csv") == 1


def test_a_pipe_takes_a_where_by_rows_with_a_duration(fim, tmp_path):
    file = write_orders(tmp_path / "orders.csv", ORDERS)
    options = ["--where=sku!=bun", "--from=200d", "--format=csv"]
    reader, writer = os.pipe()
    os.write(writer, file.read_bytes())
    os.close(writer)
    piped = fim("mine", f"/dev/fd/{reader}", *options)
    os.close(reader)
    assert (piped.out, "oat" in piped.out) == (fim("mine", file, *options).out, True)


def test_a_name_that_a_new_product_took_over_means_the_new_one():
    baskets = Baskets.from_lists([["OLD", "tea"]] * 20 + [["bun"]] * 500 + [["NEW", "tea"]] * 20)
    window = LiveWindow(0.1)
    window.update(replace(baskets, labels={"OLD": "Blue Mug", "NEW": "Blue Mug"}))
    assert window.itemset(["Blue Mug"], exact=True).to_rows()[0]["items"] == ["NEW"]


def test_a_list_that_a_window_returns_can_be_dumped_and_pickled():
    window = LiveWindow()
    window.update([["tea", "jam"]] * 30 + [["bun"]] * 30)
    for found in (window.recommend(["tea"]), window.items()):
        assert json.loads(json.dumps(found)) == found.to_rows() != []
        assert pickle.loads(pickle.dumps(found)) == found


@pytest.mark.servers
@pytest.mark.parametrize(
    ("query", "options"),
    [
        ("segments", {"where": "stor=Bath"}),
        ("compare", {"from_": "9999-12-31T23:59:59-23:00"}),
        *(("itemsets", {"from_": moment}) for moment in ("202607", "7", "20261345", "-1")),
    ],
    ids=str,
)
def test_a_slip_is_refused(shop, fim, query, options):
    assert request(shop.service, query, **options).status_code == 422
    assert command(fim, query, *shop.file_flags, **options).status == 2
    with pytest.raises(InputError):
        getattr(shop.window, query)(**options)


@pytest.mark.servers
def test_a_base_that_would_be_empty_gives_way_to_the_other_stores(shop, fim):
    options = {"where": "store=Bath", "from_": "2026-03", "limit": 5}
    for rows in everywhere(shop, fim, "compare", **options).values():
        assert sets(rows) == ["bun"]
    base = request(shop.service, "compare", **options).json()["base"]
    assert (base["others"], base["baskets"], base["from"]) == (True, 41, "2026-03-01T00:00:00Z")
    before = shop.files.compare(where="store=York", from_=day(100)).base
    assert (before.others, before.baskets, before.where) == (False, 40, ["store=York"])


@pytest.mark.servers
def test_half_days_follow_the_shops_clocks_in_summer(shop, fim):
    for rows in everywhere(shop, fim, "series", step="12h", to="2026-07-02").values():
        starts = [row["start"] for row in rows[-2:]]
        assert starts == ["2026-06-30T23:00:00Z", "2026-07-01T11:00:00Z"]
        assert [row["count"] for row in rows[-2:]] == [0, 1]


@pytest.mark.parametrize("step", ["30m", "1h", "90m", "2h", "12h"])
@pytest.mark.parametrize("night", ["2026-03-08", "2026-11-01"])
def test_each_basket_is_in_the_step_that_holds_its_time_when_the_clocks_change(step, night):
    times = [f"{night}T{minute // 60:02}:{minute % 60:02}:00Z" for minute in range(240, 600, 10)]
    for first, last in [(0, 36), *((n, n + 1) for n in range(36))]:
        baskets = Baskets.from_lists([["tea"]] * (last - first), times[first:last])
        rows = open_baskets(baskets, timezone="America/New_York").series(step=step)
        starts = [row["start"] for row in rows]
        assert starts == sorted(set(starts))
        assert [row["baskets"] for row in rows] == [
            sum(start <= time < end for time in times[first:last])
            for start, end in zip(starts, [*starts[1:], "9"], strict=True)
        ]
        assert sum(row["baskets"] for row in rows) == last - first


def test_rules_take_antecedent_and_an_unknown_option_is_an_input_error():
    lists = [["tea", "jam"], ["tea"]]
    found, window = mine(lists), LiveWindow()
    assert [row["consequent"] for row in found.rules(antecedent="jam").to_rows()] == [["tea"]]
    for taker in (
        found.rules,
        found.filter,
        window.rules,
        window.itemsets,
        open_baskets(lists).rules,
    ):
        with pytest.raises(InputError, match=r"'min_suport' is not an option.*`min_support=`"):
            taker(min_suport=0.1)
    with pytest.raises(InputError, match="`half_life=`"):
        LiveWindow(halflife="1d")


def test_a_capped_view_gives_no_total(fim, start_service):
    service = start_service()
    post(service, [list(range(start, start + 400)) for start in range(0, 2000, 400)] * 2 + [["x"]])
    for exact in ([], ["--no-exact"]):
        shown = fim("top", "--url", service.url, "--limit=1", *exact).out
        assert shown.splitlines()[3] == "Showing 1; there may be more."
    singles = fim("top", "--url", service.url, "--limit=1", "--max-size=1", "--no-exact").out
    assert "Showing 1 of 2,001." in singles
