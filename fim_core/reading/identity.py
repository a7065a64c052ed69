"""The text that is hashed after a file's content, to give the digest of a published file.

It says what chose the baskets, so that other baskets from the same file are not taken for repeats.
Streams store the digests: if a byte of this text changes, files count twice. So each word here is
a stored format, however much it looks like a class or a message, and only built-in types are
written with `repr`.
"""

from fim_core.messages.options import MessageOptions
from fim_core.reading.column_names import named
from fim_core.reading.options import ReadingOptions
from fim_core.reading.shape import Shape

_SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "pipes", " ": "spaces"}
# 0.1.0 did not find these columns by itself, and its digests still hold.
_LATER_QUANTITIES = r"quantity(?:refund|purchased|shipped)"


def of_lines(separator: str, has_markers: bool) -> str:
    text = f", one a line, with {_SEPARATORS[separator]} between items"
    if has_markers:
        text += "; -1 and -2 are SPMF's markers, not items"
    return text


def of_table(shape: Shape, options: ReadingOptions) -> str:
    quantity = shape.quantity
    if quantity and options.quantity_column is None and named([quantity], _LATER_QUANTITIES):
        quantity = None
    conditions = {
        (c.column, c.value.casefold(), c.operator == "=" if c.bound is None else c.operator)
        for c in shape.conditions
    }
    values = {
        "form": shape.form,
        "items": list(shape.items),
        "keys": () if shape.has_only_items else list(shape.keys),
        "label": None,
        "quantity": quantity,
        "times": list(shape.times),
        "day": None,
        "id": shape.id,
        "spells_no": shape.spells_no,
        "item_separator": shape.item_separator,
        "attributes": [(start, column) for start, column in shape.attributes],
        "conditions": sorted(conditions, key=lambda each: tuple(map(str, each))),
    }
    return f"Shape({', '.join(f'{name}={value!r}' for name, value in values.items())})"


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


def suffix(selection: str, options: ReadingOptions) -> bytes:
    """Return all that is hashed after the content. `selection` is from a function above."""
    for_any_file = (
        options.max_basket_items,
        sorted(options.ignore),
        options.sheet,
        options.separate_files,
        *(each.bound for each in options.conditions if each.is_time),
    )
    return repr((selection, for_any_file)).encode(errors="replace")
