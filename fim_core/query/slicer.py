"""Applies a slice to baskets, a chunk at a time and on any machine."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, tzinfo
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from fim_core.baskets import ragged
from fim_core.baskets.arrow import as_arrow, string_array
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.segments import Segment
from fim_core.errors import InputError
from fim_core.io.catalog import Catalog
from fim_core.itemsets.itemsets import Itemsets
from fim_core.native.arrays import Bools, Int32s
from fim_core.parsing.conditions import ColumnFilter, Condition, by_column
from fim_core.parsing.periods import Period
from fim_core.parsing.times import format_time
from fim_core.parsing.units import first_few, some
from fim_core.query.filters import Slice

NO_TIMES = (
    "this needs a time for each basket, and these have none: `time_column=` or `time_path=` says "
    "where it is, and `day_first=` how to read a date such as 01/02/2026"
)
NO_SEGMENTS = "these baskets have none; `segment_column=` and `segment_path=` keep a field as one"


@dataclass
class ScanStats:
    """What a pass over a slice has seen, for its result and to list what there is."""

    whole_span: tuple[int, int] | None = None
    """The least and the greatest time of all baskets that are known of, in the period or not."""
    in_period: int = 0
    segments: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """The period's baskets with each value. Those are counted only while none passes `where`."""
    baskets: int = 0
    weight: float = 0
    span: tuple[int, int] | None = None
    """These three are of the baskets in the slice."""
    has_values: bool = False
    has_customers: bool = False
    labels: Mapping[str, str] = field(default_factory=dict)
    unplaced: set[str] = field(default_factory=set)
    """The items that were left out, since the catalogue lacks their level."""
    _latest_labels: object = None

    def note_offered(self, baskets: Baskets, in_period: int) -> None:
        self.in_period += in_period
        self.whole_span = _widened(self.whole_span, baskets)
        for name in baskets.segments:
            self.segments.setdefault(name, Counter())

    def note_kept(self, baskets: Baskets) -> None:
        self.baskets += len(baskets)
        self.weight += baskets.weight
        self.span = _widened(self.span, baskets)
        if baskets.labels and baskets.labels is not self._latest_labels:
            self.labels = {**self.labels, **baskets.labels} if self.labels else baskets.labels
            self._latest_labels = baskets.labels
        if baskets.values is not None and not self.has_values:
            self.has_values = not np.isnan(baskets.values).all()
        if baskets.customer_keys is not None:
            self.has_customers |= bool(baskets.customer_keys.any())


class SliceItems(NamedTuple):
    """What a slice makes of the items of a dictionary."""

    new_codes: Int32s
    """Among `names`, or -1."""
    names: pa.StringArray
    is_unplaced: Bools
    """Whether it is left out only since the catalogue lacks its level."""

    def unplaced_in(self, baskets: Baskets) -> list[str]:
        if not self.is_unplaced.any():
            return []
        is_used = ragged.is_used(baskets.codes, len(self.new_codes))
        codes = np.flatnonzero(is_used & self.is_unplaced)
        return list(baskets.names.take(as_arrow(codes)).to_pylist())


class _SegmentFilter:
    """Remembers each value's verdict, since most chunks have the same values."""

    def __init__(self, conditions: ColumnFilter) -> None:
        self._conditions = conditions
        self._verdicts: dict[str, bool] = {}

    def passes(self, segment: Segment | None) -> Bools | bool:
        if segment is None:
            return self._conditions.holds_for_missing
        values = [*segment.values.to_pylist(), ""]  # The code -1 is for no value.
        for value in set(values).difference(self._verdicts):
            self._verdicts[value] = False  # If it cannot be compared.
            with suppress(InputError):
                self._verdicts[value] = self._conditions.holds(value)
        return np.array([self._verdicts[value] for value in values]).take(segment.codes)


@dataclass(frozen=True)
class Slicer:
    """One thread at a time may take rows with it."""

    conditions: tuple[Condition, ...] = ()
    period: Period = field(default_factory=Period)
    level: str | None = None
    across: str | None = None
    catalog: Catalog = field(default_factory=Catalog)
    only: tuple[str, ...] = ()

    @classmethod
    def of(cls, wanted: Slice, clock: int | None, catalog: Catalog, zone: tzinfo = UTC) -> Self:
        """Fix what a slice means, for a stream whose latest basket came at `clock`."""
        conditions = tuple(map(Condition.parse, wanted.where))
        period = Period.of(wanted.from_, wanted.to, clock or 0, zone)
        for name, level in (("level", wanted.level), ("across", wanted.across)):
            try:
                if level:
                    catalog.codes_at(level, string_array([]))
            except InputError as unknown:
                unknown.option = name
                raise
        catalog.are_offered(string_array([]), wanted.only, ())
        return cls(conditions, period, wanted.level, wanted.across, catalog, wanted.only)

    @property
    def is_whole(self) -> bool:
        return not (self.conditions or self.period or self.changes_items)

    @property
    def changes_items(self) -> bool:
        return bool(self.level or self.across or self.only)

    @cached_property
    def _filters(self) -> dict[str, _SegmentFilter]:
        folded = (replace(it, column=it.column.casefold()) for it in self.conditions)
        return {each.column: _SegmentFilter(each) for each in by_column(folded)}

    def rows(self, baskets: Baskets, stats: ScanStats | None = None) -> Bools:
        """Tell which baskets are in the slice."""
        in_period = np.ones(len(baskets), np.bool_)
        if self.period and len(baskets):
            if baskets.times is None:
                raise InputError(NO_TIMES)
            in_period = self.period.holds(baskets.times)
        keep = in_period
        segments = {name.casefold(): segment for name, segment in baskets.segments.items()}
        for name, wanted in self._filters.items():
            keep = keep & wanted.passes(segments.get(name))
        if stats is not None:
            stats.note_offered(baskets, int(np.count_nonzero(in_period)))
            if self.conditions and not (stats.baskets or keep.any()):
                for name, segment in baskets.segments.items():
                    stats.segments[name].update(segment[in_period].sums())
        return keep

    def items_of(self, names: pa.StringArray) -> SliceItems:
        new_codes, items = np.arange(len(names), dtype=np.int32), names
        if self.level:
            new_codes, items = self.catalog.codes_at(self.level, names)
        is_placed = new_codes >= 0
        if self.across:
            groups, _ = self.catalog.groups_at(self.across, items, self.level)
            is_placed &= np.append(groups, -1)[new_codes] >= 0
        passes = self.catalog.are_offered(names, self.only, ())
        return SliceItems(np.where(passes & is_placed, new_codes, -1), items, passes & ~is_placed)

    def going_across(self, sets: Itemsets) -> Itemsets:
        """Return the sets that have no two items alike in `across`, if the slice has one."""
        if not self.across:
            return sets
        new_codes, values = self.catalog.groups_at(self.across, sets.names, self.level)
        as_baskets = Baskets(*ragged.gather(sets.starts, sets.sizes, sets.codes), sets.names)
        return sets.take(np.flatnonzero(as_baskets.recoded(new_codes, values).sizes == sets.sizes))

    def check(self, stats: ScanStats) -> None:
        """Refuse a segment that none of the period's baskets has."""
        if stats.in_period:
            self.check_segments(sorted(stats.segments))

    def check_segments(self, names: list[str]) -> None:
        known = {name.casefold() for name in names}
        for condition in self.conditions:
            if condition.column.casefold() not in known:
                there = f"the segments are {first_few(names)}" if names else NO_SEGMENTS
                cause = f"`where=` has the unknown segment {condition.column!r}: {there}"
                raise InputError(cause, choices=names)

    def notes(self, stats: ScanStats) -> list[str]:
        """Say why the slice is empty, and which items it left out."""
        notes = [why] if (why := self.why_empty(stats)) else []
        if stats.unplaced:
            items = some(len(stats.unplaced), "item")
            levels = " or ".join(filter(None, [self.level, self.across]))
            notes.append(f"left out {items} with no {levels} in the catalogue")
        return notes

    def why_empty(self, stats: ScanStats) -> str | None:
        """Say why the slice has no baskets or no items, and what there is."""
        if stats.baskets:
            return self.catalog.why_none_passes(self.only)
        if not stats.in_period:
            if stats.whole_span is None:
                return "no basket is in this period"
            earliest, latest = map(format_time, stats.whole_span)
            return f"no basket is in this period: they run from {earliest} to {latest}"
        there = []
        for name, counts in stats.segments.items():
            if name.casefold() in self._filters:
                values = [value for value, _ in counts.most_common()]
                there.append(f"{name} is {first_few(values)}" if values else f"none has a {name}")
        wanted = " and ".join(repr(str(condition)) for condition in self.conditions)
        return f"no basket has {wanted}: {'; '.join(there)}"


def _widened(span: tuple[int, int] | None, baskets: Baskets) -> tuple[int, int] | None:
    if baskets.times is None or not len(baskets):
        return span
    times = int(baskets.times.min()), int(baskets.times.max()), *(span or ())
    return min(times), max(times)
