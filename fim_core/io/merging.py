"""Making baskets of the items of other baskets: of neighbours, of owners, or side by side."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fim_core.baskets import ragged
from fim_core.baskets.arrow import string_array
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.names import clean_names
from fim_core.native.arrays import Bools, Int32s, Int64s, writable
from fim_core.native.intrinsics import lean_kernel, prefetch
from fim_core.native.pointers import pointer
from fim_core.native.threads import Threads

_AHEAD = 16
_MULTIPLIER = re.compile(r"([1-9]\d{0,2}) ?[x×] +(?=\S)", re.IGNORECASE)


def join_runs(parts: Baskets, starts: Int64s, kept: Bools | None = None) -> Baskets:
    """Make a basket of the `kept` parts from each start to the next, with only their lines."""
    codes, names = parts.codes, parts.names
    if kept is not None and not kept.all():
        codes = np.where(np.repeat(kept, parts.sizes), codes, np.int32(len(names)))
    new_codes = np.arange(len(names) + 1, dtype=np.int32)
    new_codes[-1] = -1
    offsets = np.append(parts.offsets.take(starts), parts.offsets[-1])
    lines = Baskets(offsets, codes, names, values=parts.values, quantities=parts.quantities)
    return lines.recoded(new_codes, names)


def regroup(parts: Baskets, owners: NDArray[Any], baskets: int) -> Baskets:
    """Make so many baskets, each with the lines of the parts that it owns."""
    if not (owners[1:] < owners[:-1]).any():
        return join_runs(parts, ragged.offsets_of(np.bincount(owners, minlength=baskets))[:-1])
    bounds, order = np.zeros(baskets + 2, np.int64), np.empty(len(parts.codes), np.int64)
    _scatter(writable(parts.offsets, np.int64), writable(owners, np.int32), bounds, order)
    columns = parts.codes, parts.values, parts.quantities
    moved: list[Any] = Threads().map(lambda it: None if it is None else it.take(order), columns)
    lines = Baskets(bounds[:-1], moved[0], parts.names, values=moved[1], quantities=moved[2])
    return lines.recoded(np.arange(len(parts.names), dtype=np.int32), parts.names)


def side_by_side(each: Sequence[Baskets]) -> Baskets:
    """Join the first basket of each, and so on."""
    if len(each) == 1:
        return each[0]
    rows = len(each[0])
    return regroup(Baskets.concat(each), np.tile(np.arange(rows), len(each)), rows)


def with_attributes(items: Baskets, attributes: Sequence[Baskets]) -> Baskets:
    if items.values is not None:  # Nothing is paid for an attribute.
        attributes = [replace(it, values=np.zeros(len(it.codes))) for it in attributes]
    return side_by_side([items, *attributes])


def from_ticks(names: Sequence[str], ticked: list[NDArray[Any]], rows: int) -> Baskets:
    """Make `rows` baskets, given those that hold each item."""
    distinct, new_codes = clean_names(string_array(names))
    codes = np.repeat(np.arange(len(names), dtype=np.int32), list(map(len, ticked)))
    ticks = Baskets(*ragged.recode_distinct(np.arange(len(codes) + 1), codes, new_codes), distinct)
    owners = np.concatenate([np.empty(0, np.int64), *ticked], dtype=np.int64, casting="unsafe")
    return regroup(ticks, owners, rows)


def have_multipliers(items: Collection[str]) -> bool:
    """Tell `2 x Taco` from a product such as `2 x 4 Lumber`, which has no other spelling."""
    spellings = {(_MULTIPLIER.sub("", it, 1) if _MULTIPLIER.match(it) else it, it) for it in items}
    is_split = len(dict(spellings)) < len(spellings)
    return is_split or any(re.match(r"(?i)1 ?[x×] +\D", item) for item in items)


def without_multipliers(baskets: Baskets) -> Baskets:
    """Turn `2 x Taco` into Taco, with a quantity of 2."""
    names = baskets.names.to_pylist()
    found = list(map(_MULTIPLIER.match, names))
    counts = np.array([float(it[1]) if it else 1.0 for it in found])
    bare = (name[it.end() :] if it else name for name, it in zip(names, found, strict=True))
    distinct, new_codes = clean_names(string_array(bare))
    return replace(baskets, quantities=counts.take(baskets.codes)).recoded(new_codes, distinct)


def stable_order(numbers: NDArray[Any]) -> Int64s:
    """Like a stable argsort, and several times faster, for numbers below 2**31."""
    packed = numbers.astype(np.int64) << 32
    packed |= np.arange(len(numbers))
    packed.sort()
    packed &= 0xFFFF_FFFF
    return packed


@lean_kernel
def _scatter(offsets: Int64s, owners: Int32s, bounds: Int64s, order: Int64s) -> None:
    """A counting sort of lines. `bounds` has two more places than owners, and ends as offsets."""
    cursors = pointer(bounds)
    for part in range(len(owners)):
        cursors[owners[part] + 2] += offsets[part + 1] - offsets[part]
    for owner in range(2, len(bounds)):
        cursors[owner] += cursors[owner - 1]
    for part in range(len(owners)):
        prefetch(cursors, owners[min(part + 2 * _AHEAD, len(owners) - 1)] + 1)
        prefetch(pointer(order), cursors[owners[min(part + _AHEAD, len(owners) - 1)] + 1])
        for line in range(offsets[part], offsets[part + 1]):
            pointer(order)[cursors[owners[part] + 1]] = line
            cursors[owners[part] + 1] += 1
