"""Starts `fim` as a fork of a process that has loaded it, which saves seconds on each start."""

import multiprocessing
import os
import sys
import threading
from contextlib import suppress

from tests.servers import S3Server, Service, wait_until

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.preloaded"])
# An exit code can be read only once, and starting a process reads those of the others.
_TURN = threading.Lock()


def _run(arguments, variables, log_path, patch):
    from fim_service.cli import main

    os.chdir(log_path.parent)
    with log_path.open("ab") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    for name in [name for name in os.environ if name.startswith("FIM_")]:
        del os.environ[name]
    os.environ.update(variables)
    if patch:
        patch()
    main(arguments)


class Fork:
    """What the servers use of `subprocess.Popen`. `patch` is called first in the new process."""

    def __init__(self, arguments, variables, log_path, patch=None):
        self._process = _CONTEXT.Process(target=_run, args=(arguments, variables, log_path, patch))
        with _TURN:
            self._process.start()
        self.pid = self._process.pid
        self.terminate, self.kill = self._process.terminate, self._process.kill

    @property
    def returncode(self):
        with _TURN:
            return self._process.exitcode

    def wait(self):
        wait_until(lambda: self.poll() is not None)

    def poll(self):
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)


class ForkedService(Service):
    patch = None

    def launch(self, command):
        own = dict(self.environment.items() - os.environ.items())
        # A test may have set these for itself too. Without them, S3's client would look elsewhere.
        own |= dict(self.environment.items() & S3Server.keys.items())
        # Libraries may have read any other variable as they were loaded.
        if not all(name.startswith(("FIM_", "PYTHONUNBUFFERED", "PYTEST_")) for name in own):
            return super().launch(command)
        return Fork(command[command.index("serve") :], own, self._log_path, self.patch)
