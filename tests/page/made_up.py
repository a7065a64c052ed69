"""The generated shop, with times, stores, prices, a catalogue, and names that are hard to find."""

from datetime import UTC, datetime, timedelta

from fim_service.cli.shop import Shop

OPENING = datetime(2026, 1, 5, tzinfo=UTC)
ORDERS_A_DAY = 150
CATALOG = """sku,name,aisle
milk,,Dairy
butter,,Dairy
cream,,Dairy
bread,,Bakery
croissants,,Bakery
bananas,,Fruit
strawberries,,Fruit
sku-17,Smoked Paprika,Spices
"""
HARD_NAMES = {
    "creme": "Crème fraîche",
    "weissbier": "Weißbier",
    "γαλα": "ΓΆΛΑ",
    "jerry's": "Ben & Jerry’s",
    "cake stand": "REGENCY CAKESTAND",
}


def orders():
    rare = [[name] for name in ("hamburger meat", *HARD_NAMES.values())]
    baskets = [["sku-17", "rice"]] * 4 + Shop().next_baskets(11_500).to_lists() + rare
    twins = {"fim": 1, "items": ["S1", "s1"], "labels": {"S1": "Sign", "s1": "Sign"}}
    yield from [twins | {"time": OPENING.isoformat()}] * 3
    for number, items in enumerate(baskets):
        is_york = number % 4 == 0
        bought = [*items, "fudge"] if is_york and number % 3 == 0 else items
        yield {
            "fim": 1,
            "id": f"o-{number}",
            "time": (OPENING + timedelta(days=number / ORDERS_A_DAY)).isoformat(),
            "items": bought,
            "values": [len(item) / 2 for item in bought],
            "segments": {"Store": "York" if is_york else "Leeds"},
        }
