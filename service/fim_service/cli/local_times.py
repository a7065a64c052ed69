"""Which files have times without a zone. Through Kafka, only the stream knows its own."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fim_core.io.formats.files import is_pipe, list_files
from fim_core.io.options import ReadingOptions
from fim_core.io.reader import Reader
from fim_core.native.arrays import Int64s

_HOUR = 3_600_000
_AN_HOUR_BEHIND = "Etc/GMT+1"


def have_local_times(paths: Sequence[str], options: ReadingOptions) -> list[bool]:
    """Tell for each file whether its first times move with the zone that they are read in."""
    files = list_files(paths)
    if any(map(is_pipe, files)):  # It can be read only once.
        return []
    in_utc = _spans(paths, options)
    if not in_utc and options.day_first is None:  # Only a later row tells day from month.
        options = replace(options, day_first=True)
        in_utc = _spans(paths, options)
    if not in_utc:
        return []
    behind = _spans(paths, replace(options, timezone=_AN_HOUR_BEHIND))
    return [
        file in in_utc and file in behind and _HOUR in behind[file] - in_utc[file]
        for file in range(max(in_utc) + 1)
    ]


def _spans(paths: Sequence[str], options: ReadingOptions) -> dict[int, Int64s]:
    """Return the earliest and the latest time in each file's first rows."""
    parts = [it for it in Reader(paths, options, sample=True).in_order() if it[0].times is not None]
    if not parts:
        return {}
    times = np.concatenate([baskets.times for baskets, _ in parts])
    files = np.concatenate([files for _, files in parts])
    return {file: times[files == file][[0, -1]] for file in np.unique(files).tolist()}
