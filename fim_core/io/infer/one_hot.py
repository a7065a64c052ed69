"""Tables with a column for each item, whose cells say yes or no, or how many were bought."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fim_core.errors import Answer, InputError, ask
from fim_core.io.aliases import BASKET, ITEM, listed, matching, named
from fim_core.io.cells import CROSS, FLAGS, NO, NumberStyle, is_text, read_amounts, texts_of
from fim_core.io.infer.sample import Sample
from fim_core.io.schema import TableSchema
from fim_core.native.arrays import Floats

_SAMPLE_ROWS = 100_000


def is_flag(column: pa.Array) -> bool:
    """Tell whether the column holds only yes and no: truth values, 0 and 1, or such words."""
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        values = pc.unique(column)
        return len(values) <= 5 and all(v in (0, 1, None) or v != v for v in values.to_pylist())
    if is_text(column.type):
        return _words(column) <= FLAGS or _words(column) == {CROSS, ""}
    return bool(pa.types.is_boolean(column.type))


def one_hot(
    sample: Sample, schema: TableSchema, free: list[str], may_count: bool
) -> TableSchema | None:
    """Without `may_count`, numbers in the cells may as well be the items themselves."""
    cells, insists = sample.columns, sample.options.pivot
    flags = [name for name in free if is_flag(cells[name])]
    rest = _without(free, flags)
    if not insists and _is_long(flags, rest):
        return None
    beside = [*named(rest, "order", "customer", "time", "row_number"), *matching(rest, "id")]
    unknown = _without(rest, beside)
    numbers = {name: _numbers(cells[name]) for name in unknown} if insists or may_count else {}
    numbers = {name: its for name, its in numbers.items() if len(its)}
    # Unlike a total or an age, a quantity is 0 in some row.
    counts = [n for n, its in numbers.items() if insists or (0 in its and not (its % 1).any())]
    if odd := _without(unknown, counts):
        if insists or sum(map(sample.is_filled, flags + counts)) >= 2 * len(odd):
            raise _about_odd(odd, set(odd) <= numbers.keys())
        return None
    if not (flags or len(counts) > 1 or (counts and insists)):
        return None
    orders = matching(free, BASKET) or named(rest, "order")
    items = _without(free, [*beside, *orders, *matching(flags, "id"), *named(flags, "row_number")])
    if len(items) == len(cells) and _end_in_totals([numbers[name] for name in counts]):
        raise InputError("its last row holds the columns' totals: remove that")
    spells_no = any(is_text(cells[name].type) and _words(cells[name]) & NO for name in items)
    schema = replace(schema, form="flags", items=items, keys=schema.keys or orders)
    return replace(schema, spells_no=spells_no, has_counts=bool(counts) or insists)


def _without(names: list[str], others: list[str]) -> list[str]:
    unwanted = set(others)
    return [name for name in names if name not in unwanted]


def _is_long(flags: list[str], rest: list[str]) -> bool:
    """In a tiny table with a row an item, the numbers may happen to be 0 and 1."""
    if named(rest, *ITEM) or (flags and named(flags, *ITEM, "quantity") == flags):
        return True
    return bool(matching(flags, BASKET) and named(flags, *ITEM))


def _about_odd(odd: list[str], are_numbers: bool) -> InputError:
    answers = [Answer({"ignore": odd if odd[1:] else odd[0]}, "if it is no item")]
    if are_numbers:
        answers.append(Answer({"pivot": True}, "if it is one"))
    return ask(
        "a column an item must hold only 0 and 1, yes and no, or quantities with a 0 among them, "
        f"and {listed(odd)} does not",
        *answers,
        Answer({"item_column": odd[0]}, "if its cells are the items"),
        choices=odd,
    )


def _end_in_totals(columns: list[Floats]) -> bool:
    return len(columns) > 1 and all(len(its) > 3 and its[-1] == its[:-1].sum() for its in columns)


def _words(column: pa.Array) -> set[str]:
    return set(map(str.lower, texts_of(pc.unique(column)[:20], "")))


def _numbers(column: pa.Array) -> Floats:
    """Return the first cells, with 0 for a blank, or none if they are no numbers."""
    if pa.types.is_temporal(column.type) or pa.types.is_nested(column.type):
        return np.empty(0)
    for rows in (20, _SAMPLE_ROWS):  # Most text shows at once.
        numbers, problems, _ = read_amounts(column[:rows], "", NumberStyle())
        if problems:
            return np.empty(0)
    return np.nan_to_num(numbers)
