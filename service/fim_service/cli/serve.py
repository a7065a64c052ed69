"""`fim serve`, and `fim restore`, which takes the same settings."""

import asyncio
import csv
import os
from collections.abc import Sequence
from typing import Annotated, get_origin

from cyclopts import App, Parameter, Token
from cyclopts.argument import ArgumentCollection

from fim_service.cli.output import CommandError, explain_compiling, note
from fim_service.config.settings import Settings
from fim_service.runtime.outages import UnavailableError


def from_environment(app: App, commands: Sequence[str], arguments: ArgumentCollection) -> None:
    """Take each flag that was not given from its FIM_ variable."""
    for argument in arguments:
        variable = "FIM_" + argument.name.removeprefix("--").replace("-", "_").upper()
        value = os.environ.get(variable, "")
        # Kubernetes sets FIM_PORT=tcp://… in every pod beside a Service named fim.
        is_link = variable == "FIM_PORT" and value.startswith("tcp://")
        if argument.tokens or argument.children or not value or is_link:
            continue
        values = next(csv.reader([value])) if get_origin(argument.hint) is tuple else [value]
        for each in values:
            argument.append(Token(keyword=variable, value=each.strip(), source="environment"))


SettingsFlags = Annotated[Settings | None, Parameter(name="*", group="Messages")]

app = App(name="serve", config=from_environment)
restore_app = App(name="restore", config=from_environment)


@app.default
def serve(settings: SettingsFlags = None) -> None:
    """Run the service.

    With no options it is embedded: no Kafka or Redis, and its state in ./fim-data. Each flag is
    also a variable: --max-size is FIM_MAX_SIZE.
    """
    # Imported here, so that --help and a bad setting answer at once.
    from fim_service.process.host import run_service

    with explain_compiling():
        run_service(settings or Settings())


@restore_app.default
def restore(settings: SettingsFlags = None) -> None:
    """Bring a stream back from its history, into an empty store.

    Give it the flags or variables of `fim serve`. The next start rebuilds the counter, and resumes
    the topic from the offsets in the last rotated file.
    """
    # Imported here, so that --help and a bad setting answer at once.
    from fim_service.worker.attaching import restore_store

    try:
        note(asyncio.run(restore_store(settings or Settings())))
    except UnavailableError as error:
        raise CommandError(str(error)) from None
