"""The long tail, slices, reasons and the whole catalogue, in the library."""

import pandas as pd
import pytest

from fim_core import Baskets, InputError, Recommender, read_baskets
from tests.public_data import public_file

LEEDS = [["red tea", "blue tea"]] * 6 + [["red tea", "jam"]] * 4 + [["bread"]] * 12
YORK = [["red tea", "oat"]] * 3 + [["bread", "milk"]] * 5 + [["rare", "jam"], ["alone"]]
SHOP = Baskets.from_lists(
    LEEDS + YORK,
    times=[86_400_000 * day for day in range(32)],
    labels={"jam": "Plum Jam"},
    segments={"store": ["Leeds"] * 22 + ["York"] * 10},
)


@pytest.fixture
def catalog(tmp_path):
    rows = ["red tea,tea", "blue tea,tea", "new tea,tea", "jam,spread", "rare,spread", "oat,grain"]
    (path := tmp_path / "catalog.csv").write_text("\n".join(["item,category", *rows]))
    return path


def offered(cart, recommender=None, **options):
    return [row["item"] for row in (recommender or Recommender(SHOP)).recommend(cart, **options)]


def test_a_row_has_its_rule_and_names():
    [row] = Recommender(SHOP).recommend("plum jam")
    assert row.pop("score") > 0
    assert row == {
        **{"item": "red tea", "label": "red tea", "because": ["jam"]},
        **{"because_labels": ["Plum Jam"], "count": 4, "confidence": 0.8},
        "lift": pytest.approx(0.8 * 32 / 13),
    }


def test_an_item_that_goes_only_with_two_together_has_both_as_its_cause():
    lists = [["a", "b", "c"]] * 10 + [["a"], ["b"], ["c"], ["c"]] * 30
    [row] = Recommender(lists).recommend(["a", "b"])
    assert (row["because"], row["confidence"]) == (["a", "b"], 1)


def test_best_sellers_make_up_a_short_list_and_are_marked():
    rows = Recommender(SHOP).recommend(["jam"], fill=True, limit=3, exclude="blue tea")
    assert [(row["item"], row.get("fill")) for row in rows] == [
        *[("red tea", None), ("bread", True), ("milk", True)]
    ]
    assert [rows[1][name] for name in ("because", "count", "lift")] == [[], 17, 1]
    assert offered("caviar", fill=True, limit=2) == ["bread", "red tea"]


def test_a_best_seller_that_the_cart_makes_less_likely_is_only_ever_a_fill():
    lists = [["bread", "coffee"]] * 20 + [["coffee", "cake"]] * 60 + [["bread", "jam"]] * 5
    recommender = Recommender(lists + [["bread"]] * 20)
    assert offered("bread", recommender) == offered("bread", recommender, sort="likely") == ["jam"]
    [row] = recommender.recommend("bread", sort="likely", fill=True, limit=1)
    assert (row["item"], row["fill"], row["because"]) == ("coffee", True, [])


def test_a_new_product_gets_the_partners_of_its_category(catalog):
    advice = Recommender(SHOP, catalog=catalog).advise("new tea")
    [jam] = (row for row in advice.rows if row["item"] == "jam")
    assert (jam["level"], jam["because"], jam["count"]) == ("category", ["tea"], 4)
    assert (jam["confidence"], advice.unknown) == (pytest.approx(4 / 13), ["new tea"])
    across = Recommender(SHOP, catalog=catalog, across="category")
    assert set(offered("new tea", across)) == {"jam", "oat"}


def test_slices_choose_the_baskets_and_the_items(catalog):
    def partners(cart="red tea", **wanted):
        return set(offered(cart, Recommender(SHOP, catalog=catalog, **wanted)))

    assert partners() == {"blue tea", "jam", "oat"}
    assert partners(where="store=York") == partners(from_="1970-01-20") == {"oat"}
    assert partners(across="category") == {"jam", "oat"}
    assert partners(level="category") == partners("tea", level="category") == {"spread", "grain"}
    with pytest.raises(InputError, match="unknown segment"):
        partners(where="shop=York")


@pytest.mark.parametrize(
    ("cart", "options", "reason"),
    [
        ("caviar", {}, "unknown item 'caviar'"),
        ([], {}, "the cart is empty"),
        ("alone", {}, "no other item has been in a basket with this cart"),
        ("rare", {}, "'rare' has sold too little: a count of 1 is under 3"),
        ("red tea", {"min_count": 7}, "often enough for a count of 7"),
        ("jam", {"min_lift": 2}, "reaches a lift of 2"),
        ("jam", {"exclude": "red tea"}, "apart from those in `exclude=`"),
        ("jam", {"limit": 0}, "`limit=` is 0"),
    ],
)
def test_an_empty_list_has_its_true_reason(cart, options, reason):
    advice = Recommender(SHOP).advise(cart, **options)
    assert not advice.rows
    assert reason in advice.reason


def test_an_empty_slice_or_an_unplaced_item_has_its_reason(catalog):
    assert Recommender([]).advise("tea", fill=True).reason == "no baskets yet"
    assert "'Leeds', 'York'" in Recommender(SHOP, where="store=Hull").advise("jam").reason
    across = Recommender(SHOP, catalog=catalog, across="category")
    assert across.advise("milk").reason == "the catalogue has no category for 'milk'"
    assert across.advise("blue tea").reason.startswith("no item of another category has been")


@pytest.mark.parametrize("options", [{"limit": -1}, {"sort": "best"}, {"min_lift": float("nan")}])
def test_a_bad_option_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        offered("jam", **options)


@pytest.mark.parametrize("wanted", [{}, {"across": "category"}, {"level": "category"}])
@pytest.mark.parametrize("options", [{}, {"fill": True, "limit": 4}, {"limit": 5000}])
def test_the_whole_catalogue_has_the_rows_of_each_item_alone(catalog, wanted, options):
    recommender, lists = Recommender(SHOP, catalog=catalog, **wanted), {}
    for row in recommender.recommend_all(**options).to_pylist():
        rows = lists.setdefault(row.pop("for_item"), [])
        assert row.pop("rank") == len(rows) + 1
        rows.append({name: it for name, it in row.items() if it is not None and it is not False})
    assert list(lists) == sorted(lists)
    assert ("tea" if "level" in wanted else "new tea") in lists
    for item, rows in lists.items():
        alone = recommender.recommend(item, **options)
        for row in (*rows, *alone):
            row.pop("for_label", None), row.pop("because_labels", None)
        assert rows == alone


CUSTOMERS = Baskets.from_lists(
    [["tea", "jam"]] * 6 + [["oat", "milk"]] * 5 + [["oat"], ["oat"], ["tea", "soap"]],
    customers=["bob"] * 6 + [None] * 5 + [17] * 3,
)


def test_a_customer_adds_what_they_have_bought():
    recommender = Recommender(CUSTOMERS)
    rows = {row["item"]: row for row in recommender.recommend("tea", customer=17)}
    assert {item: row.get("bought") for item, row in rows.items()} == {
        "jam": None,
        "oat": 2,
        "soap": 1,
    }
    assert (rows["oat"]["because"], rows["oat"]["count"], "fill" in rows["oat"]) == ([], 7, False)
    assert offered("tea", recommender, customer=" 17.0", repeat=False) == ["jam"]


def test_an_empty_cart_is_buy_again_or_new_for_you():
    recommender = Recommender(CUSTOMERS)
    assert offered([], recommender, customer="17")[0] == "oat"
    assert set(offered([], recommender, customer="17")) == {"oat", "tea", "soap"}
    new = recommender.recommend(customer="17", repeat=False, fill=True)
    assert {row["item"]: row["because"] for row in new} == {"jam": ["tea"], "milk": ["oat"]}
    assert "this customer's favourites" in recommender.advise(customer="bob", repeat=False).reason


def test_an_unknown_customer_gets_the_plain_answer_and_a_note():
    recommender = Recommender(CUSTOMERS)
    advice = recommender.advise("tea", customer="eve", repeat=False)
    assert advice.rows == recommender.recommend("tea") == recommender.recommend("tea", customer="")
    assert advice.reason.startswith("no order of this customer is known")
    assert "have no customers" in Recommender(SHOP).advise("jam", customer="eve").reason


BABY = [["formula", "nappies"], ["formula", "wipes"]] * 20 + [["nappies", "wipes"]] * 10
OTHERS = [["cigarettes", "lighter"]] * 200 + [["bread"]] * 100 + [["old formula", "bread"]] * 3
DRUGSTORE = BABY + OTHERS
PRODUCTS = pd.DataFrame(
    [
        ("formula", "drugs", 1.5, "baby", "formula", True),
        ("new formula", "drugs", 9.5, "baby", "formula", True),
        ("old formula", "drugs", 2.5, "baby", "formula", True),
        ("nappies", "drugs", 3.5, "baby", "nappies", False),
        ("wipes", "drugs", 4.5, "baby", "wipes", True),
        ("bib", "drugs", 5.5, "baby", "bibs", True),
        ("cigarettes", "drugs", 9.5, "tobacco", "cigarettes", True),
        ("lighter", "drugs", 6.5, "tobacco", "lighters", True),
        ("bread", "bakery", 7.5, "bread", "bread", True),
        ("roll", "bakery", 8.5, "bread", "bread", True),
    ],
    columns=["item", "department", "price", "category", "type", "in_stock"],
)


@pytest.mark.parametrize("step", [1, -1])
def test_a_new_product_gets_its_most_specific_level_that_has_sold(step):
    catalog = PRODUCTS[["item", *list(PRODUCTS)[1:][::step]]]
    recommender = Recommender(DRUGSTORE, catalog=catalog)
    for item, level, partners in [
        ("new formula", "type", {"nappies", "wipes"}),
        ("bib", "category", {"formula", "nappies", "wipes"}),
    ]:
        rows = recommender.recommend(item)
        assert {row["item"]: row["level"] for row in rows} == dict.fromkeys(partners, level)


def test_a_rare_products_own_partners_come_before_its_levels():
    recommender = Recommender(DRUGSTORE, catalog=PRODUCTS)
    rows = recommender.recommend("old formula")
    expected = [("bread", None), ("nappies", "type"), ("wipes", "type")]
    assert [(row["item"], row.get("level")) for row in rows] == expected
    whole = recommender.recommend_all().to_pandas().query("for_item == 'old formula'")
    assert list(whole["item"]) == [item for item, _ in expected]
    assert list(map(list, whole["because"])) == [row["because"] for row in rows]


def test_a_level_that_goes_with_nothing_says_so():
    lists = [["bread", "milk"]] * 60 + [["milk"]] * 50 + [["bread"]] * 10
    recommender = Recommender(lists, catalog=PRODUCTS)
    plain, filled = (recommender.advise("roll", fill=fill) for fill in (False, True))
    assert (plain.rows, [row["fill"] for row in filled]) == ([], [True, True])
    assert plain.reason == filled.reason
    assert "clearly more than with others" in plain.reason


def test_only_and_never_offer_limit_the_offers_and_not_the_cart():
    recommender = Recommender(DRUGSTORE, catalog=PRODUCTS, never_offer="in_stock=false")
    assert offered("formula", recommender, limit=1) == ["wipes"]
    assert offered("nappies", recommender, only="Type=FORMULA", limit=1) == ["formula"]
    assert offered("bread", recommender, only=["category=baby", "price>4"], fill=True) == ["wipes"]
    assert "nappies" not in recommender.recommend_all(fill=True)["item"].to_pylist()
    reason = recommender.advise("lighter", only="category!=tobacco").reason
    assert "apart from those that fail `only=`" in reason
    by_type = Recommender(DRUGSTORE, catalog=PRODUCTS, never_offer="in_stock=false", level="type")
    assert offered("formula", by_type) == ["wipes"]


def test_a_condition_that_the_catalogue_cannot_judge_is_refused():
    with pytest.raises(
        InputError, match=r"`never_offer=` has the unknown column 'stock'.*in_stock"
    ):
        Recommender(DRUGSTORE, catalog=PRODUCTS, never_offer="stock=0")
    with pytest.raises(InputError, match=r"`only=` .* no catalogue is set"):
        offered("jam", only="category=tea")
    with pytest.raises(InputError, match="`only=` must be FIELD=VALUE"):
        offered("jam", only="tea")


def test_a_grocers_new_infant_formula_goes_with_baby_products():
    products = pd.read_parquet(public_file("journey/products.parquet"))
    baskets = read_baskets(public_file("journey/transactions.parquet"))
    catalog = products[["product_id", "department", "product_type"]]
    partners = offered("834249", Recommender(baskets, catalog=catalog))
    categories = products.set_index(products["product_id"].astype(str))["product_category"]
    assert len(partners) == 10
    assert categories[partners].str.contains("BABY|INFANT|DIAPER").sum() >= 8
