"""Holding messages' lines until all have been read, to make a basket of each group."""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from fim_core.baskets.spool import Spool
from fim_core.errors import InputError
from fim_core.limits import MAX_BASKET_ITEMS
from fim_core.messages.groups import Line, join_lines
from fim_core.messages.messages import Message
from fim_core.native.arrays import Int64s
from fim_core.reading.base import Context
from fim_core.reading.json_file import part_of
from fim_core.reading.parts import Part

Placed = tuple[int, Line]
"""A line, after its place among all that were read."""

_SHELVES = 256
_BYTES_A_LINE = 400
_decode = msgspec.msgpack.Decoder(list[Placed]).decode


class LineGroups:
    """Past `memory`, lines are dealt onto shelves on disk by their group's hash.

    A delete may come files after its line, so no group is joined before the end.
    """

    def __init__(self, memory: float) -> None:
        self._memory = memory
        self._held: list[Placed] = []
        self._spool = Spool()
        self._shelves: defaultdict[int, list[int]] = defaultdict(list)

    def add(self, lines: Sequence[Line], places: Int64s) -> None:
        self._held += zip(places.tolist(), lines, strict=True)
        if len(self._held) * _BYTES_A_LINE > self._memory:
            self._shelve()

    def joined(self, context: Context) -> Iterator[Part]:
        """Yield the baskets, each at the place of its first line."""
        if not self._shelves:
            held, self._held = self._held, []
            if held:
                yield _join(held, context)
            return
        self._shelve()
        for _, records in sorted(self._shelves.items()):
            yield _join([each for at in records for each in _decode(self._spool[at].data)], context)

    def _shelve(self) -> None:
        dealt: defaultdict[int, list[Placed]] = defaultdict(list)
        for placed in self._held:
            dealt[zlib.crc32(placed[1].group.encode()) % _SHELVES].append(placed)
        for shelf, lines in dealt.items():
            self._shelves[shelf].append(len(self._spool))
            self._spool.append(msgspec.msgpack.encode(lines))
        self._held = []


def _join(lines: list[Placed], context: Context) -> Part:
    groups: dict[str, tuple[int, list[Line]]] = {}
    for place, line in lines:
        groups.setdefault(line.group, (place, []))[1].append(line)
    joined = {place: basket for place, its in groups.values() if (basket := join_lines(its))}
    most = context.options.max_basket_items
    for basket in joined.values():
        if len(basket.items) > MAX_BASKET_ITEMS:
            _fit(basket, most)
    return part_of(list(joined.values()), np.array(list(joined), np.int64), context, "`group_by=`")


def _fit(basket: Message, most: int | None) -> None:
    """Refuse a group past the limit, or cut it to a size that `max_basket_items` leaves out."""
    distinct = list(dict.fromkeys(basket.items))
    if len(distinct) <= MAX_BASKET_ITEMS:
        return
    if not most or most >= MAX_BASKET_ITEMS:
        raise InputError(
            f"basket {basket.id!r} has {len(distinct):,} items; the limit is "
            f"{MAX_BASKET_ITEMS:,}. Check `group_by=`, or leave it out with `max_basket_items=`"
        )
    basket.items, basket.values = distinct[:MAX_BASKET_ITEMS], None
