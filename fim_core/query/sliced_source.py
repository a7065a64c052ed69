"""The baskets of a slice, and what queries count in them."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from fim_core.baskets import ragged
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.hashing import with_customer_keys
from fim_core.baskets.names import find_codes
from fim_core.baskets.source import BasketSource, MemorySource, Splittable
from fim_core.choices import AnswerSource
from fim_core.errors import InputError, TooLargeError, TooSlowError
from fim_core.itemsets.counted import CountedSets
from fim_core.itemsets.counting import sum_sets
from fim_core.limits import ResourceLimits
from fim_core.mining import auto
from fim_core.native.arrays import Bools, Floats
from fim_core.parsing.times import format_time
from fim_core.query.result import NO_BASKETS, Result, SliceSummary, why_ignored
from fim_core.query.slicer import ScanStats, Slicer

# The baskets, a joined copy of them, and a model's index.
_COPIES = 3
_NO_VALUES = (
    "these baskets have no prices to sort by: read them with `price_column=` or `value_column=`, "
    "or from messages with `price_path=` or `value_path=`"
)


@dataclass(frozen=True, eq=False)
class SlicedSource(BasketSource):
    """A slice of a source, as a source. It need not fit the memory."""

    source: BasketSource
    slicer: Slicer
    columns: Collection[str] = ()
    """The optional columns to keep, beside times and weights."""
    limits: ResourceLimits = field(default_factory=ResourceLimits)
    deadline: float | None = None
    origin: AnswerSource = "recount"
    place: str = "slice"
    """What messages call these baskets."""
    ignored: Collection[str] = ()
    is_decayed: bool = False
    has_baskets: bool = True
    """False if the whole dataset is known to have none."""
    unread_weight: float = 0
    """At least the weight of the baskets that are too old to be here."""
    why_partial: str | None = None
    """Which baskets of the slice are no longer there, if any may not be."""
    holding: Sequence[str] = ()
    without: Sequence[str] = ()
    _is_applied: bool = False
    """Whether `source` has just the slice's baskets and items already."""
    _stats: list[ScanStats] = field(default_factory=list)
    """Those of the first whole pass. Narrowed copies share them."""

    @property
    def nbytes(self) -> int:
        return getattr(self.source, "nbytes", 0)

    def chunks(self, chunk_bytes: int) -> Iterator[Baskets]:
        return self._narrowed(self._sliced(self.source.chunks(chunk_bytes)))

    def backwards(self) -> Iterator[Baskets]:
        return self._narrowed(self._sliced(self.source.backwards()))

    def split(self, parts: int) -> list[Self]:
        sources = self.source.split(parts) if isinstance(self.source, Splittable) else []
        return [replace(self, source=it, _stats=[]) for it in sources or [self.source]]

    def _sliced(self, chunks: Iterable[Baskets]) -> Iterator[Baskets]:
        if self._is_applied:
            self.check_time()
            yield from chunks
            return
        slicer, names = self.slicer, None
        stats = ScanStats(whole_span=getattr(self.source, "span", None))
        for chunk in chunks:
            self.check_time()
            rows = slicer.rows(chunk, stats)
            chunk = chunk.select("labels", "times", "weights", *self.columns)
            if not rows.all():
                chunk = chunk.take(rows)
            chunk = with_customer_keys(chunk) if "customer_keys" in self.columns else chunk
            stats.note_kept(chunk)
            if slicer.changes_items:
                if chunk.names is not names:  # Chunks in memory share one dictionary.
                    names, items = chunk.names, slicer.items_of(chunk.names)
                stats.unplaced.update(items.unplaced_in(chunk))
                if "quantities" in self.columns and chunk.quantities is None and slicer.level:
                    chunk = replace(chunk, quantities=np.ones(len(chunk.codes)))  # Lines may merge.
                chunk = chunk.recoded(items.new_codes, items.names)
            yield replace(chunk, labels={}) if slicer.level else chunk
        if not self._stats:
            self._stats.append(stats)

    def _narrowed(self, chunks: Iterable[Baskets]) -> Iterator[Baskets]:
        if self.holding:
            chunks = (chunk.take(holds) for chunk, holds, _ in marked(chunks, self.holding))
        return (chunk.without(self.without) for chunk in chunks)

    def check_time(self, *_: object) -> None:
        if self.deadline and time.time() > self.deadline:
            raise TooSlowError("the period has too many baskets to count in time")

    def narrowed(self, holding: Sequence[str], without: Sequence[str] = ()) -> Self:
        """Return only the baskets that hold all of some items, less some others."""
        return replace(self, holding=holding, without=without)

    def with_stats(self, stats: ScanStats) -> Self:
        """Spare it a pass, by what one over the same baskets has seen."""
        return replace(self, _stats=[stats])

    @property
    def fits(self) -> bool:
        """Whether Eclat may work on all of it. Baskets with weights are in memory anyway."""
        return self.is_decayed or auto.fits(self.nbytes, self.limits.memory)

    def loaded(self) -> Self:
        """Return the same baskets in memory if they fit, for work that takes several passes."""
        if self._is_applied or not self.fits:
            return self
        held = MemorySource(self.narrowed(()).whole())
        return replace(self, source=held, _is_applied=True)

    def in_memory(self, purpose: str, *columns: str) -> Baskets:
        """Return all with these columns, for a model. A period of the history may be too large."""
        parts, size = [], 0
        for chunk in self:
            parts.append(chunk.select(*columns))
            size += _COPIES * parts[-1].nbytes
            if size > self.limits.memory and self.origin == "history":
                raise TooLargeError(f"the period has too many baskets {purpose}", "shorten it")
        return Baskets.concat(parts)

    @property
    def stats(self) -> ScanStats:
        """What the first pass saw. It refuses a segment that the baskets lack."""
        if not self._stats:
            for _ in self.narrowed(()):
                pass
        self.slicer.check(self._stats[0])
        return self._stats[0]

    @property
    def weight(self) -> float:
        """What support is a share of: that of the whole slice, also once it is narrowed."""
        stats = self.stats
        if not self.is_decayed:
            return stats.baskets
        is_whole = stats.baskets == stats.in_period
        return float(stats.weight + self.unread_weight if is_whole else stats.weight)

    def count(self, sets: CountedSets) -> Any:
        """Return the weight of the baskets that hold each set."""
        counts = sum_sets(sets, (chunk.select("weights") for chunk in self)).count
        return np.minimum(counts, self.weight)

    def value(self, sets: CountedSets) -> Floats:
        """Return the money paid for each set's items in those baskets, times their weights."""
        if self.stats.baskets and not self.stats.has_values:
            raise InputError(_NO_VALUES)
        return sum_sets(sets, self).value

    @property
    def labels(self) -> Mapping[str, str]:
        """The display names: the catalogue's, or else the baskets' own."""
        return {} if self.slicer.level else self.slicer.catalog.labels_over(self.stats.labels)

    def summary(self) -> SliceSummary:
        since, until = (None if at is None else format_time(at) for at in self.slicer.period)
        left_out = len(self.stats.unplaced) if self.slicer.level or self.slicer.across else None
        return SliceSummary(self.stats.baskets, self.weight, since, until, left_out)

    @property
    def why_empty(self) -> str | None:
        if not self.has_baskets or (self.slicer.is_whole and not self.stats.baskets):
            return NO_BASKETS
        return self.slicer.why_empty(self.stats)

    def why_unknown(self, item: str) -> str | None:
        """Say that no basket has the item, if none does."""
        if item in self.ignored:
            return why_ignored(item)
        if any(map(len, self.narrowed([item]))):
            return None
        if self.slicer.only:
            return f"no basket in the {self.place} has {item!r}, or it fails `only=`"
        return f"unknown item {item!r}: no basket in the {self.place} has it"

    def why_not_together(self, items: Sequence[str]) -> str:
        unknown = filter(None, map(self.why_unknown, items))
        return next(unknown, f"no basket in the {self.place} has these items together")

    def described(self, result: Result) -> Result:
        """Add to a result of these baskets what they came to, and what they lack."""
        if self.place != "window" or result.layout.has_slice:
            result = replace(result, slice=self.summary())
        return replace(result, reason=self.why_empty or result.reason).lacking(self.why_partial)


def marked(
    chunks: Iterable[Baskets], items: Sequence[str]
) -> Iterator[tuple[Baskets, Bools, list[int]]]:
    """Yield each chunk, which of its baskets hold all of these items, and the items' codes."""
    names = None
    for chunk in chunks:
        if chunk.names is not names:
            names, codes = chunk.names, find_codes(chunk.names, items)
        yield chunk, ragged.holds_all(chunk.offsets, chunk.codes, len(names), codes), codes
