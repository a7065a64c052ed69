"""What every command says on standard error."""

import re
import sys

from fim_service.runtime.wording import with_flags

# Control characters, line separators, and the marks that reorder the text around them.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class CommandError(Exception):
    """A failure that is not the input's fault, such as a service that is down. One line."""


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey instead of showing."""
    return _UNSAFE.sub(lambda unsafe: ascii(unsafe[0])[1:-1], text)


def for_terminal(lines: bytes) -> bytes:
    return "\n".join(map(printable, lines.decode().split("\n"))).encode()


def shown_item(name: str) -> str:
    """Return the name for a table that joins items with +, quoted if it could be taken for two."""
    return printable(f'"{name}"' if re.search(r"(^| )[+→]( |$)", name) else name)


def note(text: str) -> None:
    """Print one line on standard error, with any options in it as flags."""
    print(printable(with_flags(text)), file=sys.stderr, flush=True)


def print_lines(text: str) -> None:
    """Print JSON or CSV as it is, unless a terminal would act on it."""
    if sys.stdout.isatty():
        text = "\n".join(map(printable, text.split("\n")))
    print(text.removesuffix("\n"))
