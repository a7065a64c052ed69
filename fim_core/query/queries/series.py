"""A set over time."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING, Annotated, NotRequired, TypedDict

import numpy as np

from fim_core.errors import InputError
from fim_core.itemsets.display import COUNT, SUPPORT, VALUE, number_column, text_column
from fim_core.limits import MAX_PAGE_ROWS
from fim_core.parsing.options import MOMENT, SET, option
from fim_core.parsing.periods import Steps
from fim_core.parsing.times import format_time
from fim_core.query.base import Names, Query
from fim_core.query.result import Layout, Result

if TYPE_CHECKING:
    from fim_core.baskets.baskets import Baskets
    from fim_core.native.arrays import Bools, Floats, Int64s
    from fim_core.query.dataset import Dataset


class Step(TypedDict):
    start: str
    baskets: int
    count: Annotated[int, "The baskets that hold all the items."]
    support: float
    value: NotRequired[Annotated[float, "The money paid for the items in those."]]


_TABLE = (
    text_column("Start", "start"),
    number_column("Baskets", "baskets", ","),
    COUNT,
    SUPPORT,
    VALUE,
)


@dataclass(frozen=True)
class SeriesQuery(Query):
    """Show a set's count in each step of a period, which by default is all time."""

    items: tuple[str, ...] = option(SET, (), "An item of the set. Repeat it.", positional=True)
    step: str | timedelta = option(MOMENT, "1d", "Such as 1h, 1d, 1w, 1mo or 1y.", positional=True)

    names = Names("series", "get_series", "Slices", command="series", argument="items")
    layout = Layout("series", Step, _TABLE, has_slice=True)
    columns = ("times", "values")

    @property
    def is_decayed(self) -> bool:
        return False

    def run(self, dataset: "Dataset") -> Result:
        from fim_core.query.sliced_source import marked
        from fim_core.query.slicer import NO_TIMES

        if dataset.baskets and dataset.clock is None:
            raise InputError(NO_TIMES)
        source = dataset.slice(self, *self.columns)
        since, until = source.slicer.period
        steps = Steps.of(self.step, since or None, dataset.zone)
        start_of = cache(steps.start)
        parts = []
        for chunk, holds, codes in marked(filter(len, source), self.items):
            assert chunk.times is not None
            numbers = _numbers(steps, int(chunk.times.min()), int(chunk.times.max()))
            ends = np.array([start_of(number) for number in numbers[1:]], np.int64)
            places = ends.searchsorted(chunk.times, "right")
            parts.append((numbers.start, _sums(chunk, holds, codes, places, len(numbers))))

        earliest, latest = source.stats.span or (None, None)
        earliest, latest = since or earliest, until - 1 if until else latest
        if earliest is None or latest is None:
            return self.result(source, [])
        numbers = _numbers(steps, earliest, latest)
        sums = np.zeros((len(numbers), 3))
        for first, part in parts:
            sums[first - numbers.start :][: len(part)] += part
        rows, has_values = [], source.stats.has_values
        for number, (total, count, value) in zip(numbers, sums.round(6).tolist(), strict=True):
            row = {
                "start": format_time(start_of(number)),
                "baskets": int(total),
                "count": int(count),
                "support": count / (total or 1),
            }
            rows.append(row | {"value": value} if has_values else row)
        why = None if sums[:, 1].any() else source.why_not_together(self.items)
        return self.result(source, rows, why, total=len(rows))


def _sums(
    baskets: "Baskets", holds: "Bools", codes: list[int], places: "Int64s", steps: int
) -> "Floats":
    """Return each step's baskets, those that hold the set, and the money paid for its items."""
    sums = np.zeros((steps, 3))
    sums[:, 0] = np.bincount(places, minlength=steps)
    sums[:, 1] = np.bincount(places[holds], minlength=steps)
    if baskets.values is not None:
        held = baskets.select("values").take(holds)
        assert held.values is not None
        paid = np.nan_to_num(held.values)
        if codes:
            paid *= np.isin(held.codes, codes)
        sums[:, 2] = np.bincount(places[holds].repeat(held.sizes), paid, steps)
    return sums


def _numbers(steps: Steps, earliest: int, latest: int) -> range:
    numbers = range(steps.number_at(earliest), steps.number_at(latest) + 1)
    if len(numbers) > MAX_PAGE_ROWS:
        raise InputError(
            f"the series would have over {MAX_PAGE_ROWS:,} steps",
            "take a longer `step=`, or set `from_=` and `to=` closer together",
        )
    return numbers
