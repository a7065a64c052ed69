"""The line that explains why a first run is slow."""

from contextlib import AbstractContextManager

from fim_service.cli.output import note
from fim_service.runtime.startup import on_first_compile

COMPILING = "Compiling for this machine. It can take a minute; later runs start at once."


def explain_compiling() -> AbstractContextManager[None]:
    return on_first_compile(lambda: note(COMPILING))
