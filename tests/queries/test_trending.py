"""Trends with the baskets at hand: new products, very large orders, beginnings, and slices."""

import random
from datetime import datetime

import numpy as np
import pytest

from fim_core import Baskets, DecayingCounter, InputError, LiveWindow, read_baskets
from fim_core.io.catalog import read_catalog
from tests.public_data import public_file
from tests.queries.shop import DAY, START, day

A_DAY = 100
BEFORE, DURING = 6_000, 600
WINDOW = {"decay": 4e-4}


def shop(change, seed=0):
    """A hundred orders a day in two stores. `change` makes those of the last six days."""
    chance, shares = random.Random(seed), 0.5 / np.arange(1, 61)
    bought = np.random.default_rng(seed).random((BEFORE + DURING, len(shares))) < shares
    lists = [[f"i{item}" for item in np.flatnonzero(row)] for row in bought]
    stores = [chance.choice(["Leeds", "York"]) for _ in lists]
    for number in range(BEFORE, len(lists)):
        lists[number] = change(lists[number], stores[number], chance.random)
    times = [START + number * DAY // A_DAY for number in range(len(lists))]
    return Baskets.from_lists(lists, times, segments={"store": stores})


def window_of(baskets, **settings):
    window = LiveWindow(**(settings or WINDOW))
    window.update(baskets)
    return window


def day_of(row):
    return (1000 * datetime.fromisoformat(row["since"]).timestamp() - START) / DAY


def sets(found):
    return sorted(row["items"] for row in found.rows)


def launch_and_spike(basket, _, chance):
    return [it for it in basket if it != "i1"] + [it for it in ("i40", "fresh") if chance() < 0.25]


@pytest.mark.parametrize("asked", [{}, {"exact": True}, {"from_": day(0)}])
@pytest.mark.parametrize("settings", [WINDOW, {"half_life": "20d"}])
def test_a_backfill_dates_each_trend_and_marks_only_the_new_product(settings, asked):
    window = window_of(shop(launch_and_spike), **settings)
    rows = window.trending(**asked).rows + window.trending("down", **asked).rows
    assert {row["items"][0]: row["new"] for row in rows} == {
        "fresh": True,
        "i40": False,
        "i1": False,
    }
    assert [day_of(row) for row in rows] == pytest.approx([BEFORE / A_DAY] * 3, abs=0.5)


def test_baskets_out_of_time_order_give_the_same_beginning():
    baskets = shop(launch_and_spike)
    order = np.r_[: BEFORE - 500, np.random.default_rng(0).permutation(DURING + 500) + BEFORE - 500]
    rows = window_of(baskets.take(order), half_life="20d").trending().rows
    assert [day_of(row) for row in rows] == pytest.approx([BEFORE / A_DAY] * 2, abs=0.5)


def test_a_trend_keeps_its_start_and_its_mark_from_call_to_call():
    baskets = shop(launch_and_spike)
    window = window_of(baskets[:-300])
    kept = [
        {tuple(row["items"]): (row["since"], row["since_basket"], row["new"]) for row in rows}
        for rows in (
            window.trending().rows,
            window.update(baskets[-300:]) or (window.itemsets() and window.trending().rows),
        )
    ]
    assert kept[0] == kept[1] != {}


@pytest.mark.parametrize("asked", [{}, {"exact": True}, {"from_": day(0)}])
def test_a_few_very_large_orders_make_no_trend_and_hide_none(asked):
    def wholesale(basket, _, chance):
        if chance() < 0.06:
            return [f"i{item}" for item in range(10, 130) if chance() < 0.9]
        return basket + ["i50", "i55"] * (chance() < 0.1)

    baskets, counter = shop(wholesale), DecayingCounter(max_size=2, **WINDOW)
    counter.update(baskets)
    assert {item for row in counter.trending() for item in row["items"]} > {"i50", "i55"}
    assert sets(window_of(baskets, max_size=2, **WINDOW).trending(**asked)) == [["i50", "i55"]]


def test_a_craze_for_a_large_hamper_is_still_a_trend():
    hamper = [f"h{number}" for number in range(25)]
    [row] = window_of(shop(lambda b, _, chance: b + hamper * (chance() < 0.1))).trending().rows
    assert sorted(row["items"] + row["related"]) == sorted(hamper)


def test_with_too_few_recent_baskets_the_counter_answers_and_does_not_guess_what_is_new():
    window = window_of(shop(launch_and_spike), recent_memory="20KiB", **WINDOW)
    assert [row["new"] for row in window.trending().rows] == [None, None]


def test_a_segment_has_its_own_trends_with_its_own_supports():
    baskets = shop(lambda b, store, chance: b + ["i40"] * (store == "York" and chance() < 0.3))
    window = window_of(baskets)
    york, leeds = (window.trending(where=f"store={store}") for store in ("York", "Leeds"))
    assert (sets(york), york.source, leeds.rows) == ([["i40"]], "recount", [])
    assert "nothing is rising" in leeds.reason
    weights = (1 - WINDOW["decay"]) ** np.arange(len(baskets))[::-1]
    stores = baskets.segments["store"]
    weights *= np.array(stores.values.to_pylist())[stores.codes] == "York"
    holds = ["i40" in basket for basket in baskets.to_lists()]
    assert (york.rows[0]["support_now"], york.rows[0]["support_before"]) == pytest.approx(
        [np.average(holds, weights=weights**power) for power in (10, 1)]
    )
    assert "'Leeds'" in window.trending(where="store=Hull").reason
    with pytest.raises(InputError, match="unknown segment"):
        window.trending(where="town=York")


def test_a_period_has_the_trends_of_its_last_tenth():
    baskets = shop(launch_and_spike)
    window = window_of(baskets)
    assert window.trending(to=day(60)).rows == []
    found = window.trending(from_=day(34), to=day(64), contains="fresh")
    count = sum("fresh" in basket for basket in baskets[6_100:6_400].to_lists())
    assert (found.slice.baskets, found.rows[0]["support_now"]) == (3_000, count / 300)
    assert "no basket is in this period" in window.trending(from_=day(90)).reason
    assert "too few" in window.trending(from_="10m").reason


def test_a_level_shows_what_no_product_does_and_across_leaves_out_pairs_within_it(tmp_path):
    def picnics(basket, _, chance):
        pairs = [["i50", "i51"], ["i52", "i30"]]
        return basket + [item for pair in pairs if chance() < 0.1 for item in pair]

    aisles = "".join(f"i{item},aisle {item // 10}\n" for item in range(60))
    (file := tmp_path / "products.csv").write_text(f"sku,aisle\n{aisles}")
    settings = WINDOW | {"catalog": read_catalog(file)}
    spread = shop(lambda b, _, chance: b + [f"i{40 + int(10 * chance())}"] * (chance() < 0.13))
    window = window_of(spread, **settings)
    assert (sets(window.trending()), sets(window.trending(level="aisle"))) == ([], [["aisle 4"]])
    across = sets(window_of(shop(picnics), **settings).trending(across="aisle"))
    assert ["i30", "i52"] in across
    assert ["i50", "i51"] not in across


def test_in_a_real_shop_chance_alone_shows_no_trend_and_no_change():
    baskets = read_baskets(public_file("online_retail_2011_h1.csv.gz"))
    order = np.random.default_rng(0).permutation(len(baskets))
    shuffled = baskets.take(order)
    shuffled = Baskets(shuffled.offsets, shuffled.codes, shuffled.names, baskets.times)
    window = window_of(shuffled, max_size=2)
    for direction in ("up", "down"):
        assert window.trending(direction).rows == []
        assert window.trending(direction, from_="2011").rows == []
        assert window.compare(direction, from_="2011-03", to="2011-04").rows == []
