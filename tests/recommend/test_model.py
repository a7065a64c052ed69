"""The recommender against its twin, and what it promises."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fim_core import Baskets, LiveWindow, Recommender, read_baskets
from fim_core.window.position import WindowPosition
from fim_core.window.recent import RecentBaskets
from tests.public_data import public_file
from tests.recommend.naive import Twin

ITEMS = st.sampled_from("abcdefghijklmnopqrst")  # Sixteen are staples, which take another way.


def shop(baskets, items=200, seed=0):
    """Each basket has popular items, and some of one family of five."""
    chance, lists = random.Random(seed), []
    for _ in range(baskets):
        family = 5 * chance.randrange(items // 5)
        popular = [int(items * chance.random() ** 5) for _ in range(chance.randrange(5))]
        own = [family + at for at in range(5) if chance.random() < 0.7 - at / 8]
        lists.append(sorted({f"p{item}" for item in popular + own}))
    return lists


def fading(lists, decay):
    return [(1 - decay) ** age for age in reversed(range(len(lists)))]


def about(row):
    near = {name: pytest.approx(it, abs=1e-6) for name, it in row.items() if type(it) is float}
    return row | near


def assert_same(rows, true, limit):
    """Rows whose scores differ only by rounding may come in either order."""
    scores, by_item = [row["score"] for row in true], {row["item"]: row for row in true}
    assert [row["score"] for row in rows] == pytest.approx(scores[:limit], abs=1e-6)
    assert len({row["item"] for row in rows}) == len(rows)
    for row in rows:
        assert row == about(by_item[row["item"]])


def items_of(rows):
    return [row["item"] for row in rows]


@given(
    st.lists(st.tuples(st.sets(ITEMS), st.sampled_from(["ann", "bob", None])), max_size=30),
    st.sets(ITEMS, max_size=5),
    st.sampled_from([0, 0.1]),
    st.sampled_from(["distinctive", "likely"]),
    st.sampled_from([0, 1, 3]),
    st.sampled_from([0, 1, 1.5]),
    st.integers(0, 7),
    st.sampled_from([None, True, False]),
)
def test_the_kernel_equals_its_twin(orders, cart, decay, sort, min_count, min_lift, limit, repeat):
    lists, customers = [items for items, _ in orders], [customer for _, customer in orders]
    options = {"sort": sort, "min_count": min_count, "min_lift": min_lift}
    options["repeat"] = repeat is not False or not cart
    customer = None if repeat is None else "ann"
    own = [at for at, it in enumerate(customers) if customer and it == customer]
    slots = {item: {item} for item in sorted(cart)}
    true = Twin(lists, fading(lists, decay)).rows(slots, orders=own, **options)
    recommender = Recommender(Baskets.from_lists(lists, customers=customers), decay=decay)
    assert_same(recommender.recommend(cart, customer=customer, limit=limit, **options), true, limit)


@pytest.mark.parametrize(
    ("cart", "options", "items"),
    [
        (["p0"], {"min_lift": 1.2}, 200),
        (["p0", "p1", "p52"], {"sort": "likely"}, 200),
        (["p0", "p10", "p11", "p12", "p2"], {}, 200),
        (["p0"], {}, 1000),
    ],
)
def test_it_equals_the_twin_where_only_the_latest_baskets_vote(cart, options, items):
    lists = [["p0", "old"]] * 30 + shop(2400, items)
    assert sum("p0" in items for items in lists) > 600
    true = Twin(lists, fading(lists, 1e-4)).rows({it: {it} for it in cart}, **options)
    assert "old" in items_of(true)
    recommender = Recommender(lists, decay=1e-4)
    for limit in (1, 10, 1000):
        assert_same(recommender.recommend(cart, limit=limit, **options), true, limit)


@pytest.mark.parametrize("customer", [None, "7"])
def test_a_level_stands_in_as_the_twin_says(tmp_path, customer):
    lists, path = shop(400, items=40), tmp_path / "catalog.csv"
    path.write_text("item,family\nnew,f1\n" + "".join(f"p{n},f{n // 5}\n" for n in range(40)))
    slots, orders = {"f1": {f"p{n}" for n in range(5, 10)}}, range(7, 400, 50) if customer else ()
    true = Twin(lists).rows(slots, orders=orders, level="family")
    baskets = Baskets.from_lists(lists, customers=[at % 50 for at in range(400)])
    rows = Recommender(baskets, catalog=path).recommend("new", customer=customer, limit=50)
    assert "p5" in items_of(rows)
    assert_same(rows, true, 50)


def test_a_rare_product_keeps_its_partners_beyond_the_horizon():
    window = LiveWindow(decay=0.01, max_size=1)
    window.update(Baskets.from_lists([["saffron", "rice"]] * 4, segments={"store": list("aaab")}))
    window.update(Baskets.from_lists([["milk"]] * 20_000, segments={"store": ["a"] * 20_000}))
    for wanted, count in (({}, 4), ({"where": "store=a"}, 3)):
        [row] = window.recommend("saffron", **wanted)
        assert (row["item"], row["count"], row["confidence"]) == ("rice", count, 1)


def test_of_two_equal_partners_the_one_that_sells_now_comes_first():
    lists = [["tea", "cake"], ["milk"]] * 100 + [["tea", "jam"], ["milk"]] * 100
    assert items_of(Recommender(lists).recommend("tea")) == ["cake", "jam"]
    assert items_of(Recommender(lists, decay=0.01).recommend("tea")) == ["jam", "cake"]


@pytest.mark.parametrize("fade", [{"decay": 0.002}, {"half_life": "5m"}])
def test_a_live_window_gives_the_same_however_the_stream_was_batched(fade):
    lists = shop(9000)
    stream, found = Baskets.from_lists(lists, range(0, 9_000_000, 1000)), []
    for step in (9000, 700):
        window = LiveWindow(**fade, max_size=1)
        for at in range(0, 9000, step):
            window.update(stream[at : at + step])
            window.recommend("p0")
        found.append([window.recommend(cart, min_count=1) for cart in lists[:40]])
    assert found[0] == found[1]
    whole = Recommender(stream, **fade)
    for cart, rows in zip(lists, found[0], strict=False):
        true = {row["item"]: row["score"] for row in whole.recommend(cart, min_count=1, limit=99)}
        assert [row["score"] for row in rows] == [
            pytest.approx(true[item], rel=0.05) for item in items_of(rows)
        ]


def test_a_window_that_outgrows_its_memory_recommends_from_its_latest_part():
    window = LiveWindow(1e-6, recent_memory="100KB")
    window.update([["tea", "oat"]] * 9000 + [["tea", "jam"], ["milk"]] * 4000)
    for options in ({}, {"exclude": "milk", "sort": "likely"}):
        [row] = window.recommend("tea", **options)
        assert (row["item"], row["lift"]) == ("jam", pytest.approx(2, rel=0.01))


def test_baskets_past_the_first_65_536_count_too():
    lists = [["tea", "jam"], ["oat"], []] * 30_000
    [row] = Recommender(lists).recommend("tea")
    assert (row["count"], row["lift"]) == (30_000, pytest.approx(3))


@pytest.mark.parametrize("order", [[f"bot{n}" for n in range(50)], ["p197", "p198", "p199"]])
def test_a_bots_order_leaves_other_carts_alone(order):
    chance, families = random.Random(1), [[f"{a}{b}" for b in range(4)] for a in "abcdef"]
    lists = shop(1000) + [
        [item for at, item in enumerate(chance.choice(families)) if chance.random() < 0.9 - at / 5]
        for _ in range(3000)
    ]
    window, carts = LiveWindow(max_size=1), [["a0"], ["b1", "b2"], ["c3"], ["d0", "d3"]]
    window.update(lists)
    before = [items_of(window.recommend(cart)) for cart in carts]
    window.update([order] * 1000)
    assert all(before)
    assert [items_of(window.recommend(cart)) for cart in carts] == before
    others = (cart for cart in lists[:300] if not set(cart) & set(order))
    assert not any(
        it.startswith("bot") for cart in others for it in items_of(window.recommend(cart))
    )


def test_a_long_cart_gets_none_of_its_own_items_and_true_rules():
    lists, cart = shop(600), [f"p{n}" for n in range(0, 200, 2)]
    twin, rows = Twin(lists), Recommender(lists).recommend(cart, limit=200)
    assert len(rows) > 30
    for row in rows:
        assert row["item"] not in cart
        assert set(row["because"]) <= set(cart)
        assert row["count"] == twin.count(*({item} for item in [row["item"], *row["because"]]))


def test_ties_go_by_name_and_threads_do_not_disturb_each_other():
    names = [f"n{n}" for n in range(300, 0, -1)]
    recommender = Recommender(Baskets.from_lists([names] * 3 + shop(2000)))
    assert items_of(recommender.recommend("n7")) == sorted(names)[:10]
    carts = shop(300, seed=1)
    with ThreadPoolExecutor(4) as threads:
        together = list(threads.map(recommender.recommend, carts))
    assert together == list(map(recommender.recommend, carts))


def test_postage_comes_first_for_few_products_of_a_real_shop():
    baskets = read_baskets(public_file("online_retail_2011_h1.csv.gz"))
    rows = Recommender(baskets, decay=1e-4).recommend_all(limit=1)
    assert len(rows) > 2400
    assert sum(item in ("POST", "DOT") for item in rows["item"].to_pylist()) < 0.03 * len(rows)


def test_the_recent_baskets_take_up_to_16_bytes_an_item_with_prices_customers_and_holders():
    baskets = read_baskets(public_file("online_retail_2011_h1.csv.gz"))
    recent = RecentBaskets(WindowPosition(0, None, 1e-4, None), 1 << 30)
    recent.append(baskets)
    [block] = recent.snapshot().blocks
    parts = [block.baskets, *(it.cells for it in block.packed.values()), *block.inverted_index]
    assert sum(part.nbytes for part in parts) <= block.nbytes <= 16 * len(baskets.codes)
