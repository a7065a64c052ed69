"""`fim restore`."""

import asyncio

from cyclopts import App

from fim_service.cli.output import CommandError, note
from fim_service.cli.serve import SettingsFlags, from_environment
from fim_service.config.settings import Settings
from fim_service.runtime.outages import UnavailableError

app = App(name="restore", config=from_environment)


@app.default
def restore(settings: SettingsFlags = None) -> None:
    """Bring a stream back from its history, into an empty store.

    Give it the flags or variables of `fim serve`. The next start rebuilds the counter, and resumes
    the topic from the offsets in the last rotated file.
    """
    # Imported here, so that --help and a bad setting answer at once.
    from fim_service.worker.recovery import restore_store

    try:
        note(asyncio.run(restore_store(settings or Settings())))
    except UnavailableError as error:
        raise CommandError(str(error)) from None
