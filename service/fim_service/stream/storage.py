"""Where a stream is kept: its store and its history."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple, TypeVar

from fim_service.config.settings import StreamSettings
from fim_service.history.place import history_of
from fim_service.runtime.outages import UnavailableError
from fim_service.store.base import DamagedError, Store
from fim_service.store.history import Audit, FileIndex, Snapshots
from fim_service.store.records import Record
from fim_service.store.redis import RedisStore
from fim_service.store.sqlite import SqliteStore

R = TypeVar("R", bound=Record)


class HistoryRecords(NamedTuple):
    """What the store says of the history."""

    file_index: FileIndex = FileIndex()
    snapshots: Snapshots = Snapshots()
    audit: Audit | None = None
    damaged: tuple[str, ...] = ()
    """Why some of them could not be read."""


class Storage:
    def __init__(self, settings: StreamSettings) -> None:
        self.store: Store = (
            RedisStore(settings.redis, settings.stream)
            if settings.redis
            else SqliteStore(settings.data_dir / f"{settings.stream}.sqlite")
        )
        self.history = history_of(settings)
        self.records = HistoryRecords()
        self._journal_limit = settings.journal_limit
        self._readers = asyncio.Semaphore(4)

    @property
    def journal_limit(self) -> int:
        return min(self._journal_limit, self.store.journal_room or self._journal_limit)

    @asynccontextmanager
    async def reading(self, seconds: float = 10) -> AsyncIterator[Store]:
        """Read the store for a request. Few may at once, so they cannot take all connections."""
        try:
            async with asyncio.timeout(seconds), self._readers:
                yield self.store
        except TimeoutError:
            raise UnavailableError("The store did not answer in time") from None

    async def refresh_records(self) -> None:
        """Read `records` again. While the store is away, the last ones stand."""
        damaged = []

        async def load(kind: type[R]) -> R | None:
            try:
                return await kind.load(self.store)
            except DamagedError as error:
                damaged.append(str(error))
                return None

        with suppress(UnavailableError):
            async with self.reading(seconds=1):
                self.records = HistoryRecords(
                    await load(FileIndex) or FileIndex(),
                    await load(Snapshots) or Snapshots(),
                    await load(Audit),
                    tuple(damaged),
                )
