"""Walking from sets to their subsets, in a table that lists the subsets of each of its sets."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fim_core.data import columns
from fim_core.errors import InputError, TooLargeError
from fim_core.native.arrays import Bools, Floats, Int32s, Int64s, UInt64s, kernel, writable
from fim_core.native.threads import Threads
from fim_core.results import subsets

if TYPE_CHECKING:
    from fim_core.results.itemsets import Itemsets

_THREADS = Threads()
_RULE_BYTES = 64  # At the peak, while all are sorted.
_SEEDS = 4
_ROWS_A_TASK = 1 << 16
_HALF = np.uint64(32)
_EMPTY = np.uint64(0xFFFF_FFFF)  # Its row reads as -1.
_TAKEN = -2


class Lattice(NamedTuple):
    """A table's rows by hash. A set's hash is the sum of its items', so no row needs sorting.

    No row is stored past another with the same upper half of a hash, so a listed subset is found
    without comparing items.
    """

    starts: Int64s
    sizes: Int32s
    codes: Int32s
    item_hashes: UInt64s
    item_rows: Int32s
    """By code: the row of the item on its own, or -1."""
    hashes: UInt64s
    slots: UInt64s
    """Open addressing: half a hash, then a row. The largest sets are left out."""


class Splits(NamedTuple):
    """For each rule, the rows of its set and of its two sides. One is -1 if a side is missing."""

    sets: Int32s
    antecedents: Int32s
    consequents: Int32s

    def take(self, rules: NDArray[Any]) -> Splits:
        return Splits(*(rows.take(rules) for rows in self))

    def part(self, rules: slice) -> Splits:
        return Splits(*(rows[rules] for rows in self))


def in_parts(length: int, work: Callable[[slice], object]) -> None:
    """Call `work` on slices that cover `length` rows, on all cores if there are many."""
    if length <= _ROWS_A_TASK:
        work(slice(None))
    else:
        _THREADS.map(work, (slice(at, at + _ROWS_A_TASK) for at in range(0, length, _ROWS_A_TASK)))


def build_lattice(table: Itemsets) -> Lattice:
    runs = (
        writable(table.starts, np.int64),
        writable(table.sizes, np.int32),
        writable(table.codes, np.int32),
    )
    for seed in range(_SEEDS):
        lattice = Lattice(
            *runs,
            _item_hashes(len(table.names), seed),
            np.full(len(table.names), -1, np.int32),
            np.empty(len(table), np.uint64),
            np.full(1 << (2 * len(table)).bit_length(), _EMPTY),
        )
        _hash_rows(lattice)
        if _insert(lattice, int(table.sizes.max(initial=0))):
            return lattice
    raise InputError("rules cannot be made from a table that lists a set twice")


def split(lattice: Lattice, rows: NDArray[Any]) -> Splits:
    """Return each way to take one item out of each of these rows that has several."""
    rows = writable(rows, np.int64)
    total = _count_splits(lattice.sizes, rows)
    padded = np.empty((3, total + 4), np.int32)
    _list_splits(lattice, rows, padded[0], padded[2])
    splits = Splits(*padded[:, :total])
    in_parts(total, lambda at: _find_antecedents(lattice, splits.part(at)))
    return splits


def with_subsets(lattice: Lattice, rows: NDArray[Any]) -> Int64s:
    """Return these rows and the rows of all their subsets, ascending."""
    reached = np.zeros(len(lattice.sizes), np.bool_)
    reached[rows] = True
    frontier = np.flatnonzero(reached)
    while len(frontier):
        parents = split(lattice, frontier).antecedents
        before = reached.copy()
        reached[parents[parents >= 0]] = True
        frontier = np.flatnonzero(reached ^ before)
    return np.flatnonzero(reached)


def check_fit(rules: int, memory: int) -> None:
    """Refuse so many rules if they would outgrow `memory`."""
    if rules * _RULE_BYTES > memory:
        raise TooLargeError(
            f"the rules would outgrow the memory limit of {memory / 2**20:,.4g} MiB; "
            "raise the support, set --max-size or raise --memory"
        )


def list_subsets(sets: Itemsets, memory: int) -> Itemsets:
    """Return `sets` followed by their subsets that are missing, all with counts of 0."""
    largest = int(sets.sizes.max(initial=0))
    check_fit(largest * 2**largest // 2, memory)
    offsets, codes = columns.gather(sets.starts, sets.sizes, sets.codes)
    columns.sort_runs(offsets, codes)
    all_sizes, all_codes = [sets.sizes], [codes]
    level = np.empty((0, largest + 1), np.int32)
    total = 0
    for size in range(largest, 0, -1):
        listed = codes[offsets[:-1][sets.sizes == size, None] + np.arange(size)]
        check_fit(level.size * size // 4, memory)  # Before their repeats are dropped.
        level = np.concatenate([listed, *(np.delete(level, at, 1) for at in range(size + 1))])
        _, firsts = np.unique(level.view(f"V{4 * size}"), return_index=True)
        added = level[firsts[firsts >= len(listed)]]
        all_sizes.append(np.full(len(added), size, np.int32))
        all_codes.append(added.ravel())
        level = level[firsts]
        check_fit(total := total + level.size, memory)
    sizes = np.concatenate(all_sizes)
    zeros = np.zeros(len(sizes), sets.count.dtype)
    starts, codes = columns.offsets_of(sizes)[:-1], np.concatenate(all_codes)
    return replace(sets, starts=starts, sizes=sizes, codes=codes, count=zeros, count_max=zeros)


def redundant(table: Itemsets, lattice: Lattice, rules: Splits) -> Bools:
    """For each rule, tell whether one with a part of its antecedent is at least as confident."""
    rows = with_subsets(lattice, rules.sets)
    below = table.take(rows)
    places = np.empty(len(table), np.int32)
    places[rows] = np.arange(len(rows), dtype=np.int32)
    marks = np.empty(len(rules.sets), np.bool_)
    _mark_redundant(
        below.index,
        subsets.find_parents(below.index),
        writable(below.count, np.float64),
        np.argsort(below.sizes.astype(np.int16), kind="stable"),
        places.take(rules.sets),
        lattice.codes.take(lattice.starts.take(rules.consequents)),
        marks,
    )
    return marks


def _hash_rows(lattice: Lattice) -> None:
    starts, sizes, codes, item_hashes, _, hashes, _ = lattice
    in_parts(len(starts), lambda at: _hash(starts[at], sizes[at], codes, item_hashes, hashes[at]))


def _item_hashes(items: int, seed: int) -> UInt64s:
    return np.random.default_rng(seed).integers(0, 2**64, items, np.uint64)


@kernel
def _hash(
    starts: Int64s, sizes: Int32s, codes: Int32s, item_hashes: UInt64s, hashes: UInt64s
) -> None:
    for row in range(len(starts)):
        start, last, hashed = starts[row], sizes[row] - 1, np.uint64(0)
        # Always four steps for a small set: guessing wrongly where it ends costs more.
        for at in range(4):
            code = np.uint32(codes[np.uint64(start + min(at, last))])
            hashed += item_hashes[code] * np.uint64(at <= last)
        for at in range(4, last + 1):
            hashed += item_hashes[codes[start + at]]
        hashes[row] = hashed


@kernel
def _insert(lattice: Lattice, largest: int) -> bool:
    """Fill in the index, and tell whether the hashes that meet in it differ."""
    starts, sizes, codes, _, item_rows, hashes, slots = lattice
    mask, all_differ = np.uint64(len(slots) - 1), True
    for row in range(len(starts)):
        if sizes[row] == 1:
            item_rows[codes[starts[row]]] = row
        if sizes[row] < largest:
            slot, half = hashes[row] & mask, hashes[row] >> _HALF
            while slots[slot] != _EMPTY:
                all_differ &= slots[slot] >> _HALF != half
                slot = (slot + np.uint64(1)) & mask
            slots[slot] = half << _HALF | np.uint64(row)
    return all_differ


@kernel
def _count_splits(sizes: Int32s, rows: Int64s) -> int:
    total = 0
    for row in rows:
        size = sizes[np.uint64(row)]
        total += size * (size > 1)
    return total


@kernel
def _list_splits(lattice: Lattice, rows: Int64s, sets: Int32s, consequents: Int32s) -> None:
    starts, sizes, codes, _, item_rows, _, _ = lattice
    rule = 0
    for row in rows:
        start, last = starts[np.uint64(row)], sizes[np.uint64(row)] - 1
        for at in range(4):  # What is written past a small set, the next one overwrites.
            item_row = item_rows[np.uint32(codes[np.uint64(start + min(at, last))])]
            sets[np.uint64(rule + at)], consequents[np.uint64(rule + at)] = row, item_row
        for at in range(4, last + 1):
            sets[rule + at], consequents[rule + at] = row, item_rows[codes[start + at]]
        rule += (last + 1) * (last > 0)


@kernel
def _find_antecedents(lattice: Lattice, splits: Splits) -> None:
    hashes, slots = lattice.hashes, lattice.slots
    sets, antecedents, consequents = splits
    mask = np.uint64(len(slots) - 1)
    # One of the first two slots is nearly always right, and without a branch cache misses overlap.
    for rule in range(len(sets)):
        wanted = hashes[np.uint32(sets[rule])] - hashes[np.uint32(max(consequents[rule], 0))]
        first, second = slots[wanted & mask], slots[(wanted + np.uint64(1)) & mask]
        row = np.int32(second) if second >> _HALF == wanted >> _HALF else _TAKEN
        antecedents[rule] = np.int32(first) if first >> _HALF == wanted >> _HALF else row
    for rule in range(len(sets)):
        if antecedents[rule] == _TAKEN:
            wanted = hashes[np.uint32(sets[rule])] - hashes[np.uint32(max(consequents[rule], 0))]
            slot = wanted & mask
            while slots[slot] != _EMPTY and slots[slot] >> _HALF != wanted >> _HALF:
                slot = (slot + np.uint64(1)) & mask
            antecedents[rule] = np.int32(slots[slot])


@kernel
def _mark_redundant(
    index: subsets.SetIndex,
    parents: Int32s,
    counts: Floats,
    smallest_first: Int64s,
    rule_sets: Int32s,
    rule_items: Int32s,
    marks: Bools,
) -> None:
    offsets, codes, _, _ = index
    # An entry of `codes` is the rule from the rest of its row to it. `best` is the highest
    # confidence among that rule and those with a part of its antecedent.
    best = np.full(len(codes), -1.0)
    matched = np.zeros(len(codes), np.bool_)
    for row in smallest_first:
        start, size = offsets[row], offsets[row + 1] - offsets[row]
        for gone in range(size):
            if parents[start + gone] >= 0:
                parent = offsets[parents[start + gone]]
                for at in range(size - 1):
                    entry = np.uint64(start + at + (at >= gone))
                    best[entry] = max(best[entry], best[np.uint64(parent + at)])
        for at in range(start, start + size):
            if parents[at] >= 0:
                confidence = min(counts[row] / counts[parents[at]], 1.0)
                matched[at] = best[at] >= confidence
                best[at] = max(best[at], confidence)
    for rule in range(len(marks)):
        at = offsets[rule_sets[rule]]
        while codes[at] != rule_items[rule]:
            at += 1
        marks[rule] = matched[at]
