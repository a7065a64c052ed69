"""Some of a stream's baskets, with their sequence numbers and where they came from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.provenance import Provenance
from fim_core.io.cells import mask
from fim_core.io.messages.batch import Batch
from fim_core.native.arrays import Bools, Int64s


@dataclass(frozen=True, eq=False)
class Chunk:
    numbers: Int64s
    """Baskets that were taken back leave gaps, and older ones that came later are out of order."""
    baskets: Baskets
    provenance: Provenance

    @classmethod
    def of(cls, baskets: Baskets, provenance: Provenance) -> Chunk:
        """Number baskets that are not yet stored by their rows."""
        return cls(np.arange(len(baskets)), baskets, provenance)

    @classmethod
    def concat(cls, parts: Sequence[Chunk]) -> Chunk:
        parts = [part for part in parts if len(part)]
        if len(parts) <= 1:
            return parts[0] if parts else NO_CHUNK
        return cls(
            np.concatenate([part.numbers for part in parts]),
            Baskets.concat([part.baskets for part in parts]),
            Provenance.concat([part.provenance for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def times(self) -> Int64s:
        assert self.baskets.times is not None
        return self.baskets.times

    @property
    def has_id(self) -> Bools:
        ids = self.baskets.ids
        return np.zeros(len(self), np.bool_) if ids is None else mask(ids.is_valid())

    def __getitem__(self, rows: slice) -> Chunk:
        return Chunk(self.numbers[rows], self.baskets[rows], self.provenance[rows])

    def take(self, rows: NDArray[Any]) -> Chunk:
        """Return the baskets at these positions, or where this mask is true."""
        if rows.dtype == np.bool_ and rows.all():
            return self
        return Chunk(self.numbers[rows], self.baskets.take(rows), self.provenance[rows])

    def with_columns(self, **columns: Any) -> Chunk:
        return replace(self, baskets=replace(self.baskets, **columns))


NO_CHUNK = Chunk.of(Batch().baskets, Batch().provenance)
