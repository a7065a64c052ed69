"""`fim recommend` and `fim evaluate`."""

import json

import pyarrow.parquet as pq
import pytest

from fim_core import Baskets
from fim_core.recommend.evaluation import Trial, hold_out, score
from tests import servers
from tests.recommend.test_model import about


def test_a_cart_is_answered_from_a_file(fim, orders):
    shown = fim("recommend", "tea", "caviar", "--file", orders, "--fill")
    assert [line.split() for line in shown.out.splitlines()[1:]] == [
        ["100.0%", "1.43", "7", "jam", "(with", "tea)"],
        ["30.0%", "1.00", "3", "oat", "(a", "best", "seller)"],
    ]
    assert "No basket has 'caviar'" in shown.err
    lines = fim("recommend", "tea", "--file", orders, "--fill", "--format", "jsonl").out
    assert [json.loads(line)["fill"] for line in lines.splitlines()] == [False, True]
    assert "Nothing to suggest: no other item" in fim("recommend", "oat", "--file", orders).err


def test_the_service_and_the_file_give_the_same_partners(fim, orders, tmp_path):
    with servers.Service() as service:
        assert fim("publish", orders, "--url", service.url).status == 0
        service.wait_for_baskets(10)
        cart = fim("recommend", "tea", "--url", service.url, "--format", "json")
        fim("recommend", "--all", "--url", service.url, "-o", tmp_path / "all.parquet")
        table = fim("recommend", "--all", "--url", service.url).out
        assert table.split()[-5:] == ["tea", "100.0%", "1.43", "7", "jam"]
        sliced = fim("recommend", "tea", "--url", service.url, "--where", "store=York")
    assert [row["item"] for row in json.loads(cart.out)["recommendations"]] == ["jam"]
    assert (sliced.status, "unknown segment" in sliced.err) == (2, True)
    local = fim("recommend", "--all", "--file", orders, "--decay", 1e-4, "--format", "json")
    rows = pq.read_table(tmp_path / "all.parquet").to_pylist()
    assert json.loads(local.out) == list(map(about, rows))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["recommend"], "--item, or pass --customer"),
        (["recommend", "tea", "--all"], "not both"),
        (["recommend", "tea", "--item-column", "sku"], "--item-column needs --file"),
        (["recommend", "tea", "--decay", "0.1"], "--decay needs --file"),
        (["evaluate"], "name a file"),
    ],
)
def test_bad_usage_is_explained(fim, arguments, message):
    failed = fim(*arguments)
    assert failed.status == 2
    assert message in failed.err


def test_evaluate_learns_only_from_the_earlier_orders(fim, tmp_path):
    path, pairs = tmp_path / "orders.csv", [f"a{n},b{n}\n" for n in range(30)]
    path.write_text("".join(pairs * 19 + pairs[15:] + [f"c{n},d{n}\n" for n in range(15)]))
    result = json.loads(fim("evaluate", path, "--carts", 300, "--format", "json").out)
    assert (result["learnt_from"], result["held_out"], result["products"]) == (570, 30, 60)
    ours = result["scores"]["distinctive"]["all"]
    assert [ours[name] for name in ("hit_rate", "reciprocal_rank", "answered")] == [0.5] * 3
    assert result["scores"]["best_sellers"]["beyond_best_sellers"]["hit_rate"] == 0
    assert "50.0%" in fim("evaluate", path, "--carts", 300).out


def test_evaluate_scores_a_slice_with_customers_beside_their_own_purchases(fim, tmp_path):
    path = tmp_path / "orders.csv"
    lines = [
        f"{n},{'York' if n % 3 else 'Bath'},c{n % 100},{item}\n"
        for n in range(600)
        for item in ("bag", f"own{n % 100}")
    ]
    path.write_text("".join(["order_id,store,customer_id,sku\n", *lines]))
    asked = "evaluate", path, "--where", "store=York", "--carts", 200
    result = json.loads(fim(*asked, "--format", "json").out)
    assert (result["learnt_from"], result["held_out"]) == (380, 20)
    rates = {name: it["all"]["hit_rate"] for name, it in result["scores"].items()}
    assert rates["likely_with_customer"] == rates["own_purchases"] == 1 > rates["likely"]
    assert "The customer's own purchases" in fim(*asked).out
    assert "no basket has 'store=Hull'" in fim("evaluate", path, "--where", "store=Hull").err
    again = fim("recommend", "--customer", "c7", "--file", path).out
    assert "own7  (in 6 orders of theirs)" in again


def test_evaluate_says_when_there_is_nothing_to_hide(fim, orders):
    assert "has two items, so there is nothing to hide" in fim("evaluate", orders).err
    assert "none is left to learn from" in fim("evaluate", orders, "--holdout", "100%").err


def test_a_trial_hides_one_item_and_shows_others_of_the_same_order():
    lists = [[f"{order}-{n}" for n in range(order % 14)] for order in range(200)]
    earlier, orders, trials = hold_out(Baskets.from_lists(lists), 0.1, 500, seed=0)
    assert (len(earlier), orders) == (180, 16)
    for cart, hidden, _ in trials:
        order = int(hidden.partition("-")[0])
        assert order >= 180
        assert set(cart) <= set(lists[order]) - {hidden}
        assert len(cart) in (1, 2, 3, 5, 10, len(lists[order]) - 1)


def test_scores_are_as_worked_by_hand():
    trials = [Trial(["a"], "x"), Trial(["a", "b"], "y"), Trial(["b"], "z"), Trial(["c"], "y")]
    scores = score(trials, [["x"], ["x", "y"], ["w"], []], best={"x"}, products=6)
    assert list(scores["all"].values()) == [4, 0.5, 1.5 / 4, 0.75, 0.5]
    assert list(scores["one_item"].values())[:2] == [3, 1 / 3]
    assert list(scores["beyond_best_sellers"].values())[:3] == [3, 1 / 3, 0.5 / 3]
