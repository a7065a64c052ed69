"""Declared options as a command's flags."""

import inspect
from collections.abc import Callable, Collection, Iterable
from dataclasses import MISSING
from typing import Annotated, Any, TypeVar

from cyclopts import Group, Parameter

from fim_core.parsing.options import Option, options_of
from fim_core.query.filters import Slice
from fim_service.runtime.wording import flag, with_flags

Command = TypeVar("Command", bound=Callable[..., None])

_QUERY = Group("Query", sort_key=1)
SLICE = Group("Slice", sort_key=10)
_NEGATIVES = {
    "exact": "--no-exact",
    "repeat": "--no-repeat",
    "include_redundant": ["--no-include-redundant", "--hide-redundant"],
}


def flags_of(
    options: Iterable[Option], group: Group = _QUERY, without: Collection[str] = ()
) -> list[inspect.Parameter]:
    flags = []
    for option in options:
        if option.name not in without:
            about = Parameter(
                name=flag(option.name),
                help=with_flags(option.help),
                group=SLICE if option.name in options_of(Slice) else group,
                negative=_NEGATIVES.get(option.name, ()),
            )
            default = None if option.default in (MISSING, ()) else option.default
            flags.append(keyword(option.name, option.kind.flag_type, about, default))
    return flags


def keyword(name: str, kind: Any, about: Parameter, default: object = None) -> inspect.Parameter:
    if default is None:
        kind = kind | None
    hint: Any = Annotated[kind, about]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=hint)


def adding(*flags: inspect.Parameter) -> Callable[[Command], Command]:
    """Let these stand for a command's parameters of type `Any`, which get only what was typed."""

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command, eval_str=True)
        own = (each for each in signature.parameters.values() if each.annotation is not Any)
        parameters = [*flags, *own]
        parameters.sort(key=lambda each: each.kind)
        command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in parameters}
        return command

    return decorate
