"""What keeps a start short."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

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
    """Load no more of Numba than cached kernels need, and spare the collector its many objects."""
    thresholds = gc.get_threshold()
    gc.set_threshold(_RARE_COLLECTIONS)
    try:
        _import_numba()
        with _hidden(_BLAS), _compiler_left_unloaded():
            yield
    finally:
        gc.freeze()
        gc.set_threshold(*thresholds)


def _import_numba() -> None:
    """Leave out the packages that Numba takes up if they are there. No kernel of ours uses one."""
    for_its_settings = () if Path(".numba_config.yaml").exists() else ("yaml",)
    with _hidden("scipy", "cffi", *for_its_settings):
        import numba.core.entrypoints
        import numba.core.typing.cffi_utils
    # Or it would read every installed package's metadata, in search of extensions.
    numba.core.entrypoints._already_initialized = True


@contextmanager
def _hidden(*modules: str) -> Iterator[None]:
    """Make an import of these fail, unless they are loaded already."""
    absent = [name for name in modules if name not in sys.modules]
    sys.modules.update(dict.fromkeys(absent))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in absent:
            del sys.modules[name]


@contextmanager
def _compiler_left_unloaded() -> Iterator[None]:
    """Before it reads its cache, Numba imports all that it can compile: a fifth of a short run.

    A cached kernel needs only the runtime, and a compilation does those imports for itself.
    """
    from numba.core.caching import Cache
    from numba.core.runtime import rtsys

    def load_overload(cache: Any, signature: object, context: object) -> object:
        rtsys.initialize(context)
        with cache._guard_against_spurious_io_errors():
            return cache._load_overload(signature, context)

    usual, Cache.load_overload = Cache.load_overload, load_overload
    try:
        yield
    finally:
        Cache.load_overload = usual
