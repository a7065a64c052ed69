"""`fim recommend`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from fim_core.choices import Order
from fim_core.errors import InputError
from fim_core.messages.options import flag
from fim_service.cli.client import LOCAL_URL, Client, Token, Url
from fim_service.cli.compiling import explain_compiling
from fim_service.cli.destination import Destination, Format
from fim_service.cli.output import note
from fim_service.cli.reading import ReadingFlags
from fim_service.cli.slicing import SliceFlags, given

if TYPE_CHECKING:
    import pyarrow as pa

    from fim_core.query.recommender import Recommender

_FILES, _OUTPUT = Parameter(group="From files"), Parameter(group="Output")


def recommend(
    *items: str,
    everything: Annotated[bool, Parameter(name="--all")] = False,
    limit: int = 10,
    sort: Order = "distinctive",
    fill: bool = False,
    min_count: float = 3,
    min_lift: float = 1,
    exclude: list[str] | None = None,
    url: Url = LOCAL_URL,
    token: Token = None,
    file: Annotated[list[str] | None, _FILES, Parameter(allow_leading_hyphen=True)] = None,
    catalog: Annotated[Path | None, _FILES] = None,
    decay: Annotated[float | None, _FILES] = None,
    half_life: Annotated[str | None, _FILES] = None,
    format: Annotated[Format | None, _OUTPUT] = None,
    output: Annotated[
        Path | None, _OUTPUT, Parameter(alias="-o", allow_leading_hyphen=True)
    ] = None,
    slicing: SliceFlags = None,
    reading: ReadingFlags = None,
) -> None:
    """Show what to offer with a cart, or with every item.

    It asks the service, unless --file is given.

    Parameters
    ----------
    items
        The cart, by code or by name.
    everything
        List every item's partners, in place of a cart's.
    limit
        How many items to offer.
    sort
        Distinctive items sell with this cart more than with others; likely ones sell most with it.
    fill
        Best sellers make up a short list. With --sort likely, they also replace less likely items.
    min_count
        Only items that have sold this often with a part of the cart.
    min_lift
        Only items that this part makes so many times as likely as usual.
    exclude
        An item never to offer. Repeat it for several.
    file
        Learn from this file or folder; - is standard input. Repeat it for several.
    catalog
        A table with the item, perhaps its name, and columns such as a category.
    decay
        Let each basket fade the earlier ones by this share. By default every basket weighs 1.
    half_life
        Or let a basket's weight halve in this time, such as 30d.
    format
        A table, unless the name of the output says otherwise.
    output
        Write to this file, whole or not at all, in place of standard output.
    """
    if everything == bool(items):
        raise InputError("name the items of a cart, or pass --all" + ", not both" * everything)
    destination = Destination(output, format, [*(file or ()), *map(str, filter(None, [catalog]))])
    wishes: dict[str, Any] = {"limit": limit, "sort": sort, "fill": fill, "exclude": exclude or ()}
    wishes |= {"min_count": min_count, "min_lift": min_lift}
    options = reading.given() if reading else {}
    learning = {"catalog": catalog, "decay": decay, "half_life": half_life}
    with explain_compiling():
        from fim_service.cli.suggestions import write_advice, write_partners

        if file:
            recommender = _learn(file, options, learning | given(slicing))
            if everything:
                return write_partners(recommender.batches(**wishes), destination)
            rows, unknown, reason = recommender.advise(items, **wishes)
            answer = {"recommendations": rows, "unknown": unknown}
            return write_advice(answer | {"reason": reason} if reason else answer, destination)
        query = wishes | {name.rstrip("_"): value for name, value in given(slicing).items()}
        query["where"] = options.pop("where", None)
        for name in [*options, *(name for name, value in learning.items() if value is not None)]:
            raise InputError(f"{flag(name)} needs --file: the service has its own settings")
        with Client(url, token) as client:
            if everything:
                return write_partners(_fetch_partners(client, query), destination)
            return write_advice(client.recommendations(query | {"item": items}), destination)


def _learn(files: Sequence[str], reading: dict[str, Any], options: dict[str, Any]) -> Recommender:
    from fim_core.query.recommender import Recommender
    from fim_core.reading.api import read_baskets

    baskets = read_baskets(files, report=note, **reading)
    return Recommender(baskets, timezone=reading.get("timezone", "UTC"), **options)


def _fetch_partners(client: Client, query: dict[str, Any]) -> Iterator[pa.Table]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    response = client.get("/v1/recommendations/all", query | {"format": "parquet"})
    if response.headers.get("Fim-Complete") == "false":
        note("The service lacks some older baskets; ask about a cart to see why.")
    try:
        parquet = pq.ParquetFile(pa.BufferReader(response.content))
    except pa.ArrowInvalid:
        raise client.stranger() from None
    yield from map(parquet.read_row_group, range(parquet.num_row_groups))
