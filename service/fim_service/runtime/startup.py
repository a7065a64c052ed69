"""What a process arranges as it starts: to notice a slow start, and to end with its parent."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def on_first_compile(act: Callable[[], object]) -> Iterator[None]:
    """Call `act` if Numba starts compiling, which it does not for a kernel in its cache."""
    from numba.core import event

    class Listener(event.Listener):  # type: ignore[misc]
        has_acted = False

        def on_start(self, _: object) -> None:
            if not self.has_acted:
                self.has_acted = True
                act()

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield


def when_parent_ends(act: Callable[[], object] = lambda: os._exit(1)) -> None:
    """Exit, or call `act` on another thread, however the parent ends, SIGKILL included.

    The parent must hold the other end of this process's standard input.
    """

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        act()

    threading.Thread(target=watch, daemon=True).start()
