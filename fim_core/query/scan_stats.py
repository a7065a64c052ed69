"""What a pass over a slice has seen, for its answer and for messages that list what there is."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from fim_core.baskets.arrow import as_arrow
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.segments import Segment
from fim_core.native.arrays import Bools, Floats
from fim_core.parsing.times import format_time

_MOST_NAMED = 40


@dataclass
class ScanStats:
    earliest: int | None = None
    latest: int | None = None
    """These two span all baskets that are known of, in the period or not."""
    in_period: int = 0
    segments: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """The baskets of the period with each value, if the slice has a `where`."""
    baskets: int = 0
    span: tuple[int, int] | None = None
    """The least and the greatest time of those in the slice."""
    has_values: bool = False
    labels: Mapping[str, str] = field(default_factory=dict)
    unplaced: set[str] = field(default_factory=set)
    """The items that were left out, since the catalogue lacks their level."""
    _latest_labels: object = None

    @classmethod
    def of_segments(cls, names: Iterable[str]) -> Self:
        """Stand for baskets of which only the names of their segments are known."""
        return cls(in_period=1, segments=defaultdict(Counter, {name: Counter() for name in names}))

    def note_times(self, earliest: int, latest: int) -> None:
        self.earliest = earliest if self.earliest is None else min(self.earliest, earliest)
        self.latest = max(self.latest or 0, latest)

    def note_offered(self, baskets: Baskets, in_period: Bools, with_segments: bool) -> None:
        self.in_period += int(np.count_nonzero(in_period))
        if baskets.times is not None and len(baskets):
            self.note_times(int(baskets.times.min()), int(baskets.times.max()))
        for name, segment in baskets.segments.items() if with_segments else ():
            self.segments[name].update(
                sum_by_value(segment if in_period.all() else segment[in_period])
            )

    def note_kept(self, baskets: Baskets) -> None:
        self.baskets += len(baskets)
        if baskets.times is not None and len(baskets):
            times = int(baskets.times.min()), int(baskets.times.max()), *(self.span or ())
            self.span = min(times), max(times)
        if baskets.labels and baskets.labels is not self._latest_labels:
            self.labels = {**self.labels, **baskets.labels} if self.labels else baskets.labels
            self._latest_labels = baskets.labels
        if baskets.values is not None and not self.has_values:
            self.has_values = not np.isnan(baskets.values).all()

    def note_unplaced(self, baskets: Baskets, is_unplaced: Bools) -> None:
        if is_unplaced.any():
            codes = np.flatnonzero(
                is_unplaced & np.bincount(baskets.codes, None, len(is_unplaced)).astype(bool)
            )
            self.unplaced.update(baskets.names.take(as_arrow(codes)).to_pylist())

    def name_segments(self) -> str:
        if not self.segments:
            return (
                "these baskets have none; --segment-column and --segment-path keep a field as one"
            )
        return f"the segments are {_listed(sorted(self.segments))}"

    def name_values(self, segment: str) -> str:
        name = next(name for name in self.segments if name.casefold() == segment.casefold())
        values = [value for value, _ in self.segments[name].most_common()]
        return f"{name} is {_listed(values)}" if values else f"none of them has a {name}"

    def name_times(self) -> str:
        if self.earliest is None or self.latest is None:
            return ""
        return f": they run from {format_time(self.earliest)} to {format_time(self.latest)}"


def sum_by_value(segment: Segment, weights: Floats | None = None) -> dict[str, Any]:
    """Return the number of baskets with each value that is in use, or their weight."""
    sums = np.bincount(segment.codes + 1, weights, len(segment.values) + 1)[1:]
    used = np.flatnonzero(sums)
    return dict(
        zip(segment.values.take(as_arrow(used)).to_pylist(), sums[used].tolist(), strict=True)
    )


def _listed(names: list[str]) -> str:
    others = len(names) - _MOST_NAMED
    return ", ".join(map(repr, names[:_MOST_NAMED])) + (f" and {others:,} more" * (others > 0))
