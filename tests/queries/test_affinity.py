"""Lift that allows for basket sizes, and affinity, beside their slow twins."""

import json

import numpy as np
import pytest

from fim_core import InputError, Itemsets, LiveWindow, mine, open_baskets
from fim_core.io.catalog import read_catalog
from fim_core.itemsets import affinity, customers
from fim_core.itemsets.affinity import least_count
from fim_core.mining import by_customers, high_affinity
from fim_core.query import by_affinity
from tests.queries import crowd
from tests.queries.crowd import Order
from tests.queries.shop import START, day

DECAY = 0.003
NAMES = "expected", "adjusted_lift", "affinity", "customers"


def check(rows, orders):
    assert len(rows) > 10
    for row in rows:
        slowly = crowd.measures(orders, row["antecedent"], row["consequent"])
        assert {name: row[name] for name in NAMES} == pytest.approx(slowly, rel=1e-6, abs=1e-5)


@pytest.fixture(scope="module")
def orders():
    """Some have over 40 items."""
    made = crowd.shop(0, orders=1200, items=60, customers=40)
    for at in range(0, len(made), 50):
        made[at] = made[at]._replace(items=frozenset(f"i{n}" for n in range(at % 7, 44 + at % 11)))
    return made


@pytest.fixture(scope="module")
def window(orders, tmp_path_factory):
    file = tmp_path_factory.mktemp("catalog") / "products.csv"
    lines = "".join(f"i{n},t{n // 3},d{n // 18}\n" for n in range(60))
    file.write_text(f"sku,type,department\n{lines}")
    live = LiveWindow(DECAY, catalog=read_catalog(file), max_size=3)
    for start in range(0, len(orders), 500):
        live.update(crowd.as_baskets(orders[start : start + 500]))
    return live


def changed(orders, change):
    return [
        it._replace(items=frozenset(change(int(n[1:])) for n in it.items) - {None}) for it in orders
    ]


@pytest.mark.parametrize("sort", ["count", "affinity", "adjusted_lift"])
@pytest.mark.parametrize(
    ("wanted", "sliced"),
    [
        ({"exact": True, "max_size": 3}, lambda it: it),
        ({"where": "store=Leeds"}, lambda orders: [it for it in orders if it.store == "Leeds"]),
        ({"from_": day(50)}, lambda orders: [it._replace(weight=1) for it in orders[600:]]),
        ({"level": "type"}, lambda it: changed(it, lambda n: f"t{n // 3}")),
        (
            {"only": "department=d1"},
            lambda it: changed(it, lambda n: f"i{n}" if n // 18 == 1 else None),
        ),
    ],
)
def test_each_measure_equals_its_twin_in_a_window_and_its_slices(
    window, orders, sort, wanted, sliced
):
    check(window.rules(sort=sort, limit=12, **wanted), sliced(crowd.decayed(orders, DECAY)))


def test_the_counters_rules_have_the_measures_too_unless_only_it_is_asked():
    window = LiveWindow(0.01)
    window.update([["tea", "jam"], ["tea", "jam"], ["tea", "oat", "gin"], ["jam"]] * 500)
    plain, exact = (window.rules(min_count=40, exact=it) for it in (None, True))
    assert (plain.source, exact.source) == ("counter", "recount")
    assert plain[0]["affinity"] == pytest.approx(exact[0]["affinity"], rel=1e-3)
    assert "customers" not in plain[0]
    assert "affinity" not in window.rules(exact=False)[0]
    with pytest.raises(InputError, match="leave out `exact=False`"):
        window.rules(sort="affinity", exact=False)


@pytest.mark.parametrize("algorithm", ["eclat", "pcy"])
def test_mined_rules_have_them_on_request_however_little_fits(orders, algorithm, monkeypatch):
    monkeypatch.setattr(customers, "_MOST_BYTES", 10_000)
    monkeypatch.setattr(affinity, "_RULES_A_PASS", 700)
    small = [it for it in orders if len(it.items) < 40]
    found = mine(crowd.as_baskets(small), min_count=12, max_size=3, algorithm=algorithm)
    assert "affinity" not in found.rules().to_rows()[0]
    rules = found.rules(adjusted=True, max_consequent=2)
    check(rules.top(20).to_rows(), small)
    check([it for it in rules.to_rows() if len(it["consequent"]) == 2][:20], small)
    assert rules.top(1, "affinity").to_rows()[0]["affinity"] == rules["affinity"].max()
    with pytest.raises(InputError, match="needs the baskets"):
        Itemsets.from_bytes(found.to_bytes()).rules().top(1, "affinity")


@pytest.mark.parametrize("seed", range(4))
def test_the_best_rules_are_the_best_of_all_whatever_the_page(seed, monkeypatch):
    monkeypatch.setattr(by_customers, "_STEPS_WORTH_A_THREAD", 1)
    orders = crowd.adding(crowd.shop(seed, 500, 14, 60, favourites=2), ["x", "y", "z"], 0.02)
    shop = open_baskets(crowd.as_baskets(orders), decay=seed % 2 * DECAY)
    everything = shop.rules(sort="affinity", min_count=0, max_size=3, limit=10_000)
    assert everything.total == len(crowd.all_rules(orders, 3))
    for options in ({"limit": 5}, {"limit": 30, "offset": 10}, {"limit": 2000}):
        found = shop.rules(sort="affinity", max_size=3, **options)
        page = everything[options.get("offset", 0) :][: options["limit"]]
        assert found.complete
        assert [it["affinity"] for it in found] == pytest.approx([it["affinity"] for it in page])
    for row in everything:
        assert row["count"] >= least_count(row["affinity"], everything.slice.weight, 3)
    for options in (
        {"consequent": "i3", "min_size": 3},
        {"contains": ["i1", "i2"], "exclude": "i0"},
        {"min_confidence": 0.6, "include_redundant": False},
        {"max_consequent": 2, "antecedent": "x"},
        {"contains": "caviar"},
        {"contains": "x", "exclude": "x"},
        {"contains": ["x", "y", "z", "i0"]},
    ):
        found, slowly = (
            shop.rules(sort="affinity", max_size=3, limit=8, **options, **least).rows["affinity"]
            for least in ({}, {"min_count": 0})
        )
        assert sorted(found) == pytest.approx(sorted(slowly))


def test_the_command_that_mines_finds_the_same_best_rules_with_the_files_customers(fim, tmp_path):
    orders = crowd.adding(crowd.shop(0, 1500, 30), ["x", "y"], 0.01)
    lines = (
        f"{n},{it.customer or ''},{item}\n" for n, it in enumerate(orders) for item in it.items
    )
    (file := tmp_path / "orders.csv").write_text("order_id,customer_id,sku\n" + "".join(lines))
    for options in ({}, {"antecedent": "x"}):
        flags = [f"--{name}={value}" for name, value in options.items()]
        done = fim("mine", file, "--sort=affinity", "--top=12", "--format=jsonl", *flags)
        rows = list(map(json.loads, done.out.splitlines()))
        check(rows, orders)
        expected = open_baskets(file).rules(sort="affinity", limit=12, **options)
        assert [it["affinity"] for it in rows] == pytest.approx([it["affinity"] for it in expected])


def test_with_too_many_larger_sets_a_rare_pair_is_still_found_and_the_rest_is_said(monkeypatch):
    monkeypatch.setattr(by_affinity, "_COMMONEST_SETS", 20)
    monkeypatch.setattr(high_affinity, "_MOST_SETS", 400)
    orders = crowd.adding(crowd.shop(0, 2000, 25), ["x", "y"], 0.004)
    shop = open_baskets(crowd.as_baskets(orders))
    found = shop.rules(sort="affinity")
    assert sorted(found[0]["antecedent"] + found[0]["consequent"]) == ["x", "y"]
    assert (found.complete, "three items or more" in found.reason) == (False, True)
    assert shop.rules(sort="affinity", max_size=2).complete
    monkeypatch.setattr(high_affinity, "_MOST_SETS", 5)
    assert "so rules may be missing" in shop.rules(sort="affinity").reason


def test_one_households_habit_leads_by_lift_and_not_by_affinity():
    habit = [Order(frozenset(["eel", "fig"]), "ann", "York", START)] * 60
    orders = crowd.adding(crowd.shop(1), ["pasta", "sauce"], 0.02) + habit
    shop = open_baskets(crowd.as_baskets(orders))
    [odd], [best] = (shop.rules(sort=it, min_count=20, limit=1) for it in ("lift", "affinity"))
    assert (odd["antecedent"], odd["customers"], odd["significant"]) == (["eel"], 1, False)
    assert ({*best["antecedent"], *best["consequent"]}, best["significant"]) == (
        {"pasta", "sauce"},
        True,
    )
    assert (shop.itemset(["eel", "fig"]).customers, shop.rules(sort="affinity").lacks) == (1, ())


def test_large_baskets_raise_the_lift_and_not_the_adjusted_lift():
    orders = crowd.shop(2, orders=20_000, customers=2000, favourites=0)
    rules = open_baskets(crowd.as_baskets(orders)).rules(min_count=150, max_size=2, limit=1000).rows
    assert np.median(rules["lift"]) > 1.4
    assert np.median(rules["adjusted_lift"]) == pytest.approx(1, abs=0.05)


def test_no_baskets_give_no_rules_and_a_size_without_bound_is_refused():
    assert LiveWindow().rules(sort="affinity").reason == "no baskets yet"
    with pytest.raises(InputError, match="up to 20 items"):
        open_baskets([["tea", "jam"]]).rules(sort="affinity", max_size=21)


def test_without_customers_it_says_so():
    found = open_baskets([["tea", "jam"], ["oat"]]).rules(sort="affinity")
    assert ("customers" in found[0], found.lacks) == (False, ("customers",))
    assert "No customers are known" in str(found)


def test_types_of_different_departments_and_only_one_department(window):
    def departments(row, size):
        return [int(item[1:]) // size for item in row["antecedent"] + row["consequent"]]

    across = window.rules(level="type", across="department", sort="affinity")
    assert len(across) == 100
    assert all(len(set(departments(it, 6))) == len(departments(it, 6)) for it in across)
    own = window.rules(only="department=D1", limit=200)
    assert {number for it in own for number in departments(it, 18)} == {1}
    assert own.slice.weight == pytest.approx(window.itemsets(where="store!=x").slice.weight)
    assert "department is 'd0', 'd1'" in window.rules(only="department=d9").reason
    assert "fails `only=`" in window.itemset(["i1"], only="department=d1").reason
    with pytest.raises(InputError, match="`only=` has the unknown column 'brand'"):
        window.series(only="brand=x")
