"""Release 0.2.0 left baskets that were taken back in the rotated files, and listed them beside."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import PurePath

import pyarrow as pa
from msgspec.structs import replace

from fim_core.io.formats.parquet import numbers_in
from fim_service.store.amendments import Amendment
from fim_service.store.history import FileIndex


def as_amendments(
    lists: Mapping[str, pa.Table], index: FileIndex, expired_names: Iterable[str]
) -> tuple[list[Amendment], FileIndex]:
    """Return the amendments that remove them, and the index of the files as they still are."""
    amendments = []
    for name, table in lists.items():
        numbers = [n for file in index.files for n in numbers_in([table], file.name).tolist()]
        amendments.append(Amendment(retracted=numbers, hidden_since=_written_by(name)))
    expired = sum(len(numbers_in(lists.values(), name)) for name in expired_names)
    files = [replace(file, retracted=0) for file in index.files]
    return amendments, replace(index, files=files, retracted=expired)


def _written_by(name: str) -> float | None:
    """A list's name begins with the second in which it was written."""
    with suppress(ValueError):
        second = datetime.strptime(PurePath(name).name[:16], "%Y%m%dT%H%M%S%z")
        return second.timestamp() + 1
    return None
