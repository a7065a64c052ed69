"""A service in a temporary folder, which ends with the process that asked for it.

A keeper process owns both. It cleans up when its standard input closes, which happens however its
parent ends, SIGKILL included.
"""

import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from fim_service.cli.client import Client
from fim_service.cli.output import COMPILING, CommandError, note
from fim_service.runtime.startup import when_parent_ends

_HOST = "127.0.0.1"
_STOP_SECONDS = 3


@contextmanager
def temporary_service(preferred_port: int) -> Iterator[Client]:
    """Start an embedded service, on a free port if that one is busy, and wait until it is ready."""
    port, stream = _free_port(preferred_port), f"demo-{secrets.token_hex(4)}"
    with (
        tempfile.TemporaryFile("a+b") as log,
        subprocess.Popen(
            [sys.executable, "-m", __name__, "--port", str(port), "--stream", stream],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            # The user's FIM_KAFKA or FIM_REDIS would connect it to their real stream.
            env={name: value for name, value in os.environ.items() if not name.startswith("FIM_")},
            start_new_session=True,
        ) as keeper,
        Client(f"http://{_HOST}:{port}") as client,
    ):
        try:
            _wait_until_ready(client, keeper, log)
            # Made-up baskets must never reach a real service that won the race for the port.
            if client.get("/v1/status", {}).json().get("stream") != stream:
                raise CommandError(f"another service has just taken port {port}; try again")
            yield client
        finally:
            keeper.communicate()


def _wait_until_ready(client: Client, keeper: "subprocess.Popen[bytes]", log: IO[bytes]) -> None:
    has_explained = False
    while not client.is_ready():
        has_ended = keeper.poll() is not None
        log.seek(0)
        said = log.read().decode(errors="replace").strip()
        if has_ended:
            raise CommandError(f"the service did not start: {said.rpartition(os.linesep)[2]}")
        if COMPILING in said and not has_explained:
            note(COMPILING)
            has_explained = True
        time.sleep(0.05)


def _free_port(preferred: int) -> int:
    with suppress(OSError), socket.create_server((_HOST, preferred)) as listener:
        return int(listener.getsockname()[1])
    return _free_port(0) if preferred else 0


def _keep(options: list[str]) -> None:
    asked_to_end = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: asked_to_end.set())
    when_parent_ends(asked_to_end.set)
    with tempfile.TemporaryDirectory(prefix="fim-demo-") as folder:
        command = [sys.executable, "-m", "fim_service", "serve", "--data-dir", folder, *options]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL) as service:
            while service.poll() is None and not asked_to_end.is_set():
                time.sleep(0.05)
            service.terminate()
            with suppress(subprocess.TimeoutExpired):
                service.wait(_STOP_SECONDS)
            service.kill()


if __name__ == "__main__":
    _keep(sys.argv[1:])
