"""`fim simulate`."""

import time
from itertools import count
from typing import Annotated

from cyclopts import Parameter, validators

from fim_core.errors import InputError
from fim_service.cli.client import LOCAL_URL, Client, Token, Url
from fim_service.cli.output import note

# Enough to fill the default window, so that trends have something to stand out from.
_OPENING_BASKETS = 30_000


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
    from fim_core.itemsets.export import text_of
    from fim_service.cli.encoding import to_messages
    from fim_service.cli.shop import Shop

    shop = Shop()
    with Client(url, token) as client:

        def sell(baskets: int) -> None:
            lines = bytes(text_of(to_messages(shop.next_baskets(baskets))))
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
