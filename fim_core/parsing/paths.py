"""Paths into a JSON message, such as `order.line_items[].sku`."""

import re
from dataclasses import dataclass
from typing import Any, Self

from fim_core.errors import InputError

EACH = None
"""The step `[]`. Every other step is a field's name."""
Step = str | None

_NAME = r"(?:[^.\[\]\\\"\x00-\x1f]|\\[.\[\]])+"
_PATH = re.compile(rf"(?:{_NAME}|\[\])(?:\.{_NAME}|\[\])*")
_FIELDS_SHOWN = 20
_KINDS: dict[type, str] = {
    str: "text",
    int: "a number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "an object",
    type(None): "null",
}


@dataclass(frozen=True)
class JsonPath:
    text: str
    steps: tuple[Step, ...]
    option: str

    @classmethod
    def parse(cls, text: str, option: str = "") -> Self:
        """Read a path. JSONPath's `$.` and `[*]`, and jq's leading dot, are taken too."""
        plain = re.sub(r"^\$?\.|^\$(?=\[)", "", text.strip()).replace("[*]", "[]")
        if not _PATH.fullmatch(plain):
            raise InputError(
                f"`{option}=` {text!r} is not a path such as order.line_items[].sku: "
                "a dot goes into an object, and [] into each element of a list"
            )
        parts = re.findall(rf"\[\]|{_NAME}", plain)
        return cls(plain, tuple(EACH if p == "[]" else p.replace("\\", "") for p in parts), option)

    def __str__(self) -> str:
        return f"{self.text} (`{self.option}=`)"

    @property
    def lines(self) -> tuple[Step, ...]:
        """The steps up to the last `[]`. Paths that share them give their values side by side."""
        last = max((at for at, step in enumerate(self.steps, 1) if step is EACH), default=0)
        return self.steps[:last]

    def why_missing(self, message: object) -> str | None:
        """Say where the path leaves the decoded `message`, or None if it does not."""
        values, passed = [message], ""
        for step in self.steps:
            wanted = list if step is EACH else dict
            fitting: list[Any] = [value for value in values if type(value) is wanted]
            place = passed or "the message"
            if values and not fitting:
                hint = f", so write {passed}[]" if isinstance(values[0], list) else ""
                return f"{place} is {kind_of(values[0])}, not {_KINDS[wanted]}{hint}"
            if step is EACH:
                values, passed = [each for some in fitting for each in some], f"{passed}[]"
                continue
            values = [each[step] for each in fitting if step in each]
            if fitting and not values:
                return f"{place} has no `{step}`; it has {fields_of(fitting[0])}"
            passed = f"{passed}.{step}" if passed else step
        return None

    def first_in(self, message: Any) -> Any:
        """Return a value at this path in the decoded `message`, to show in a reason."""
        for step in self.steps:
            if step is EACH:
                message = message[0] if isinstance(message, list) and message else None
            else:
                message = message.get(step) if isinstance(message, dict) else None
        return message


def kind_of(value: object) -> str:
    return _KINDS.get(type(value), "an object")


def fields_of(record: dict[str, Any]) -> str:
    """List an object's fields. Lists and objects come first, since items lie in those."""
    marks: dict[type, str] = {list: "[]", dict: ".…"}
    names = sorted(record, key=lambda name: type(record[name]) not in marks)
    shown = [repr(n[:40])[1:-1] + marks.get(type(record[n]), "") for n in names[:_FIELDS_SHOWN]]
    more = f" and {len(names) - len(shown):,} more" if len(names) > len(shown) else ""
    return (", ".join(shown) or "no fields") + more
