"""A snapshot's baskets: for its job, and for whoever loads its sets or counts others in them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from fim_core.baskets.arrow import is_nfc
from fim_core.errors import InputError, TooSlowError
from fim_core.io.catalog import Catalog
from fim_core.itemsets import stored_itemsets
from fim_core.itemsets.itemsets import Itemsets
from fim_core.native.arrays import Bools, Floats
from fim_core.parsing.conditions import Condition
from fim_core.parsing.periods import Period
from fim_core.query.batch import mine
from fim_core.query.sliced_source import SlicedSource
from fim_core.query.slicer import Slicer
from fim_service.history.chunks import TO_COUNT, ColumnName, read_chunks
from fim_service.history.folder import Folder
from fim_service.history.periods import StoredBaskets, span_of
from fim_service.history.rotated import range_of, read_seal
from fim_service.migrations.snapshots import find_unmined_start, migrate_result
from fim_service.runtime.outages import UnavailableError
from fim_service.store.chunk import Chunk
from fim_service.store.history import RotatedFile, Snapshot


def period_of(snapshot: Snapshot) -> Period:
    """Return the period that was asked for, or else the span."""
    asked = Period(snapshot.custom.since, snapshot.custom.until) if snapshot.custom else None
    return asked or Period(snapshot.span_start)


def files_of(snapshot: Snapshot, files: Sequence[RotatedFile]) -> list[RotatedFile]:
    """Return those of `files` that may hold a basket of the snapshot."""
    period = period_of(snapshot)
    unmined = snapshot.end if snapshot.custom else snapshot.unmined_start
    in_range = (file for file in files if snapshot.start <= file.start < snapshot.end)
    return [it for it in in_range if it.number_range.stop > (unmined or 0) or it.may_hold(*period)]


def covers(snapshot: Snapshot, chunk: Chunk) -> Bools:
    """Tell which of these baskets are among the snapshot's."""
    conditions = tuple(map(Condition.parse, snapshot.custom.where)) if snapshot.custom else ()
    is_covered = Slicer(conditions, period_of(snapshot)).rows(chunk.baskets)
    if not snapshot.custom:
        unmined = snapshot.start if snapshot.unmined_start is None else snapshot.unmined_start
        is_covered |= chunk.numbers >= unmined
    return is_covered & (chunk.numbers < snapshot.end)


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
    if conditions:
        columns = (*columns, "segments")
    stored = replace(stored, period=period, columns=columns, span=span_of(files, snapshot.clock))
    slicer = Slicer(conditions, period, asked.level, asked.across, catalog, asked.only)
    return SlicedSource(stored, slicer)


def load_itemsets(folder: Folder, snapshot: Snapshot, memory: int = 1 << 30) -> Itemsets:
    name = snapshot.name
    with folder.open(f"{name}.itemsets") as file:
        try:
            stored = stored_itemsets.decode(file.read())
        except InputError as error:
            raise UnavailableError(f"History at {folder}: {name}: {error}") from error
    if is_nfc(stored.names):
        return Itemsets(*stored)
    return migrate_result(stored, snapshot, lambda: _mine_again(folder, snapshot, memory))


def _mine_again(folder: Folder, snapshot: Snapshot, memory: int) -> Itemsets | None:
    """Return the snapshot's sets from its baskets, unless some of those have expired."""
    ranges = sorted((held.start, held.stop, it) for it in folder.names() if (held := range_of(it)))
    files, end = [], snapshot.start
    for start, stop, name in ranges:
        if start == end < snapshot.end:
            files.append(read_seal(folder, name).file)
            end = stop
    if end < snapshot.end:
        return None
    source = snapshot_baskets(snapshot, folder.location, files, Catalog())
    return mine(source, min_count=snapshot.min_count, max_size=snapshot.max_size, memory=memory)


@dataclass
class SnapshotCounter:
    """Counts, in a snapshot's own baskets, the sets that it does not list."""

    snapshot: Snapshot
    """A count gives it its baskets' times, which records of 0.1.0 lack."""
    listed: Itemsets
    location: str
    files: Sequence[RotatedFile]
    catalog: Catalog
    seconds: float
    why_unknown: str | None = None

    def count(self, sets: Itemsets) -> Floats | None:
        """Return each set's count, or None if the snapshot's baskets cannot be had as they were."""
        why = "are no longer all in the history"
        try:
            if self.files and self.files[0].start <= self.snapshot.start:
                source = snapshot_baskets(self.snapshot, self.location, self.files, self.catalog)
                source = replace(source, deadline=time.time() + self.seconds)
                counts: Floats = source.count(sets).astype(np.float64)
                if self._is_unchanged(source):
                    earliest, latest = source.stats.span or (None, None)
                    self.snapshot = structs.replace(self.snapshot, earliest=earliest, latest=latest)
                    return counts
                why = "have changed since, or the catalogue has"
        except TooSlowError:
            why = "are too many to count in time (--query-timeout)"
        except (InputError, UnavailableError) as error:
            why = f"cannot be read ({error})"
        self.why_unknown = f"the baskets of snapshot {self.snapshot.id} {why}"
        return None

    def _is_unchanged(self, source: SlicedSource) -> bool:
        is_revised = any(file.revision for file in self.files)
        if source.slicer.changes_items or is_revised:
            singles = self.listed.filter(max_size=1)
            if not np.array_equal(source.count(singles), singles.count):
                return False
        return source.stats.baskets == self.snapshot.baskets
