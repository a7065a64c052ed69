"""The stage that joins the parts of each order, wherever they lie, in bounded memory."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from fim_core.baskets.arrow import as_arrow
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.hashing import hash_texts
from fim_core.io import remarks
from fim_core.io.cells import encoded, mask
from fim_core.io.conflicts import refuse_different_orders
from fim_core.io.dates import BLANK
from fim_core.io.merging import join_runs, regroup
from fim_core.io.parts import FILE_SHIFT, Part, SpillPartitions
from fim_core.io.report import ReadReport
from fim_core.io.stores import stores_of
from fim_core.itemsets.export import join
from fim_core.native.arrays import Bools, Int32s, Int64s

_PARTITION_BITS = 6
_DEEPEST = 3


class OrderPartitions:
    """Gives parts back so that all with one id are together.

    Past `memory` they are dealt onto the disk by their id's hash.
    """

    def __init__(self, memory: float, depth: int = 0) -> None:
        self._memory, self._depth = memory, depth
        self._held: list[Part] = []
        self._held_bytes = 0
        self._spilled = SpillPartitions[Part]()

    def add(self, part: Part) -> None:
        if len(part):
            self._held.append(part)
            self._held_bytes += part.nbytes
        if self._held_bytes > self._memory and self._depth < _DEEPEST:
            self._spill()

    def __iter__(self) -> Iterator[Part]:
        if self._held and not self._spilled:
            yield self._take_held()
        self._spill()
        for parts in self._spilled:
            partition = OrderPartitions(self._memory, self._depth + 1)
            for part in parts:
                partition.add(part)
            yield from partition

    def _take_held(self) -> Part:
        parts, self._held, self._held_bytes = self._held, [], 0
        return Part.concat(parts)

    def _spill(self) -> None:
        if self._held:
            part = self._take_held()
            hashes = hash_texts(part.baskets.ids) >> _PARTITION_BITS * self._depth
            partitions = hashes & (1 << _PARTITION_BITS) - 1
            self._spilled.deal(part.take_compact, partitions)


def join_orders(pieces: Part, report: ReadReport) -> Part:
    """Make one basket of all that have the same id, at the place of the first."""
    baskets = pieces.baskets
    assert baskets.ids is not None
    owners, firsts = _number(baskets.ids)
    if len(firsts) == len(pieces):
        return pieces
    times, customers = pieces.times, baskets.customers
    if times is not None:
        times = _earliest(times, owners, firsts)
    if customers is not None:
        rows = _first_filled(mask(customers.is_valid()), owners, firsts)
        customers = customers.take(as_arrow(rows))
    joined = replace(
        regroup(_without_repeats(pieces, owners, firsts, report), owners, len(firsts)),
        ids=baskets.ids.take(as_arrow(firsts)),
        segments={name: it.grouped(owners, len(firsts)) for name, it in baskets.segments.items()},
        customers=customers,
    )
    whole = Part(joined, pieces.places.take(firsts), times)
    refuse_different_orders(pieces, owners, whole, report.files)
    return whole


def first_messages(pieces: Part, report: ReadReport) -> Part:
    """Keep the first basket with each store and id."""
    keys, stores = pieces.baskets.ids, stores_of(pieces.baskets)
    if len(stores.values) > 1:
        keys = join(as_arrow(stores.codes).cast(pa.string()), "|", keys)
    owners, firsts = _number(keys)
    report.tally[remarks.REPEATED_IDS] += len(owners) - len(firsts)
    # It takes two later messages to differ from each other.
    rows = np.flatnonzero(np.bincount(owners).take(owners) > 2)
    report.shared_ids.add(pieces.baskets.take(rows[firsts[owners[rows]] != rows]))
    return pieces if len(firsts) == len(pieces) else pieces.take(firsts)


def _number(ids: pa.StringArray) -> tuple[Int32s, Int64s]:
    """Return each id's number among the distinct ones, and where each of those first appears."""
    owners = encoded(ids)[1]
    return owners, np.flatnonzero(np.diff(np.maximum.accumulate(owners), prepend=-1))


def _earliest(times: Int64s, owners: Int32s, firsts: Int64s) -> Int64s:
    """Return each order's earliest time, so that the order of its rows does not matter."""
    earliest = times.take(_first_filled(times[:, 0] != BLANK, owners, firsts), axis=0)
    for way in (0, 1):
        own = times[:, way]
        rows = np.flatnonzero((own >= 0) & (own < earliest[:, way].take(owners)))
        np.minimum.at(earliest[:, way], owners[rows], own[rows])
    return earliest


def _first_filled(is_known: Bools, owners: Int32s, firsts: Int64s) -> Int64s:
    """Return each order's first piece that knows something, or else its first."""
    rows = np.flatnonzero(is_known & ~is_known.take(firsts).take(owners))
    orders, at = np.unique(owners.take(rows), return_index=True)
    found = firsts.copy()
    found[orders] = rows[at]
    return found


def _without_repeats(pieces: Part, owners: Int32s, firsts: Int64s, report: ReadReport) -> Baskets:
    """Empty a file's pieces of an order if other files hold all their items: exports overlap.

    Of two that are alike the later file counts, since it may have been corrected.
    """
    files = pieces.places >> FILE_SHIFT
    shared = np.unique(owners[files != files.take(firsts).take(owners)])
    if not len(shared):
        return pieces.baskets
    rows = np.flatnonzero(np.isin(owners, shared))
    pairs = owners[rows].astype(np.int64) << 32 | len(report.files) - files[rows]
    pairs, copy_of = np.unique(pairs, return_inverse=True)
    copies, orders = regroup(pieces.baskets.select().take(rows), copy_of, len(pairs)), pairs >> 32
    ranked = np.lexsort((-copies.sizes, orders))
    holders = np.repeat(ranked, copies.sizes[ranked])
    lines = orders[holders] << 32 | copies.take(ranked).codes
    adds_items = np.isin(np.arange(len(pairs)), holders[np.unique(lines, return_index=True)[1]])
    spanning = int(np.count_nonzero(np.bincount(orders[adds_items]) > 1))
    report.tally[remarks.SPANNING] += spanning
    report.tally[remarks.REPEATED] += len(shared) - spanning
    kept = np.ones(len(pieces), np.bool_)
    kept[rows] = adds_items[copy_of]
    return join_runs(pieces.baskets, np.arange(len(pieces)), kept)
