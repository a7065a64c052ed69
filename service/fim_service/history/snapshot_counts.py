"""Counts, in a snapshot's own baskets, the sets that it does not list."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from fim_core.errors import InputError, TooSlowError
from fim_core.itemsets.itemsets import Itemsets
from fim_core.native.arrays import Floats
from fim_core.query.sliced_source import SlicedSource
from fim_core.reading.catalog import Catalog
from fim_service.history.snapshot_baskets import snapshot_baskets
from fim_service.runtime.outages import UnavailableError
from fim_service.store.history import RotatedFile, Snapshot


@dataclass
class SnapshotCounter:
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
        if source.slicer.level or source.slicer.across:
            singles = self.listed.filter(max_size=1)
            if not np.array_equal(source.count(singles), singles.count):
                return False
        return source.stats.baskets == self.snapshot.baskets
