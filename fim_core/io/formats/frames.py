"""Data frames of pandas, Polars and Arrow."""

from collections.abc import Container, Iterator
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from fim_core.baskets.arrow import string_array
from fim_core.baskets.baskets import Baskets
from fim_core.errors import InputError
from fim_core.io.aliases import ITEM, named
from fim_core.io.cells import columns_of
from fim_core.io.infer.one_hot import is_flag
from fim_core.io.merging import from_ticks
from fim_core.io.options import ReadingOptions
from fim_core.io.table import Chunk, Job, Request, Table, row_place
from fim_core.parsing.spelling import item_name


def open_frame(frame: Any, options: ReadingOptions) -> Table | Baskets:
    """A Series of lists and a sparse one-hot frame give their baskets at once."""
    if not hasattr(frame, "iloc"):
        table = frame.to_arrow() if hasattr(frame, "to_arrow") else pa.table(frame)
        if not isinstance(table, pa.Table):
            return Baskets.from_arrow(table)
    elif frame.ndim == 1:
        return Baskets.from_arrow(_pandas_column(frame)) if len(frame) else Baskets.concat([])
    elif len(frame.columns) and not options.basket_column and (sparse := _sparse_baskets(frame)):
        return sparse
    else:
        levels = [str(name) for name in frame.index.names if name is not None]
        given = [name for name in levels if name in options.columns]
        table = _pandas_table(frame, {*given, *named(levels, "order", *ITEM)})
    return as_table(table) if len(table) else Baskets.concat([])


def whole_frame(frame: Any) -> Table:
    """Return all its columns, and any index that has a name."""
    if hasattr(frame, "iloc"):
        levels = {str(name) for name in frame.index.names if name is not None}
        return as_table(_pandas_table(frame.to_frame() if frame.ndim == 1 else frame, levels))
    if not hasattr(frame, "__arrow_c_stream__"):
        raise InputError(f"expected a path or a data frame, not {type(frame).__name__}")
    return as_table(pa.table(frame))


def as_table(table: pa.Table) -> Table:
    table = table.combine_chunks()

    def jobs(request: Request) -> Iterator[Job]:
        columns = columns_of(table)
        yield partial(Chunk, {name: columns[name] for name in request.columns}, row_place(0))

    return Table("the table", table, jobs)


def _pandas_table(frame: Any, levels: Container[str]) -> pa.Table:
    names, cells = _pandas_names(frame), [_pandas_column(column) for _, column in frame.items()]
    for level, name in enumerate(map(str, frame.index.names)):
        if name in levels and name not in names:
            names.append(name)
            cells.append(_pandas_column(frame.index.get_level_values(level).to_series()))
    return pa.Table.from_arrays(cells, names)


def _pandas_names(frame: Any) -> list[str]:
    return [
        name if isinstance(name, str) else _text(name)
        for name in frame.columns.get_level_values(-1)
    ]


def _pandas_column(series: Any) -> pa.Array | pa.ChunkedArray:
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


def _sparse_baskets(frame: Any) -> Baskets | None:
    """Read a one-hot frame whose columns are all sparse, without filling them in."""
    fills = [getattr(dtype, "fill_value", 1) for dtype in frame.dtypes]
    if any(fill == fill and fill for fill in fills) or not frame.index.is_unique:
        return None
    ticked = []
    for _, column in frame.items():
        values = column.array.sp_values
        if values.dtype.kind not in "biuf" or ((values > 0) != (values == 1)).any():
            return None
        ticked.append(column.array.sp_index.indices[values == 1])
    return from_ticks(_pandas_names(frame), ticked, len(frame))
