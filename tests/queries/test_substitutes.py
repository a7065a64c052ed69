"""What would sell in an item's place, beside slow twins."""

import math
import random
from collections import Counter, defaultdict
from itertools import permutations

import numpy as np
import pytest

from fim_core import InputError, LiveWindow, open_baskets
from fim_core.io.catalog import read_catalog
from tests.queries import crowd
from tests.queries.shop import day


def by_customers(orders, item):
    bought = defaultdict(set)
    for order in filter(lambda it: it.customer, orders):
        for each in order.items:
            bought[each].add(order.customer)
    everyone = sorted(set().union(*bought.values()))
    breadths = [sum(who in buyers for buyers in bought.values()) for who in everyone]

    def has(item):
        return np.array([float(who in bought[item]) for who in everyone])

    def with_breadth(item):
        return np.clip(np.corrcoef(has(item), breadths)[0, 1], -(0.5**0.5), 0.5**0.5)

    for other, buyers in bought.items():
        if len(buyers & bought[item]) >= 3:
            mine, theirs = with_breadth(item), with_breadth(other)
            partial = np.corrcoef(has(item), has(other))[0, 1] - mine * theirs
            doubt = 5 / (has(other).var() * len(everyone))
            yield other, partial / math.sqrt((1 - mine**2) * (1 - theirs**2 + doubt))


def by_baskets(orders, item):
    pairs, totals = Counter(), Counter()
    for order in orders:
        for one, other in permutations(order.items, 2):
            pairs[one, other] += 1 / len(order.items)
            totals[one] += 1 / len(order.items)

    def profile(own):
        share = totals[own] / totals.total()
        return [
            (pairs[own, other] - total * share) / math.sqrt(total + 30) if other != own else 0
            for other, total in totals.items()
        ]

    for other in totals:
        if (count := len(crowd.holding(orders, [other]))) >= 3:
            product = sum(a * b for a, b in zip(profile(item), profile(other), strict=True))
            product *= count / (count + 5)
            yield other, product / math.hypot(*profile(item)) / math.hypot(*profile(other))


def slowly(orders, item, similarities):
    scores = {}
    for other, similarity in similarities(orders, item):
        both, *each = (len(crowd.holding(orders, it)) for it in ([item, other], [item], [other]))
        if (score := similarity * (1 - both / min(each))) > 1e-9:
            scores[other] = score
    return scores


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("twin", [by_customers, by_baskets])
def test_the_scores_equal_their_twins_whatever_the_decay_and_in_slices(seed, twin):
    orders = crowd.shop(seed, orders=600, items=40, customers=120)
    if twin is by_baskets:
        orders = [it._replace(customer=None) for it in orders]
    window = LiveWindow(0.05)
    for start in range(0, 600, 250):
        window.update(crowd.as_baskets(orders[start : start + 250]))
    for wanted, own in [
        ({}, orders),
        ({"where": "store=Leeds"}, [it for it in orders if it.store == "Leeds"]),
        ({"from_": day(50)}, orders[300:]),
    ]:
        found = window.substitutes("i9", limit=99, **wanted)
        assert found.method == twin.__name__.removeprefix("by_")
        assert {it["item"]: it["score"] for it in found} == pytest.approx(slowly(own, "i9", twin))
        assert [it["score"] for it in found] == sorted((it["score"] for it in found), reverse=True)
        assert window.substitutes("i9", limit=2, **wanted) == found[:2] != []


def with_pets(knows_customers):
    """A fifth of the customers buy one of two cat foods on a visit, and with it mostly litter."""
    chance, orders = random.Random(0), []
    for order in crowd.shop(0, guests=0):
        if int(order.customer[1:]) % 5 == 0 and chance.random() < 0.6:
            pets = {chance.choice(["tuna", "duck"])} | {"litter" if chance.random() < 0.8 else "i0"}
            order = order._replace(items=order.items | pets)
        orders.append(order if knows_customers else order._replace(customer=None))
    return crowd.as_baskets(orders)


@pytest.mark.parametrize("knows_customers", [True, False])
def test_the_other_brand_leads_and_not_what_is_bought_along(knows_customers):
    found = open_baskets(with_pets(knows_customers)).substitutes("tuna")
    assert found[0]["item"] == "duck"
    assert found[0]["score"] > 2 * found[1]["score"]
    assert ("customers" in found[0], found.lacks == ()) == (knows_customers, knows_customers)
    assert ("by the same customers" if knows_customers else "with the same things") in str(found)


def test_only_and_across_limit_the_substitutes_and_not_the_item(tmp_path):
    (file := tmp_path / "products.csv").write_text(
        "sku,name,brand\ntuna,Tuna bites,Acme\nduck,Duck bites,Acme\nlitter,Litter,Own\n"
    )
    shop = open_baskets(with_pets(True), catalog=read_catalog(file))
    for options in ({"only": "brand=Own"}, {"across": "brand"}):
        assert [it["label"] for it in shop.substitutes("tuna bites", **options)] == ["Litter"]
    assert "brand is 'Acme', 'Own'" in shop.substitutes("tuna", only="brand=x").reason
    assert "unknown item 'eel'" in shop.substitutes("eel").reason
    with pytest.raises(InputError, match="`item=` must be an item"):
        shop.substitutes(" ")


def test_those_who_come_often_and_buy_everything_make_no_substitute():
    shop = open_baskets(crowd.as_baskets(crowd.shop(0, orders=8000, customers=900)))
    assert not any(row["significant"] for n in range(30) for row in shop.substitutes(f"i{n}"))


def test_an_item_that_every_customer_buys_is_judged_by_baskets():
    orders = [it._replace(customer=f"c{n % 5}") for n, it in enumerate(crowd.shop(0, 500, 20))]
    assert open_baskets(crowd.as_baskets(orders)).substitutes("i0").method == "baskets"
