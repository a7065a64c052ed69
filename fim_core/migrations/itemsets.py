"""Counted sets that 0.1.0 stored, in which one item may have several spellings.

A basket may hold two spellings, so their counts cannot just be added. Inclusion-exclusion gives the
count of their union. Where one of its terms is not listed, or has only bounds, the sum has bounds.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, combinations, product
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fim_core.migrations.names import merge_names
from fim_core.native.arrays import Int32s, Int64s
from fim_core.parsing.spelling import normal_keys

_Codes = tuple[int, ...]
_MOST_TERMS = 729


class SetFields(NamedTuple):
    """The fields of `Itemsets` that are stored, in the order of its constructor."""

    starts: Int64s
    sizes: Int32s
    codes: Int32s
    names: pa.StringArray
    count: NDArray[Any]  # type: ignore[assignment]
    count_max: NDArray[Any]
    weight: float
    max_size: int | None
    labels: Mapping[str, str]

    @classmethod
    def of(cls, itemsets: object) -> "SetFields":
        return cls._make(getattr(itemsets, name) for name in cls._fields)


class MergedSets(NamedTuple):
    table: SetFields
    old_rows: Int64s
    """For each set, the row of its commonest spelling."""
    spellings: list[int]
    """How many each item had, in descending order."""

    def most_spellings(self, size: int) -> int:
        """Return the most spellings that a set of this size can have had."""
        return math.prod(self.spellings[:size])


def merge_spellings(table: SetFields, unlisted_max: Sequence[float]) -> MergedSets:
    """`unlisted_max` bounds the sets that are not listed, by size. Its last bounds all larger."""
    new_codes, names = merge_names(table.names)
    old_codes: dict[int, list[int]] = {}
    for old, new in enumerate(new_codes.tolist()):
        old_codes.setdefault(new, []).append(old)
    spellings, codes = np.bincount(new_codes), new_codes[table.codes]
    is_affected = _sum_by_set(table, spellings[new_codes] - 1) > 0
    bounds = _bounds_in(table, unlisted_max)

    commonest: dict[_Codes, int] = {}
    rows = np.flatnonzero(is_affected)
    for row in rows[np.argsort(table.count[rows])].tolist():
        commonest[tuple(sorted(set(codes[table.starts[row] :][: table.sizes[row]].tolist())))] = row
    merged: dict[_Codes, tuple[float, float]] = {}
    for items in sorted(commonest, key=len):
        low, high = _union([old_codes[item] for item in items], bounds)
        low = max(low, table.count[commonest[items]])
        if len(items) > 1:  # No set may count more than its subsets.
            for subset in combinations(items, len(items) - 1):
                theirs = merged.get(subset) or bounds(tuple(old_codes[it][-1] for it in subset))
                low, high = min(low, theirs[0] or low), min(high, theirs[1])
        merged[items] = low, max(low, min(high, table.weight))

    kept, sizes = np.flatnonzero(~is_affected), np.fromiter(map(len, merged), np.int32)
    lows, highs = np.array(list(merged.values())).reshape(-1, 2).T.astype(table.count.dtype)
    count, count_max = np.append(table.count[kept], lows), np.append(table.count_max[kept], highs)
    table = table._replace(
        starts=np.append(table.starts[kept], len(codes) + sizes.cumsum() - sizes),
        sizes=np.append(table.sizes[kept], sizes),
        codes=np.append(codes, np.fromiter(chain.from_iterable(merged), np.int32)),
        names=names,
        count=count,
        count_max=count if np.array_equal(count, count_max) else count_max,
        labels=normal_keys(table.labels),
    )
    old_rows = np.append(kept, np.fromiter(map(commonest.get, merged), np.int64))
    return MergedSets(table, old_rows, sorted(spellings.tolist(), reverse=True))


def _sum_by_set(table: SetFields, by_code: Int64s) -> Int64s:
    totals = np.append(0, by_code[table.codes].cumsum())
    return np.asarray(totals[table.starts + table.sizes] - totals[table.starts])


def _bounds_in(
    table: SetFields, unlisted_max: Sequence[float]
) -> Callable[[_Codes], tuple[float, float]]:
    """Return a function that bounds any set. It finds a row by the sum of its items' hashes."""
    hashes = np.random.default_rng(0).integers(2**63, size=len(table.names))
    rows = {key: row for row, key in enumerate(_sum_by_set(table, hashes).tolist())}

    def bounds(codes: _Codes) -> tuple[float, float]:
        row = rows.get(int(hashes.take(codes).sum()))
        if row is None:
            return 0, unlisted_max[min(len(codes), len(unlisted_max)) - 1]
        return table.count[row], table.count_max[row]

    return bounds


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
        if len(codes) == len(items):
            plain_sum += most
    return low, min(high, plain_sum)
