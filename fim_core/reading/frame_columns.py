"""A data frame's columns as Arrow arrays."""

from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from fim_core.baskets.arrow import string_array
from fim_core.baskets.baskets import Baskets
from fim_core.errors import InputError
from fim_core.parsing.spelling import item_name
from fim_core.reading.one_hot import is_flag


def whole_table(frame: Any) -> pa.Table:
    """Return a pandas, Polars or Arrow table with its columns, and any index that has a name."""
    if hasattr(frame, "iloc"):
        frame = frame.to_frame() if frame.ndim == 1 else frame
        named = [name for name in frame.index.names if name is not None and name not in frame]
        frame = frame.reset_index(named) if named else frame
        cells = [pandas_column(column) for _, column in frame.items()]
        return pa.Table.from_arrays(cells, pandas_names(frame))
    if not hasattr(frame, "__arrow_c_stream__"):
        raise InputError(f"expected a path or a data frame, not {type(frame).__name__}")
    return pa.table(frame)


def pandas_names(frame: Any) -> list[str]:
    return [
        name if isinstance(name, str) else _text(name)
        for name in frame.columns.get_level_values(-1)
    ]


def pandas_column(series: Any) -> pa.Array | pa.ChunkedArray:
    if hasattr(series.dtype, "fill_value"):
        dense = pa.array(np.asarray(series), from_pandas=True)
        return dense.cast(pa.bool_()) if is_flag(dense) else dense
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError, UnicodeError):  # Such as 536365 beside "C536379".
        values = series.astype(object).where(series.notna(), None).tolist()
    if any(isinstance(value, list | tuple | set | frozenset | np.ndarray) for value in values):
        return Baskets.from_lists([] if value is None else value for value in values).to_arrow()
    return string_array(map(_text, values))


def _text(value: object) -> str:
    is_item = value is None or (isinstance(value, Real) and not isinstance(value, bool))
    return item_name(value) if is_item else str(value)
