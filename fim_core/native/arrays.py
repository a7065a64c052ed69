"""Array types, and the decorator that compiles a kernel over them."""

import inspect
import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Int32s = NDArray[np.int32]
Int64s = NDArray[np.int64]
UInt64s = NDArray[np.uint64]
Floats = NDArray[np.float64]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile `function` on first use, cache it on disk, and run it without the GIL.

    Numba compiles again for a read-only array, so callers pass `writable` ones.
    """
    return cached(function, nogil=True, error_model="numpy")


def cached(function: _Function, **options: Any) -> _Function:
    """Compile with Numba's cache, and invalidate it when an imported helper changes.

    Numba watches only a kernel's own file. The name is part of the cache key, so it gets a hash.
    """
    flags = repr((options, bool(numba.config.BOUNDSCHECK))).encode()
    function.__qualname__ += f"_{zlib.crc32(flags, _digest(function.__module__)):08x}"
    return cast(_Function, numba.njit(cache=True, **options)(function))


@cache
def _digest(module: str) -> int:
    """Hash the module's source, and the constants and helpers that it imports."""
    source = Path(inspect.getfile(sys.modules[module])).read_bytes()
    names = vars(sys.modules[module]).items()
    frozen = [_frozen(value, module) for name, value in names if not name.startswith("__")]
    return zlib.crc32(source + repr([it for it in frozen if it is not None]).encode())


def _frozen(value: Any, module: str) -> object:
    """Describe what a kernel of `module` would compile in of this value, if anything."""
    if isinstance(value, int | float | complex | str | bytes | np.generic | np.dtype):
        return value
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, tuple):
        return [_frozen(part, module) for part in value]
    if isinstance(value, type):
        return getattr(value, "_fields", None)
    if isinstance(value, ModuleType):
        is_ours = value.__name__.startswith(module.partition(".")[0] + ".")
        return _digest(value.__name__) if is_ours and not hasattr(value, "__path__") else None
    if type(value).__module__.startswith("numba.") and hasattr(value, "__wrapped__"):
        return _digest(value.__module__) if value.__module__ != module else None
    return None


def writable(values: Any, dtype: type[np.generic]) -> NDArray[Any]:
    """Return `values` as the one array type that kernels take, copying only if it is another."""
    return np.require(values, dtype, ["C_CONTIGUOUS", "WRITEABLE", "ALIGNED"])
