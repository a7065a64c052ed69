"""A message's fields that an option names, and the segments and line values among them."""

import math
from collections import Counter
from itertools import compress
from operator import mul
from typing import Any

from fim_core.errors import InputError
from fim_core.limits import MAX_LINE_VALUE, MAX_SEGMENT_TEXT
from fim_core.messages.options import MessageOptions
from fim_core.messages.paths import Path, kind_of
from fim_core.messages.segment_names import check_names
from fim_core.parsing.amounts import parse_amount

MISSING = "missing:"
"""Followed by a path, the tally's key for the messages that lack it."""


class Field:
    def __init__(self, text: str, option: str) -> None:
        self.option = option
        self.path = Path.parse(text, option)
        self.missing = MISSING + self.path.text
        self.is_list = bool(self.path.lines)
        self.at = 0
        """Its place among the projection's values."""


def named_field(text: str, option: str) -> tuple[str, Field]:
    """Read PATH, or NAME=PATH."""
    name, _, path = text.rpartition("=")
    field = Field(path, option)
    return name.strip() or field.path.text.replace("[]", ""), field


def text_of(value: object) -> str:
    if type(value) is str:
        return value.strip()
    if type(value) is float and value.is_integer():
        return str(int(value))
    return str(value).lower() if isinstance(value, int | float) else "" if value is None else "…"


class SegmentFields:
    def __init__(self, options: MessageOptions, tally: Counter[str]) -> None:
        self._named = [named_field(text, "segment_path") for text in options.segment_path]
        self._tally = tally
        self.fields = [field for _, field in self._named]
        check_names((name for name, _ in self._named), "write `segment_path='NAME=PATH'`")

    def read(self, values: list[Any]) -> dict[str, str | None]:
        segments: dict[str, str | None] = {}
        for name, field in self._named:
            if type(text := values[field.at]) is not str:
                if not isinstance(text, int | float):
                    self._tally[field.missing] += 1
                    continue
                text = text_of(text)
            if len(text) > MAX_SEGMENT_TEXT:
                raise InputError(
                    f"{field.path.text} (`segment_path=`) has {len(text):,} characters; "
                    f"the limit is {MAX_SEGMENT_TEXT}"
                )
            segments[name] = text
        return segments


class MoneyFields:
    def __init__(self, options: MessageOptions, tally: Counter[str]) -> None:
        option = "value_path" if options.value_path else "price_path"
        self._money = Field(getattr(options, option), option)
        self._quantity = None
        if options.price_path and options.quantity_path:
            self._quantity = Field(options.quantity_path, "quantity_path")
        self._mark, self._tally = options.decimal_mark, tally
        self.fields = list(filter(None, (self._money, self._quantity)))

    def read(self, values: list[Any], lines: int, kept: list[bool] | None) -> list[Any] | None:
        """Return the value of each of the message's `lines` that is `kept`."""
        money = values[self._money.at]
        if kept is None and type(money) is list and len(money) == lines and self._mark != "comma":
            try:  # Plain numbers need no Python step for a line.
                quantities = values[self._quantity.at] if self._quantity else [1] * lines
                plain = [*map(mul, map(float, money), quantities)]
                if len(quantities) == lines and math.hypot(*plain) <= MAX_LINE_VALUE:
                    return plain
            except (TypeError, ValueError, OverflowError):
                pass
        factors = [self._numbers(field, values[field.at], lines, kept) for field in self.fields]
        if any(map(math.isnan, factors[0])):
            self._tally[self._money.missing] += 1
        paid = list(map(math.prod, zip(*factors, strict=True)))
        if any(abs(each) > MAX_LINE_VALUE for each in paid):
            raise InputError(f"a line's value is over the limit of {MAX_LINE_VALUE:,.0f}")
        return None if all(map(math.isnan, paid)) else paid

    def _numbers(
        self, field: Field, found: Any, lines: int, kept: list[bool] | None
    ) -> list[float]:
        if type(found) is not list:
            # One sum of money is the order's, and would count once for each of its items.
            found = [found] * (lines if found is None or field is self._quantity else 1)
        if lines and len(found) != lines:
            raise InputError(f"`{field.option}=` gives {len(found):,} values for {lines:,} items")
        return [self._number(field, each) for each in compress(found, kept or [True] * lines)]

    def _number(self, field: Field, value: Any) -> float:
        try:
            if type(value) in (int, float):
                return float(value)
            if value is None or type(value) is str:
                return parse_amount(value or "", self._mark)
            reason = f"{kind_of(value)}, not a number"
        except InputError as error:
            reason = f"{value[:40]!r}, which {error}"
        except OverflowError:
            return math.inf
        raise InputError(f"{field.path.text} (`{field.option}=`) is {reason}")
