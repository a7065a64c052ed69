"""The grammar of `where`, for a table's columns, a message's fields and a stream's segments.

Commands check their options with it, so it imports neither Numba nor Arrow.
"""

from __future__ import annotations

import math
import operator
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, tzinfo
from typing import TYPE_CHECKING, Any

from fim_core.errors import InputError
from fim_core.parsing.amounts import DecimalMark, is_missing, parse_amount
from fim_core.parsing.spelling import caseless
from fim_core.parsing.times import milliseconds_of, parse_time

if TYPE_CHECKING:
    import pyarrow as pa

    from fim_core.native.arrays import Bools

_COMPARISONS: dict[str, Any] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
# The first = decides if there is one, so that a column may be named `Category > Group`.
_GRAMMAR = re.compile(r"([^=]*?)([!<>]?=)(.*)|([^=<>]*)([<>])(.*)", re.DOTALL)
_NOTHING = {"", "null"}
_DAY_END = datetime.max.time().replace(microsecond=999_000, fold=1)


class _Test(ABC):
    @abstractmethod
    def holds(self, text: str, mark: DecimalMark | None = None) -> bool:
        """Judge a value, where "" is a missing one.

        InputError says why one cannot be compared, in words that go on from "…, which".
        """

    @property
    def holds_for_missing(self) -> bool:
        return self.holds("")

    def test(self, values: pa.StringArray) -> Bools:
        """Judge each of a few distinct values. One that cannot be compared fails."""
        import numpy as np

        passes = np.zeros(len(values), np.bool_)
        for at, text in enumerate(values.to_pylist()):
            with suppress(InputError):
                passes[at] = self.holds(text or "")
        return passes


@dataclass(frozen=True)
class Condition(_Test):
    """One `where`. Text is compared in any letter case, and `null` stands for a missing value.

    >>> Condition.parse("Country!=france").holds("France"), Condition.parse("n>=6").holds("12")
    (False, True)
    """

    column: str
    operator: str
    value: str
    bound: float | None = None
    """The number or the time, in epoch milliseconds, that < and > compare with."""
    is_time: bool = False
    zone: tzinfo = UTC
    """Of the times that have no offset."""

    @classmethod
    def parse(cls, text: str, zone: tzinfo = UTC, option: str = "where") -> Condition:
        found = _GRAMMAR.fullmatch(text)
        parts = [part.strip() for part in found.groups() if part is not None] if found else [""]
        if not parts[0]:
            raise InputError(
                f"`{option}=` must be FIELD=VALUE or FIELD!=VALUE, or have <, <=, > or >= before "
                f"a number or a time, not {text!r}"
            )
        column, sign, value = parts
        if sign not in _COMPARISONS:
            return cls(column, sign, value)
        with suppress(ValueError):
            if math.isfinite(number := float(value)):
                return cls(column, sign, value, number)
        try:
            time = parse_time(value, zone)
        except InputError:
            raise InputError(
                f"`{option}={text!r}` must compare with a number such as 1234.5, or a time such "
                "as 2026-03-01 or 2026-03-01T10:00"
            ) from None
        if sign in ("<=", ">"):
            with suppress(ValueError):  # A date is its whole day, however long that is.
                time = milliseconds_of(datetime.combine(date.fromisoformat(value), _DAY_END), zone)
        return cls(column, sign, value, time, is_time=True, zone=zone)

    def __str__(self) -> str:
        return self.column + self.operator + self.value

    @property
    def texts(self) -> set[str]:
        """The values, in lower case, that equal this one."""
        return _NOTHING if caseless(self.value) in _NOTHING else {caseless(self.value)}

    def admits(self, numbers: Any) -> Any:
        """Compare a number or an array of them with the bound. NaN fails."""
        return _COMPARISONS[self.operator](numbers, self.bound)

    def holds(self, text: str, mark: DecimalMark | None = None) -> bool:
        if self.bound is None:
            return (caseless(text) in self.texts) == (self.operator == "=")
        if not self.is_time:
            return bool(self.admits(parse_amount(text, mark)))
        try:
            return not is_missing(text) and self.admits(parse_time(text, self.zone))
        except InputError:
            raise InputError("is no time") from None


class ColumnFilter(_Test):
    """All that is said of one column. Its = are alternatives, and all the rest must hold."""

    def __init__(self, column: str, conditions: Iterable[Condition]) -> None:
        self.column, self.conditions = column, list(conditions)
        self.wanted, self.unwanted = (
            {text for each in self.conditions if each.operator == sign for text in each.texts}
            for sign in ("=", "!=")
        )
        self.comparisons = [each for each in self.conditions if each.bound is not None]

    def matches(self, text: str) -> bool:
        """Judge by = and != alone."""
        text = caseless(text)
        return text not in self.unwanted and (text in self.wanted or not self.wanted)

    def holds(self, text: str, mark: DecimalMark | None = None) -> bool:
        if not self.matches(text):
            return False
        return not self.comparisons or all(each.holds(text, mark) for each in self.comparisons)


def by_column(conditions: Iterable[Condition]) -> list[ColumnFilter]:
    """Gather conditions whose columns are spelled alike. Each of the filters must hold."""
    gathered: dict[str, list[Condition]] = {}
    for condition in conditions:
        gathered.setdefault(condition.column, []).append(condition)
    return [ColumnFilter(*each) for each in gathered.items()]
