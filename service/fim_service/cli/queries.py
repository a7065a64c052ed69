"""A command for each of the library's queries. It asks the service, or with --file reads files."""

import inspect
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter, validators

from fim_core.errors import InputError
from fim_core.parsing.options import Option, options_of
from fim_core.query.base import Query
from fim_core.query.engine import QUERIES
from fim_core.query.filters import DEFAULT_LIMIT
from fim_service.cli.asking import ask_files, ask_service, service_table
from fim_service.cli.client import LOCAL_URL, Client, Token, Url
from fim_service.cli.destination import Destination, Format
from fim_service.cli.flags import adding, flags_of, keyword
from fim_service.cli.output import note
from fim_service.cli.reading import SliceReading
from fim_service.cli.watching import keep_showing
from fim_service.runtime.wording import flag, public_name

_OUTPUT = Parameter(group=Group("Output", sort_key=20))
_FILES = Parameter(group=Group("From files", sort_key=30))
_READING = Parameter(name="*", group=Group("Reading, with --file", sort_key=99))
_DASH = Parameter(allow_leading_hyphen=True)
_SECONDS = Parameter(validator=validators.Number(gt=0, lte=86_400))
_SCREENFUL = 20


def __getattr__(name: str) -> Callable[..., None]:
    """Make a command when it is asked for."""
    for query in QUERIES:
        if query.names.command == name:
            return _command(query)
    raise AttributeError(name)


def _command(usual: type[Query]) -> Callable[..., None]:
    switches = {
        query.names.switch[1]: query
        for query in QUERIES
        if query.names.switch and query.names.switch[0] == usual.names.command
    }

    @adding(*_flags(usual, switches))
    def command(
        *arguments: Any,
        url: Url = LOCAL_URL,
        token: Token = None,
        format: Annotated[Format | None, _OUTPUT, Parameter(show_default="table")] = None,
        output: Annotated[Path | None, _OUTPUT, _DASH, Parameter(alias="-o")] = None,
        watch: Annotated[bool, _OUTPUT] = False,
        interval: Annotated[float, _OUTPUT, _SECONDS] = 1.0,
        file: Annotated[list[str] | None, _FILES, _DASH] = None,
        catalog: Annotated[Path | None, _FILES] = None,
        decay: Annotated[float | None, _FILES] = None,
        half_life: Annotated[str | None, _FILES] = None,
        reading: Annotated[SliceReading | None, _READING] = None,
        **given: Any,
    ) -> None:
        """It asks the service, unless --file is given.

        Parameters
        ----------
        format
            How to write the rows, unless the name of the output tells.
        output
            Write to this file, whole or not at all, in place of standard output.
        watch
            Keep the service's table up to date until Ctrl-C.
        interval
            Seconds between updates.
        file
            Read this file or folder; - is standard input. Repeatable.
        catalog
            A table with the item, perhaps its name, and columns such as a category.
        decay
            Let each basket fade the earlier ones by this share. By default every basket weighs 1.
        half_life
            Or let a basket's weight halve in this time, such as 30d.
        """
        declaration, given = _chosen(usual, switches, arguments, given)
        query = declaration.of(**given)
        destination = Destination(
            output, format, [*(file or ()), *map(str, filter(None, [catalog]))]
        )
        if watch and (file or destination.path or destination.format != "table"):
            raise InputError("--watch shows the service's table: leave out --file, -o and --format")
        opening = {"catalog": catalog, "decay": decay, "half_life": half_life}
        opening = {name: value for name, value in opening.items() if value is not None}
        opening |= reading.given() if reading else {}
        if file:
            ask_files(query, file, opening, destination)
        elif opening:
            name = flag(next(iter(opening)))
            raise InputError(f"{name} needs --file: the service has its own settings")
        else:
            typed = {public_name(name): value for name, value in given.items()}
            with Client(url, token) as client:
                if watch:
                    keep_showing(
                        lambda: service_table(client, declaration, typed),
                        lambda: time.sleep(interval),
                    )
                ask_service(client, declaration, typed, destination)
        if destination.path:
            note(f"Wrote {destination.path}")

    command.__name__ = str(usual.names.command)
    command.__doc__ = f"{inspect.getdoc(usual)}\n\n{inspect.getdoc(command)}"
    return command


def _options(query: type[Query]) -> dict[str, Option]:
    options = dict(options_of(query))
    if "limit" in options and options["limit"].default == DEFAULT_LIMIT:
        options["limit"] = options["limit"]._replace(default=_SCREENFUL)
    return options


def _flags(usual: type[Query], switches: Mapping[str, type[Query]]) -> list[inspect.Parameter]:
    options, flags = _options(usual), []
    if usual.names.argument:
        name, kind = flag(usual.names.argument), inspect.Parameter.VAR_POSITIONAL
        about = Parameter(name=name.lstrip("-").upper(), help=f"The same as {name}.")
        flags.append(inspect.Parameter("arguments", kind, annotation=Annotated[str, about]))
    for switch, query in switches.items():
        summary = Parameter(name=flag(switch), help=inspect.getdoc(query))
        flags.append(keyword(switch, bool, summary, False))
        for name, option in _options(query).items():
            options.setdefault(name, option._replace(help=f"With {flag(switch)}: {option.help}"))
    return flags + flags_of(options.values())


def _chosen(
    usual: type[Query],
    switches: Mapping[str, type[Query]],
    arguments: Sequence[str],
    flags: dict[str, Any],
) -> tuple[type[Query], dict[str, Any]]:
    """Return the query that the flags ask for, and its options as they were typed."""
    switch = next((name for name in switches if flags.get(name)), None)
    query = usual if switch is None else switches[switch]
    given = {name: value for name, value in flags.items() if name not in switches}
    options, argument = _options(query), usual.names.argument
    if argument and arguments:
        is_repeatable = options_of(usual)[argument].kind.schema["type"] == "array"
        typed = [*arguments, *given.get(argument, ())] if is_repeatable else " ".join(arguments)
        given[argument] = typed
    for name in given:
        if name not in options and switch:
            raise InputError(f"pass {flag(name)} or {flag(switch)}, not both")
        if name not in options:
            raise InputError(f"{flag(name)} needs {' or '.join(map(flag, switches))}")
    if argument in options and options[argument].default is MISSING and argument not in given:
        raise InputError(f"name the {argument}")
    if "limit" in options:
        given.setdefault("limit", options["limit"].default)
    return query, given
