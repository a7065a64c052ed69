"""The store in one SQLite file, for the embedded service."""

import asyncio
import os
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout

from fim_service.runtime.outages import UnavailableError
from fim_service.store.base import FORMAT, RefusedError, Store, Write, check_format

T = TypeVar("T")

_SCHEMA = f"""
PRAGMA page_size = 16384;
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS fence (id INTEGER PRIMARY KEY, token TEXT, number INTEGER);
CREATE TABLE IF NOT EXISTS journal (start INTEGER PRIMARY KEY, entry BLOB);
CREATE TABLE IF NOT EXISTS keys (key TEXT PRIMARY KEY, value BLOB);
CREATE TABLE IF NOT EXISTS lists (id INTEGER PRIMARY KEY, key TEXT, value BLOB);
CREATE INDEX IF NOT EXISTS lists_by_key ON lists (key, id);
INSERT OR IGNORE INTO fence VALUES (0, '', 0);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_WAL_BYTES = 64 << 20


class _Connection:
    """A connection on a thread of its own, opened on first use."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._thread = ThreadPoolExecutor(1, "sqlite")
        self._database: sqlite3.Connection | None = None

    async def run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        try:
            return await asyncio.wrap_future(self._thread.submit(self._run, work))
        except (sqlite3.OperationalError, OSError) as error:
            raise UnavailableError(f"{self._path}: {error}") from error
        except sqlite3.DatabaseError as error:
            raise RefusedError(f"{self._path}: {error}") from error

    def _run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        if self._database is None:
            self._database = sqlite3.connect(self._path, isolation_level="IMMEDIATE")
            self._database.execute("PRAGMA synchronous = FULL")
            self._database.execute("PRAGMA fullfsync = ON")  # macOS leaves the rest in the drive.
            self._database.execute(f"PRAGMA journal_size_limit = {_WAL_BYTES}")
        with self._database:
            return work(self._database)

    async def close(self) -> None:
        if self._database is not None:
            await asyncio.wrap_future(self._thread.submit(self._database.close))
        self._thread.shutdown()


class SqliteStore(Store):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = FileLock(path.with_suffix(".lock"), blocking=False)
        self._pulse = path.with_suffix(".pulse")
        # Two connections, so that a read never waits for a write's sync.
        self._writing = _Connection(path)
        self._reading = _Connection(path)

    async def check(self) -> None:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            _keep_private(self._path)
        except OSError as error:
            raise RefusedError(f"--data-dir: {error}") from error
        [version] = await self._column("PRAGMA user_version")
        if version:
            check_format(str(self._path), version)
        else:
            await self._writing.run(lambda database: database.executescript(_SCHEMA).close())

    async def aclose(self) -> None:
        await self._reading.close()
        await self._writing.close()
        self._lock.release(force=True)

    async def claim(self, token: str) -> None:
        def transaction(database: sqlite3.Connection) -> None:
            claim = "UPDATE fence SET token = :token, number = 0 WHERE token != :token"
            database.execute(claim, {"token": token})
            database.execute(f"PRAGMA user_version = {FORMAT}")

        await self._writing.run(transaction)

    async def fence(self) -> tuple[str, int]:
        return await self._reading.run(_read_fence)

    async def apply(self, token: str, number: int, write: Write) -> bool:
        def transaction(database: sqlite3.Connection) -> bool:
            advance = "UPDATE fence SET number = number + 1 WHERE token = ? AND number = ?"
            if database.execute(advance, (token, number - 1)).rowcount:
                _change(database, write)
            return _read_fence(database) == (token, number)

        return await self._writing.run(transaction)

    async def scrub(self) -> None:
        def rewrite(database: sqlite3.Connection) -> None:
            database.execute("VACUUM")
            [(is_busy, *_)] = database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            if is_busy:
                raise sqlite3.OperationalError("another program is reading it")

        await self._writing.run(rewrite)

    async def get(self, key: str) -> bytes | None:
        values = await self._column("SELECT value FROM keys WHERE key = ?", key)
        return values[0] if values else None

    async def increment(self, key: str) -> int:
        query = (
            "INSERT INTO keys VALUES (?, CAST(1 AS BLOB)) "
            "ON CONFLICT DO UPDATE SET value = CAST(value + 1 AS BLOB) RETURNING value"
        )
        rows = await self._writing.run(lambda database: database.execute(query, (key,)).fetchall())
        return int(rows[0][0])

    async def enqueue(self, key: str, value: bytes) -> None:
        await self._writing.run(lambda database: _change(database, Write(push={key: [value]})))

    async def get_list(self, key: str, start: int, stop: int) -> list[bytes]:
        query = "SELECT value FROM lists WHERE key = ? ORDER BY id LIMIT ? OFFSET ?"
        return await self._column(query, key, stop - start, start)

    async def journal(self, start: int, stop: int) -> list[bytes]:
        query = "SELECT entry FROM journal WHERE start >= ? AND start < ? ORDER BY start"
        return await self._column(query, start, stop)

    async def lease(self, holder: str, seconds: float) -> str | None:
        try:
            self._lock.acquire()
        except Timeout:
            # A file lock dies with its process, so a held one always shows a living holder.
            return str(time.monotonic_ns())
        except OSError as error:
            raise UnavailableError(f"{self._lock.lock_file}: {error}") from error
        return None

    async def release(self, holder: str) -> None:
        self._lock.release(force=True)

    async def pulse(self, seconds: float) -> None:
        # The folder's other process reads the file's time; a row would cost a sync.
        def touch(_: sqlite3.Connection) -> None:
            self._pulse.open("a").close()
            os.utime(self._pulse, (time.time() + seconds,) * 2)

        await self._reading.run(touch)

    async def has_pulse(self) -> bool:
        return await self._reading.run(
            lambda _: self._pulse.exists() and self._pulse.stat().st_mtime > time.time()
        )

    async def _column(self, query: str, *values: object) -> list[Any]:
        return await self._reading.run(
            lambda database: [row[0] for row in database.execute(query, values)]
        )


def _keep_private(path: Path) -> None:
    """Dead letters hold raw messages. SQLite gives the files that it adds this one's mode."""
    with suppress(FileExistsError):
        path.touch(0o600, exist_ok=False)
    for file in (path, Path(f"{path}-wal"), Path(f"{path}-shm")):
        with suppress(FileNotFoundError, PermissionError):
            if file.stat().st_mode & 0o007:  # Access for a group alone is someone's choice.
                file.chmod(0o600)


def _read_fence(database: sqlite3.Connection) -> tuple[str, int]:
    [(token, number)] = database.execute("SELECT token, number FROM fence")
    return token, number


def _change(database: sqlite3.Connection, write: Write) -> None:
    if write.clear_journal:
        database.execute("DELETE FROM journal")
    database.executemany("INSERT INTO journal VALUES (?, ?)", write.append.items())
    if write.trim_below is not None:
        database.execute("DELETE FROM journal WHERE start < ?", (write.trim_below,))
    for key in write.delete:
        database.execute("DELETE FROM keys WHERE key = ?", (key,))
        database.execute("DELETE FROM lists WHERE key = ?", (key,))
    database.executemany("REPLACE INTO keys VALUES (?, ?)", write.put.items())
    for key, values in write.push.items():
        rows = ((key, value) for value in values)
        database.executemany("INSERT INTO lists (key, value) VALUES (?, ?)", rows)
    for key, length in write.keep_last.items():
        database.execute(
            "DELETE FROM lists WHERE key = :key AND id <= "
            "(SELECT id FROM lists WHERE key = :key ORDER BY id DESC LIMIT 1 OFFSET :length)",
            {"key": key, "length": length},
        )
    for key in write.drop_first:
        database.execute(
            "DELETE FROM lists WHERE id = (SELECT min(id) FROM lists WHERE key = ?)", (key,)
        )
