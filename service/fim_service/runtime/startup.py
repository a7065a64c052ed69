"""Noticing that a start will be slow, because Numba has kernels to compile."""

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
