"""Baskets that a program already holds, in any form."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fim_core.data.baskets import Baskets, Item
from fim_core.errors import InputError
from fim_core.reading.options import ReadingOptions

BasketsLike: TypeAlias = Baskets | Iterable[Iterable[Item | None]]


def as_baskets(source: BasketsLike, **reading_options: Any) -> Baskets:
    """Accept `Baskets`, collections of items, a column of lists, or a data frame or Arrow table.

    The options are those of `read_baskets`.
    """
    is_frame = hasattr(source, "__arrow_c_stream__") or hasattr(source, "iloc")
    if isinstance(source, pa.Array | pa.ChunkedArray):
        source = Baskets.from_arrow(source)
    elif not (is_frame or isinstance(source, Baskets)):
        if isinstance(source, str | bytes | Mapping) or not isinstance(source, Iterable):
            kind = type(source).__name__
            raise InputError(f"expected a list of baskets, not {kind}; read_baskets() reads files")
        if isinstance(source, np.ndarray) and _is_one_hot(source):
            raise InputError(
                "a one-hot array does not name its items: pass DataFrame(array, columns=names)"
            )
        source = Baskets.from_lists(source)
    report = reading_options.pop("report", None)
    if isinstance(source, Baskets) and not reading_options:
        return source
    from fim_core.reading.frames import frame_baskets  # Lists need not wait for the import.

    return frame_baskets(source, ReadingOptions.of(reading_options), report)


def _is_one_hot(array: NDArray[Any]) -> bool:
    is_numbers = array.ndim == 2 and array.size > 0 and array.dtype.kind in "biuf"
    return is_numbers and bool(((array == 0) | (array == 1)).all())
