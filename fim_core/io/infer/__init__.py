"""The stage that works out a table's schema from its first rows.

Each detector returns the schema with what it found, or unchanged, or raises a question.
"""

from collections import Counter

import pyarrow as pa

from fim_core.errors import InputError
from fim_core.io.infer import details, money, orders, shapes
from fim_core.io.infer.sample import Sample
from fim_core.io.schema import TableSchema

_DETECTORS = (
    shapes.named_columns,
    shapes.items_and_orders,
    shapes.lists_in_cells,
    shapes.labels,
    details.quantity,
    details.multipliers,
    details.exclusions,
    orders.times,
    orders.blank_numbers,
    orders.numbering,
    orders.checks,
    details.customer,
)
_OF_DETAILS = (
    details.segments,
    money.values,
    money.discount,
    money.currency,
    details.unused,
)


def infer(sample: Sample) -> TableSchema:
    schema = TableSchema()
    detectors = _DETECTORS + _OF_DETAILS if sample.settings.with_details else _DETECTORS
    for detect in (*detectors, orders.first_rows):
        schema = detect(sample, schema)
    lists = [*schema.items, schema.money and schema.money.column] if schema.form == "lists" else []
    counts = Counter(sample.names)
    for name in schema.columns:
        if counts[name] > 1:
            raise InputError(f"the table has two columns named {name!r}")
        if name not in lists and pa.types.is_nested(kind := sample.columns[name].type):
            raise InputError(f"the column {name!r} holds {kind}, not text or numbers")
    return schema
