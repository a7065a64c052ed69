"""The library's messages, with its options spelled as flags or as HTTP parameters."""

import shlex
from collections.abc import Container

from fim_core.errors import reword

SPELLING_HEADER = "Fim-Spelling"
"""With the value "flags", a request gets messages that are worded for a command."""
_PUBLIC_NAMES = {"from_": "from", "items": "item", "cart": "item"}


def public_name(option: str) -> str:
    """Return what an option is called outside Python."""
    return _PUBLIC_NAMES.get(option, option)


def flag(option: str, value: object = None) -> str:
    """Return the option as it is typed on a command line."""
    if isinstance(value, list):
        return " ".join(flag(option, each) for each in value)
    name = public_name(option).replace("_", "-")
    if value is None or value is True:
        return f"--{name}"
    if value is False:
        return f"--no-{name}"
    return f"--{name} {shlex.quote(str(value))}"


def with_flags(message: str) -> str:
    return reword(message, flag)


def with_parameters(message: str, parameters: Container[str]) -> str:
    """Options that are no `parameters` are the service's settings, and so are flags."""

    def spell(option: str, value: object) -> str:
        if option not in parameters:
            return flag(option, value)
        if value is None:
            return public_name(option)
        return f"{public_name(option)}={str(value).lower() if isinstance(value, bool) else value}"

    return reword(message, spell)
