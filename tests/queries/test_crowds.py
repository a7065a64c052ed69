"""Trends and changes among repeat customers, and at other prices."""

import math
from dataclasses import replace

import numpy as np
import pytest

from fim_core import LiveWindow, open_baskets
from tests.queries import crowd
from tests.queries.crowd import Order
from tests.queries.shop import DAY, START, day
from tests.queries.test_compare import g_test

DECAY = 6e-4
WAYS = [{}, {"exact": True}, {"from_": day(0)}]


def is_late(order):
    return order.time >= START + 94 * DAY


def window_of(baskets):
    window = LiveWindow(DECAY, max_size=2)
    window.update(baskets)
    return window


@pytest.mark.parametrize("seed", range(6))
def test_habits_and_uneven_baskets_alone_show_nothing(seed):
    assert crowd.findings(crowd.shop(seed)) == {}


def test_what_is_planted_among_them_is_found():
    orders = crowd.adding(crowd.shop(0), ["i100", "i110"], 0.015)
    orders = crowd.adding(orders, ["i90"], 0.2, is_late)
    found = crowd.findings(crowd.adding(orders, ["i80"], 0.2, lambda it: it.store == "York"))
    assert ["i100", "i110"] in found["rules"]
    assert (found["trends up"], found["store up"]) == ([["i90"]], [["i80"]])


@pytest.mark.parametrize("asked", WAYS)
@pytest.mark.parametrize("copies", [15, 150, 3000])
def test_a_bot_with_an_id_makes_nothing_rise_or_fall(asked, copies):
    orders = crowd.shop(0)
    bot = [Order(frozenset(["eel", "fig"]), "bot", "York", orders[-1].time)] * copies
    window = window_of(crowd.as_baskets(orders + bot))
    assert window.trending(**asked) == window.trending("down", **asked) == []
    assert window.compare(from_=day(95)) == window.compare("down", from_=day(95)) == []
    nameless = [it._replace(customer=None) for it in bot]
    assert "eel" in window_of(crowd.as_baskets(orders + nameless)).trending(**asked)[0]["items"]


def test_one_id_for_all_guests_hides_no_trend_among_the_others():
    orders = crowd.adding(crowd.shop(0, guests=0.5), ["i90"], 0.4, is_late)
    orders = [it._replace(customer=it.customer or "walk-in") for it in orders]
    assert [it["items"] for it in window_of(crowd.as_baskets(orders)).trending()] == [["i90"]]


def test_a_changes_z_is_the_g_tests_over_the_root_of_the_design_effect():
    orders = crowd.shop(0, orders=1500, items=8, customers=3000, favourites=0)
    orders = [it._replace(customer=f"c{n // 3}") for n, it in enumerate(orders)]
    orders = crowd.adding(orders, ["eel"], 0.3, lambda it: it.time >= START + 60 * DAY)
    orders = crowd.adding(orders, ["eel"], 0.05, seed=1)
    [row] = open_baskets(crowd.as_baskets(orders)).compare(from_=day(60), base_to=day(60))
    now, before = crowd.holding(orders[900:], ["eel"]), crowd.holding(orders[:900], ["eel"])
    z = g_test(len(now), 600, len(before), 900) / math.sqrt(crowd.design_effect(now))
    assert row["z"] == pytest.approx(z)
    assert [row["customers"], row["base_customers"]] == [
        len(crowd.by_customer(it)) for it in (now, before)
    ]


def on_offer():
    """Eels are a quarter off in the last days, and then bought in twos."""
    orders = crowd.adding(crowd.adding(crowd.shop(0), ["eel"], 0.01), ["eel"], 0.5, is_late)
    baskets = crowd.as_baskets(
        orders, lambda order, item: 2 * 3 if item == "eel" and is_late(order) else 4
    )
    return orders, replace(baskets, quantities=np.where(baskets.values == 6, 2.0, 1.0))


@pytest.mark.parametrize("asked", WAYS)
def test_a_trend_has_its_price_and_customers_since_it_began(asked):
    orders, baskets = on_offer()
    found = window_of(baskets).trending(**asked)
    [row] = found
    buyers = crowd.by_customer(crowd.holding(filter(is_late, orders), ["eel"]))
    assert (row["price_change"], row["customers"], found.lacks) == (-0.25, len(buyers), ())
    assert "-25%" in str(found)


def test_a_change_has_the_ratio_of_its_unit_prices_with_the_baskets_weights():
    orders, baskets = on_offer()
    window = window_of(baskets)
    [row] = window.compare(from_=day(94))
    assert row["price_change"] == -0.25

    def unit_price(store):
        sold = [
            it for it in crowd.holding(crowd.decayed(orders, DECAY), ["eel"]) if it.store == store
        ]
        late = crowd.weight(filter(is_late, sold))
        return (4 * crowd.weight(sold) + 2 * late) / (crowd.weight(sold) + late)

    [row] = window.compare(where="store=York", contains="eel")
    assert row["price_change"] == pytest.approx(unit_price("York") / unit_price("Leeds") - 1)


def test_a_comparison_starts_with_the_item_that_it_is_filtered_by():
    orders = crowd.adding(crowd.shop(0), ["i0", "i100"], 0.1, is_late)
    shop = open_baskets(crowd.as_baskets(orders))
    [still] = found = shop.compare(from_=day(94), contains="i5")
    assert (still["items"], still["significant"]) == (["i5"], False)
    assert still["count"] == len(crowd.holding(filter(is_late, orders), ["i5"]))
    assert (still["z"] > 0, "≈" in str(found)) == (still["ratio"] > 1, True)
    assert (found.lacks, "No prices are known" in str(found)) == (("prices",), True)
    moved = shop.compare(from_=day(94), base_from=day(0), base_to=day(94), contains="i0")
    assert [it["items"] for it in moved] == [["i0"], ["i0", "i100"]]
    assert shop.compare(from_=day(94), contains="i5", min_size=2) == []
