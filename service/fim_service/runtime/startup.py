"""What keeps a start short."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Numba imports this if it can, only to see whether kernels may use BLAS. None of ours does.
_BLAS = "scipy.linalg.cython_blas"
_RARE_COLLECTIONS = 1_000_000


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


@contextmanager
def quick_start() -> Iterator[None]:
    """Load Numba without SciPy, and spare the collector its many objects, which never die."""
    thresholds = gc.get_threshold()
    gc.set_threshold(_RARE_COLLECTIONS)
    is_hidden = sys.modules.setdefault(_BLAS, None) is None  # type: ignore[arg-type]
    try:
        yield
    finally:
        if is_hidden:
            del sys.modules[_BLAS]
        gc.freeze()
        gc.set_threshold(*thresholds)
