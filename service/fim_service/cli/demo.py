"""`fim demo` and `fim simulate`, which feed a service from the generated shop."""

import sys
import time
from contextlib import suppress
from itertools import count
from typing import Annotated

from cyclopts import Parameter, validators

from fim_core.errors import InputError
from fim_core.query.queries.itemsets import ItemsetsQuery
from fim_core.query.queries.trending import TrendingQuery
from fim_service.cli.asking import service_table
from fim_service.cli.client import LOCAL_URL, Client, Token, Url
from fim_service.cli.output import explain_compiling, note
from fim_service.cli.reading import Reading, ReadingFlags
from fim_service.cli.temporary import temporary_service
from fim_service.cli.watching import keep_showing

_QUERY = {"limit": 10, "min_size": 2}
_TRENDS_EACH_WAY = 3
_TICK_SECONDS = 0.5
_BASKETS_A_TICK = 150
# Enough to fill the default window, so that trends have something to stand out from.
_OPENING_BASKETS = 30_000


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
    from fim_service.cli.preflight import Preflight
    from fim_service.cli.sending import send_to_service
    from fim_service.cli.shop import Shop

    with explain_compiling():
        outbox = None if file is None else Outbox([file], reading or Reading())
    note("Starting a service in a temporary folder.")
    with temporary_service(port) as client:
        print(f"The service is at {client.url}/ and its API's reference at {client.url}/docs")
        shop = Shop()

        def tick() -> None:
            time.sleep(_TICK_SECONDS)
            if outbox is None:
                client.post_baskets(shop.next_messages(_BASKETS_A_TICK), wait=True, has_ids=False)

        if outbox is None:
            client.post_baskets(shop.next_messages(_OPENING_BASKETS), wait=True, has_ids=False)
        else:
            send_to_service(outbox, client, Preflight(outbox, client)).raise_if_rejected()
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


def simulate(
    *,
    url: Url = LOCAL_URL,
    token: Token = None,
    stream: str = "demo",
    rate: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=50_000))] = 100,
    seconds: Annotated[int | None, Parameter(validator=validators.Number(gte=0))] = None,
) -> None:
    """Feed a running service from the generated shop: 30,000 baskets at once, then steadily.

    They are made up, so none is sent unless the service's stream is named demo.

    Parameters
    ----------
    stream
        The stream that may be fed, if it is not named demo.
    rate
        Baskets a second.
    seconds
        Stop after this long, not at Ctrl-C.
    """
    # Imported here, so that --help and bad usage answer at once.
    from fim_service.cli.shop import Shop

    shop = Shop()
    with Client(url, token) as client:

        def sell(baskets: int) -> None:
            lines = shop.next_messages(baskets)
            # Each time, since another service may have taken the address.
            _check_stream(client, stream)
            client.post_baskets(lines, wait=False, has_ids=False)

        sell(_OPENING_BASKETS)
        note(f"Sending {rate:,} baskets a second to the stream {stream}.")
        for _ in count() if seconds is None else range(seconds):
            due = time.monotonic() + 1
            sell(rate)
            time.sleep(max(0, due - time.monotonic()))


def _check_stream(client: Client, stream: str) -> None:
    if (found := client.get("/v1/status", {}).json().get("stream")) != stream:
        raise InputError(
            f"the service counts the stream {found!r}, and made-up baskets would spoil its "
            f"answers; start one with `fim serve --stream {stream}`, or pass --stream {found}"
        )
