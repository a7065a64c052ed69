"""Compiles the kernels ahead of use, or loads them from the cache."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from fim_core import window
from fim_core.baskets.baskets import Baskets
from fim_core.change.tables import ComparedTable, changes
from fim_core.io import reader
from fim_core.io.messages.decoder import Decoder
from fim_core.io.options import MessageOptions
from fim_core.itemsets import itemsets
from fim_core.mining import eclat
from fim_core.query import batch, live
from fim_core.window.counter import DecayingCounter
from fim_service.ingest import deduplicator
from fim_service.runtime.startup import on_first_compile, when_parent_ends


def warm_up_live() -> None:
    window.warm_up()
    itemsets.warm_up()
    options = MessageOptions(value_path="paid", attribute_path=("shop",))
    message = b'{"items": ["tea"], "paid": [1], "shop": "a"}'
    Baskets.from_bytes(Decoder(options).decode([message, message, b""], 0).baskets.to_bytes())
    live.warm_up()
    deduplicator.warm_up()


def warm_up() -> None:
    """Compile every kernel. An image runs this when it is built."""
    eclat.warm_up()  # First, since a starting service is meanwhile busy with the counter's.
    itemsets.warm_up()
    reader.warm_up()
    batch.warm_up()
    warm_up_live()
    nothing = DecayingCounter().itemsets()
    side = ComparedTable(nothing, nothing, lambda _: 0, lambda _: None)
    changes(side, side, limit=1)


@contextmanager
def warmed_up() -> Iterator[None]:
    """Compile what live answers need. On a first run, another process helps, and does the rest."""
    with ExitStack() as until_done:

        def start_helper() -> None:
            helper = until_done.enter_context(
                subprocess.Popen([sys.executable, "-P", "-m", __name__], stdin=subprocess.PIPE)
            )
            until_done.callback(helper.terminate)

        with on_first_compile(start_helper):
            warm_up_live()
        yield


if __name__ == "__main__":
    when_parent_ends()
    os.nice(19)
    os.setsid()  # Ctrl-C is for the service, which ends this process.
    warm_up()
