"""Array types, and the decorator that compiles a kernel over them."""

import inspect
import sys
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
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
    """Compile with Numba's cache, and make that notice a change in the helpers of other files.

    Numba watches only a kernel's own file, but it files the result under the kernel's name.
    """
    if digest := _helpers_digest(function.__module__):
        function.__qualname__ += f"_{digest}"
    return cast(_Function, numba.njit(cache=True, **options)(function))


@cache
def _helpers_digest(module: str) -> str:
    """Hash the files that `module` imports compiled helpers from, and those that they do."""
    homes = {
        value.__module__
        for value in vars(sys.modules[module]).values()
        if type(value).__module__.startswith("numba.") and hasattr(value, "__wrapped__")
    }
    sources = [
        Path(inspect.getfile(sys.modules[home])).read_bytes() + _helpers_digest(home).encode()
        for home in sorted(homes - {module})
    ]
    return f"{zlib.crc32(b''.join(sources)):08x}" if sources else ""


def writable(values: Any, dtype: type[np.generic]) -> NDArray[Any]:
    """Return `values` as the one array type that kernels take, copying only if it is another."""
    return np.require(values, dtype, ["C_CONTIGUOUS", "WRITEABLE", "ALIGNED"])
