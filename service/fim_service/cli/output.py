"""What every command says on standard error."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from fim_core.itemsets.display import printable
from fim_service.runtime.startup import on_first_compile
from fim_service.runtime.wording import with_flags

COMPILING = "Compiling for this machine. It can take a minute; later runs start at once."


class CommandError(Exception):
    """A failure that is not the input's fault, such as a service that is down. One line."""


def for_terminal(lines: bytes) -> bytes:
    return "\n".join(map(printable, lines.decode().split("\n"))).encode()


def note(text: str) -> None:
    """Print one line on standard error, with any options in it as flags."""
    print(printable(with_flags(text)), file=sys.stderr, flush=True)


def explain_compiling() -> AbstractContextManager[None]:
    """Say why a first run is slow."""
    return on_first_compile(lambda: note(COMPILING))


def terminal_progress() -> AbstractContextManager[Callable[[str, int, int | None], None] | None]:
    """Return `stage_bar`, if anyone would see it."""
    if not sys.stderr.isatty():
        return nullcontext()
    from fim_service.cli.progress import stage_bar

    return stage_bar()
