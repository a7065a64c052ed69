"""What was paid for each line: less its discount, and in one currency."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fim_core.baskets.names import find_codes
from fim_core.errors import Answer, Question
from fim_core.io import remarks
from fim_core.io.cells import (
    Numbers,
    NumberStyle,
    as_text,
    is_text,
    mask,
    read_amounts,
    read_segment,
)
from fim_core.io.options import MessageOptions
from fim_core.io.remarks import Remark
from fim_core.io.row_filter import RowFilter
from fim_core.io.schema import Money, TableSchema
from fim_core.limits import MAX_LINE_VALUE
from fim_core.native.arrays import Floats
from fim_core.parsing.amounts import currency_code

_DISCOUNT_UNITS = Question(
    "may be money or a rate",
    [
        Answer({"discount_unit": "amount"}, "for money off the line"),
        Answer({"discount_unit": "percent"}, "if 10 is 10%"),
        Answer({"discount_unit": "share"}, "if 0.1 is"),
    ],
)
TOO_MUCH = Question(f"makes a value over {MAX_LINE_VALUE:,.0f}")


def line_values(
    rows: RowFilter, schema: TableSchema, options: MessageOptions, quantities: Numbers | None
) -> Floats:
    """Return the money paid in each row. Only a column that the user named makes a row bad."""
    money = schema.money
    assert money
    paid = read_amounts(rows.columns[money.column], money.column, schema.style)
    values, problems = paid.numbers, [(money.column, *each) for each in paid.problems]
    with np.errstate(all="ignore"):
        if quantities and not money.is_total:
            values *= quantities.numbers
            problems += [(str(schema.quantity), *each) for each in quantities.problems]
        if money.discount:
            off = _discounts(rows.columns[money.discount], values, money, schema.style)
            values -= off.numbers
            problems += [(money.discount, *each) for each in off.problems]
    problems.append((money.column, TOO_MUCH, np.abs(values) > MAX_LINE_VALUE))
    for column, why, bad in problems:
        values[bad] = np.nan
        if money.is_named:
            rows.reject(bad, column, why)
        else:
            rows.count(bad, Remark(f"left {{}} without a value, as the cell in {column!r} {why}"))
    currencies = paid.currencies
    if money.currency:
        currencies = read_segment(rows.columns[money.currency], money.currency, currency_code)
    if currencies and options.currency:
        wanted = find_codes(currencies.values, [currency_code(options.currency)])
        is_foreign = (currencies.codes >= 0) & (currencies.codes != wanted[0])
        rows.count(is_foreign, remarks.FOREIGN)
        values[is_foreign] = np.nan
    elif currencies:
        rows.currencies = currencies[rows.kept].sums()
    return values


def _discounts(cells: pa.Array, values: Floats, money: Money, style: NumberStyle) -> Numbers:
    """Return the money to take off. Some exports write a discount as a negative number."""
    is_percent = np.zeros(len(cells), np.bool_)
    if is_text(cells.type):
        cells = as_text(cells, "")
        is_percent = mask(pc.match_substring(cells, "%"))
        cells = pc.replace_substring(cells, "%", "")
    numbers, problems, _ = read_amounts(cells, str(money.discount), style)
    off = np.abs(np.nan_to_num(numbers))
    if money.discount_unit is None:
        problems.append((_DISCOUNT_UNITS, (off > 0) & ~is_percent))
    factors = {"amount": np.sign(values), "percent": values / 100, "share": values}
    factor = np.where(is_percent, factors["percent"], factors[money.discount_unit or "amount"])
    return Numbers(off * factor, problems)
