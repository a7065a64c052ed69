"""An order's lines, each from a message of its own, and the basket that they come to."""

from collections.abc import Iterable

import msgspec

from fim_core.messages.messages import Message


class Line(msgspec.Struct, gc=False, array_like=True):
    """One item of the basket that `group` names."""

    group: str
    item: str
    """Empty if the message had none."""
    time: int
    quantity: float | None = None
    """With 0 or less, the line does not count. None if it is unknown, or returns are kept."""
    value: float | None = None
    """The money paid: the price times the quantity, or the line's total."""
    label: str | None = None
    segments: dict[str, str | None] | None = None
    attributes: tuple[str, ...] = ()
    row: str | None = None
    """Is the same where a line comes again. None if nothing tells."""
    removes: bool = False
    """Whether it takes an earlier line of its group back, as a delete or an update does."""


def join_lines(lines: Iterable[Line]) -> Message | None:
    """Return the basket of one group's lines, in the order they came, or None if none counts.

    Its id is the group. Its time and each segment are the first that its lines have. The limit on
    a basket's size, and `max_basket_items`, are for the caller to apply.

    >>> lines = [Line("7", "tea", 5), Line("7", "jam", 6), Line("7", "tea", 9, removes=True)]
    >>> basket = join_lines(lines)
    >>> basket.id, basket.items, basket.time
    ('7', ['jam'], 5)
    """
    lines = list(lines)
    kept = [line for line in _standing(lines) if line.quantity is None or line.quantity > 0]
    if not any(line.item for line in kept):
        return None
    time = next((line.time for line in lines if line.time >= 0), lines[0].time)
    attributes = dict.fromkeys(each for line in kept for each in line.attributes)
    basket = Message([*(line.item for line in kept), *attributes], time, lines[0].group)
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
    return basket


def _standing(lines: list[Line]) -> list[Line]:
    """Return the lines that are not taken back, and each row only once."""
    if not any(line.row or line.removes for line in lines):
        return lines
    by_item: dict[str, dict[str | int, int]] = {}
    item_of: dict[str | None, str] = {}
    for place, line in enumerate(lines):
        rows = by_item.setdefault(line.item, {})
        if not line.removes:
            rows.setdefault(line.row or place, place)
            item_of[line.row] = line.item
            continue
        if line.row and line.row not in rows:  # An update may have changed the row's item.
            rows = by_item[item_of.get(line.row, line.item)]
        if line.row in rows:
            del rows[line.row]
        elif rows:  # An event need not have the whole of the row that it replaces.
            rows.popitem()
    return [lines[place] for place in sorted(p for rows in by_item.values() for p in rows.values())]
