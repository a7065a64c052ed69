"""`fim demo`."""

import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

from cyclopts import Parameter, validators

from fim_core.query.queries.itemsets import ItemsetsQuery
from fim_core.query.queries.trending import TrendingQuery
from fim_service.cli.asking import service_table
from fim_service.cli.client import Client
from fim_service.cli.compiling import explain_compiling
from fim_service.cli.output import note
from fim_service.cli.reading import Reading, ReadingFlags
from fim_service.cli.temporary import temporary_service
from fim_service.cli.watching import keep_showing

_QUERY = {"limit": 10, "min_size": 2}
_TRENDS_EACH_WAY = 3
_OPENING_BASKETS = 30_000
_TICK_SECONDS = 0.5
_BASKETS_A_TICK = 150


def demo(
    file: str | None = None,
    /,
    *,
    port: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=65_535))] = 8000,
    reading: ReadingFlags = None,
) -> None:
    """Watch a temporary service count a generated shop, or a file.

    On a terminal it goes on until Ctrl-C. It leaves nothing behind.

    Parameters
    ----------
    file
        A file of any shape, or a folder of them, in place of the shop.
    port
        The service's port. If it is busy, a free one is taken.
    """
    # Imported here, so that --help and bad usage answer at once.
    from fim_service.cli.outbox import Outbox
    from fim_service.cli.sending import send_to_service

    with explain_compiling():
        outbox = None if file is None else Outbox([file], reading or Reading())
    note("Starting a service in a temporary folder.")
    with temporary_service(port) as client:
        print(f"The service is at {client.url}/ and its API's reference at {client.url}/docs")
        if outbox is None:
            tick = _open_shop(client)
        else:
            send_to_service(outbox, client).raise_if_rejected()
            tick = _rest
        sys.stdout.flush()
        if not sys.stdout.isatty():
            print(_draw(client))
            return
        note(f"Ctrl-C ends the demo. Meanwhile, try: fim top --url {client.url}")
        with suppress(KeyboardInterrupt):
            keep_showing(lambda: _draw(client), tick)


def _draw(client: Client) -> str:
    up, down = (
        service_table(client, TrendingQuery, {"direction": direction, "limit": _TRENDS_EACH_WAY})
        for direction in ("up", "down")
    )
    rows = [*up.rows, *down.rows]
    trends = up._replace(heading=(), rows=rows, notes=() if rows else up.notes)
    return (
        f"\nWhat is rising and falling now:\n\n{trends}\n"
        "\nWhat is bought together most, recent baskets weighing more:\n\n"
        f"{service_table(client, ItemsetsQuery, _QUERY)}"
    )


def _open_shop(client: Client) -> Callable[[], None]:
    """Send the shop's first baskets, and return the function that waits and sends some more."""
    from fim_core.itemsets.export import text_of
    from fim_service.cli.encoding import to_messages
    from fim_service.cli.shop import Shop

    shop = Shop()

    def sell(baskets: int) -> None:
        lines = to_messages(shop.next_baskets(baskets))
        client.post_baskets(bytes(text_of(lines)), wait=True, has_ids=False)

    def tick() -> None:
        _rest()
        sell(_BASKETS_A_TICK)

    sell(_OPENING_BASKETS)
    return tick


def _rest() -> None:
    time.sleep(_TICK_SECONDS)
