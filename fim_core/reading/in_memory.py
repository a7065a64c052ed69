"""Baskets that a program already holds, in any form."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from fim_core.baskets.baskets import Baskets
from fim_core.errors import InputError
from fim_core.parsing.spelling import Item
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
        if _is_one_hot(source):
            raise InputError(
                "a one-hot array does not name its items: pass DataFrame(array, columns=names)"
            )
        source = Baskets.from_lists(source)
    report = reading_options.pop("report", None)
    if isinstance(source, Baskets) and not reading_options:
        return source
    from fim_core.reading.frames import frame_baskets  # Lists need not wait for the import.

    return frame_baskets(source, ReadingOptions.of(reading_options), report)


def _is_one_hot(rows: object) -> bool:
    if isinstance(rows, np.ndarray) and rows.ndim == 2 and rows.dtype.kind in "biuf":
        return rows.size > 0 and bool(((rows == 0) | (rows == 1)).all())
    if not isinstance(rows, Sequence) or not rows:
        return False
    seen: set[object] = set()
    is_no_basket = False
    for row in rows:  # Real baskets show at their first item.
        if not isinstance(row, list | tuple | np.ndarray) or len(row) != len(rows[0]):
            return False
        if not all(isinstance(cell, Real | np.bool_) and cell in (0, 1) for cell in row):
            return False
        seen.update(row)
        # The basket of the items 0 and 1 names each once, and as a number.
        is_no_basket |= len(set(row)) < len(row) or any(isinstance(c, bool | np.bool_) for c in row)
    return is_no_basket and len(seen) == 2
