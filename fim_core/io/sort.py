"""The stage that puts baskets in the order of their times, or else of their rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from fim_core.baskets.baskets import Baskets
from fim_core.errors import Question
from fim_core.io import remarks
from fim_core.io.dates import BLANK, DAY_OR_MONTH, UNREADABLE
from fim_core.io.parts import FILE_SHIFT, Part, SpillPartitions, joined_times
from fim_core.io.report import FileReport
from fim_core.native.arrays import Int64s
from fim_core.parsing.times import format_time


class Sorting(NamedTuple):
    """Each array has a number for each basket, in the new order."""

    order: Int64s | None
    """None if they are in order."""
    files: Int64s
    times: Int64s | None = None
    day_first: bool | None = None
    """How the dates were read, if that made a difference."""
    doubt: Question | None = None
    """Why the times are left out."""
    is_order_unclear: bool = False


class Timeline:
    """Holds all parts, and gives them back sorted.

    Past `memory` they wait on disk, and only their places and times stay: about 50 bytes a basket.
    """

    def __init__(self, memory: float) -> None:
        self._memory, self._nbytes = memory, 0
        self._held: list[Part] = []
        self._spilled = SpillPartitions[Part]()
        self._places = [np.empty(0, np.int64)]
        self._times: list[tuple[int, Int64s | None]] = []

    def add(self, part: Part) -> None:
        self._places.append(part.places)
        self._times.append((len(part), part.times))
        self._held.append(replace(part, times=None))
        self._nbytes += part.nbytes
        while self._held and self._nbytes > self._memory:
            part = self._held.pop(0)
            self._spilled.put(part.take_compact(np.arange(len(part))))

    def sorting(self, files: Sequence[FileReport], day_first: bool | None) -> Sorting:
        places, readings = np.concatenate(self._places), joined_times(self._times)
        order = _order_by(places)
        by_row = Sorting(order, _taken(places, order) >> FILE_SHIFT)
        if readings is None or (readings == BLANK).all():
            return by_row
        readings = _taken(readings, order)
        if (is_blank := readings[:, 0] == BLANK).any():
            blanks = np.bincount(by_row.files[is_blank], minlength=len(files)).tolist()
            for file, count in zip(files, blanks, strict=True):
                if count and count == file.baskets:
                    doubt = Question(f"{file.name} has no times, though other files do")
                    return by_row._replace(doubt=doubt)
            for file, count in zip(files, blanks, strict=True):
                file.tally[remarks.UNTIMED] += count
            rows = np.where(is_blank, is_blank.argmin(), np.arange(len(readings)))
            readings = readings[np.maximum.accumulate(rows)]
        return _by_time(by_row, readings, files, day_first)

    def sorted(self, sorting: Sorting) -> Iterator[tuple[Baskets, Int64s]]:
        """Yield baskets, with their times if they were sorted by them, and their files' numbers."""
        start = 0
        for baskets in self._in_order(sorting.order):
            rows = slice(start, start := start + len(baskets))
            times = baskets.times if sorting.times is None else sorting.times[rows]
            yield replace(baskets, times=times), sorting.files[rows]

    def _in_order(self, order: Int64s | None) -> Iterator[Baskets]:
        parts = chain(chain.from_iterable(self._spilled), self._held)
        if order is None:
            yield from (part.baskets for part in parts)
        elif not self._spilled:
            yield Baskets.concat([part.baskets for part in parts]).take(order)
        else:
            ranks, dealt, start = np.empty_like(order), SpillPartitions[Part](), 0
            ranks[order] = np.arange(len(ranks))
            step = max(1, int(len(ranks) * self._memory / self._nbytes))
            for part in parts:
                ranked = Part(part.baskets, ranks[start : (start := start + len(part))])
                dealt.deal(ranked.take_compact, ranked.places // step)
            for partition in dealt:
                whole = Part.concat(list(partition))
                yield whole.baskets.take(np.argsort(whole.places))


def _by_time(
    by_row: Sorting, readings: Int64s, files: Sequence[FileReport], day_first: bool | None
) -> Sorting:
    """`readings` has each basket's time with the day first, and with the month first."""

    def example(row: int, way: int) -> tuple[str, str]:
        return format_time(readings[row, way])[:10], files[by_row.files[row]].name

    is_bad = readings == UNREADABLE
    ways = [way for way in (0, 1) if day_first in (None, way == 0) and not is_bad[:, way].any()]
    if not ways:
        day, month = (" in ".join(example(int(is_bad[:, 1 - it].argmax()), it)) for it in (0, 1))
        doubt = Question(f"some dates are day first ({day}), and some month first ({month})")
        return by_row._replace(doubt=doubt, is_order_unclear=True)
    differing = np.flatnonzero(readings[:, 0] != readings[:, 1])
    order = _order_by(readings[:, ways[0]])
    if len(ways) == 2 and len(differing):
        (day, name), (month, _) = (example(differing[0], way) for way in ways)
        # An export is likelier to cover a few days in a row than one day of each month.
        is_day_likelier = np.ptp(readings[:, 0]) <= np.ptp(readings[:, 1])
        answers = DAY_OR_MONTH if is_day_likelier else DAY_OR_MONTH[::-1]
        is_alike = np.array_equal(order, _order_by(readings[:, 1]))  # type: ignore[arg-type]
        doubt = Question(f"a date in {name} could be {day} or {month}", answers)
        return by_row._replace(doubt=doubt, is_order_unclear=not is_alike)
    return Sorting(
        order if by_row.order is None else _taken(by_row.order, order),
        _taken(by_row.files, order),
        np.ascontiguousarray(_taken(readings[:, ways[0]], order)),
        ways[0] == 0 if len(differing) else None,
    )


def _order_by(numbers: Int64s) -> Int64s | None:
    """Return the order that sorts them, or None if they are sorted."""
    return np.argsort(numbers, kind="stable") if (numbers[1:] < numbers[:-1]).any() else None


def _taken(values: Int64s, order: Int64s | None) -> Int64s:
    return values if order is None else values.take(order, axis=0)
