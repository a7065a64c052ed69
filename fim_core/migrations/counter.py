"""Counters that 0.1.0 saved, which counted each spelling of an item apart."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fim_core.migrations.itemsets import SetFields, merge_spellings
from fim_core.native.arrays import Floats, Int64s


class MergedCounter(NamedTuple):
    """The sets of a counter. All but `table` are in the units of its state."""

    table: SetFields
    counts: Floats
    """Three rows: each set's `count`, `short` and `missed`."""
    lost: float
    """The weight to add to the bound of every set."""

    def levels(self, ranks: Int64s) -> Iterator[list[NDArray[Any]]]:
        """Yield the saved columns of each size: parent, last item, and the three counts.

        `ranks` has each item's place in the order of a set's items.
        """
        table, items = self.table, len(ranks)
        keys: list[Int64s] = []
        for size in range(1, int(table.sizes.max()) + 1):
            rows = np.flatnonzero(table.sizes == size)
            members = table.codes[table.starts[rows, None] + np.arange(size)]
            members = np.take_along_axis(members, ranks[members].argsort(axis=1), axis=1)
            parents = np.zeros(len(rows), np.int64)
            for smaller, member in zip(keys, members.T, strict=False):
                parents = smaller.searchsorted(parents * items + member)
            order = np.argsort(key := parents * items + members[:, -1])
            keys.append(key[order])
            yield [parents[order], members[order, -1], *self.counts[:, rows[order]]]


def migrate_counter(
    old: SetFields, short: Floats, untracked_max: list[float], state: Any
) -> MergedCounter:
    """Merge the tracked sets, given their short counts and each size's bound on the others."""
    merged = merge_spellings(old, [*untracked_max, old.weight])
    table, unit = merged.table, state["unit"]
    counts = [
        (table.count * unit).clip(unit / 2, state["weight"]),
        (short / old.count)[merged.old_rows] * table.count,
        (table.count_max - table.count) * unit,
    ]
    # Each other spelling of a set may be untracked, and count as much as the bound.
    lost = min((merged.most_spellings(len(untracked_max)) - 1) * untracked_max[-1], old.weight)
    return MergedCounter(table, np.array(counts), float(lost * unit))
