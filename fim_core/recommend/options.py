"""The options of a recommendation."""

from dataclasses import dataclass

from fim_core.choices import Order
from fim_core.limits import MAX_PAGE_ROWS
from fim_core.parsing.options import (
    CONDITIONS,
    CUSTOMER,
    ITEMS,
    NUMBER,
    SWITCH,
    Options,
    one_of,
    option,
    whole_number,
)


@dataclass(frozen=True)
class RecommendOptions(Options):
    limit: int = option(whole_number(0, MAX_PAGE_ROWS), 10, "How many items to offer.")
    sort: Order = option(
        one_of(Order),
        "distinctive",
        "Distinctive items sell with this cart more than with others; likely ones, most.",
    )
    fill: bool = option(
        SWITCH,
        False,
        "Best sellers make up a short list. With `sort='likely'`, they also replace less likely "
        "items.",
    )
    min_count: float = option(
        NUMBER, 3, "Only items that have sold this often with a part of the cart."
    )
    min_lift: float = option(
        NUMBER, 1, "Only items that this part makes so many times as likely as usual."
    )
    exclude: tuple[str, ...] = option(ITEMS, (), "An item never to offer. Repeatable.")
    only: tuple[str, ...] = option(
        CONDITIONS,
        (),
        "Offer only items that pass this in the catalogue, such as category=Tea. Repeatable.",
    )


@dataclass(frozen=True)
class CartOptions(RecommendOptions):
    customer: str | None = option(
        CUSTOMER, None, "Also use the orders of the customer with this id. The cart may be empty."
    )
    repeat: bool = option(SWITCH, True, "Whether to offer what that customer has bought before.")
