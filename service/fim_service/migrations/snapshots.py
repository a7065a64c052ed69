"""Snapshots of 0.1.0, whose records lack a field and whose items may have several spellings."""

from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np

from fim_core.baskets.baskets import Baskets
from fim_core.errors import InputError
from fim_core.itemsets.itemsets import Itemsets
from fim_core.migrations.itemsets import SetFields, merge_spellings
from fim_core.native.arrays import Int64s
from fim_service.store.history import Snapshot


def find_unmined_start(snapshot: Snapshot, chunks: Iterable[tuple[Int64s, Baskets]]) -> int:
    """Work out `unmined_start` from the sequence numbers and times in the snapshot's files.

    The record tells only how many baskets were left out: the first that are older than its span.
    """
    left_out = snapshot.end - snapshot.start - (snapshot.baskets or 0)
    if not left_out:
        return 0
    for numbers, baskets in chunks:
        assert baskets.times is not None
        old = np.flatnonzero(baskets.times < snapshot.span_start)
        if len(old) >= left_out:
            return int(numbers[old[left_out - 1]]) + 1
        left_out -= len(old)
    return snapshot.end


def migrate_result(
    stored: SetFields, snapshot: Snapshot, mine_again: Callable[[], Itemsets | None]
) -> Itemsets:
    """Merge each item's spellings: exactly if the baskets are still there, or else with bounds."""
    with suppress(InputError):
        if (again := mine_again()) and again.weight == stored.weight:
            return again
    unlisted_max = [snapshot.unlisted_max(size) for size in range(1, snapshot.max_size + 2)]
    return Itemsets(*merge_spellings(stored, unlisted_max).table)
