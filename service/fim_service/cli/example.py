"""`fim example`."""

import csv
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from pathlib import Path

from fim_core.errors import InputError
from fim_service.cli.output import explain_compiling

_FIRST_DAY, _DAYS, _ORDERS_A_DAY = datetime(2026, 1, 1, 8), 181, 130
_OPEN_SECONDS = 12 * 3600
_STORES = {"Leeds": 0.5, "York": 0.3, "Bath": 0.2}
_CUSTOMERS_A_STORE = 300
# The day of the year on which each peaks, its length in days, and its share of the shoppers then.
_SEASONS = {
    "tissues": (25, 40, 0.12),
    "strawberries": (135, 25, 0.15),
    "charcoal": (181, 8, 0.2),
}
# Each product's price follows its name.
_CATEGORIES = {
    "Bakery": "bread 1.4, croissants 2.2, tortillas 1.6, burger buns 1.3, mince pies 2.5",
    "Dairy": "milk 1.25, eggs 2.1, cheese 3.2, yogurt 1.1, butter 2.3, parmesan 3.6, cream 1.5",
    "Fruit": "bananas 0.9, apples 1.8, lemons 1, grapes 2.2, limes 1, strawberries 2.75",
    "Vegetables": "tomatoes 1.2, potatoes 1.5, onions 1, carrots 0.7, lettuce 0.9, peppers 1.7, "
    "mushrooms 1.3, spinach 1.4, basil 0.8, avocados 1.9, pumpkins 2",
    "Meat and fish": "chicken 4.8, ham 2.6, salmon 5.5, sausages 3.25",
    "Frozen": "frozen peas 1.4, pizza 3.5, ice cream 3",
    "Pantry": "rice 1.6, pasta 0.95, cereal 2.8, olive oil 6.5, honey 3.1, flour 1.1, jam 1.9, "
    "tomato sauce 1.5, salsa 1.8, curry paste 2.2, coconut milk 1.3, sugar 1.1",
    "Snacks": "chocolate 1.7, crisps 1.5, biscuits 1.2, sweets 1.25",
    "Drinks": "coffee 4.5, tea 2.4, orange juice 1.9, beer 5.5, red wine 8, sparkling water 0.7, "
    "mulled wine 6",
    "Household": "toilet paper 4.2, toothpaste 2, cat food 3.9, nappies 7.5, baby wipes 1.5, "
    "charcoal 6, tissues 1.3, cough syrup 4.6, sun cream 7, candles 3",
    "Dairy alternatives": "oat drink 1.8, soya drink 1.5",
}
_FRESH = "Bakery", "Dairy", "Fruit", "Vegetables", "Meat and fish"
# One customer in so many takes one of these, on a share of their visits.
_ALTERNATIVES, _ONE_IN, _VISITS = ("oat drink", "soya drink"), 8, 0.3
_OFFER, _OFFER_DAY, _OFFER_PRICE = ("charcoal", "sausages", "burger buns"), 175, 0.8


def example(folder: Path = Path(), /) -> None:
    """Write half a year of a made-up grocer's orders, and its products, to try the commands on.

    Parameters
    ----------
    folder
        Where to put orders.csv and products.csv. It replaces neither.
    """
    orders, catalog = folder / "orders.csv", folder / "products.csv"
    for path in (orders, catalog):
        if path.exists():
            raise InputError(
                f"{path} exists already: name another folder, as in `fim example shop`"
            )
    listed = [(c, *it.rsplit(" ", 1)) for c, its in _CATEGORIES.items() for it in its.split(", ")]
    products = {name: (f"P{at}", float(price)) for at, (_, name, price) in enumerate(listed, 101)}
    with explain_compiling():
        _write(
            orders, "order_id,time,store,customer,sku,name,quantity,unit_price", _lines(products)
        )
    rows = ((products[name][0], name, c, _department_of(c)) for c, name, _ in listed)
    _write(catalog, "sku,name,category,department", rows)
    print(f"Wrote {orders} ({_DAYS * _ORDERS_A_DAY:,} orders) and {catalog}.")


def _department_of(category: str) -> str:
    if category == "Household":
        return "Home"
    return "Fresh" if category in _FRESH else "Grocery"


def _lines(products: dict[str, tuple[str, float]]) -> Iterator[tuple[object, ...]]:
    # Imported here, so that --help answers at once.
    import numpy as np

    from fim_service.cli.shop import Shop, regulars_of

    random, count = np.random.default_rng(1), _DAYS * _ORDERS_A_DAY
    days = np.arange(count) / _ORDERS_A_DAY
    stores = random.choice(list(_STORES), count, p=list(_STORES.values()))
    shares = {
        item: share * np.exp(-((2 * (days - peak) / length) ** 2))
        for item, (peak, length, share) in _SEASONS.items()
    }
    shares["croissants"] = np.where(stores == "Bath", 0.2, 0.04)
    baskets = Shop().baskets_with(count, shares)
    customers = regulars_of(baskets, stores.tolist(), _CUSTOMERS_A_STORE)
    alternatives = random.choice(_ALTERNATIVES, count)
    takes_one = (customers % _ONE_IN == 0) & (random.random(count) < _VISITS)
    for number, items in enumerate(baskets.to_lists()):
        if takes_one[number]:
            items.append(alternatives[number])
        day, turn = divmod(number, _ORDERS_A_DAY)
        time = _FIRST_DAY + timedelta(day, turn * _OPEN_SECONDS // _ORDERS_A_DAY)
        order = 10_001 + number, time, stores[number], f"C{101 + customers[number]}"
        for name, quantity in zip(items, random.geometric(0.75, len(items)), strict=True):
            sku, price = products[name]
            if name in _OFFER and day >= _OFFER_DAY:
                price *= _OFFER_PRICE
            yield *order, sku, name, quantity, f"{price:.2f}"


def _write(path: Path, header: str, rows: Iterable[Iterable[object]]) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([header.split(","), *rows])
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
