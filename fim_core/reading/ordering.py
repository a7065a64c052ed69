"""Putting baskets in the order of their times, or else of their rows."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from fim_core.baskets.baskets import Baskets
from fim_core.errors import InputError
from fim_core.native.arrays import Int64s
from fim_core.parsing.times import format_time
from fim_core.reading.account import UNTIMED, Account
from fim_core.reading.dates import BLANK, UNREADABLE
from fim_core.reading.parts import FILE_SHIFT, Part, Shelves

_OPTIONS = "pass `day_first=True` or `day_first=False`"


class Timeline:
    """Takes all parts, and gives them back sorted.

    Past `memory` they wait on disk, and only their places and times stay: about 50 bytes a basket.
    """

    def __init__(self, parts: Iterable[Part], memory: float) -> None:
        self._held: list[Part] = []
        self._waiting: Shelves | None = None
        places, times, nbytes = [np.empty(0, np.int64)], [], 0
        for part in parts:
            places.append(part.places)
            times.append(part.times)
            self._held.append(part)
            nbytes += part.nbytes
            if nbytes > memory:
                self._waiting = self._waiting or Shelves()
                while self._held:
                    self._waiting.put(replace(self._held.pop(0), times=None), 0)
        self._places = np.concatenate(places)
        self._readings: Int64s | None = None
        if any(each is not None for each in times):
            filled = zip(times, places[1:], strict=True)
            self._readings = np.concatenate(
                [np.full((len(rows), 2), BLANK) if each is None else each for each, rows in filled]
            )
        self._shelf_baskets = max(1, int(len(self._places) * min(1, memory / (nbytes + 1))))
        self._order = _order_by(self._places)
        self._times: Int64s | None = None
        self.day_first: bool | None = None
        """How the dates were read, if that made a difference."""

    def sort_by_time(self, files: list[Account], day_first: bool | None, must: bool) -> str | None:
        """Return why the times are left out, if they are unclear and nothing depends on that.

        With `must` that is an error too.
        """
        if self._readings is None or (self._readings == BLANK).all():
            return None
        readings, numbers = _taken(self._readings, self._order), self._file_numbers()
        is_blank = readings[:, 0] == BLANK
        if is_blank.any():
            blanks = np.bincount(numbers[is_blank], minlength=len(files)).tolist()
            for file, count in zip(files, blanks, strict=True):
                if count and count == file.baskets:
                    return _doubt(f"{file.name} has no times, though other files do", must)
            for file, count in zip(files, blanks, strict=True):
                file.tally[UNTIMED] += count
            rows = np.where(is_blank, is_blank.argmin(), np.arange(len(readings)))
            readings = readings[np.maximum.accumulate(rows)]
        ways = [way for way in (0, 1) if day_first in (None, not way)]
        ruled_out = {way: np.flatnonzero(readings[:, way] == UNREADABLE) for way in ways}
        ways = [way for way in ways if not len(ruled_out[way])]
        if not ways:
            day, month = (
                f"{format_time(readings[ruled_out[way][0], 1 - way])[:10]} in "
                + files[numbers[ruled_out[way][0]]].name
                for way in (1, 0)
            )
            raise InputError(f"some dates are day first ({day}), and some month first ({month})")
        differing = np.flatnonzero(readings[:, 0] != readings[:, 1])
        order = _order_by(readings[:, ways[0]])
        if len(ways) == 2 and len(differing):
            day, month = (format_time(time)[:10] for time in readings[differing[0]])
            name = files[numbers[differing[0]]].name
            must = must or not np.array_equal(order, _order_by(readings[:, 1]))  # type: ignore[arg-type]
            return _doubt(f"a date in {name} could be {day} or {month}: {_OPTIONS}", must)
        self.day_first = not ways[0] if len(differing) else None
        self._times = np.ascontiguousarray(_taken(readings[:, ways[0]], order))
        self._order = order if self._order is None else _taken(self._order, order)
        return None

    def __iter__(self) -> Iterator[tuple[Baskets, Int64s]]:
        """Yield baskets, with their times if they were sorted by them, and their files' numbers."""
        numbers, start = self._file_numbers(), 0
        for baskets in self._sorted():
            rows = slice(start, start := start + len(baskets))
            times = baskets.times if self._times is None else self._times[rows]
            yield replace(baskets, times=times), numbers[rows]

    def _file_numbers(self) -> Int64s:
        return _taken(self._places, self._order) >> FILE_SHIFT

    def _sorted(self) -> Iterator[Baskets]:
        parts = chain(chain.from_iterable(self._waiting or ()), self._held)
        if self._order is None:
            yield from (part.baskets for part in parts)
        elif self._waiting is None:
            yield Baskets.concat([part.baskets for part in parts]).take(self._order)
        else:
            ranks, shelves, start = np.empty_like(self._order), Shelves(), 0
            ranks[self._order] = np.arange(len(ranks))
            for part in parts:
                its_ranks = ranks[start : (start := start + len(part))]
                shelves.deal(Part(part.baskets, its_ranks), its_ranks // self._shelf_baskets)
            for shelf in shelves:
                held = list(shelf)
                order = np.argsort(np.concatenate([part.places for part in held]))
                yield Baskets.concat([part.baskets for part in held]).take(order)


def _order_by(numbers: Int64s) -> Int64s | None:
    """Return the order that sorts them, or None if they are sorted."""
    return np.argsort(numbers, kind="stable") if (numbers[1:] < numbers[:-1]).any() else None


def _taken(values: Int64s, order: Int64s | None) -> Int64s:
    return values if order is None else values.take(order, axis=0)


def _doubt(reason: str, must: bool) -> str:
    if must:
        raise InputError(reason)
    return f"The times are left out, since {reason}"
