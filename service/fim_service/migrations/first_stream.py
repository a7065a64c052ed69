"""Which stream a data directory's `history` belongs to. 0.1.0 did not write its name down."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from fim_service.store.records import Head


def streams_with_store_id(data_dir: Path, store_id: str) -> list[str]:
    return [path.stem for path in data_dir.glob("*.sqlite") if _store_id(path) == store_id]


def _store_id(path: Path) -> str | None:
    """The store may be another stream's, so it is opened only to read."""
    uri = f"{path.absolute().as_uri()}?mode=ro"
    with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as database:
        if row := database.execute("SELECT value FROM keys WHERE key = ?", (Head.key,)).fetchone():
            return Head.from_bytes(bytes(row[0])).store_id
    return None
