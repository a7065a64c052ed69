"""What each format of tables gives the later stages."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from fim_core.baskets.arrow import as_arrow
from fim_core.errors import Answer, InputError
from fim_core.io.cells import Columns
from fim_core.io.remarks import Remark
from fim_core.native.arrays import Bools


class Request(NamedTuple):
    """What to parse."""

    columns: list[str]
    has_keys: bool = True
    """Without keys, it takes all cells to tell a blank row from an empty basket."""
    is_ragged: bool = False
    """Whether a row may have too few cells."""


class Chunk(NamedTuple):
    columns: Columns
    place: Callable[[int], str]
    """Says where one of its rows is, as in "line 7"."""
    bad: Sequence[tuple[str, str]] = ()
    """The place and the fault of each row that could not be parsed."""
    tally: Mapping[Remark, int] = {}

    def without(self, rows: Bools, remark: Remark) -> "Chunk":
        """Take out rows that hold no data, and count them."""
        if not rows.any():
            return self
        kept = np.flatnonzero(~rows)
        columns = {name: cells.take(as_arrow(kept)) for name, cells in self.columns.items()}
        tally = Counter(self.tally) + Counter({remark: len(rows) - len(kept)})
        return Chunk(columns, lambda row: self.place(int(kept[row])), self.bad, tally)


Job: TypeAlias = Callable[[], Chunk]


class Table(NamedTuple):
    name: str
    sample: pa.Table
    """Its first rows."""
    jobs: Callable[[Request], Iterator[Job]]
    """Is called once. Each job parses a chunk, on any thread."""
    separator: str | None = None
    heading_lines: int = 0
    other_readings: Sequence[Answer] = ()
    """How else to read text that only may be a table."""
    labels: Mapping[str, str] = {}
    segments: Sequence[str] = ()
    """A rotated file's own, like `values`. The sample lacks them."""
    values: str | None = None
    lacks: Mapping[str, list[str]] = {}


def row_place(rows_before: int) -> Callable[[int], str]:
    return lambda row: f"row {rows_before + row + 1:,}"


@contextmanager
def naming(file: object, *faults: type[Exception]) -> Iterator[None]:
    """Say in an InputError which file it is about, and make one of each of the `faults`."""
    try:
        yield
    except InputError as error:
        raise error.within(f"cannot read {file}") from None
    except faults as error:
        reason = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise InputError(f"cannot read {file}: {reason}") from error
