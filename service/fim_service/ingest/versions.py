"""The version of a stored order that a later export makes, and whether it is another."""

from dataclasses import replace
from datetime import tzinfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.hashing import hash_items, hash_texts
from fim_core.baskets.provenance import ANY_MARK, Rule
from fim_core.baskets.segments import Segment
from fim_core.io.cells import mask
from fim_core.limits import MOST_AHEAD_MILLISECONDS
from fim_core.native.arrays import Bools, Floats, Int64s
from fim_service.ingest.likeness import is_date_of, is_rounded, shared_lines
from fim_service.store.chunk import Chunk

_PLACES = 6


def next_versions(sent: Chunk, stored: Chunk, zone: tzinfo, now: int) -> Chunk:
    """Take the lines as they were sent, and keep all that the export does not say.

    A version has the stored order's number, id and import.
    """
    new, old = _side_by_side(sent.baskets, stored.baskets)
    times, marks = sent.provenance.marks, stored.provenance.marks
    own = np.where(stored.provenance.is_timed, marks, stored.times)
    is_told = sent.provenance.is_timed & (times <= now + MOST_AHEAD_MILLISECONDS)
    times = np.where(is_told, times, own)
    is_coarser = is_rounded(times, own) | is_date_of(times, own, zone)
    keeps_time = ~is_told | (is_coarser & (stored.provenance.is_timed | (marks == ANY_MARK)))
    ids = None if old.ids is None else pc.coalesce(old.ids, new.ids)
    if (is_hashed := sent.provenance.has(Rule.CUSTOMER_IN_ID)).any():
        ids = pc.if_else(pa.array(is_hashed), new.ids, ids)
    baskets = replace(
        new,
        times=np.where(keeps_time, stored.times, times),
        ids=ids,
        labels=sent.baskets.labels,
        segments={
            name: Segment(np.where(it.codes < 0, old.segments[name].codes, it.codes), it.values)
            for name, it in new.segments.items()
        },
        customers=None if new.customers is None else pc.coalesce(new.customers, old.customers),
        values=_or_stored(new, new.values, old, old.values),
        quantities=_or_stored(new, new.quantities, old, old.quantities),
    )
    # Without a mark, an order that release 0.1.0 stored is still looked for by its items.
    marks = np.where(keeps_time | (marks == ANY_MARK), marks, times)
    provenance = replace(stored.provenance, marks=marks)
    return Chunk(stored.numbers, baskets, provenance)


def differ(versions: Chunk, stored: Chunk) -> Bools:
    new, old = _side_by_side(versions.baskets, stored.baskets)
    differs = (hash_items(new) != hash_items(old)) | (versions.times != stored.times)
    for name, segment in new.segments.items():
        differs |= segment.codes != old.segments[name].codes
    for name in ("values", "quantities"):
        if getattr(new, name) is not None:
            differs |= _hash_lines(new, getattr(new, name)) != _hash_lines(old, getattr(old, name))
    for texts, others in ((new.ids, old.ids), (new.customers, old.customers)):
        if texts is not None and others is not None:
            differs |= mask(pc.not_equal(texts, others))
            differs |= mask(texts.is_null()) != mask(others.is_null())
    return np.asarray(differs)


def _side_by_side(baskets: Baskets, others: Baskets) -> tuple[Baskets, Baskets]:
    """Give both the same columns and dictionaries."""
    both = Baskets.concat([replace(baskets, labels={}), replace(others, labels={})])
    return both[: len(baskets)], both[len(baskets) :]


def _or_stored(
    new: Baskets, numbers: Floats | None, old: Baskets, stored: Floats | None
) -> Floats | None:
    """Where a basket has no number on any line, its items keep their stored ones."""
    if numbers is None or stored is None:
        return None
    known = np.append(0, np.cumsum(~np.isnan(numbers)))
    is_silent = np.repeat(np.diff(known[new.offsets]) == 0, new.sizes)
    if not is_silent.any():
        return numbers
    lines, stored_lines = shared_lines(new, old)
    carried = np.full(len(numbers), np.nan)
    carried[lines] = stored[stored_lines]
    return np.where(is_silent, carried, numbers)


def _hash_lines(baskets: Baskets, numbers: Floats) -> Int64s:
    """Sums of the same lines in another order differ in their last bits, so those are left out."""
    bits = np.where(np.isnan(numbers), np.inf, numbers.round(_PLACES) + 0.0).view(np.int64)
    hashes = (hash_texts(baskets.names).take(baskets.codes) | 1) * (bits ^ bits >> 32)
    return np.diff(np.append(0, np.cumsum(hashes))[baskets.offsets])
