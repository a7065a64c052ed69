"""What every command says on standard error."""

import sys

from fim_core.itemsets.display import printable
from fim_service.runtime.wording import with_flags


class CommandError(Exception):
    """A failure that is not the input's fault, such as a service that is down. One line."""


def for_terminal(lines: bytes) -> bytes:
    return "\n".join(map(printable, lines.decode().split("\n"))).encode()


def note(text: str) -> None:
    """Print one line on standard error, with any options in it as flags."""
    print(printable(with_flags(text)), file=sys.stderr, flush=True)
