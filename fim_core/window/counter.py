"""The counter: every tracked itemset of a stream, with a count in which old baskets fade."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Any

import numpy as np

from fim_core.baskets import ragged
from fim_core.baskets.arrow import is_nfc, string_array
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.names import labels_of
from fim_core.change import finding
from fim_core.change.finding import TrendDetector, WindowCounts, find_trends
from fim_core.change.trends import Trends
from fim_core.change.weights import Weights
from fim_core.choices import Direction
from fim_core.errors import InputError
from fim_core.io.api import BasketsLike, as_baskets
from fim_core.itemsets.itemsets import Itemsets
from fim_core.migrations.counter import migrate_counter
from fim_core.migrations.itemsets import SetFields
from fim_core.native.arrays import Floats, Int32s
from fim_core.parsing.spelling import Item
from fim_core.parsing.units import Share
from fim_core.window import saved
from fim_core.window.kernels import scanning
from fim_core.window.kernels.layout import NO_CLOCK, most_missed
from fim_core.window.selection import select
from fim_core.window.settings import MAX_WORK, CounterSettings
from fim_core.window.tracker import Tracker
from fim_core.window.view import Bounds, View, Window, bounds_by_subsets, distinct_names

# Far beyond any date, and near enough that the difference of two times cannot overflow.
_FARTHEST_TIME = 2**61


class DecayingCounter:
    """Counts the itemsets of a stream in which the basket `i` baskets ago weighs `(1 - decay)^i`.

    With `half_life`, a basket's weight follows from its time instead. A set is tracked from when
    all its subsets are until its count falls below 1/2, and for every set, tracked or not,
    `count <= true count <= count_max`. The result depends on the stream and the settings alone.

    One thread at a time may use a counter; any number may read a `view`.

    >>> counter = DecayingCounter(decay=0.5)
    >>> counter.update([["tea", "jam"], ["tea", "jam"], ["tea"]])
    >>> counter.itemsets().to_dict()
    {('tea',): 1.75, ('jam',): 0.75, ('jam', 'tea'): 0.5}
    """

    def __init__(
        self,
        decay: float | None = None,
        *,
        half_life: str | float | timedelta | None = None,
        max_size: int = 4,
        min_tracked_support: Share = 0,
        memory: str | int = "1GiB",
        trend_ratio: float = 10,
        max_work: int | None = MAX_WORK,
    ) -> None:
        settings = CounterSettings.parse(
            decay, half_life, max_size, min_tracked_support, memory, trend_ratio, max_work
        )
        self._tracker = Tracker(settings)
        self._labels: dict[str, str] = {}
        self._last_trends = Trends()

    def __repr__(self) -> str:
        window = self.window
        return f"<DecayingCounter: {window.baskets:,} baskets, {window.tracked:,} itemsets tracked>"

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_bytes, (self.to_bytes(),)

    @property
    def baskets(self) -> int:
        """The number of baskets counted since the start."""
        return int(self._tracker.state["baskets"])

    @property
    def window(self) -> Window:
        """The weight of the window, the number of tracked sets, and what the guards have done."""
        singles, sets = self._tracker.tracked()
        return self._window(len(singles) + sets)

    def update(self, baskets: BasketsLike) -> None:
        """Count these baskets, in order. With `half_life` they need times."""
        batch = as_baskets(baskets)
        if not len(batch):
            return
        if self._tracker.settings.decay is None:
            if batch.times is None:
                raise InputError("half_life needs a time for each basket, and these have none")
            if batch.times.min() < -_FARTHEST_TIME or batch.times.max() > _FARTHEST_TIME:
                raise InputError("a basket's time is not a date in epoch milliseconds")
        self._tracker.count(batch)
        if batch.labels:
            self._keep_labels(batch)

    def skip(self, baskets: int, clock: int | None = None) -> None:
        """Begin after this many baskets that cannot be read, none of them later than `clock`.

        Any set might have been in all of them, so their weight goes into every `count_max`.
        """
        state, decay = self._tracker.state, self._tracker.settings.decay
        if self.baskets or (baskets and decay is None and clock is None):
            raise InputError("skip comes before any update, and with half_life it needs a clock")
        if baskets:
            weight = -math.expm1(baskets * math.log1p(-decay)) / decay if decay else baskets
            state["baskets"], state["weight"], state["lost"] = baskets, weight, weight
            state["clock"] = NO_CLOCK if clock is None else clock
            state["origin"] = baskets - 1 if decay else clock

    def _keep_labels(self, batch: Baskets) -> None:
        self._labels |= labels_of(ragged.drop_unused(batch.codes, batch.names)[1], batch.labels)
        items = self._tracker.items
        if len(self._labels) > 2 * len(items.records):
            names = items.names_of(items.tracked(self._tracker.half))
            self._labels = labels_of(names, self._labels)

    def itemsets(self, min_support: Share | None = None, **filters: Any) -> Itemsets:
        """Return the tracked sets that pass the filters, which are those of `Itemsets.filter`."""
        tracker = self._tracker
        singles, sets = tracker.tracked()
        # Sets far below the threshold need not be read at all.
        empty = self._list(singles[:0], singles[:0])
        needed = empty.threshold(min_support, filters.get("min_count"))
        if filters.get("include_uncertain"):
            needed -= self._untracked_max()[-1]
        least = max(needed * tracker.state["unit"] * (1 - 1e-6), tracker.half)
        return self._list(singles, tracker.table.reaching(float(least), sets)[0]).filter(
            min_support=min_support, **filters
        )

    def trending(
        self, direction: Direction = "up", limit: int | None = None
    ) -> list[dict[str, Any]]:
        """Return the sets that are rising, or falling: one row a cause, the strongest first.

        A trend that the last call showed keeps its `since`, and goes on at a lower threshold.
        `LiveWindow.trending` is better, since it also has the baskets.
        """
        self._last_trends = find_trends(
            self._window_counts(*self._tracker.tracked()), self._last_trends
        )
        return self._last_trends.rows(direction, limit)

    def view(
        self,
        limit: int = 250_000,
        earlier: Trends | None = None,
        *,
        detector: TrendDetector = find_trends,
    ) -> View:
        """Return a copy of every single item, and of `limit` larger sets: each size's highest.

        Its trends, which `detector` finds, carry on from `earlier`, those of the view before.
        """
        if limit < 0:
            raise InputError(f"limit must not be negative, not {limit}")
        tracker = self._tracker
        singles, sets = tracker.tracked()
        entries, threshold, left_out_max = select(tracker, sets, limit)
        sizes, state = range(1, len(threshold)), tracker.state
        left_out_max = (left_out_max + state["cut"][: len(threshold)]) / state["unit"]
        unlisted_max = np.maximum(left_out_max[1:], self._untracked_max()).clip(max=self._weight)
        return View(
            self._list(singles, entries),
            self._window(len(singles) + sets),
            dict(zip(sizes, unlisted_max.tolist(), strict=True)),
            dict(zip(sizes, (threshold[1:] / state["unit"]).tolist(), strict=True)),
            detector(self._window_counts(singles, sets), earlier),
        )

    def bounds(self, items: Iterable[Item]) -> Bounds:
        """Return `count` and `count_max` for any set. One that is not tracked has a count of 0."""
        limits = [*self._untracked_max().tolist(), self._weight]
        return bounds_by_subsets(
            self._numbers_of(distinct_names(items)),
            self._look_up,
            lambda size: min(limits[min(size, len(limits)) - 1], self._weight),
            self._tracker.settings.max_size,
        )

    def to_bytes(self) -> bytes:
        """Return the whole state with the settings, versioned and checksummed."""
        return b"".join(self.chunks())

    def chunks(self) -> Iterator[bytes]:
        """Yield `to_bytes` in pieces of at most 4 MiB. Take them all before the next update."""
        return saved.save(self._tracker, self._labels)

    @classmethod
    def from_bytes(cls, data: bytes) -> DecayingCounter:
        """Undo `to_bytes`."""
        return cls.from_chunks([data])

    @classmethod
    def from_chunks(cls, chunks: Iterable[bytes], *, migrate: bool = True) -> DecayingCounter:
        """Undo `chunks`. 0.1.0 counted an item's spellings apart, and merging them widens bounds.

        Without `migrate` such a counter is refused, for a caller that can count it anew.
        """
        counter = cls()
        tracker, counter._labels = saved.load(chunks)
        counter._tracker = tracker
        singles, sets = tracker.tracked()
        if is_nfc(tracker.items.names_of(singles)):
            return counter
        if not migrate:
            raise InputError("it has names that are not in Unicode's NFC")
        entries = tracker.table.reaching(tracker.half, sets)[0]
        short = tracker.items.records["short"][singles], tracker.table.sets["short"][entries]
        table = SetFields.of(counter._list(singles, entries))
        bounds = counter._untracked_max().tolist()
        merged = migrate_counter(table, np.concatenate(short), bounds, tracker.state)
        counter._tracker, counter._labels = saved.load_merged(tracker, merged)
        return counter

    @property
    def _weight(self) -> float:
        return float(self._tracker.state["weight"] / self._tracker.state["unit"])

    def _window(self, tracked: int) -> Window:
        settings, state = self._tracker.settings, self._tracker.state
        gate = max(settings.gate(state), state["work_gate"].max()) / state["unit"]
        return Window(
            baskets=self.baskets,
            weight=self._weight,
            decay=settings.decay,
            half_life_seconds=settings.half_life_ms / 1000 if settings.half_life_ms else None,
            max_size=settings.max_size,
            tracked=tracked,
            clock_ms=None if state["clock"] == NO_CLOCK else int(state["clock"]),
            late_baskets=int(state["late_baskets"]),
            cut_baskets=int(state["cut_baskets"]),
            gate=float(gate) if gate > 0.5 else 0.0,
            memory_bytes=self._tracker.memory_bytes,
        )

    def _untracked_max(self) -> Floats:
        """Return the most that an untracked set can count, for each size from 1."""
        settings, state = self._tracker.settings, self._tracker.state
        sizes = range(1, settings.max_size + 1)
        about = state, state["work_gate"], settings.decay is None
        missed = [most_missed.py_func(*about, size) for size in sizes]  # type: ignore[attr-defined]
        limits: Floats = (missed + state["cut"][sizes]) / state["unit"]
        return limits

    def _list(self, singles: Int32s, entries: Int32s) -> Itemsets:
        """Return these items, and these sets, whose items are among them."""
        tracker, listed = self._tracker, len(singles)
        records, state = tracker.items.records, tracker.state
        code_of_item = np.empty(len(records), np.int32)
        code_of_item[singles] = in_order = np.arange(listed, dtype=np.int32)
        (starts, sizes, count, most), codes = tracker.table.read(entries, code_of_item, listed)
        starts[:listed], sizes[:listed], codes[:listed] = in_order, 1, in_order
        count[:listed], most[:listed] = records["count"][singles], records["missed"][singles]
        most += count
        if state["cut_baskets"]:
            most += state["cut"].take(sizes)
        np.minimum(most, state["weight"], out=most)
        count /= state["unit"]
        most /= state["unit"]
        names = tracker.items.names_of(singles)
        about = self._weight, tracker.settings.max_size, labels_of(names, self._labels)
        return Itemsets(starts, sizes, codes, names, count, most, *about)

    def _window_counts(self, singles: Int32s, sets: int) -> WindowCounts:
        tracker, window = self._tracker, self._window(len(singles) + sets)
        unit, short_unit = float(tracker.state["unit"]), float(tracker.state["short_unit"])
        units = {"short_weight": short_unit, "weight": unit, "q_ff": short_unit**2}
        units |= {"q_fs": short_unit * unit, "q_ss": unit**2}
        weights = Weights(*(float(tracker.state[name]) / units[name] for name in units))
        entries = tracker.table.reaching(finding.LEAST_COUNT * unit, sets)[0]
        chosen, shorts = [], []
        for records, numbers in ((tracker.items.records, singles), (tracker.table.sets, entries)):
            short = records["short"][numbers] / short_unit
            is_chosen = finding.worth_testing(records["count"][numbers] / unit, short, weights)
            chosen.append(numbers[is_chosen])
            shorts.append(short[is_chosen])
        counts = finding.Counts(self._list(*chosen), np.concatenate(shorts), weights)
        about = window.tracked, window.baskets, window.clock_ms, tracker.settings.trend_ratio
        return WindowCounts(counts, *about)

    def _numbers_of(self, names: list[str]) -> list[int]:
        """Return these items' numbers in the order of a set, or just -1 if one is not tracked."""
        items = self._tracker.items
        numbers = items.find(string_array(names))
        if numbers.min() < 0 or items.records["count"][numbers].min() < self._tracker.half:
            return [-1]
        return list(numbers[items.ranks_of(numbers).argsort()].tolist())

    def _look_up(self, numbers: tuple[int, ...]) -> Bounds | None:
        tracker, state = self._tracker, self._tracker.state
        members = np.array(numbers, np.int32)
        entry = scanning.find_set(
            tracker.table.arrays, tracker.items.records, members, -1, tracker.floor
        )
        records = tracker.items.records if len(numbers) == 1 else tracker.table.sets
        if entry < 0 or (count := records[entry]["count"]) < tracker.half:
            return None
        most = min(count + records[entry]["missed"] + state["cut"][len(numbers)], state["weight"])
        return float(count / state["unit"]), float(most / state["unit"])
