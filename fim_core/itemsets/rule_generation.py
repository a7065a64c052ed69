"""The rules of a table, whose subsets are counted first if it does not list them."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fim_core.baskets import ragged
from fim_core.errors import InputError, TooLargeError
from fim_core.itemsets.counted import CountedSets
from fim_core.itemsets.rules import Rules
from fim_core.itemsets.splits import count_splits, split, with_subsets

_RULE_BYTES = 64  # At the peak, while all are sorted.


def rules_of(sets: CountedSets, memory: int = 1 << 30, max_consequent: int = 1) -> Rules:
    """Return a rule for each way to split a set, with up to so many items on the right."""
    if not (isinstance(max_consequent, Integral) and max_consequent >= 1):
        raise InputError(f"max_consequent must be a whole number from 1 up, not {max_consequent!r}")

    def rules_in(table: CountedSets, rows: NDArray[Any]) -> Rules:
        _check_fit(count_splits(table.sizes.take(rows), max_consequent), memory, max_consequent)
        splits = split(table.subset_index, rows, max_consequent)
        return Rules(table, splits, max_consequent=max_consequent, baskets=sets.baskets)

    sets = sets.uncondensed()
    table, rows = sets.selection[:2] if sets.selection else (sets, np.arange(len(sets)))
    if table.kind == "all":
        if sets.kind != "all":
            rows = with_subsets(table.subset_index, rows)
        if sets is table and max_consequent == 1:
            _check_fit(int(table.sizes.sum()), memory)
            # The table keeps its splits for the next query.
            rules = Rules(table, table.splits, baskets=sets.baskets)
        else:
            rules = rules_in(table, rows)
        _, left, right = rules.splits
        if min(left.min(initial=0), right.min(initial=0)) >= 0:
            return rules
        if sets.recount is None and table.count_max is not table.count:
            return rules.take((left >= 0) & (right >= 0))  # The counter no longer tracks a side.
    if sets.recount is None:
        raise InputError("rules need the counts of subsets that these itemsets do not list")
    table = _list_subsets(sets, memory)
    if len(table):
        count = sets.recount(table)
        table = replace(table, count=count, count_max=count, kind="all")
    is_listed = np.arange(len(table)) < len(sets)
    rows = np.flatnonzero(is_listed if sets.kind == "all" else table.sizes >= sets.min_size)
    return rules_in(table, rows)


def _check_fit(rules: int, memory: int, max_consequent: int = 1) -> None:
    """Refuse so many rules if they would outgrow `memory`."""
    if rules * _RULE_BYTES > memory:
        narrow = "lower `max_consequent=`, " if max_consequent > 1 else ""
        raise TooLargeError(
            f"the rules would outgrow the memory limit of {memory / 2**20:,.4g} MiB",
            f"{narrow}raise the support, set `max_size=` or raise `memory=`",
        )


def _list_subsets(sets: CountedSets, memory: int) -> CountedSets:
    """Return `sets` followed by their subsets that are missing, all with counts of 0."""
    largest = int(sets.sizes.max(initial=0))
    _check_fit(largest * 2**largest // 2, memory)
    offsets, codes = ragged.gather(sets.starts, sets.sizes, sets.codes)
    ragged.sort_runs(offsets, codes)
    all_sizes, all_codes = [sets.sizes], [codes]
    level = np.empty((0, largest + 1), np.int32)
    total = 0
    for size in range(largest, 0, -1):
        listed = codes[offsets[:-1][sets.sizes == size, None] + np.arange(size)]
        _check_fit(level.size * size // 4, memory)  # Before their repeats are dropped.
        level = np.concatenate([listed, *(np.delete(level, at, 1) for at in range(size + 1))])
        _, firsts = np.unique(level.view(f"V{4 * size}"), return_index=True)
        added = level[firsts[firsts >= len(listed)]]
        all_sizes.append(np.full(len(added), size, np.int32))
        all_codes.append(added.ravel())
        level = level[firsts]
        _check_fit(total := total + level.size, memory)
    sizes = np.concatenate(all_sizes)
    zeros = np.zeros(len(sizes), sets.count.dtype)
    starts, codes = ragged.offsets_of(sizes)[:-1], np.concatenate(all_codes)
    return replace(sets, starts=starts, sizes=sizes, codes=codes, count=zeros, count_max=zeros)
