"""Options that are declared once, with their kind and help, for every front end to build on."""

import math
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import MISSING, dataclass, field, fields, replace
from datetime import date, timedelta
from difflib import get_close_matches
from functools import cache
from inspect import signature
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, Self, get_args

from fim_core.errors import InputError
from fim_core.limits import MAX_BASKET_ITEMS
from fim_core.parsing.spelling import item_name, item_names
from fim_core.parsing.units import parse_share

_TRUTHS = dict.fromkeys(["true", "1", "yes", "on"], True)
_TRUTHS |= dict.fromkeys(["false", "0", "no", "off"], False)


class OptionType(NamedTuple):
    expected: str
    """Goes on from "must be"."""
    parse: Callable[[Any], Any]
    """Takes a Python value or a URL's text. Raises ValueError, TypeError or LookupError."""
    flag_type: Any
    """What a command line is parsed to."""
    schema: dict[str, Any]
    """JSON Schema. Its upper limits hold only over HTTP."""

    def within(self, **limits: int) -> "OptionType":
        return self._replace(schema=self.schema | limits)


def whole_number(least: int, most: int) -> OptionType:
    def parse(value: Any) -> int:
        if not isinstance(value, Integral | str) or int(value) < least:
            raise ValueError
        return int(value)

    schema = {"type": "integer", "minimum": least, "maximum": most}
    return OptionType(f"a whole number from {least} up", parse, int, schema)


def one_of(literal: Any) -> OptionType:
    *others, last = choices = get_args(literal)
    parse = {choice: choice for choice in choices}.__getitem__
    schema = {"type": "string", "enum": list(choices)}
    return OptionType(f"{', '.join(others)} or {last}", parse, Literal[choices], schema)


def _number(value: Any) -> float:
    if not isinstance(value, Real | str) or not 0 <= float(value) < math.inf:
        raise ValueError
    return float(value)


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError
    return value


def _texts(value: Any) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(map(_text, value))


def _moment(value: Any) -> str | date | timedelta:
    return value if isinstance(value, date | timedelta) else str(value)


def customer_id(value: Any) -> str | None:
    """Spell it as the reader does. A storefront leaves it empty for a guest."""
    text = value.strip() if isinstance(value, str) else item_name(value)
    return re.sub(r"^([0-9]+)\.0$", r"\1", text) or None


def _items(value: Any) -> tuple[str, ...]:
    if "" in (items := item_names(value)):
        raise ValueError
    return items


_STRING = {"type": "string"}
_STRINGS = {"type": "array", "items": _STRING}

SIZE = whole_number(1, MAX_BASKET_ITEMS)
NUMBER = OptionType("a number from 0 up", _number, float, {"type": "number", "minimum": 0})
SHARE = OptionType(
    "a share from 0 to 1, such as 0.01 or 1%",
    parse_share,
    str,
    {"type": "number", "minimum": 0, "maximum": 1},
)
SWITCH = OptionType("true or false", lambda it: _TRUTHS[str(it).lower()], bool, {"type": "boolean"})
TEXT = OptionType("text", _text, str, _STRING)
CUSTOMER = OptionType("text or a number", customer_id, str, _STRING)
MOMENT = OptionType("a time or a duration", _moment, str, _STRING)
CONDITIONS = OptionType("text", _texts, list[str], _STRINGS | {"maxItems": 100})
ITEM = OptionType("an item", lambda it: _items([it])[0], str, _STRING)
ITEMS = OptionType("items", item_names, list[str], _STRINGS)
"""Codes or display names."""
SET = OptionType("items, none of them empty", _items, list[str], _STRINGS).within(
    maxItems=MAX_BASKET_ITEMS
)


def option(kind: OptionType, default: Any, help: str, *, positional: bool = False) -> Any:
    """Declare a field of `Options`. With a default of `MISSING`, it must be given."""
    return field(default=default, kw_only=not positional, metadata={"kind": kind, "help": help})


class Option(NamedTuple):
    name: str
    kind: OptionType
    default: Any
    help: str

    def parse(self, value: object) -> object:
        if value is None and self.default is not MISSING:
            return self.default
        try:
            return self.kind.parse(value)
        except (ValueError, TypeError, LookupError):
            cause = f"`{self.name}=` must be {self.kind.expected}, not {value!r}"
            raise InputError(cause, choices=self.kind.schema.get("enum", ())) from None


@dataclass(frozen=True)
class Options:
    """A dataclass whose fields are each an `option`. It checks them when it is made."""

    def __post_init__(self) -> None:
        for each in options_of(type(self)).values():
            if (value := getattr(self, each.name)) is not each.default:
                object.__setattr__(self, each.name, each.parse(value))

    @classmethod
    def of(cls, *arguments: Any, **given: Any) -> Self:
        """Like the class itself, but a misspelt or a missing option is an `InputError` too."""
        refuse_unknown(given, cls)
        for name, each in options_of(cls).items():
            if each.default is MISSING and name not in given and not arguments:
                raise InputError(f"`{name}=` is needed")
        return cls(*arguments, **given)

    def with_items(self, find: Callable[[tuple[str, ...]], tuple[str, ...]]) -> Self:
        """Return the options with what `find` gives in place of the items that each names."""
        changed: dict[str, Any] = {}
        for name, each in options_of(type(self)).items():
            if each.kind.parse in (item_names, _items) and (typed := getattr(self, name)):
                changed[name] = find(typed)
        return replace(self, **changed) if changed else self

    def as_dict(self, part: type["Options"]) -> dict[str, Any]:
        """Return those of the options that one of the base classes declares."""
        return {name: getattr(self, name) for name in options_of(part)}


_DECLARED: dict[type[Options], Mapping[str, Option]] = {}


def options_of(declaration: type[Options]) -> Mapping[str, Option]:
    if declaration not in _DECLARED:
        _DECLARED[declaration] = {
            it.name: Option(it.name, default=it.default, **it.metadata)
            for it in fields(declaration)
        }
    return _DECLARED[declaration]


def check(kind: OptionType, **given: object) -> None:
    """Refuse a function's argument that is not of this kind, and not None."""
    for name, value in given.items():
        if Option(name, kind, None, "").parse(value) != value:
            raise InputError(f"`{name}=` must be {kind.expected}, not the text {value!r}")


def refuse_unknown(given: Collection[str], *takers: Callable[..., object]) -> None:
    """Refuse an option that is a parameter of none of these functions or classes."""
    known = [name for it in takers for name in _parameters_of(getattr(it, "__func__", it))]
    for name in given:
        if name not in known:
            closest = get_close_matches(name, known, 1)
            advice = f"did you mean `{closest[0]}=`?" if closest else None
            raise InputError(f"{name!r} is not an option here", advice)


@cache
def _parameters_of(function: Callable[..., object]) -> frozenset[str]:
    parameters = signature(function).parameters.values()
    return frozenset(each.name for each in parameters if each.kind is not each.VAR_KEYWORD)
