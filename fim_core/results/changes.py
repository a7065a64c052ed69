"""Two tables of itemsets side by side: which rows are the same set, and what has changed."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fim_core.data import columns
from fim_core.data.columns import as_arrow, as_numpy
from fim_core.native.arrays import Bools, Floats, Int32s
from fim_core.results.itemsets import Itemsets
from fim_core.sets.index import find_rows

Change: TypeAlias = Literal["appeared", "vanished", "rose", "fell"]


def match_rows(sets: Itemsets, table: Itemsets) -> Int32s:
    """Return the row in `table` of each of `sets`, or -1."""
    new_codes = as_numpy(pc.index_in(sets.names, table.names).fill_null(-1))
    offsets, codes = columns.gather(sets.starts, sets.sizes, sets.codes)
    return find_rows(table.index, offsets, new_codes.take(codes))


def comparable(sets: Itemsets, other: Itemsets, min_supports: Sequence[float]) -> Bools:
    """Tell which sets `other` lists too, or would list if their support were the same there.

    `min_supports` are its thresholds, for each size from 1; it did not look for larger sets.
    """
    needed = np.append(min_supports, np.inf).take(sets.sizes - 1, mode="clip")
    return np.asarray((sets.support >= needed) | (match_rows(sets, other) >= 0))


def changes(before: Itemsets, after: Itemsets, limit: int) -> dict[Change, tuple[int, pa.Table]]:
    """Return how many sets changed in each way, and the `limit` whose support changed most.

    A support is null in the table that does not list the set.
    """
    earlier = np.append(before.support, np.nan)[match_rows(after, before)]
    now, gone = after.support, before.take(match_rows(before, after) < 0)
    found: dict[Change, tuple[Itemsets, Floats, Floats]] = {}
    for name, rows in (
        ("appeared", np.isnan(earlier)),
        ("rose", now > earlier),
        ("fell", now < earlier),
    ):
        found[name] = after.take(rows), earlier[rows], now[rows]  # type: ignore[index]
    found["vanished"] = gone, gone.support, np.full(len(gone), np.nan)
    return {name: (len(sides[0]), _largest(*sides, limit)) for name, sides in found.items()}


def _largest(sets: Itemsets, before: Floats, after: Floats, limit: int) -> pa.Table:
    change = np.nan_to_num(after) - np.nan_to_num(before)
    rows = np.lexsort((sets.sizes, -np.abs(change)))[:limit]
    table = sets.take(rows).item_lists()
    for name, support in (("support_before", before[rows]), ("support_after", after[rows])):
        table[name] = columns.with_nulls(support, np.isnan(support))
    return pa.table(table | {"change": as_arrow(change[rows])})
