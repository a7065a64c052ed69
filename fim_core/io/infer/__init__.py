"""The stage that works out a table's schema from its first rows.

Each detector returns the schema with what it found, or unchanged, or raises a question.
"""

from collections import Counter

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
)
_OF_DETAILS = (
    details.customer,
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
    for name, count in Counter(sample.names).items():
        if count > 1 and name in schema.columns:
            raise InputError(f"the table has two columns named {name!r}")
    return schema
