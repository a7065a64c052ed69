"""Tables to baskets. Data frames become Arrow tables first."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from fim_core.baskets.baskets import Baskets
from fim_core.reading.base import Context, File, TableFile
from fim_core.reading.frame_columns import pandas_column, pandas_names
from fim_core.reading.options import ReadingOptions
from fim_core.reading.parts import Part
from fim_core.reading.reader import Reader
from fim_core.reading.roles import could_use
from fim_core.reading.rows import from_ticks


def frame_baskets(
    frame: Any,
    options: ReadingOptions,
    report: Callable[[str], object] | None = None,
    finds_times: bool = False,
) -> Baskets:
    """Return the baskets in a pandas, Polars or Arrow table, a Series of lists, or `Baskets`.

    They come in the order of their first rows, or of their times if `time_column` is given or
    `finds_times`.
    """
    source = frame if isinstance(frame, Baskets) else _converted(frame, options)
    if isinstance(source, pa.Table) and not len(source):
        return Baskets.concat([])
    if isinstance(source, Baskets) and not options.given():
        return source

    return _FrameReader(source, options, finds_times or options.time_column is not None).whole(
        report
    )


class _FrameReader(Reader):
    def __init__(
        self, source: Baskets | pa.Table, options: ReadingOptions, with_times: bool
    ) -> None:
        super().__init__([], options)
        self._source, self._with_times = source, with_times

    def _files(self, hashed: bool) -> Iterator[File]:
        if isinstance(self._source, Baskets):
            yield _Listed(self._source, self._context)
        else:
            yield _Frame(self._source, self._context, self._with_times)


class _Frame(TableFile):
    def __init__(self, table: pa.Table, context: Context, with_times: bool) -> None:
        super().__init__("the table", context)
        self._table = table
        self._find_shape(table, with_times)

    def parts(self) -> Iterator[Part]:
        rows = self._next_rows(self._table)
        yield self._accept(rows, lambda row: f"row {row + 1:,}")


class _Listed(File):
    def __init__(self, baskets: Baskets, context: Context) -> None:
        super().__init__("the baskets", context)
        self.refuse(
            "_column _path where separator pivot fill_down row_numbers skip_lines",
            None,
            "lists of items",
        )
        self._baskets = baskets

    def parts(self) -> Iterator[Part]:
        yield Part(self._baskets, np.arange(len(self._baskets)))


def _converted(frame: Any, options: ReadingOptions) -> Baskets | pa.Table:
    if hasattr(frame, "iloc"):
        if frame.ndim == 1:
            return Baskets.from_arrow(pandas_column(frame)) if len(frame) else Baskets.concat([])
        if len(frame.columns) and not options.basket_column and (sparse := _sparse_baskets(frame)):
            return sparse
        table = _pandas_table(frame, options)
    else:
        table = frame.to_arrow() if hasattr(frame, "to_arrow") else pa.table(frame)
        if not isinstance(table, pa.Table):
            return Baskets.from_arrow(table)
    return table


def _pandas_table(frame: Any, options: ReadingOptions) -> pa.Table:
    names = pandas_names(frame)
    cells = [pandas_column(column) for _, column in frame.items()]
    for level, name in enumerate(frame.index.names):
        if name is not None and str(name) not in names and could_use(str(name), options):
            names.append(str(name))
            cells.append(pandas_column(frame.index.get_level_values(level).to_series()))
    return pa.Table.from_arrays(cells, names)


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
    return from_ticks(pandas_names(frame), ticked, len(frame))
