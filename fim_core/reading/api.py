"""`read_baskets`."""

import os
from collections.abc import Callable, Iterable
from typing import Any

from fim_core.baskets.baskets import Baskets
from fim_core.reading.in_memory import BasketsLike, as_baskets
from fim_core.reading.options import ReadingOptions
from fim_core.reading.reader import Reader
from fim_core.reading.text import FilePath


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
        from fim_core.reading.frames import frame_baskets  # Files need not wait for the import.

        return frame_baskets(paths, ReadingOptions.of(options), report, finds_times=True)
    several: list[Any] = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if all(isinstance(each, str | os.PathLike) for each in several):
        return Reader(several, ReadingOptions.of(options)).whole(report)
    return as_baskets(several, report=report, **options)
