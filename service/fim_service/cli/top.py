"""`fim top`."""

import time
from collections.abc import Callable
from typing import Annotated, Literal, NoReturn

from cyclopts import Parameter, validators
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.text import Text

from fim_core.choices import Kind
from fim_core.errors import InputError
from fim_service.cli.client import LOCAL_URL, Client, Token, Url
from fim_service.cli.output import CommandError, print_lines, printable
from fim_service.cli.slicing import SliceFlags, given
from fim_service.cli.tables import live_answer, trending_answer

_NOT_FOR_TRENDS = ("min_support", "min_count", "kind", "include_uncertain", "sort")


def top(
    *,
    url: Url = LOCAL_URL,
    token: Token = None,
    trending: bool = False,
    direction: Literal["up", "down"] | None = None,
    limit: int = 20,
    min_support: str | None = None,
    min_count: float | None = None,
    min_size: int | None = None,
    max_size: int | None = None,
    contains: list[str] | None = None,
    exclude: list[str] | None = None,
    kind: Kind = "all",
    include_uncertain: bool = False,
    sort: Literal["count", "value"] = "count",
    where: list[str] | None = None,
    slicing: SliceFlags = None,
    exact: Annotated[bool | None, Parameter(negative="--no-exact")] = None,
    format: Literal["table", "json", "csv"] = "table",
    watch: bool = False,
    interval: Annotated[float, Parameter(validator=validators.Number(gt=0, lte=86_400))] = 1.0,
) -> None:
    """Show the service's current itemsets, the highest count first, or its trends.

    Parameters
    ----------
    trending
        Show the sets that are rising, the strongest first.
    direction
        With --trending: up, or down for the sets that are falling.
    limit
        How many sets to show.
    min_support
        Only sets in at least this share of the baskets, such as 0.01 or 1%.
    min_count
        Only sets with at least this count.
    min_size
        Only sets with at least this many items.
    max_size
        Only sets with at most this many items.
    contains
        Only sets with this item. Repeat it for several.
    exclude
        Only sets without this item. Repeat it for several.
    kind
        Closed hides a set that a superset matches in count; maximal, any that has a superset.
    include_uncertain
        Also list the sets whose upper bound alone reaches the threshold.
    sort
        Value is the money paid for a set's items, in the baskets that hold them all.
    where
        Only baskets with this segment, such as Country=France or Country!=France. Repeatable.
    exact
        Always recount, sets of any size; or with --no-exact, show only what the counter has.
    format
        A table to read, or the service's own JSON or CSV.
    watch
        Keep the table up to date until Ctrl-C.
    interval
        Seconds between updates.
    """
    query = {
        "limit": limit,
        "min_support": min_support,
        "min_count": min_count,
        "min_size": min_size,
        "max_size": max_size,
        "contains": contains,
        "exclude": exclude,
        "kind": None if kind == "all" else kind,
        "include_uncertain": include_uncertain or None,
        "exact": exact,
        "sort": None if sort == "count" else sort,
        "where": where,
    }
    query |= {name.rstrip("_"): value for name, value in given(slicing).items()}
    if watch and format != "table":
        raise InputError(f"--watch shows a table, so it cannot go with --format {format}")
    if direction and not trending:
        raise InputError("--direction needs --trending")
    for name in _NOT_FOR_TRENDS if trending else ():
        if query[name] is not None:
            raise InputError(f"--{name.replace('_', '-')} cannot go with --trending")
    query["direction"] = direction
    with Client(url, token) as client:

        def draw() -> RenderableType:
            if trending:
                return trending_answer(client.trending(query))
            return live_answer(client.itemsets(query))

        if watch:
            keep_showing(draw, lambda: time.sleep(interval))
        elif format == "table":
            Console().print(draw())
        else:
            path = "/v1/trending" if trending else "/v1/itemsets"
            print_lines(client.get(path, query | {"format": format}).text)


def keep_showing(draw: Callable[[], RenderableType], pause: Callable[[], None]) -> NoReturn:
    """Show what `draw` gives again after each `pause`, and ride out the service's restarts."""
    console = Console()
    shown = answer = draw()
    with Live(console=console, auto_refresh=False) as live:
        while True:
            _show(live, shown)
            pause()
            try:
                shown = answer = draw()
            except CommandError as error:
                shown = Group(answer, Text(printable(f"Out of date: {error}"), "red"))


def _show(live: Live, view: RenderableType) -> None:
    if live.console.is_interactive:
        live.update(view, refresh=True)
    else:
        live.console.print(view, Text())
