"""The columns that are about whole orders, and that tell one order from another."""

import re
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise

import numpy as np

from fim_core.baskets.arrow import string_array
from fim_core.errors import Answer, ask
from fim_core.io.aliases import BASKET, listed, matching, named
from fim_core.io.dates import read_times, with_clock
from fim_core.io.infer.sample import Sample
from fim_core.io.schema import TableSchema

_ANY_TIME = ".*(?:date|datum|time|tstamp|fecha).*"
_OTHER_TIME = (
    ".*(?:ship|deliver|liefer|livrais|due|birth|geburt|updat|modif|cancel|paid|pay|expir|since|sign"
    "|regist|join|refund|return|fulfil|launch|releas|first|last|start|end|zone).*"
)
_CLOCK = re.compile(r"\d\d?:\d\d")
_MIDNIGHT = re.compile(r"[T ]00:00:00[.0]*$")
_DAY = 86_400_000
_LINES_APART = 600_000
_MOST_GAPS = 1.25


def times(sample: Sample, schema: TableSchema) -> TableSchema:
    free = sample.free(replace(schema, keys=()))
    found = sample.given("time_column")
    if found is None:
        found = _time_columns(sample, free)
    ids = [] if schema.keys else matching(free, f"{BASKET}|id")
    zones = sample.find(free, "zone") if found else []
    schema = replace(schema, times=found, zone=zones[0] if zones else None)
    if sample.settings.with_times:
        return replace(schema, id=ids[0] if len(ids) == 1 else None)
    return schema if schema.keys else replace(schema, times=(), zone=None)


def _time_columns(sample: Sample, free: list[str]) -> list[str]:
    """Return the column of dates, and that of their times of day if it is another."""
    days = list(dict.fromkeys(sample.find(free, "time", sample.has_dates)))
    if len(days) > 1 and sample.settings.with_times:
        answers = (Answer({"time_column": name}) for name in days)
        raise ask(f"cannot tell which column has the times, among {listed(days)}", *answers)
    if not days:
        others = [name for name in matching(free, _ANY_TIME) if not matching([name], _OTHER_TIME)]
        if len(days := list(filter(sample.has_dates, others))) != 1:
            return []
    if any(_CLOCK.search(_MIDNIGHT.sub("", text)) for text in sample.texts(days[0])):
        return days[:1]
    clocks = sample.find(free, "clock", lambda name: any(map(_CLOCK.match, sample.texts(name))))
    return [days[0], *clocks[:1]]


def blank_numbers(sample: Sample, schema: TableSchema) -> TableSchema:
    """A row that has neither a number nor a time goes on from the order above."""
    if not (schema.keys and schema.times) or sample.options.fill_down:
        return replace(schema, fills_down=bool(schema.keys) and sample.options.fill_down)
    numbers, moments = sample.texts(schema.keys[0]), sample.texts(schema.times[0])
    has_item = sample.texts(schema.items[0]) if schema.has_codes and schema.items else moments
    blank = [at for at, number in enumerate(numbers) if has_item[at] and not number]
    goes_on = 0 not in blank and all(moments[at] in ("", moments[at - 1]) for at in blank)
    is_once = len(set(filled := sample.filled(schema.keys[0]))) == len(filled)
    are_timeless = bool(blank) and not any(moments[at] for at in blank)
    is_sure = goes_on and is_once and schema.is_long and are_timeless
    return replace(schema, fills_down=is_sure, may_fill_down=goes_on)


def numbering(sample: Sample, schema: TableSchema) -> TableSchema:
    """Notice order numbers that start again for each customer or till."""
    keys = [name for name in schema.keys if name not in schema.times]
    # Nobody who makes a basket of each customer or store means single orders.
    if sample.options.merge_orders or named(keys, "customer", "store") == keys:
        return schema
    free = sample.free(schema)
    customers = sample.given("customer_column") or sample.find(free, "customer")
    for name in (*customers[:1], *sample.find(free, "till")[:1]):
        if name in schema.keys or not sample.changes_within_orders(name, schema):
            continue
        if sample.options.basket_column or not _counts_within(sample, keys[0], name):
            raise ask(
                f"rows with the same {listed(keys, ' + ')} differ in {name!r}",
                Answer({"basket_column": [name, *schema.keys]}, "if they are different orders"),
                Answer({"merge_orders": True}, "if they are one"),
            )
        schema = replace(schema, keys=[name, *schema.keys], counts_within=name)
        break
    return replace(schema, checks_orders=True)


def _counts_within(sample: Sample, key: str, owner: str) -> bool:
    """Tell whether the numbers of most owners follow each other with few gaps."""
    numbers = defaultdict(set)
    for who, number in zip(sample.texts(owner), sample.amounts(key).tolist(), strict=True):
        if who and number == number:
            numbers[who].add(number)
    several = [its for its in numbers.values() if len(its) > 1]
    dense = sum(max(its) - min(its) + 1 <= _MOST_GAPS * len(its) for its in several)
    return 2 * dense > len(several)


def checks(sample: Sample, schema: TableSchema) -> TableSchema:
    """Find what shows that rows with one number are different orders."""
    if not schema.checks_orders:
        return schema
    free = sample.readable(sample.free(schema))
    stores = [name for name in named(free, "store") if not _is_shelf(sample, schema, name)]
    schema = replace(schema, outlets=[*stores[:1], *named(free, "till")[:1]])
    if not schema.times:
        return schema
    cells = (string_array(sample.texts(name)) for name in schema.times)
    moments = read_times(with_clock(*cells)).max(axis=1)
    owners = list(zip(*map(sample.texts, (*schema.keys, *schema.outlets)), strict=True))
    gaps = np.abs(np.diff(moments))[[before == after for before, after in pairwise(owners)]]
    has_clock = len(schema.times) > 1 or len(np.unique(moments[moments >= 0] % _DAY)) > 2
    has_line_times = bool(((gaps > 0) & (gaps < _LINES_APART)).any())
    return replace(schema, has_clock=has_clock, has_line_times=has_line_times)


def _is_shelf(sample: Sample, schema: TableSchema, name: str) -> bool:
    """A location that changes with most of an order's rows is a place within the store."""
    orders = sample.by_order(name, schema) if matching([name], "location.*") else []
    changes = [a != b for texts in orders for a, b in pairwise(texts) if a and b]
    return 2 * sum(changes) > len(changes)


def first_rows(sample: Sample, schema: TableSchema) -> TableSchema:
    """Note the columns that an order must not lose along with its first row."""
    if not schema.keys:
        return schema
    names = [name for name in schema.of_orders if not all(sample.texts(name))]
    names = [name for name in names if name not in (schema.customer, *schema.outlets)]
    names += [each.column for each in schema.conditions]
    of_lines = [*schema.items, *schema.keys, schema.label, schema.quantity]
    of_lines += [
        schema.money and schema.money.column,
        *matching(names, "(?:is)?void.*|item.*|line.*"),
    ]

    def may_be_once(name: str) -> bool:
        orders = sample.by_order(name, schema)
        if any(sum(map(bool, texts)) > 1 for texts in orders):
            return False
        return all(map(any, orders)) or not any(any(texts[1:]) for texts in orders)

    names = [name for name in dict.fromkeys(names) if name not in of_lines]
    return replace(schema, on_first_rows=list(filter(may_be_once, names)))
