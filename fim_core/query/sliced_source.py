"""A slice of a source, as a source."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from typing import Any, Self

import numpy as np

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.names import find_codes
from fim_core.errors import InputError, TooLargeError, TooSlowError
from fim_core.itemsets.counting import holds_all, sum_sets
from fim_core.itemsets.itemsets import Itemsets
from fim_core.mining.settings import MiningSettings
from fim_core.mining.sources import Source, Splittable
from fim_core.parsing.periods import is_relative
from fim_core.parsing.units import some
from fim_core.query.scan_stats import ScanStats
from fim_core.query.slicer import Slice, Slicer
from fim_core.reading.catalog import Catalog, read_catalog

# With `across`, the search for top sets goes down the ranking by such steps, and no further.
_WIDER, _MOST_TRIED = 8, 2_000_000
SETS_BY_VALUE = 20_000
"""With no threshold, so many top sets are ranked by value."""
NO_VALUES = (
    "these baskets have no prices to sort by: read them with --price-column or --value-column, "
    "or from messages with --price-path or --value-path"
)


@dataclass
class SlicedSource:
    source: Source
    slicer: Slicer
    holding: Sequence[str] = ()
    """Only the baskets with all of these."""
    without: Sequence[str] = ()
    deadline: float | None = None
    _surveys: list[ScanStats] = field(default_factory=list)
    """That of the first whole pass. Narrower copies share it."""

    @property
    def nbytes(self) -> int:
        return getattr(self.source, "nbytes", 0)

    @property
    def stats(self) -> ScanStats:
        for _ in () if self._surveys else self.chunks(1 << 24):
            pass
        return self._surveys[0]

    def chunks(self, chunk_bytes: int) -> Iterator[Baskets]:
        stats = ScanStats()
        if span := getattr(self.source, "span", None):  # It may leave parts of that unread.
            stats.note_times(*span)
        for chunk in self.source.chunks(chunk_bytes):
            self.check_time()
            chunk = self.slicer.apply(chunk, stats)
            if codes := find_codes(chunk.names, self.holding):
                chunk = chunk.take(holds_all(chunk, codes))
            yield chunk.without(self.without)
        self._surveys[:] = self._surveys or [stats]

    def check_time(self, *_: object) -> None:
        if self.deadline and time.time() > self.deadline:
            raise TooSlowError("the period has too many baskets to count in time")

    def split(self, parts: int) -> list[Self]:
        sources = self.source.split(parts) if isinstance(self.source, Splittable) else []
        return [replace(self, source=it, _surveys=[]) for it in sources or [self.source]]


def sliced(source: Source, wanted: Slice, catalog: Any, zone: tzinfo) -> SlicedSource:
    """A duration counts back from the latest basket, which takes a pass to find."""
    clock = None
    if is_relative(wanted.from_) or is_relative(wanted.to):
        clock = SlicedSource(source, Slicer()).stats.latest
    levels = Catalog() if catalog is None else read_catalog(catalog)
    return SlicedSource(source, wanted.slicer(clock, levels, zone))


def mine_slice(
    run: Callable[[Source, MiningSettings], Itemsets],
    source: SlicedSource,
    settings: MiningSettings,
    by_value: bool,
) -> Itemsets:
    """Mine the slice with `run`, and note in the report what it left out."""
    slicer, top = source.slicer, settings.top
    has_threshold = settings.min_support or settings.min_count > 1
    tried = top and (None if has_threshold else max(top, SETS_BY_VALUE)) if by_value else top
    found = mine_across(lambda n: run(source, replace(settings, top=n)), tried, slicer)
    slicer.check(stats := source.stats)
    notes = slice_notes(slicer, stats)
    if by_value:
        if stats.baskets and not stats.has_values:
            raise InputError(NO_VALUES)
        if len(found) == tried:
            notes.append(f"only the {tried:,} sets that count most were ranked by value")
        parts = ((chunk, None) for chunk in source.chunks(settings.chunk_bytes))
        found = replace(found, value=sum_sets(found, parts, with_values=True).value)
        found = found.top(top) if top else found
    assert found.report
    report = replace(found.report, notes=(*found.report.notes, *notes))
    return replace(found, labels=slicer.labels(found.labels), report=report)


def slice_notes(slicer: Slicer, stats: ScanStats) -> list[str]:
    """Say why the slice is empty, and which items it left out."""
    notes = [why] if (why := slicer.why_empty(stats)) else []
    if stats.unplaced:
        level = slicer.level or slicer.across
        notes.append(
            f"left out {some(len(stats.unplaced), 'item')} with no {level} in the catalogue"
        )
    return notes


def mine_across(
    mine: Callable[[int | None], Itemsets], top: int | None, slicer: Slicer
) -> Itemsets:
    """Return those sets of `mine(top)` whose items differ in the slice's `across`, if it has one.

    Which sets are closed or maximal has been judged among all.
    """
    tried = top
    while True:
        found = mine(tried)
        if not slicer.across:
            return found
        passing = found.take(np.flatnonzero(slicer.differ(found)))
        if top is None or tried is None or len(passing) >= top or len(found) < tried:
            return passing.top(top) if top else passing
        if tried >= _MOST_TRIED:
            raise TooLargeError(
                f"under {top:,} of the top {tried:,} sets go across", "set a support"
            )
        tried = min(_WIDER * tried, _MOST_TRIED)
