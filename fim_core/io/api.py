"""`read_baskets`, and baskets that a program already holds, in any form."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from fim_core.baskets.baskets import Baskets
from fim_core.errors import InputError
from fim_core.io.formats.files import OpenFile
from fim_core.io.formats.frames import open_frame
from fim_core.io.formats.text import FilePath
from fim_core.io.options import ReadingOptions
from fim_core.io.reader import Reader
from fim_core.parsing.spelling import Item

BasketsLike: TypeAlias = Baskets | Iterable[Iterable[Item | None]]


def read_baskets(
    paths: FilePath | Iterable[FilePath] | BasketsLike,
    *,
    report: Callable[[str], object] | None = None,
    **options: Any,
) -> Baskets:
    """Read files, folders or a data frame of any shape, in time order if they have times.

    "-" is standard input. The options are those of `ReadingOptions`, such as `basket_column`,
    `items_path` or `where`. `report`, such as `print`, gets lines that say how each file was read
    and what was left out.
    """
    if isinstance(paths, Baskets) or hasattr(paths, "columns"):
        return _from_memory(paths, ReadingOptions.of(options), report, with_times=True)
    several: list[Any] = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if all(isinstance(each, str | os.PathLike) for each in several):
        return Reader(several, ReadingOptions.of(options)).whole(report)
    return as_baskets(several, report=report, **options)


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
    options = ReadingOptions.of(reading_options)
    return _from_memory(source, options, report, with_times=options.time_column is not None)


def _from_memory(
    source: Any, options: ReadingOptions, report: Callable[[str], object] | None, with_times: bool
) -> Baskets:
    content = source if isinstance(source, Baskets) else open_frame(source, options)
    if isinstance(content, Baskets) and not (options.given() and len(content)):
        return content
    name = "the baskets" if isinstance(content, Baskets) else content.name
    return Reader(OpenFile(name, content), options).whole(report, with_times)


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
