"""The columns that give what was paid for a line: its price or total, discount and currency."""

import math
import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fim_core.errors import InputError, Question
from fim_core.io.aliases import matching, ranks
from fim_core.io.cells import is_list, is_text
from fim_core.io.infer.details import may_be_quantities
from fim_core.io.infer.sample import Sample
from fim_core.io.options import DiscountUnit
from fim_core.io.schema import Money, TableSchema
from fim_core.parsing.amounts import TWO_WAYS, find_decimal_mark, readings_of


class _Export(NamedTuple):
    """A shop system whose names mean something else elsewhere. Each is a pattern."""

    sign: str
    """A column by which it is known."""
    money: str
    is_total: bool
    discount: str
    """The line's. Any other is the whole order's, or is already taken off."""


_EXPORTS = (
    _Export("lineitemname", "lineitemprice", False, "lineitemdiscount"),  # Shopify
    _Export("quantityrefund|ordertotalamount", "itemcost", False, "$^"),  # WooCommerce
    _Export("menuitem", "netprice", True, "$^"),  # Toast
    _Export("amazonorderid|quantitypurchased", "itemprice", True, "itempromotiondiscount"),
    _Export("qtyordered", "rowtotal", True, "discountamount"),  # Magento
)
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def values(sample: Sample, schema: TableSchema) -> TableSchema:
    is_total = sample.options.value_column is not None
    option = "value_column" if is_total else "price_column"
    if (given := sample.given(option)) is None:
        money = _find_money(sample, schema) if schema.is_long else None
    else:
        money = Money(given[0], is_total, is_named=True) if given else None
    if money is None:
        return schema
    if not schema.is_long:  # Only a list of totals can give the values of a list of items.
        has_lists = schema.form == "lists" and not schema.item_separator
        if not (has_lists and is_total and is_list(sample.columns[money.column].type)):
            raise InputError(f"`{option}=` needs a table with a row for each item")
        return replace(schema, money=money)
    written = [
        it for it in (money.column, schema.quantity) if it and is_text(sample.columns[it].type)
    ]
    texts = {text for name in written for text in sample.filled(name)}
    style = schema.style._replace(mark=schema.style.mark or find_decimal_mark(texts))
    unclear = next(filter(_THOUSANDS.fullmatch, sample.filled(money.column)), None)
    if unclear and not (given or style.mark or style.trusts_point):
        cause = f"The values are left out, since {unclear!r} in {money.column!r} {TWO_WAYS.cause}"
        return replace(schema, notes=[*schema.notes, f"{Question(cause, TWO_WAYS.answers[::-1])}."])
    return replace(schema, money=money, style=style)


def _export(sample: Sample) -> _Export | None:
    names = sample.names
    return next(
        (it for it in _EXPORTS if matching(names, it.sign) and matching(names, it.money)), None
    )


def _find_money(sample: Sample, schema: TableSchema) -> Money | None:
    """Return it only if it is plain which column it is, and what its numbers mean."""
    free = [name for name in sample.readable(sample.free(schema)) if name != schema.quantity]
    if export := _export(sample):
        found = list(filter(sample.is_filled, matching(free, export.money)))
        if found:
            return Money(found[0], export.is_total)
    if len(totals := sample.find(free, "line_total")) == 1:
        return Money(totals[0], True)
    prices = sample.find(free, "price")
    sums = sample.find(free, "sum", lambda name: _is_of_lines(sample, schema, name))
    lacks_quantity = not schema.quantity and any(map(sample.filled, may_be_quantities(free)))
    if len(prices) == 1 and not (lacks_quantity or schema.has_multipliers):
        is_plainly_unit = matching(prices, ".*(?:unit|each|einzel|stuc?k).*")
        is_total = not is_plainly_unit and _are_totals(sample, schema, prices[0])
        return Money(prices[0], bool(is_total))
    if len(sums) == 1:
        return Money(sums[0], _are_totals(sample, schema, sums[0]) is not False)
    for name in matching(free, "(?:item|net)price"):
        if (is_total := _are_totals(sample, schema, name)) is not None:
            return Money(name, is_total)
    return None


def _is_of_lines(sample: Sample, schema: TableSchema, name: str) -> bool:
    """An order's total is the same on all its rows, or stands on only one."""
    longer = [texts for texts in sample.by_order(name, schema) if len(texts) > 1]
    changing = sum(len(set(texts) - {""}) > 1 for texts in longer)
    return sample.has_numbers(name) and 2 * changing > len(longer)


def _are_totals(sample: Sample, schema: TableSchema, name: str) -> bool | None:
    """Tell whether an item's money grows with its quantity, or stays, if the rows show it."""
    if schema.quantity is None:
        return None
    item = schema.items[0] if schema.has_codes else str(schema.stable_id or schema.label)
    columns = sample.texts(item), sample.amounts(schema.quantity), sample.amounts(name)
    firsts: dict[str, tuple[float, float]] = {}
    grows = stays = 0
    for text, count, paid in zip(*columns, strict=True):
        if count > 0 and paid > 0 and (first := firsts.setdefault(text, (count, paid)))[0] != count:
            grows += math.isclose(paid / count, first[1] / first[0], rel_tol=0.01)
            stays += paid == first[1]
    if max(grows, stays) < 2 or 2 * min(grows, stays) > max(grows, stays):
        return None
    return grows > stays


def discount(sample: Sample, schema: TableSchema) -> TableSchema:
    if not (schema.money and schema.is_long):
        return schema
    found, export = sample.given("discount_column"), _export(sample)
    unit: DiscountUnit | None = None
    if found is None and export and matching([schema.money.column], export.money):
        found, unit = matching(sample.free(schema), export.discount), "amount"
    elif found is None:
        found = _find_discount(sample, schema, schema.money)
    if not found:
        return schema
    unit = sample.options.discount_unit or unit or _unit(sample, found[0])
    return replace(schema, money=schema.money._replace(discount=found[0], discount_unit=unit))


def _find_discount(sample: Sample, schema: TableSchema, money: Money) -> list[str]:
    found = next(ranks(sample.readable(sample.free(schema)), "discount"), [])
    if len(found) != 1 or sample.options.value_column:
        return []
    is_named_gross = matching([money.column], "gross.*")
    if money.is_total and not (is_named_gross or _is_gross(sample, schema, found[0])):
        return []
    # A sum that is repeated on all of an order's rows is the order's.
    orders = [its for its in sample.by_order(found[0], schema) if len(its) > 1]
    orders = [its for its in orders if re.search("[1-9]", "".join(its))]
    is_repeated = orders and all(len(set(its)) == 1 for its in orders)
    return [] if is_repeated and _unit(sample, found[0]) == "amount" else found


def _is_gross(sample: Sample, schema: TableSchema, discounts: str) -> bool:
    """Tell whether the totals of discounted lines are still their prices times their quantities."""
    prices = sample.find(sample.free(schema), "price")
    if not (prices and schema.quantity and schema.money):
        return False
    rows = np.nan_to_num(sample.amounts(discounts)) != 0
    gross = sample.amounts(prices[0]) * sample.amounts(schema.quantity)
    return bool(rows.any() and np.allclose(gross[rows], sample.amounts(schema.money.column)[rows]))


def _unit(sample: Sample, name: str) -> DiscountUnit | None:
    """Return that of the cells without a percent sign."""
    cells = sample.filled(name)
    if "%" in name or matching([name], ".*(?:percent|percentage|pct)"):
        return "percent"
    has_signs = any(readings_of(cell).currency for cell in cells)
    if has_signs or matching([name], ".*(?:amount|betrag|value)"):
        return "amount"
    # Nobody writes 4% as 4.00, and few give it.
    pairs = zip(sample.texts(name), sample.amounts(name).tolist(), strict=True)
    is_money = any(re.search(r"[.,]\d\d$", text) and abs(n) >= 1 and n % 5 for text, n in pairs)
    return "amount" if is_money else None


def currency(sample: Sample, schema: TableSchema) -> TableSchema:
    found = sample.given("currency_column")
    if found is None:
        found = sample.find(sample.free(schema), "currency")
    if not (found and schema.money and schema.is_long):
        return schema
    return replace(schema, money=schema.money._replace(currency=found[0]))
