"""The columns that say what a row is: its quantity, status, customer and segments."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fim_core.errors import Answer, ask
from fim_core.io.aliases import ALIASES, listed, matching, named, plain, renamed
from fim_core.io.clean import PURCHASES
from fim_core.io.infer.one_hot import is_flag
from fim_core.io.infer.sample import Sample
from fim_core.io.merging import have_multipliers
from fim_core.io.schema import TableSchema
from fim_core.limits import MAX_SEGMENTS
from fim_core.parsing.segment_names import check_names, why_unfit

_ENOUGH_ORDERS = 10
_ADDRESS = re.compile(
    r"(?i)@|^\d+\w?,? +[^\W\d]{2}|(?:stra(?:ss|ß)e|str\.|weg|platz|straat|laan) ?\d"
    r"|^(?:calle|rua|via|rue|avenida|av\.) .*\d"
)
# What an unused column may look like: the options that would use it, and its names.
_LOOKS = {
    "time": (["time_column"], ".*(?:date|datum|fecha|time(?!zone)|tstamp).*|.*edat"),
    "quantity": (["quantity_column"], ".*(?:quantity|qty|units|pieces|menge).*|count|weight"),
    "money": (
        ["price_column", "value_column"],
        ".*(?:price|preis|prix|precio|cost|amount|total|disc(?:ount|nt)?$|discount|tax|revenue).*",
    ),
    "customer": (["customer_column"], ".*(?:customer|client|member|buyer|shopper|kunde|email).*"),
}
# What a column with the usual name for each role looks like.
_KINDS = {
    "time": ("time", "clock"),
    "quantity": ("quantity",),
    "customer": ("customer",),
    "money": ("price", "line_total", "sum", "discount"),
}


def quantity(sample: Sample, schema: TableSchema) -> TableSchema:
    if schema.form == "flags":
        return schema
    found, free = sample.given("quantity_column"), sample.free(schema)
    if found is None:
        found = matching(free, ALIASES["quantity"][0])
        found = found or sample.find(free, "quantity", sample.has_numbers)[:1]
        # An amount may be money too.
        if not found and named(free, "price", "line_total"):
            found = [name for name in matching(free, "amount|count") if _are_few(sample, name)][:1]
    if len(set(found)) > 1:
        answers = (Answer({"quantity_column": name}) for name in found)
        raise ask(f"cannot tell which column has the quantities, among {listed(found)}", *answers)
    return replace(schema, quantity=found[0] if found else None)


def _are_few(sample: Sample, name: str) -> bool:
    has_fractions = (np.nan_to_num(sample.amounts(name)) % 1).any()
    return sample.has_numbers(name) and sample.is_small(name) and not has_fractions


def multipliers(sample: Sample, schema: TableSchema) -> TableSchema:
    """Notice quantities within the items' cells, as in `2 x Taco`."""
    if schema.quantity or schema.form == "flags":
        return schema
    cells = {text for name in schema.items for text in sample.filled(name)}
    if schema.item_separator:
        cells = {item.strip() for cell in cells for item in cell.split(schema.item_separator)}
    return replace(schema, has_multipliers=have_multipliers(cells))


def exclusions(sample: Sample, schema: TableSchema) -> TableSchema:
    """Find what marks a row as cancelled, or as a view. A condition on it says what is wanted."""
    free = sample.readable(sample.free(schema))
    found = {}
    for name in named(free, "event"):
        if not PURCHASES.isdisjoint(map(plain, sample.filled(name))):
            found[name] = "event"
    if not sample.options.keep_returns:
        found |= dict.fromkeys(named(free, "status"), "status")
        for name in named(free, "cancelled"):
            if is_flag(sample.columns[name]) or matching([name], ".*(?:at|on|date)"):
                found[name] = "cancelled"
    for each in schema.conditions:
        if each.operator == "=" or found.get(each.column) == "cancelled":
            found.pop(each.column, None)
    return replace(schema, exclusions=found)


def customer(sample: Sample, schema: TableSchema) -> TableSchema:
    found = sample.given("customer_column")
    if found is None:
        names = [name for name in named(sample.names, "customer") if name not in schema.items]
        found = sample.find(sample.readable(names), "customer")
    return replace(schema, customer=found[0] if found else None)


def segments(sample: Sample, schema: TableSchema) -> TableSchema:
    """Add to those that the user named the columns that are named like one, and look it."""
    options, names = sample.options, sample.names
    given = [renamed(it, names) for it in options.segment_column if it != "none" or it in names]
    check_names((name or column for name, column in given), "write `segment_column='NAME=COLUMN'`")
    found, notes = {name or column: column for name, column in given}, list(schema.notes)
    for name in sample.readable(named(names, "segment")):
        if "none" in options.segment_column or len(found) >= MAX_SEGMENTS:
            break
        taken = {text.casefold() for pair in found.items() for text in pair}
        if name in (*schema.items, *options.ignore) or name.casefold() in taken or why_unfit(name):
            continue
        if sample.changes_within_orders(name, schema):
            notes.append(f"{name!r} is not kept as a segment: it changes within orders.")
        elif _tells_people_apart(sample, schema, name):
            notes.append(f"{name!r} is not kept as a segment: it tells people apart.")
        else:
            found[name] = name
    return replace(schema, segments=found, notes=notes)


def _tells_people_apart(sample: Sample, schema: TableSchema, name: str) -> bool:
    """Anyone who may read the stream sees a segment's values. A store may go by its address."""
    if not matching([name], ".*location.*") and named([name], "store"):
        return False
    values = set(sample.filled(name))
    orders = len(sample.by_order(name, schema)) or len(sample.texts(name))
    is_one_each = 2 * len(values) > orders
    if 2 * sum(bool(_ADDRESS.search(text)) for text in values) > len(values):
        return is_one_each or not named([name], "store")
    return is_one_each and orders >= _ENOUGH_ORDERS and bool(matching([name], "location.*"))


def unused(sample: Sample, schema: TableSchema) -> TableSchema:
    """Name the columns that look useful, by their names or their cells, and have no role."""
    taken = {*schema.columns, *sample.foreign, *sample.options.ignore}
    by_kind = defaultdict(list)
    for name in dict.fromkeys(sample.names):
        if name not in taken and (kind := _looks_like(sample, schema, name)):
            by_kind[kind].append(name)
    parts = []
    for kind, (options, _) in _LOOKS.items():
        if by_kind[kind] and getattr(sample.options, options[0]) != "none":
            see = " and ".join(f"`{option}=`" for option in options)
            parts.append(f"{kind} in {', '.join(map(repr, by_kind[kind]))} (see {see})")
    if not parts:
        return schema
    return replace(schema, notes=[*schema.notes, f"Not used, though it may be {'; '.join(parts)}."])


def _looks_like(sample: Sample, schema: TableSchema, name: str) -> str | None:
    if not sample.filled(name):
        return None
    for kind, roles in _KINDS.items():
        if named([name], *roles):
            return kind
    tests = {"time": sample.has_dates, "customer": sample.is_filled}
    for kind, (_, pattern) in _LOOKS.items():
        if matching([name], pattern) and tests.get(kind, sample.has_numbers)(name):
            return kind
    found = sample.kind(name)
    is_needless = found == "quantity" and (schema.quantity or not schema.is_long)
    return None if is_needless or matching([name], ".*(?:id|code|no|nr|number)") else found


def may_be_quantities(names: Sequence[str]) -> list[str]:
    return [*named(names, "quantity"), *matching(names, f"{_LOOKS['quantity'][1]}|amount")]
