"""Exact decayed counts, by a weighted run of the batch miner over the horizon."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from fim_core.choices import Kind
from fim_core.data.baskets import Baskets, find_codes
from fim_core.errors import TooLargeError
from fim_core.mining.eclat import eclat
from fim_core.mining.top import top_itemsets
from fim_core.native.arrays import Floats
from fim_core.results.itemsets import Itemsets
from fim_service.history.folder import Folder
from fim_service.history.horizon import WindowPosition
from fim_service.history.rotated import read_range
from fim_service.runtime.outages import UnavailableError
from fim_service.store.base import Store
from fim_service.store.history import FileIndex
from fim_service.store.records import Entry, Head, baskets_of

# Reading, joining and mining each hold the baskets once more.
_COPIES = 4
_TRIES = 3


class Exact(NamedTuple):
    itemsets: Itemsets
    unlisted_max: float
    """No set that was looked for and is not listed counts more."""


@dataclass(frozen=True)
class WeightedWindow:
    """The baskets of a window's horizon, each with its weight."""

    baskets: Baskets
    weights: Floats
    unread_weight: float
    weight: float
    """Of the whole window, whatever has been left out of `baskets`."""
    memory: int

    def holding(self, items: Sequence[str]) -> Self:
        """Return the window with only the baskets that hold all of `items`."""
        codes, baskets = find_codes(self.baskets.names, items), self.baskets
        if not codes:
            return self
        places = np.flatnonzero(np.isin(baskets.codes, codes))
        rows = np.searchsorted(baskets.offsets, places, side="right") - 1
        holds_all = np.bincount(rows, minlength=len(baskets)) == len(codes)
        return replace(self, baskets=baskets.take(holds_all), weights=self.weights[holds_all])

    def without(self, items: Sequence[str]) -> Self:
        return replace(self, baskets=self.baskets.without(items))

    def bounds(self, items: Sequence[str]) -> tuple[float, float]:
        count = _sum(self.holding(items).weights)
        return count, count + self.unread_weight

    def frequent(self, threshold: float, max_size: int | None, kind: Kind = "all") -> Exact:
        """Return every set that the unread baskets could bring up to `threshold`."""
        # Which sets are maximal depends on the threshold, so there it stands as given.
        least = threshold if kind == "maximal" else max(threshold - 1.001 * self.unread_weight, 0)
        found = eclat(self.baskets, least, max_size=max_size, kind=kind, **self._mining)
        is_all = least <= self.weights.min(initial=math.inf)
        return self._bounded(found, 0 if is_all else math.nextafter(least, 0))

    def top(self, n: int, min_size: int, max_size: int | None, kind: Kind = "all") -> Exact:
        found = top_itemsets(
            self.baskets, n + 1, min_size=min_size, max_size=max_size, kind=kind, **self._mining
        )
        return self._bounded(found.top(n), float(found.count.min()) if len(found) > n else 0)

    @property
    def _mining(self) -> dict[str, Any]:
        return {"weights": self.weights, "memory": self.memory}

    def _bounded(self, found: Itemsets, highest_left_out: float) -> Exact:
        count = np.minimum(found.count, self.weight)
        most = np.minimum(count + self.unread_weight, self.weight) if self.unread_weight else count
        found = replace(found, count=count, count_max=most, weight=self.weight)
        return Exact(found, highest_left_out + self.unread_weight)


async def read_window(
    store: Store, folder: Folder, position: WindowPosition, ignore: Sequence[str], memory: int
) -> WeightedWindow:
    """Read the horizon from the rotated files and the journal. Any process of a stream can."""
    # A rotation may trim the journal between the two reads.
    for _ in range(_TRIES):
        index, head = await FileIndex.load(store) or FileIndex(), await Head.load(store)
        horizon = position.horizon(index)
        if head and head.end:
            _check_size(position.end - horizon.start, head.bytes_appended / head.end, memory)
        stored = await store.journal(index.end, position.end) if index.end < position.end else []
        entries = await asyncio.to_thread(list, map(Entry.from_bytes, stored))
        if index.end >= position.end or (entries and entries[0].start == index.end):
            break
    else:
        raise UnavailableError("The journal does not hold the baskets that the view has counted")

    def join() -> WeightedWindow:
        parts = list(read_range(folder, index.files, horizon.start, position.end))
        if recent := [entry for entry in entries if entry.end > horizon.start]:
            first = recent[0].start
            parts.append(baskets_of(recent)[max(horizon.start - first, 0) : position.end - first])
        baskets = Baskets.concat([replace(part, ids=None) for part in parts]).without(ignore)
        if len(baskets) != position.end - horizon.start:
            raise UnavailableError("The store has gone back behind the view")
        weights, unread = position.weights(baskets), horizon.unread_weight
        return WeightedWindow(baskets, weights, unread, _sum(weights) + unread, memory)

    return await asyncio.to_thread(join)


def _check_size(baskets: int, bytes_each: float, memory: int) -> None:
    # Entries of one basket are mostly names and framing, which a joined batch does not repeat.
    if baskets * min(bytes_each, 200) * _COPIES > memory:
        raise TooLargeError(
            f"the window reaches back {baskets:,} baskets, too many for an exact answer within "
            "--snapshot-memory; ask a snapshot instead"
        )


def _sum(weights: Floats) -> float:
    # Rounded once, like the miner's counts, so that an item in every basket has a support of 1.
    return float(weights.sum(dtype=np.longdouble))
