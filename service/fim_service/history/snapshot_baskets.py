"""Which baskets a snapshot is of: for its job, and for whoever counts in them again."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fim_core.parsing.conditions import Condition
from fim_core.parsing.periods import Period
from fim_core.query.sliced_source import SlicedSource
from fim_core.query.slicer import Slicer
from fim_core.reading.catalog import Catalog
from fim_service.history.chunks import TO_COUNT, Column, read_chunks
from fim_service.history.folder import Folder
from fim_service.history.periods import StoredBaskets, span_of
from fim_service.store.history import RotatedFile, Snapshot


def period_of(snapshot: Snapshot) -> Period:
    """Return the period that was asked for, or else the span."""
    asked = Period(snapshot.custom.since, snapshot.custom.until) if snapshot.custom else None
    return asked or Period(snapshot.span_start)


def files_of(snapshot: Snapshot, files: Sequence[RotatedFile]) -> list[RotatedFile]:
    """Return those of `files` that may hold a basket of the snapshot."""
    period, unmined = (
        period_of(snapshot),
        snapshot.end if snapshot.custom else snapshot.unmined_start,
    )
    in_range = (file for file in files if snapshot.start <= file.start < snapshot.end)
    return [file for file in in_range if file.end > (unmined or 0) or file.may_hold(*period)]


def snapshot_baskets(
    snapshot: Snapshot,
    location: str,
    files: Sequence[RotatedFile],
    catalog: Catalog,
    columns: tuple[Column, ...] = TO_COUNT,
) -> SlicedSource:
    """Return the snapshot's baskets, with its slice's items, from the files that are kept.

    If the first of those starts after `snapshot.start`, retention has deleted some baskets.
    """
    stored = StoredBaskets(
        location, files_of(snapshot, files), (), snapshot.end, snapshot.ignore, columns=columns
    )
    if not (asked := snapshot.custom):
        mined = _unmined_start(snapshot, stored), snapshot.span_start
        return SlicedSource(replace(stored, mined=mined), Slicer())
    period, conditions = period_of(snapshot), tuple(map(Condition.parse, asked.where))
    stored = replace(
        stored, period=period, columns=(*columns, "segments") if conditions else columns
    )
    stored = replace(stored, span=span_of(files, snapshot.clock))
    return SlicedSource(stored, Slicer(conditions, period, asked.level, asked.across, catalog))


def _unmined_start(snapshot: Snapshot, stored: StoredBaskets) -> int:
    """A record of 0.1.0 tells only how many baskets were left out: the first before its span."""
    if snapshot.unmined_start is not None:
        return snapshot.unmined_start
    left_out = snapshot.end - snapshot.start - (snapshot.baskets or 0)
    chunks = read_chunks(Folder(stored.location), stored.files, ["times"]) if left_out else ()
    for numbers, baskets, _ in chunks:
        assert baskets.times is not None
        old = np.flatnonzero(baskets.times < snapshot.span_start)
        if len(old) >= left_out:
            return int(numbers[old[left_out - 1]]) + 1
        left_out -= len(old)
    return snapshot.end if left_out else 0
