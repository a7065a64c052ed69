"""Which baskets of the latest published files were taken, as ranges of their numbers.

Baskets with an id are deduplicated by that id, so their numbers are kept in separate ranges.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from fim_core.baskets.arrow import as_numpy
from fim_core.baskets.provenance import Provenance
from fim_core.native.arrays import Bools, Int64s
from fim_service.store.records import FileRanges

_FILES_KEPT = 100_000
_BEYOND_ANY_FILE = 1 << 62
_WITH_IDS = " with ids"
_NOTHING = np.empty(0, np.int64)


class FilePlaces:
    def __init__(self, ranges: FileRanges | None = None, files_kept: int = _FILES_KEPT) -> None:
        self._files_kept = files_kept
        self._edges: dict[str, Int64s] = {}
        """Where each file's ranges start and stop, in ascending order."""
        self.add_ranges(ranges or {})

    def ranges(self) -> FileRanges:
        listed = ((key, edges.tolist()) for key, edges in self._edges.items())
        return {key: list(zip(it[::2], it[1::2], strict=True)) for key, it in listed}

    def add_ranges(self, ranges: FileRanges) -> None:
        for key, pairs in ranges.items():
            self._change(key, np.array(pairs, np.int64).reshape(-1), is_taken=True)

    def look_up(self, ids: pa.StringArray | None, provenance: Provenance) -> tuple[Bools, Bools]:
        """Return which rows are no repeats by their place, and which places came with an id."""
        are_free = np.full(len(provenance.places), True)
        had_ids = np.full(len(provenance.places), False)
        for file, has_ids, rows in _groups(ids, provenance):
            numbers = provenance.places[rows] >> 1
            is_taken = _within(self._edges.get(file, _NOTHING), numbers)
            had_ids[rows] = _within(self._edges.get(file + _WITH_IDS, _NOTHING), numbers)
            if not has_ids:
                is_taken |= had_ids[rows] | _came_before(provenance.places[rows])
            are_free[rows] = ~is_taken
        return are_free, had_ids

    def mark(
        self, ids: pa.StringArray | None, provenance: Provenance, is_taken: bool = True
    ) -> None:
        """Note that these baskets were taken, or else taken back."""
        for file, has_ids, rows in _groups(ids, provenance):
            key = file + _WITH_IDS if has_ids else file
            self._change(key, _edges_of(provenance.places[rows]), is_taken)

    def _change(self, key: str, edges: Int64s, is_taken: bool) -> None:
        if key not in self._edges and len(self._edges) >= self._files_kept:
            del self._edges[next(iter(self._edges))]
        old = self._edges.get(key, _NOTHING)
        points = np.union1d(old, edges)
        inside = np.where(_within(edges, points), is_taken, _within(old, points))
        self._edges[key] = points[np.diff(inside, prepend=False)]


def _groups(
    ids: pa.StringArray | None, provenance: Provenance
) -> Iterator[tuple[str, bool, Int64s]]:
    """Yield the rows of each file, those with ids apart from those without."""
    if not len(provenance.files.values):
        return
    kinds, files = 2 * provenance.files.codes, provenance.files.values.to_pylist()
    if ids is not None:
        kinds += as_numpy(ids.is_valid().cast(pa.int8()))
    order = np.argsort(kinds, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1):
        if len(rows) and (kind := int(kinds[rows[0]])) >= 0:
            yield files[kind >> 1], bool(kind & 1), rows


def _within(edges: Int64s, numbers: Int64s) -> Bools:
    return (edges.searchsorted(numbers, "right") & 1).astype(np.bool_)


def _came_before(places: Int64s) -> Bools:
    """Tell which rows are covered by an earlier one."""
    numbers = places >> 1
    came = numbers > np.minimum.accumulate(np.where(places & 1, numbers, _BEYOND_ANY_FILE))
    order = np.argsort(numbers, kind="stable")
    came[order[1:][np.diff(numbers[order]) == 0]] = True
    return came


def _edges_of(places: Int64s) -> Int64s:
    """Return the starts and stops of the ranges that cover these places.

    A file's last basket covers all later numbers too. Published with another file that shares its
    orders, a file has fewer baskets than it has alone.
    """
    places = np.sort(places)
    starts = places >> 1
    stops = np.maximum.accumulate(np.where(places & 1, _BEYOND_ANY_FILE, starts + 1))
    gaps = np.flatnonzero(starts[1:] > stops[:-1])
    return np.column_stack([starts[np.append(0, gaps + 1)], stops[np.append(gaps, -1)]]).ravel()
