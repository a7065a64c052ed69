"""A slice: which baskets a query is about, and which items."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, tzinfo
from functools import cached_property

import numpy as np

from fim_core.baskets import ragged
from fim_core.baskets.arrow import string_array
from fim_core.baskets.baskets import Baskets
from fim_core.errors import InputError
from fim_core.itemsets.counted import CountedSets
from fim_core.native.arrays import Bools
from fim_core.parsing.conditions import ColumnFilter, Condition, by_column
from fim_core.parsing.periods import Moment, Period
from fim_core.query.scan_stats import ScanStats
from fim_core.reading.catalog import Catalog

NO_TIMES = (
    "from and to need a time for each basket, and these have none: --time-column or --time-path "
    "says where it is"
)


@dataclass(frozen=True, kw_only=True)
class Slice:
    """As the user typed it. With `from_` or `to` every basket weighs 1."""

    where: tuple[str, ...] = ()
    from_: Moment | None = None
    to: Moment | None = None
    level: str | None = None
    across: str | None = None

    def __post_init__(self) -> None:
        where: Iterable[str] = [self.where] if isinstance(self.where, str) else self.where
        object.__setattr__(self, "where", tuple(where))
        if self.level and self.across:
            raise InputError("level and across cannot go together: across is about products")

    @property
    def is_sliced(self) -> bool:
        return bool(self.where or self.level or self.across) or self.has_period

    @property
    def has_period(self) -> bool:
        return self.from_ is not None or self.to is not None

    def slicer(self, clock: int | None, catalog: Catalog, zone: tzinfo = UTC) -> "Slicer":
        """Fix what it means, for a stream whose latest basket came at `clock`."""
        conditions = tuple(map(Condition.parse, self.where))
        period = Period.of(self.from_, self.to, clock or 0, zone)
        for level in filter(None, [self.level, self.across]):
            catalog.codes_at(level, string_array([]))  # Refuses an unknown one.
        return Slicer(conditions, period, self.level, self.across, catalog)


@dataclass(frozen=True)
class Slicer:
    """Applies a slice to baskets, a chunk at a time and on any machine."""

    conditions: tuple[Condition, ...] = ()
    period: Period = field(default_factory=Period)
    level: str | None = None
    across: str | None = None
    catalog: Catalog = field(default_factory=Catalog)

    @property
    def is_whole(self) -> bool:
        return not (self.conditions or self.period or self.level or self.across)

    @cached_property
    def _filters(self) -> list[ColumnFilter]:
        return by_column(replace(it, column=it.column.casefold()) for it in self.conditions)

    def rows(self, baskets: Baskets, stats: ScanStats) -> Bools:
        """Tell which baskets are in the slice."""
        keep = np.ones(len(baskets), np.bool_)
        if self.period and len(baskets):
            if (times := baskets.times) is None:
                raise InputError(NO_TIMES)
            keep = self.period.holds(times)
        stats.note_offered(baskets, keep, bool(self.conditions))
        segments = {name.casefold(): segment for name, segment in baskets.segments.items()}
        for wanted in self._filters:
            if (segment := segments.get(wanted.column)) is None:
                keep &= wanted.holds_for_missing
            else:
                passes = np.append(wanted.test(segment.values), wanted.holds_for_missing)
                keep &= passes.take(segment.codes)
        return keep

    def take(self, baskets: Baskets, rows: Bools, stats: ScanStats) -> Baskets:
        """Return these baskets, with the slice's items."""
        baskets = baskets if rows.all() else baskets.take(rows)
        stats.note_kept(baskets)
        if not (level := self.level or self.across):
            return baskets
        new_codes, values = self.catalog.codes_at(level, baskets.names)
        stats.note_unplaced(baskets, new_codes < 0)
        if self.level:
            return replace(baskets.recoded(new_codes, values), labels={})
        same = np.where(new_codes < 0, -1, np.arange(len(new_codes))).astype(np.int32)
        return baskets.recoded(same, baskets.names)

    def apply(self, baskets: Baskets, stats: ScanStats) -> Baskets:
        return self.take(baskets, self.rows(baskets, stats), stats)

    def labels(self, own: Mapping[str, str]) -> Mapping[str, str]:
        """Return the display names of the slice's items: the catalogue's, or else their `own`."""
        return {} if self.level else self.catalog.labels_over(own)

    def differ(self, sets: CountedSets) -> Bools:
        """Tell which sets have no two items alike in `across`."""
        assert self.across
        new_codes, values = self.catalog.codes_at(self.across, sets.names)
        as_baskets = Baskets(*ragged.gather(sets.starts, sets.sizes, sets.codes), sets.names)
        return np.asarray(as_baskets.recoded(new_codes, values).sizes == sets.sizes)

    def check(self, stats: ScanStats) -> None:
        """Refuse a segment that none of the baskets has."""
        known: Collection[str] = {name.casefold() for name in stats.segments}
        for condition in self.conditions if stats.in_period else ():
            if condition.column.casefold() not in known:
                raise InputError(f"unknown segment {condition.column!r}: {stats.name_segments()}")

    def why_empty(self, stats: ScanStats) -> str | None:
        """Say why the slice has no baskets, and what there is."""
        if stats.baskets:
            return None
        if not stats.in_period:
            return f"no basket is in this period{stats.name_times()}"
        there = "; ".join(dict.fromkeys(stats.name_values(it.column) for it in self.conditions))
        return f"no basket has {' and '.join(map(str, self.conditions))}: {there}"
