"""The text that is hashed after a file's content, to give the digest of a published file.

It says what chose the baskets, so that other baskets from the same file are not taken for repeats.
Streams store the digests: if a byte of this text changes, files count twice. So each word here is
a stored format, however much it looks like a class or a message, and only built-in types are
written with `repr`.
"""

from collections.abc import Sequence

from fim_core.io.aliases import matching
from fim_core.io.options import MessageOptions, ReadingOptions
from fim_core.io.schema import TableSchema

_SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "pipes", " ": "spaces"}
# Only columns that the first releases found by themselves, or that the user named, are in the text.
_SALE = "(?:order|invoice|transaction|trans|txn|basket|cart|receipt|bill|session)"
_KEY = "(?:id|no|nr|num|number|key|code)"
_THING = "(?:line)?(?:item|product|article|stock)"
_ID = f"{_SALE}{_KEY}?|tid|id"
_ITEM = (
    f"{_THING}?sku{_KEY}?|{_THING}{_KEY}|barcode|ean|upc|skus|menuitem"
    f"|{_THING}s?(?:name|title)?|(?:{_THING}s?)?description"
)
_QUANTITY = f"{_THING}?(?:quantity|qty)(?:ordered|sold)?"
_WHEN = "(?:date|time|datetime|timestamp)"
_TIMES = (f"(?:{_SALE}|purchase|sale)+{_WHEN}", "(?:created|ordered)at|datetime|timestamp", _WHEN)


def of_lines(separator: str, has_markers: bool) -> str:
    text = f", one a line, with {_SEPARATORS[separator]} between items"
    if has_markers:
        text += "; -1 and -2 are SPMF's markers, not items"
    return text


def of_table(schema: TableSchema, names: Sequence[str], options: ReadingOptions) -> str:
    """`names` are all of the table's columns."""
    items = list(schema.items)
    if schema.label and not (options.item_column or matching(items, _ITEM)):
        items = matching([schema.label], _ITEM) or items
    others = [name for name in names if name not in items]
    rest = [name for name in others if name not in schema.keys]
    quantities = [schema.quantity] if options.quantity_column else matching(rest, _QUANTITY)
    has_quantity = quantities and not options.keep_returns and schema.form != "flags"
    ids = [] if schema.keys else matching(rest, _ID)
    conditions = {
        (c.column, c.value.casefold(), c.operator == "=" if c.bound is None else c.operator)
        for c in schema.conditions
    }
    values = {
        "form": schema.form,
        "items": items,
        "keys": () if schema.has_only_items else list(schema.keys),
        "label": None,
        "quantity": quantities[0] if has_quantity else None,
        "times": list(schema.times) if options.time_column else _times(schema, others),
        "day": None,
        "id": ids[0] if len(ids) == 1 else None,
        "spells_no": schema.spells_no,
        "item_separator": schema.item_separator,
        "attributes": [(start, column) for start, column in schema.attributes],
        "conditions": sorted(conditions, key=lambda each: tuple(map(str, each))),
    }
    return f"Shape({', '.join(f'{name}={value!r}' for name, value in values.items())})"


def _times(schema: TableSchema, names: Sequence[str]) -> list[str]:
    rank = next(filter(None, (matching(names, pattern) for pattern in _TIMES)), [])
    if not schema.times or schema.times[0] not in rank:
        return []
    clocks = [name for name in matching(rank, ".*time") if name != schema.times[0]]
    return [schema.times[0], *clocks[:1]]


def of_messages(options: MessageOptions) -> str:
    values = {
        "attribute_path": options.attribute_path,
        "baskets_path": options.baskets_path,
        "group_by": options.group_by,
        "id_path": options.id_path,
        "items_path": options.items_path,
        "keep_returns": options.keep_returns,
        "max_basket_items": options.max_basket_items,
        "quantity_path": options.quantity_path,
        "time_path": options.time_path,
        "where": options.where,
    }
    return repr([(name, value) for name, value in values.items() if value not in (None, (), False)])


def suffix(selection: str, options: ReadingOptions, sheet: str | None) -> bytes:
    """Return all that is hashed after the content. `selection` is from a function above."""
    for_any_file = (
        options.max_basket_items,
        sorted(options.ignore),
        sheet,
        options.separate_files,
        *(each.bound for each in options.conditions if each.is_time),
    )
    return repr((selection, for_any_file)).encode(errors="replace")
