"""The baskets of a slice, ready to count in: with decayed weights, or each weighing 1."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from fim_core.baskets.baskets import Baskets
from fim_core.choices import Kind, Source
from fim_core.itemsets.counted import CountedSets
from fim_core.itemsets.counting import sum_sets
from fim_core.itemsets.itemsets import Itemsets
from fim_core.limits import NEGLIGIBLE_WEIGHT
from fim_core.mining import auto
from fim_core.mining.api import mine
from fim_core.mining.eclat import eclat
from fim_core.mining.settings import MiningSettings
from fim_core.mining.sources import MemorySource
from fim_core.mining.top import top_itemsets
from fim_core.native.arrays import Floats
from fim_core.parsing.times import format_time
from fim_core.query.answer import SliceSummary
from fim_core.query.scan_stats import ScanStats
from fim_core.query.sliced_source import SlicedSource
from fim_core.query.slicer import Slicer
from fim_core.window.weighted import WeightedBaskets, exact_sum

_CHUNK_BYTES = 1 << 24


class ResourceLimits(NamedTuple):
    """What one recount may use."""

    memory: int = 1 << 30
    threads: int | None = None
    dask: str | None = None
    seconds: float | None = None


class Search(NamedTuple):
    """Which sets to mine: the `top` ones, or else those that count `least`."""

    least: float
    top: int | None
    min_size: int
    max_size: int | None
    kind: Kind


class Chosen(ABC):
    slicer: Slicer
    means: ResourceLimits
    source: Source

    @property
    def unread_weight(self) -> float:
        return 0

    @property
    @abstractmethod
    def why_partial(self) -> str | None:
        """Say which baskets of the slice are no longer there, if any may not be."""

    @property
    @abstractmethod
    def stats(self) -> ScanStats: ...

    @property
    @abstractmethod
    def weight(self) -> float:
        """That of the whole slice, also once it is narrowed."""

    @abstractmethod
    def parts(self) -> Iterator[tuple[Baskets, Floats | None]]:
        """Yield the baskets in the stream's order, with their weights unless those are 1."""

    @abstractmethod
    def narrowed(self, holding: Sequence[str], without: Sequence[str]) -> Self: ...

    @abstractmethod
    def mine(self, search: Search) -> Itemsets: ...

    def loaded(self) -> Self:
        """Return the same baskets in memory if they fit, for work that takes several passes."""
        return self

    def count(self, sets: CountedSets) -> Any:
        """Return the weight of the baskets that hold each set."""
        return np.minimum(sum_sets(sets, self.parts()).count, self.weight)

    def value(self, sets: CountedSets) -> Floats:
        """Return the money paid for each set's items in those baskets, times their weights."""
        return sum_sets(sets, self.parts(), with_values=True).value

    def total(self) -> float:
        """Return the weight of the baskets that are left."""
        return sum(
            len(it) if weights is None else exact_sum(weights) for it, weights in self.parts()
        )

    def labels(self, found: Mapping[str, str] = {}) -> Mapping[str, str]:
        """Return the display names. A miner may have `found` them."""
        return self.slicer.labels(found or self.stats.labels)

    def has_item(self, item: str) -> bool:
        return bool(self.narrowed([item], []).total())

    def facts(self) -> SliceSummary:
        """Describe the slice after a pass over it, or refuse a segment that it lacks."""
        self.slicer.check(stats := self.stats)
        since, until = (None if at is None else format_time(at) for at in self.slicer.period)
        left_out = len(stats.unplaced) if self.slicer.level or self.slicer.across else None
        return SliceSummary(stats.baskets, self.weight, since, until, left_out)


@dataclass(frozen=True)
class Decayed(Chosen):
    window: WeightedBaskets
    means: ResourceLimits
    slicer: Slicer
    seen: ScanStats
    source: Source = "recount"

    @classmethod
    def of(cls, window: WeightedBaskets, slicer: Slicer, means: ResourceLimits) -> Self:
        rows = slicer.rows(window.baskets, stats := ScanStats())
        if not rows.all():
            weights = window.weights.compress(rows)
            window = replace(window, weights=weights, weight=exact_sum(weights))
        baskets = slicer.take(window.baskets, rows, stats)
        return cls(replace(window, baskets=baskets), means, slicer, stats)

    @property
    def stats(self) -> ScanStats:
        return self.seen

    @property
    def weight(self) -> float:
        return self.window.weight

    @property
    def unread_weight(self) -> float:
        return self.window.unread_weight

    def parts(self) -> Iterator[tuple[Baskets, Floats]]:
        yield self.window.baskets, self.window.weights

    def narrowed(self, holding: Sequence[str], without: Sequence[str]) -> Self:
        return replace(self, window=self.window.holding(holding).without(without))

    @property
    def why_partial(self) -> str | None:
        return why_unread(self.unread_weight)

    def mine(self, search: Search) -> Itemsets:
        least, top, min_size, max_size, kind = search
        baskets = replace(self.window.baskets, labels={})
        options: dict[str, Any] = {"min_size": min_size, "max_size": max_size, "kind": kind}
        options |= {"threads": self.means.threads, "memory": self.means.memory}
        if top:
            return top_itemsets(baskets, top, weights=self.window.weights, **options)
        return eclat(baskets, least, weights=self.window.weights, **options)


@dataclass(frozen=True)
class Plain(Chosen):
    """Each basket weighs 1. They need not fit the memory."""

    baskets: SlicedSource
    means: ResourceLimits
    slicer: Slicer
    source: Source
    gone: str | None = None

    def loaded(self) -> Self:
        if not self._fits:
            return self
        held = MemorySource(Baskets.concat(list(self.baskets.chunks(_CHUNK_BYTES))))
        return replace(self, baskets=replace(self.baskets, source=held, slicer=Slicer()))

    @property
    def _fits(self) -> bool:
        return auto.fits(self.baskets.nbytes, MiningSettings(memory=self.means.memory))

    @property
    def stats(self) -> ScanStats:
        return self.baskets.stats

    @property
    def weight(self) -> int:
        return self.stats.baskets

    @property
    def why_partial(self) -> str | None:
        return self.gone

    def parts(self) -> Iterator[tuple[Baskets, None]]:
        return ((chunk, None) for chunk in self.baskets.chunks(_CHUNK_BYTES))

    def narrowed(self, holding: Sequence[str], without: Sequence[str]) -> Self:
        return replace(self, baskets=replace(self.baskets, holding=holding, without=without))

    def mine(self, search: Search) -> Itemsets:
        return mine(
            self.baskets,
            min_count=max(math.ceil(search.least), 1),
            top=search.top,
            min_size=search.min_size,
            max_size=search.max_size,
            kind=search.kind,
            threads=self.means.threads,
            memory=self.means.memory,
            dask=None if self._fits else self.means.dask,
            progress=self.baskets.check_time,
        )


def why_unread(weight: float) -> str | None:
    if weight < NEGLIGIBLE_WEIGHT:
        return None
    return f"older baskets that weigh up to {weight:,.3g} are no longer in the history"
