"""Keeps a table up to date on the terminal."""

from collections.abc import Callable
from typing import NoReturn

from fim_core.itemsets.display import printable
from fim_service.cli.output import CommandError


def keep_showing(draw: Callable[[], object], pause: Callable[[], None]) -> NoReturn:
    """Show what `draw` gives again after each `pause`, and ride out the service's restarts."""
    from rich.live import Live
    from rich.text import Text

    shown = latest = str(draw())
    with Live(auto_refresh=False) as live:
        while True:
            text = Text(shown)  # Rich reads no markup in this.
            text.highlight_regex(r"(?m)^ *▲( \S+×)?", "green")
            text.highlight_regex(r"(?m)^ *▼( \S+×)?|^Out of date.*", "red")
            if live.console.is_interactive:
                live.update(text, refresh=True)
            else:
                live.console.print(text, "", sep="\n", soft_wrap=True)
            pause()
            try:
                shown = latest = str(draw())
            except CommandError as error:
                shown = f"{latest}\nOut of date: {printable(str(error))}"
