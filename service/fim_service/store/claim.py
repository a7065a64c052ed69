"""One worker's hold on the store, from claiming it until it is fenced or stops."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Self, TypeVar

from fim_service.runtime.outages import Outages
from fim_service.runtime.tasks import mark_as_seen
from fim_service.store.base import FencedError, RefusedError, Store, Write
from fim_service.store.records import STEP_BASKETS, Entry

T = TypeVar("T")

WRITES = "store writes"


class Claim:
    """Reads and writes that wait out an outage. Writes are numbered, so a retry is harmless."""

    def __init__(self, store: Store, outages: Outages) -> None:
        self.store = store
        self.outages = outages
        # Random, since a store that went back in time would hand out a counter's value twice.
        self._token = secrets.token_hex(16)
        self._writes_made = 0
        self._turn = asyncio.Lock()
        self._writing: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        await self.outages.wait_out(WRITES, lambda: self.store.claim(self._token))
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._writing:
            task.cancel()
        await asyncio.gather(*self._writing, return_exceptions=True)

    async def write(self, write: Write) -> None:
        """Return once `write` is made, exactly once. Raise FencedError if it never can be."""
        # A cancelled caller must not leave it unknown whether a write's number was used.
        task = asyncio.create_task(self._write(write))
        self._writing.add(task)
        task.add_done_callback(self._writing.discard)
        task.add_done_callback(mark_as_seen)
        await asyncio.shield(task)

    async def _write(self, write: Write) -> None:
        async with self._turn:
            number = self._writes_made + 1
            if not await self.outages.wait_out(
                WRITES, lambda: self.store.apply(self._token, number, write)
            ):
                raise FencedError
            self._writes_made = number

    async def read(self, reading: Callable[[Store], Awaitable[T]]) -> T:
        return await self.outages.wait_out("store reads", lambda: reading(self.store))

    async def verify(self) -> None:
        """Raise FencedError if the store has another owner, or has gone back in time."""
        writes_made = self._writes_made
        token, number = await self.read(lambda store: store.fence())
        if token != self._token or number < writes_made:
            raise FencedError

    async def entries(self, start: int, stop: int) -> list[Entry]:
        """Return the journal's entries that start from `start` up to `stop`: at least one."""
        found = await self.read(lambda store: store.journal(start, stop))
        # Entries read after a takeover may be another owner's.
        await self.verify()
        entries = [Entry.from_bytes(data) for data in found]
        if not entries or entries[0].start != start:
            raise RefusedError(f"The journal in the store lacks the baskets from number {start} on")
        return entries

    async def read_journal(self, start: int, stop: int) -> AsyncIterator[list[Entry]]:
        """Yield all of those entries, some at a time."""
        while start < stop:
            entries = await self.entries(start, min(start + STEP_BASKETS, stop))
            yield entries
            start = entries[-1].end
