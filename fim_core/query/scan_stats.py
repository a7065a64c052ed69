"""What a pass over a slice has seen, for its result and for messages that list what there is."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from fim_core.baskets.baskets import Baskets


@dataclass
class ScanStats:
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


def _widened(span: tuple[int, int] | None, baskets: Baskets) -> tuple[int, int] | None:
    if baskets.times is None or not len(baskets):
        return span
    times = int(baskets.times.min()), int(baskets.times.max()), *(span or ())
    return min(times), max(times)
