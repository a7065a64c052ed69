"""`fim compare`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter
from msgspec import json
from rich.console import Console

from fim_core.errors import InputError
from fim_service.cli.client import LOCAL_URL, Client, Token, Url
from fim_service.cli.compiling import explain_compiling
from fim_service.cli.output import note, print_lines
from fim_service.cli.reading import Reading
from fim_service.cli.slicing import SliceFlags, given
from fim_service.cli.tables import compared_answer

_SLICE, _BASE = Parameter(group="Slice"), Parameter(group="Base")


@dataclass(frozen=True, kw_only=True)
class _Reading(Reading):
    # Here it chooses a side, so the other rows must be read too.
    where: Annotated[tuple[str, ...], Parameter(parse=False)] = ()


def compare(
    *,
    url: Url = LOCAL_URL,
    token: Token = None,
    file: list[str] | None = None,
    direction: Literal["up", "down"] = "up",
    limit: int = 20,
    min_size: int = 1,
    max_size: int | None = None,
    contains: list[str] | None = None,
    exclude: list[str] | None = None,
    format: Literal["table", "json", "csv"] = "table",
    where: Annotated[list[str] | None, _SLICE] = None,
    slicing: SliceFlags = None,
    catalog: Annotated[Path | None, _SLICE] = None,
    base_where: Annotated[list[str] | None, _BASE] = None,
    base_from: Annotated[str | None, _BASE] = None,
    base_to: Annotated[str | None, _BASE] = None,
    reading: Annotated[
        _Reading | None, Parameter(name="*", group=Group("Reading, with --file", sort_key=99))
    ] = None,
) -> None:
    """Show what sells more, or less, in one period or segment than in another.

    By default the base is as long a time before the period, or else the other baskets.

    Parameters
    ----------
    file
        Read this file or folder, in place of asking the service. Repeatable.
    direction
        Up lists the sets that sell more than in the base, and down those that sell less.
    limit
        How many sets to show.
    min_size
        Only sets with at least this many items.
    max_size
        Only sets with at most this many items.
    contains
        Only rows with this item. Repeat it for several.
    exclude
        Only rows without this item. Repeat it for several.
    format
        A table to read, or JSON or CSV as the service gives them.
    where
        Only baskets with this segment, such as Country=France. Repeatable.
    catalog
        With --file: a table with the item, perhaps its name, and columns such as a category.
    base_where
        The base's segment, in place of --where; "" stands for all segments. Repeatable.
    base_from
        The start of the base's period.
    base_to
        The end of the base's period, which is not included.
    """
    query = given(slicing) | {"where": where or [], "base_where": base_where}
    query |= {"base_from": base_from, "base_to": base_to, "direction": direction, "limit": limit}
    query |= {"min_size": min_size, "max_size": max_size}
    query |= {"contains": contains or [], "exclude": exclude or []}
    options = reading.given() if reading else {}
    if file:
        text = _from_files(file, query, catalog, options, format == "csv")
    elif options or catalog:
        raise InputError(f"--{next(iter(options), 'catalog').replace('_', '-')} needs --file")
    else:
        query = {name.rstrip("_"): value for name, value in query.items()}
        with Client(url, token) as client:
            if format == "csv":
                text = client.get("/v1/compare", query | {"format": "csv"}).text
            else:
                text = json.encode(client.compare(query)).decode()
    if format == "table":
        Console().print(compared_answer(json.decode(text)))
    else:
        print_lines(text)


def _from_files(
    files: list[str], asked: dict[str, Any], catalog: Path | None, reading: Any, as_csv: bool
) -> str:
    with explain_compiling():
        # Imported here, so that asking the service needs no Numba.
        from fim_core.query.compare import CompareQuery
        from fim_core.query.compare_files import compare_files
        from fim_core.query.movers import CHANGE_COLUMNS

        query = CompareQuery(**asked)
        found = compare_files(files, query, catalog, report=note, **reading)
    if as_csv:
        return found.to_csv(CHANGE_COLUMNS).decode()
    return json.encode(found.describe(query.direction, "changes")).decode()
