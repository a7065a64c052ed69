"""One slice against another, beside a brute-force count."""

import math
import random
from functools import cache

import pytest

from fim_core import Baskets, InputError, LiveWindow, open_baskets
from tests.public_data import public_file
from tests.queries.shop import DAY, START, as_baskets, by_brute_force, day, make_orders

DECAY = 5e-4


@cache
def orders():
    """York never sells gin. From day 100 on cake comes with tea, and there is no more oat."""
    made = make_orders(2_000)
    for order in made:
        is_late, items = order["time"] >= START + 100 * DAY, [it["sku"] for it in order["lines"]]
        gone = {"gin"} if order["store"] == "York" else set()
        gone |= {"oat"} if is_late else set()
        items = [it for it in items if it not in gone] + ["cake"] * (is_late and "tea" in items)
        order["lines"] = [{"sku": item, "paid": 1} for item in items or ["bag"]]
    return made


@cache
def window():
    live = LiveWindow(DECAY)
    live.update(as_baskets(orders()))
    return live


def sets(found):
    return [row["items"] for row in found.rows]


def g_test(count, total, base_count, base_total):
    share = (count + base_count) / (total + base_total)
    cells = [(count, total * share), (base_count, base_total * share)]
    cells += [
        (total - count, total * (1 - share)),
        (base_total - base_count, base_total * (1 - share)),
    ]
    return math.sqrt(2 * sum(seen * math.log(seen / due) for seen, due in cells if seen))


YORK, LATE = {"where": ["store=York"]}, {"from_": day(100), "to": day(160)}
EARLY = {"from_": day(40), "to": day(100)}
BASE_EARLY = {"base_from": day(40), "base_to": day(100)}


@pytest.mark.parametrize(
    ("asked", "base_asked", "base"),
    [
        (LATE, {}, EARLY),
        (LATE | YORK, {}, EARLY | YORK),
        (LATE | YORK, BASE_EARLY, EARLY | YORK),
        (LATE | YORK, BASE_EARLY | {"base_where": ""}, EARLY),
        (LATE | YORK, {"base_where": "store=Leeds"}, LATE | {"where": ["store=Leeds"]}),
        (LATE | YORK, {"base_from": day(100), "base_to": day(160)}, LATE),
        (LATE, {"base_from": day(20), "base_to": day(130)}, {"from_": day(20), "to": day(130)}),
        (YORK, {}, {"where": ["store!=York"]}),
        (YORK, {"base_where": []}, {}),
        ({}, {"base_where": "store=York"}, YORK),
        ({}, BASE_EARLY, EARLY),
    ],
)
def test_both_sides_equal_a_brute_force_count(asked, base_asked, base):
    counts, _, total = by_brute_force(orders(), DECAY, **asked)
    base_counts, _, base_total = by_brute_force(orders(), DECAY, **base)
    up, down = (window().compare(way, **asked, **base_asked) for way in ("up", "down"))
    assert (up.slice.weight, up.base.weight) == pytest.approx((total, base_total))
    assert up.rows + down.rows
    for sign, row in [(1, it) for it in up.rows] + [(-1, it) for it in down.rows]:
        count, base_count = counts[tuple(row["items"])], base_counts[tuple(row["items"])]
        assert (row["count"], row["base_count"]) == pytest.approx((count, base_count))
        support, base_support = count / total, base_count / base_total
        assert (row["support"], row["base_support"]) == pytest.approx((support, base_support))
        assert row["ratio"] == (pytest.approx(support / base_support) if base_count else None)
        assert sign * (support - base_support) > 0
        assert sign * row["z"] >= up.threshold


def test_each_cause_is_one_row_with_the_z_of_a_plain_g_test():
    up, down = (window().compare(way, **LATE) for way in ("up", "down"))
    assert (sets(up), sets(down)) == ([["cake", "tea"]], [["oat"]])
    assert (up.rows[0]["new"], down.rows[0]["new"], down.rows[0]["count"]) == (True, False, 0)
    for row in up.rows + down.rows:
        z = g_test(row["count"], up.slice.baskets, row["base_count"], up.base.baskets)
        assert abs(row["z"]) == pytest.approx(z)


def test_a_segment_differs_from_all_as_it_does_from_the_others():
    from_others, from_all = (
        window().compare("down", **YORK, **base).rows[0] for base in ({}, {"base_where": ""})
    )
    [mirrored] = window().compare(base_where="store=York").rows
    assert from_others["items"] == from_all["items"] == mirrored["items"] == ["gin"]
    assert from_others["z"] == pytest.approx(from_all["z"]) == pytest.approx(-mirrored["z"])
    assert from_others["base_support"] > from_all["base_support"]


def test_chance_alone_shows_no_change_between_sides_that_overlap():
    chance, found = random.Random(0), 0
    for seed in range(5):
        live = LiveWindow(DECAY)
        live.update(as_baskets(make_orders(1_500, seed)))
        for way in ("up", "down"):
            start = chance.randrange(10, 60)
            period = {"from_": day(start), "to": day(start + 60)}
            for asked in (period | {"base_from": day(start + 20)}, YORK | {"base_from": day(0)}):
                found += live.compare(way, **asked).total
    assert found <= 1


@pytest.mark.parametrize(
    ("asked", "reason"),
    [
        ({"from_": day(300)}, "no basket is in this period"),
        ({"from_": day(0), "to": day(9)}, "the base is empty"),
        ({"where": "store=Bath"}, "'York'"),
        ({"where": "store!=Bath"}, "no others"),
        (YORK | {"base_where": "store=York"}, "the same baskets"),
        ({"from_": day(150), "to": day(180)}, "nothing sells more"),
        (LATE | {"exclude": "cake"}, "filters"),
        (LATE | {"contains": "caviar"}, "unknown item"),
        (LATE | {"offset": 1}, "none of the 1 matches"),
    ],
)
def test_an_empty_answer_says_why(asked, reason):
    found = window().compare(**asked)
    assert not found.rows
    assert reason in found.reason


@pytest.mark.parametrize(
    ("asked", "problem"),
    [
        ({}, "say what to compare"),
        ({"to": day(9)}, "say what to compare"),
        (LATE | {"base_from": "soon"}, "`base_from=` must be"),
        (LATE | {"base_where": "town=York"}, "unknown segment"),
        (LATE | {"direction": "sideways"}, "up or down"),
    ],
)
def test_a_question_without_an_answer_is_refused(asked, problem):
    with pytest.raises(InputError, match=problem):
        window().compare(**asked)


def test_an_order_that_is_repeated_leaves_the_largest_sets_untried_and_says_so():
    kit = [f"k{number}" for number in range(45)]
    lists = [["tea"]] * 150 + [kit] * 50
    live = LiveWindow()
    live.update(Baskets.from_lists(lists, [START + number * DAY for number in range(200)]))
    found = live.compare(from_=day(100))
    assert sorted(found.rows[0]["items"] + found.rows[0]["related"]) == sorted(kit)
    assert "at size 4" in found.reason


def test_in_a_real_shop_france_pays_postage_and_march_brings_new_products():
    shop = open_baskets(public_file("online_retail_2011_h1.csv.gz"))
    found = shop.compare(where="Country=France", base_where="Country=United Kingdom", max_size=2)
    assert (found.slice.baskets, found.rows[0]["items"]) == (159, ["POST"])
    found = shop.compare(from_="2011-03", to="2011-04", max_size=1)
    assert (found.slice.baskets, found.rows[0]["new"]) == (1_531, True)
