"""The `fim` command."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from inspect import cleandoc
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter

from fim_core.errors import InputError
from fim_service.cli.output import CommandError, note

# A command's module is imported only when it runs, so its summary is repeated here for --help.
_COMMANDS = {
    "mine": ("mine:mine", "Find the frequent itemsets or the rules in files, without a service."),
    "example": ("example:example", "Write a made-up shop's orders, to try the commands on."),
    "demo": ("demo:demo", "Watch a temporary service count a generated shop, or a file."),
    "serve": ("serve:app", "Run the service."),
    "publish": ("publish:publish", "Send files of baskets to the service or to a Kafka topic."),
    "retract": ("retract:retract", "Take baskets back, as if they had never come."),
    "preview": (
        "preview:preview",
        "Show how files or a topic would be read, and what is rejected.",
    ),
    "evaluate": (
        "evaluate:evaluate",
        "Measure the recommendations on your own latest orders, with customers and without.",
    ),
    "simulate": ("demo:simulate", "Feed a demo stream from the generated shop."),
    "restore": ("serve:restore_app", "Bring a stream back from its history, into an empty store."),
}


def _version() -> str:
    from importlib.metadata import version

    return version("fim-stream")


def build_app(chosen: Sequence[str]) -> App:
    app = App(
        name="fim",
        help="Frequent itemsets over a stream of baskets.",
        version=_version,
        default_parameter=Parameter(negative=()),
    )
    commands = _COMMANDS
    if not _COMMANDS.keys() & chosen:
        from fim_core.query.engine import QUERIES

        commands = commands | {
            query.names.command: (f"queries:{query.names.command}", cleandoc(query.__doc__ or ""))
            for query in QUERIES
            if query.names.command
        }
    for name, (target, summary) in commands.items():
        app.command(f"{__name__}.{target}", name=name, help=None if name in chosen else summary)
    return app


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command and exit: 0 if it worked, 2 for bad usage or input, 1 for another failure."""
    if arguments is None:
        arguments = sys.argv[1:]
        # Importing Numba makes many objects that stay, and collections would go over them.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # For an item that its locale lacks.
    status = 0
    try:
        command, bound, _ = build_app(arguments[:1]).parse_args(
            arguments, print_error=False, exit_on_error=False
        )
        command(*bound.args, **bound.kwargs)
        sys.stdout.flush()
    except (CycloptsError, InputError, CommandError) as error:
        note(f"fim: {' '.join(str(error).splitlines())}")
        status = 1 if isinstance(error, CommandError) else 2
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    except BrokenPipeError:
        # Python flushes once more on its way out, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 128 + signal.SIGPIPE
    sys.exit(status)
