"""Ties a child process to its parent, which holds the other end of its standard input."""

import os
import sys
import threading
from collections.abc import Callable


def when_parent_ends(act: Callable[[], object] = lambda: os._exit(1)) -> None:
    """Exit, or call `act` on another thread, however the parent ends, SIGKILL included."""

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        act()

    threading.Thread(target=watch, daemon=True).start()
