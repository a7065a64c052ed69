"""Paths into a JSON message, such as `order.line_items[].sku`, compiled into a decoder."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, Self

import msgspec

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
class Path:
    text: str
    steps: tuple[Step, ...]

    @classmethod
    def parse(cls, text: str, option: str) -> Self:
        """Read a path. JSONPath's `$.` and `[*]`, and jq's leading dot, are taken too."""
        plain = re.sub(r"^\$?\.|^\$(?=\[)", "", text.strip()).replace("[*]", "[]")
        if not _PATH.fullmatch(plain):
            raise InputError(
                f"`{option}=` {text!r} is not a path such as order.line_items[].sku: "
                "a dot goes into an object, and [] into each element of a list"
            )
        parts = re.findall(rf"\[\]|{_NAME}", plain)
        return cls(plain, tuple(EACH if p == "[]" else p.replace("\\", "") for p in parts))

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


@dataclass
class _Node:
    children: dict[Step, "_Node"] = field(default_factory=dict)


class Projection:
    """Decodes only what lies on some paths. msgspec skips the rest without making objects."""

    def __init__(self, paths: Sequence[Path], leaf: Any = Any) -> None:
        self._leaf = leaf
        self._attributes: dict[str, str] = {}
        root = _Node()
        for path in paths:
            node = root
            for step in path.steps:
                node = node.children.setdefault(step, _Node())
        self._decode = msgspec.json.Decoder(self._type_of(root)).decode
        self._getters = [self._getter(path.steps) for path in paths]
        self._get_heads: Callable[[Any], Any] | None = None
        halves = [_halves(path.steps) for path in paths]
        if all(head and (tail is None or (tail and EACH not in tail)) for head, tail in halves):
            self._get_heads = attrgetter(*(self._dotted(head) for head, _ in halves))
            self._tails = [(n, attrgetter(self._dotted(t))) for n, (_, t) in enumerate(halves) if t]

    def values(self, raw: bytes) -> list[Any]:
        """Return what `raw` has at each path, or None where it has nothing.

        A path with `[]` gives a list, with one value for each element of the innermost lists.
        """
        message = self._decode(raw)
        if self._get_heads:
            # A message that fits every path needs no Python step for a field or an element.
            try:
                values = [*self._get_heads(message)]
                for at, get in self._tails:
                    values[at] = [*map(get, list.__iter__(values[at]))]
                return values
            except (AttributeError, TypeError):
                pass
        return [get(message) for get in self._getters]

    def _type_of(self, node: _Node) -> Any:
        """Return a type that takes any JSON, so that a path which does not fit is only missing."""
        if not node.children:
            return self._leaf
        names = {self._attribute(name): name for name in node.children if name is not EACH}
        fields = [(key, self._type_of(node.children[name]), None) for key, name in names.items()]
        record: Any = msgspec.defstruct("Record", fields, rename=names, gc=False)
        element = self._type_of(node.children.get(EACH, _Node()))
        return record | list[element] | str | int | float | bool | None  # type: ignore[valid-type]

    def _attribute(self, name: str) -> str:
        return self._attributes.setdefault(name, f"field{len(self._attributes)}")

    def _getter(self, steps: Sequence[Step]) -> Callable[[Any], Any]:
        head, tail = _halves(steps)
        get_head = self._field_getter(head)
        if tail is None:
            return get_head
        get_tail = self._getter(tail)

        def get_each(value: Any) -> list[Any] | None:
            elements = get_head(value)
            if type(elements) is not list:
                return None
            if EACH not in tail:
                return list(map(get_tail, elements)) if tail else elements
            inner = [some for some in map(get_tail, elements) if some is not None]
            return [each for some in inner for each in some] if inner or not elements else None

        return get_each

    def _field_getter(self, names: Sequence[Step]) -> Callable[[Any], Any]:
        if not names:
            return lambda value: value
        get = attrgetter(self._dotted(names))

        def get_field(value: Any) -> Any:
            try:
                return get(value)
            except AttributeError:
                return None

        return get_field

    def _dotted(self, names: Sequence[Step]) -> str:
        return ".".join(self._attributes[str(name)] for name in names)


def _halves(steps: Sequence[Step]) -> tuple[Sequence[Step], Sequence[Step] | None]:
    """Return the steps before the first `[]`, and those after it if there is one."""
    if EACH not in steps:
        return steps, None
    at = steps.index(EACH)
    return steps[:at], steps[at + 1 :]
