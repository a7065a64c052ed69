"""Two tables of itemsets side by side: which rows are the same set, and what has changed."""

from collections.abc import Callable, Collection
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from fim_core.baskets import ragged
from fim_core.baskets.arrow import as_arrow, with_nulls
from fim_core.baskets.names import codes_among
from fim_core.itemsets.index import find_rows
from fim_core.itemsets.itemsets import Itemsets, joined
from fim_core.native.arrays import Bools, Floats, Int32s

ChangeKind: TypeAlias = Literal["appeared", "vanished", "rose", "fell"]


def match_rows(sets: Itemsets, table: Itemsets) -> Int32s:
    """Return the row in `table` of each of `sets`, or -1."""
    offsets, codes = ragged.gather(sets.starts, sets.sizes, sets.codes)
    return find_rows(table.index, offsets, codes_among(sets.names, table.names).take(codes))


class ComparedTable(NamedTuple):
    """One of the two tables, and what can be known of the sets that it does not list."""

    table: Itemsets
    wanted: Itemsets
    """The rows that pass the filters."""
    unlisted_max: Callable[[int], float]
    """Bounds the count of an unlisted set of a given size."""
    recount: Callable[[Itemsets], Floats | None]
    ignored: Collection[str] = ()
    """Nothing is known of these items."""

    def bounds(self, sets: Itemsets) -> tuple[Floats, Floats]:
        """Return the least and the most that each set counts here."""
        rows = match_rows(sets, self.table)
        least = np.append(self.table.count, 0).astype(np.float64)[rows]
        most, unlisted = least.copy(), np.flatnonzero(rows < 0)
        if len(unlisted) and (counts := self.recount(sets.take(unlisted))) is not None:
            least[unlisted] = most[unlisted] = counts
        else:
            by_size = np.array([self.unlisted_max(n + 1) for n in range(sets.sizes.max(initial=0))])
            most[unlisted] = by_size[sets.sizes[unlisted] - 1]
        most[~sets.passing(exclude=self.ignored)] = self.table.weight
        return least, most


class Changes(NamedTuple):
    lists: dict[ChangeKind, tuple[int, pa.Table]]
    """How many sets changed in each way, and those whose support changed most."""
    uncertain: int
    """The sets of which it is not known whether they rose or fell."""


def changes(before: ComparedTable, after: ComparedTable, limit: int) -> Changes:
    """Compare the sets that are wanted on either side. A count that is not known is null."""
    others = before.wanted.take(match_rows(before.wanted, after.wanted) < 0)
    sets = joined([after.wanted, others])
    counts = np.array([before.bounds(sets), after.bounds(sets)])
    supports = counts / np.reshape([before.table.weight or 1, after.table.weight or 1], (2, 1, 1))
    (least_before, most_before), (least_after, most_after) = supports
    has_risen, has_fallen = least_after > most_before, most_after < least_before
    is_unknown = counts[:, 0] < counts[:, 1]
    change = np.where(has_risen, least_after - most_before, most_after - least_before)

    def largest(is_listed: Bools) -> tuple[int, pa.Table]:
        rows = np.flatnonzero(is_listed)
        top = rows[np.lexsort((sets.sizes[rows], -np.abs(change[rows])))[:limit]]
        table = sets.take(top).item_lists()
        for name, least in (("support", supports[:, 0]), ("count", counts[:, 0].astype(np.int64))):
            for side, when in enumerate(("before", "after")):
                table[f"{name}_{when}"] = with_nulls(least[side, top], is_unknown[side, top])
        return len(rows), pa.table(table | {"change": as_arrow(change[top])})

    lists: dict[ChangeKind, tuple[int, pa.Table]] = {
        "appeared": largest(has_risen & (most_before == 0)),
        "rose": largest(has_risen & (most_before > 0)),
        "fell": largest(has_fallen & (most_after > 0)),
        "vanished": largest(has_fallen & (most_after == 0)),
    }
    return Changes(lists, int(np.count_nonzero(is_unknown.any(axis=0) & ~has_risen & ~has_fallen)))
