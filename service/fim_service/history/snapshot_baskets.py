"""Which baskets a snapshot is of: for its job, and for whoever counts in them again."""

from collections.abc import Sequence
from dataclasses import replace

from fim_core.parsing.conditions import Condition
from fim_core.parsing.periods import Period
from fim_core.query.sliced_source import SlicedSource
from fim_core.query.slicer import Slicer
from fim_core.reading.catalog import Catalog
from fim_service.history.chunks import TO_COUNT, ColumnName, read_chunks
from fim_service.history.folder import Folder
from fim_service.history.periods import StoredBaskets, span_of
from fim_service.migrations.snapshots import find_unmined_start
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
    columns: tuple[ColumnName, ...] = TO_COUNT,
) -> SlicedSource:
    """Return the snapshot's baskets, with its slice's items, from the files that are kept.

    If the first of those starts after `snapshot.start`, retention has deleted some baskets.
    """
    stored = StoredBaskets(
        location, files_of(snapshot, files), (), snapshot.end, snapshot.ignore, columns=columns
    )
    if not (asked := snapshot.custom):
        unmined = snapshot.unmined_start
        if unmined is None:
            chunks = read_chunks(Folder(location), stored.files, ["times"])
            unmined = find_unmined_start(snapshot, ((it.numbers, it.baskets) for it in chunks))
        return SlicedSource(replace(stored, mined=(unmined, snapshot.span_start)), Slicer())
    period, conditions = period_of(snapshot), tuple(map(Condition.parse, asked.where))
    stored = replace(
        stored, period=period, columns=(*columns, "segments") if conditions else columns
    )
    stored = replace(stored, span=span_of(files, snapshot.clock))
    return SlicedSource(stored, Slicer(conditions, period, asked.level, asked.across, catalog))
