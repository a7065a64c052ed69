"""Orders and their lines in two tables, and facts about customers in a third."""

import pandas as pd
import pytest

from fim_core import mine, read_baskets
from tests.public_data import public_file
from tests.reading.brought import INPUTS, follow, follow_all, pairs, stop

LINES, ORDERS = INPUTS / "order_lines.csv", INPUTS / "orders.csv"


@pytest.mark.parametrize("join", [ORDERS, f"{ORDERS}:order_id", [ORDERS]])
def test_lines_get_their_orders_customers(join):
    for lines in (LINES, pd.read_csv(LINES)):
        baskets = read_baskets(lines, join=join)
        assert (len(baskets), pairs(baskets)["brie", "figs"]) == (3, 2)
        assert baskets.customers.to_pylist() == ["1", "1", "2"]


@pytest.mark.parametrize("paths", [[LINES, ORDERS], [ORDERS, LINES]])
def test_given_as_two_files_they_stop_with_the_advice_to_join(paths):
    assert f"pass `join={str(ORDERS)!r}`" in stop(paths)
    assert follow_all(paths).customers.to_pylist() == ["1", "1", "2"]


def test_a_table_of_orders_is_not_taken_for_one_with_a_column_an_item(save):
    orders = save("order_id,user_id,is_gift\n10,a,1\n11,a,0\n12,b,0\n")
    assert follow_all([LINES, orders]).customers.to_pylist() == ["a", "a", "b"]
    assert len(follow([LINES, orders], "separate_files")) == 6


def test_joined_columns_work_in_conditions_and_as_segments_through_a_chain(save):
    people = save(
        "Our people\n\nuser_id;band;signup_date\n1.0;young;2001-01-01\n2;old;2002-02-02\n",
        "people.csv",
    )
    options = {"join": [ORDERS, people]}
    baskets = read_baskets(LINES, segment_column="band", **options)
    assert (baskets.segments["band"].to_list(), baskets.times) == (["young", "young", "old"], None)
    assert read_baskets(LINES, where="order_dow=3", **options).ids.to_pylist() == ["11"]
    assert mine(LINES, min_count=1, where="band=old", **options).to_dict() == {("kale",): 1}


def test_a_databases_tables_are_joined_by_the_orders_id(save, tmp_path):
    lines = save(
        "id,order_id,sku,created_at\n1,2,a,2026-03-13\n2,1,b,2026-03-14\n", "order_items.csv"
    )
    orders = {"id": [1, 2], "status": ["cancelled", "paid"], "created_at": ["2026-01-01"] * 2}
    pd.DataFrame(orders).to_parquet(tmp_path / "orders.parquet")
    assert read_baskets(lines, join=tmp_path / "orders.parquet").to_lists() == [["a"]]


def test_a_key_with_another_name_is_asked_for(save):
    heads = save("Nummer,store\n10,Bath\n11,York\n12,Bath\n", "heads.csv")
    assert follow(LINES, join=heads).segments["store"].to_list() == ["Bath", "York", "Bath"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("order_id,user\n10,a\n11,b\n10,c\n", "'10' comes twice in 'order_id'"),
        ("order_id,user\n20,a\n21,b\n", "only 0% of the rows find their 'order_id'"),
        ("order_id,user\n12,a\n21,b\n22,c\n", "only 20% of the rows"),
        ("", "no rows"),
    ],
)
def test_a_key_that_repeats_or_matches_little_is_a_stop(save, text, words):
    assert words in stop(LINES, join=save(text, "other.csv"))


def test_an_order_with_nothing_but_its_number_is_found(save):
    lines = save("order_id,item\n" + "".join(f"{n},tea\n" for n in range(20)), "lines.csv")
    coupons = save("order_id,coupon\n0,SPRING\n" + "".join(f"{n},\n" for n in range(1, 20)))
    assert len(read_baskets(lines, join=coupons, where="coupon=null")) == 19


def test_the_share_that_matches_counts_each_row_once(save):
    lines = save("order_id,item\n" + "".join(f"{n},tea\n" for n in range(20_000)), "lines.csv")
    first = save("order_id,user\n" + "".join(f"{n},a\n" for n in range(1_600)))
    assert "only 8% of the rows" in stop(lines, join=first)


def test_a_grocers_year_has_its_customers_and_their_facts():
    transactions, people = (
        public_file(f"journey/{it}.parquet") for it in ("transactions", "demographics")
    )
    baskets = read_baskets(transactions, join=people, segment_column="income")
    assert (len(baskets), len(set(baskets.codes.tolist()))) == (155_518, 68_260)
    assert (len(baskets.customers.unique()), round(baskets.values.sum(), 2)) == (
        2_469,
        4_596_027.06,
    )
    assert list(baskets.segments) == ["income", "store_id"]
