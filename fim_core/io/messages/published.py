"""The messages that `fim publish` sends. They are whole baskets, and skip the paths."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated

import msgspec
import numpy as np

from fim_core.baskets.moments import from_local
from fim_core.baskets.provenance import Provenance, Rule
from fim_core.baskets.segments import Segment
from fim_core.errors import InputError
from fim_core.io.messages.batch import WHOLESALE, Batch
from fim_core.io.messages.groups import Order, to_baskets
from fim_core.io.messages.parsing import parse_messages
from fim_core.io.options import MessageOptions
from fim_core.io.segments import SegmentNames
from fim_core.limits import MAX_BASKET_ITEMS, MAX_ITEM_BYTES, MAX_LABEL
from fim_core.native.arrays import Int64s
from fim_core.parsing.segment_names import check_names
from fim_core.parsing.times import parse_time

START = b'{"fim":1,'
_Place = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]


class _Published(Order, gc=False):
    file: Annotated[str, msgspec.Meta(max_length=64)] | None = None
    name: Annotated[str, msgspec.Meta(max_length=MAX_LABEL)] | None = None
    """The file's."""
    n: _Place = 0
    """Its number in the file."""
    last: bool = False
    mark: _Place | None = None
    """A hash of its items, where the file has no times."""
    by_mark: bool = False
    """Whether `Rule.BY_EVIDENCE` holds."""
    rules: Annotated[int, msgspec.Meta(ge=0, lt=int(Rule.BY_EVIDENCE))] = 0


_decode = msgspec.json.Decoder(_Published).decode
_check_names = lru_cache(maxsize=64)(check_names)


def read_published(
    raws: Sequence[bytes], default_times: Int64s, options: MessageOptions, names: SegmentNames
) -> Batch:
    messages, zone, most = parse_messages(raws, _decode), options.zone, options.max_basket_items
    orders: list[_Published] = messages.records
    if most:
        messages.drop(np.array([bool(it and it.is_wholesale(most)) for it in orders]), WHOLESALE)
    for row, (raw, order, time) in enumerate(
        zip(raws, orders, default_times.tolist(), strict=True)
    ):
        try:
            if row not in messages.misses:
                order.time = time if order.time is None else parse_time(order.time, zone)
                _check(order, may_be_long=len(raw) > MAX_ITEM_BYTES)
        except InputError as error:
            messages.reject(row, str(error))
    for row in messages.misses:
        orders[row] = _Published([], time=0)
    baskets = to_baskets(orders, names)
    assert baskets.times is not None
    by_evidence = int(Rule.BY_EVIDENCE)
    rules = np.array(
        [it.rules | by_evidence if it.by_mark else it.rules for it in orders], np.int64
    )
    is_local = rules & int(Rule.LOCAL_TIME) > 0
    baskets.times[is_local] = from_local(baskets.times[is_local], zone).clip(0)
    marks = np.array([-1 if it.mark is None else it.mark for it in orders], np.int64)
    provenance = Provenance(
        np.where(marks < 0, baskets.times, marks),
        Segment.of([it.file for it in orders]),
        np.array([2 * it.n + it.last for it in orders], np.int64),
        {it.file: it.name for it in orders if it.file and it.name},
        rules,
    )
    return messages.batch(baskets, provenance)


def _check(order: Order, may_be_long: bool) -> None:
    size = len(order.items)
    if order.segments:
        _check_names(tuple(order.segments))
    for what, numbers in (("values", order.values), ("quantities", order.quantities)):
        if numbers is not None and len(numbers) != size:
            raise InputError(f"there are {len(numbers):,} {what} for {size:,} items")
    if not may_be_long:
        return
    if size > MAX_BASKET_ITEMS:
        raise InputError(too_many_items(size))
    for what, texts in (("an item", order.items), ("the id", [order.id])):
        if max(map(len, map(str.encode, map(str, texts))), default=0) > MAX_ITEM_BYTES:
            raise InputError(f"{what} is longer than the limit of {MAX_ITEM_BYTES:,} bytes")


def too_many_items(size: int) -> str:
    return f"the basket has {size:,} items; the limit is {MAX_BASKET_ITEMS:,}"
