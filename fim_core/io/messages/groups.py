"""An order's lines, each from a message of its own, and the basket that they come to."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import Annotated, Any

import msgspec
import numpy as np
import pyarrow as pa

from fim_core.baskets import ragged
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.names import clean_names
from fim_core.baskets.segments import Segment
from fim_core.io.cells import encoded, trimmed
from fim_core.io.messages.batch import Line
from fim_core.io.messages.parsing import as_column
from fim_core.io.segments import SegmentNames
from fim_core.limits import MAX_BASKET_ITEMS, MAX_LABEL, MAX_LINE_VALUE, MAX_SEGMENT_TEXT
from fim_core.native.arrays import Floats
from fim_core.parsing.spelling import item_name

_Number = Annotated[float, msgspec.Meta(ge=-MAX_LINE_VALUE, le=MAX_LINE_VALUE)]


class Order(msgspec.Struct, gc=False):
    """A whole basket, as `fim publish` sends it and as a group's lines give it."""

    items: list[str | int | None]
    id: str | int | None = None
    time: Any = None
    labels: dict[str, str] | None = None
    segments: dict[str, Annotated[str, msgspec.Meta(max_length=MAX_SEGMENT_TEXT)] | None] | None = (
        None
    )
    values: list[_Number | None] | None = None
    """The money paid for each of `items`."""
    quantities: list[_Number | None] | None = None
    customer: str | None = None
    attributes: Annotated[int, msgspec.Meta(ge=0, le=MAX_BASKET_ITEMS)] = 0
    """So many of the items are attributes."""

    def is_wholesale(self, most: int | None) -> bool:
        if not most or len(self.items) <= most + self.attributes:
            return False
        return len(set(map(item_name, self.items)) - {""}) > most + self.attributes


class JoinedOrder(Order, gc=False):
    lines: list[Line] = []
    """Those of its group that stand."""


def join_lines(lines: Sequence[Line], is_visit: bool = False) -> JoinedOrder | None:
    """Return the basket of one group's lines, in the order they came, or None if none counts.

    Its id is the group, and its time the earliest line's. Each segment is the first that its lines
    have. The limit on a basket's size, and `max_basket_items`, are for the caller to apply.

    >>> lines = [Line("7", "tea", 6), Line("7", "jam", 5), Line("7", "tea", 9, removes=True)]
    >>> basket = join_lines(lines)
    >>> basket.id, basket.items, basket.time
    ('7', ['jam'], 5)
    """
    standing = _standing(lines, is_visit)
    kept = [line for line in standing if line.quantity is None or line.quantity > 0]
    if not any(line.item for line in kept):
        return None
    times = [line.time for line in lines if line.time >= 0 and not line.is_change]
    attributes = dict.fromkeys(each for line in kept for each in line.attributes)
    items: list[str | int | None] = [*(line.item for line in kept), *attributes]
    basket = JoinedOrder(items, lines[0].group, min(times, default=lines[0].time))
    basket.lines, basket.attributes = standing, len(attributes)
    basket.customer = next((line.customer for line in kept if line.customer), None)
    basket.labels = {line.item: line.label for line in kept if line.label}
    basket.segments = {
        name: text
        for line in reversed(kept)
        if line.segments
        for name, text in line.segments.items()
        if text
    }
    if any(line.value is not None for line in kept):
        basket.values = [*(line.value for line in kept), *[0.0] * len(attributes)]
    if any(line.quantity is not None for line in kept):
        basket.quantities = [*(line.quantity for line in kept), *[None] * len(attributes)]
    return basket


def to_baskets(orders: Sequence[Order], names: SegmentNames) -> Baskets:
    """Their times must be milliseconds. `names` has the segments so far, and learns new ones."""
    lists = [order.items for order in orders]
    values, codes = encoded(as_column(list(chain.from_iterable(lists))))
    distinct, new_codes = clean_names(values, distinct=True)
    labels = {item: text for order in orders if order.labels for item, text in order.labels.items()}
    baskets = Baskets(
        ragged.offsets_of(np.fromiter(map(len, lists), np.int64, len(lists))),
        codes,
        values,
        np.array([order.time for order in orders], np.int64),
        _texts([order.id for order in orders]),
        {
            item_name(item): cut
            for item, text in labels.items()
            if (cut := text.strip()[:MAX_LABEL])
        },
        _segments([order.segments for order in orders], names),
        _numbers([order.values for order in orders], lists),
        customers=_texts([order.customer for order in orders]),
        quantities=_numbers([order.quantities for order in orders], lists),
    )
    return baskets.recoded(new_codes, distinct)


def _texts(cells: list[Any]) -> pa.StringArray | None:
    return None if cells.count(None) == len(cells) else trimmed(as_column(cells), "")


def _numbers(found: list[Any], lists: list[Any]) -> Floats | None:
    if not any(found):
        return None
    filled = (its or [None] * len(items) for its, items in zip(found, lists, strict=True))
    return np.array(list(chain.from_iterable(filled)), np.float64)


def _segments(found: list[dict[str, str | None] | None], names: SegmentNames) -> dict[str, Segment]:
    if not any(found):
        return {}
    texts: dict[str, list[str | None]] = {}
    for row, facts in enumerate(found):
        for name, text in facts.items() if facts else ():
            if name in texts:
                texts[name][row] = text
            elif text and (kept := names.admit(name)):
                if kept not in texts:
                    texts[kept] = [None] * len(found)
                texts[kept][row] = text
            elif text:
                names.refused += 1
    return {name: Segment.of(its) for name, its in texts.items()}


def _standing(lines: Sequence[Line], is_visit: bool) -> list[Line]:
    """Return the lines that are not taken back, and of each row only the latest."""
    if not any(line.row or line.removes for line in lines):
        return list(lines)
    rows: dict[str | int, Line] = {}
    unnamed: defaultdict[str, dict[str | int, None]] = defaultdict(dict)
    has_removed = False
    for place, line in enumerate(lines):
        key = line.row or place
        if line.removes and key not in rows:
            # An event need not have the whole of the row that it replaces.
            key = next(reversed(unnamed[line.item]), key)
        if earlier := rows.pop(key, None):
            unnamed[earlier.item].pop(key, None)
        if line.removes:
            has_removed = earlier is not None
        elif has_removed or not (is_visit and line.is_change):  # Else it is an earlier visit's.
            rows[key] = line
            if not line.is_named:
                unnamed[line.item][key] = None
    return list(rows.values())
