"""Counted sets that 0.1.0 stored, in which one item may have several spellings, as of one item.

A basket may hold two spellings, so their counts cannot just be added. By inclusion and exclusion,
the sets that have both settle it. Where a term is not listed, or has only bounds, so has the sum.
"""

import math
from collections.abc import Callable
from itertools import chain, combinations, product
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fim_core.baskets import ragged
from fim_core.baskets.arrow import in_nfc
from fim_core.baskets.names import clean_names
from fim_core.itemsets.counted import CountedSets
from fim_core.itemsets.index import find_row
from fim_core.native.arrays import Int32s, Int64s

_Codes = tuple[int, ...]
_MOST_TERMS = 729


class Respelled(NamedTuple):
    """The first fields of `CountedSets`, and what they came from."""

    starts: Int64s
    sizes: Int32s
    codes: Int32s
    names: pa.StringArray
    count: NDArray[Any]  # type: ignore[assignment]
    count_max: NDArray[Any]
    old_rows: Int64s
    """For each set, the row of its commonest spelling."""
    spellings: list[int]
    """How many each item had, the most first."""

    def ways(self, size: int) -> int:
        """Return the most spellings that a set of this size can have had."""
        return math.prod(self.spellings[:size])


def is_misspelled(table: CountedSets) -> bool:
    return in_nfc(table.names) is not table.names


def respelled(table: CountedSets, unlisted_max: Callable[[int], float]) -> Respelled:
    """`unlisted_max` is the most that a set of some size can count if the table lacks it."""
    names, new_codes = clean_names(table.names)
    new_codes = new_codes[:-1]
    spellings = np.bincount(new_codes)
    twins: dict[int, list[int]] = {}
    for code in np.flatnonzero(spellings[new_codes] > 1).tolist():
        twins.setdefault(int(new_codes[code]), []).append(code)
    old_code = dict(zip(new_codes.tolist(), range(len(new_codes)), strict=True))
    offsets, codes = ragged.gather(table.starts, table.sizes, table.codes)
    codes = new_codes[codes]
    has_twin = np.diff(ragged.offsets_of(spellings[codes] - 1)[offsets]) > 0

    def bounds(old: _Codes) -> tuple[float, float]:
        if (row := find_row(table.index, old)) < 0:
            return 0, unlisted_max(len(old))
        return table.count[row], table.count_max[row]

    commonest: dict[_Codes, int] = {}
    rows = np.flatnonzero(has_twin)
    for row in rows[np.argsort(table.count[rows])].tolist():
        commonest[tuple(sorted(set(codes[offsets[row] : offsets[row + 1]].tolist())))] = row
    merged: dict[_Codes, tuple[float, float]] = {}
    for items in sorted(commonest, key=len):
        low, high = _union([twins.get(item, [old_code[item]]) for item in items], bounds)
        low = max(low, table.count[commonest[items]])
        for part in combinations(items, len(items) - 1) if len(items) > 1 else ():
            # No set may count more than one that it contains.
            theirs = merged.get(part) or bounds(tuple(old_code[item] for item in part))
            low, high = min(low, theirs[0] or low), min(high, theirs[1])
        merged[items] = low, max(low, min(high, table.weight))

    kept = np.flatnonzero(~has_twin)
    kept_codes = ragged.gather(offsets[kept], table.sizes[kept], codes)[1]
    sizes = np.append(table.sizes[kept], list(map(len, merged))).astype(np.int32)
    lows, highs = np.array(list(merged.values())).reshape(-1, 2).T.astype(table.count.dtype)
    return Respelled(
        ragged.offsets_of(sizes)[:-1],
        sizes,
        np.append(kept_codes, np.fromiter(chain.from_iterable(merged), np.int32)),
        names,
        np.append(table.count[kept], lows),
        np.append(table.count_max[kept], highs),
        np.append(kept, np.fromiter(map(commonest.get, merged), np.int64)),
        sorted(spellings.tolist(), reverse=True),
    )


def _union(
    items: list[list[int]], bounds: Callable[[_Codes], tuple[float, float]]
) -> tuple[float, float]:
    """Bound the baskets that hold any spelling of each of the items."""
    if math.prod(2 ** len(its) - 1 for its in items) > _MOST_TERMS:
        return 0, math.inf
    choices = (
        [some for size in range(1, len(its) + 1) for some in combinations(its, size)]
        for its in items
    )
    low = high = plain_sum = 0.0
    for term in product(*choices):
        least, most = bounds(codes := tuple(chain.from_iterable(term)))
        most = min([most, *(bounds(some)[1] for some in term if len(some) > 1)])
        if (len(codes) - len(items)) % 2:
            low, high = low - most, high - least
        else:
            low, high = low + least, high + most
        plain_sum += most if len(codes) == len(items) else 0
    return low, min(high, plain_sum)
