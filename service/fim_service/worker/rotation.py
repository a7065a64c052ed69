"""Seals the journal into rotated files, trims it behind them, and lets old files expire."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import pyarrow as pa
from msgspec.structs import replace

from fim_core.baskets.provenance import ImportRecord, sum_imports
from fim_core.window.position import WindowPosition
from fim_service.config.settings import StreamSettings
from fim_service.history.attach import (
    check_current,
    groups_name,
    pack_groups,
    read_start,
    remove_strays,
    write_start,
)
from fim_service.history.chunks import find_horizon
from fim_service.history.rotated import ROW_GROUP_BASKETS, RotatedFileBuilder, Seal
from fim_service.ingest.journal import Journal
from fim_service.runtime.outages import UnavailableError
from fim_service.store.base import Write
from fim_service.store.chunk import Chunk
from fim_service.store.claim import Claim
from fim_service.store.history import SNAPSHOT_REQUESTS, FileIndex
from fim_service.store.records import Entry, Start
from fim_service.stream.live_view import LiveView
from fim_service.stream.storage import Storage
from fim_service.worker.checkpointing import Checkpointing
from fim_service.worker.snapshotting import Snapshotting

log = logging.getLogger(__name__)
T = TypeVar("T")

_TICK_SECONDS = 0.2
_CHECK_SECONDS = 5


class Rotation:
    def __init__(
        self,
        settings: StreamSettings,
        storage: Storage,
        live: LiveView,
        claim: Claim,
        journal: Journal,
        index: FileIndex,
        checkpoints: Checkpointing,
        snapshotting: Snapshotting,
    ) -> None:
        self.index = index
        self.has_rotated = asyncio.Event()
        self._settings = settings
        self._storage = storage
        self._history = storage.history
        self._live = live
        self._claim = claim
        self._journal = journal
        self._checkpoints = checkpoints
        self._snapshotting = snapshotting
        self._turn = asyncio.Lock()
        self._checked_at = time.monotonic()
        self._kept_start: Start | None = None
        # The number of the oldest basket that is not yet rotated, and when it was appended.
        self._oldest: tuple[int, float] | None = None

    @property
    def journal_bytes(self) -> int:
        return self._journal.head.bytes_appended - self.index.trimmed_bytes

    @property
    def is_full(self) -> bool:
        return self.journal_bytes > self._storage.journal_limit

    async def run(self) -> None:
        jobs = self._snapshotting
        async with self._turn:
            await self._record(self.index)
        if self._journal.head.start:
            with suppress(UnavailableError):  # Then it is written anew.
                self._kept_start = await asyncio.to_thread(read_start, self._history)
        if self.index.end > jobs.stored.mined_end:
            request = await self._last_request()
            is_all_sealed = self._journal.head.end == self.index.end
            jobs.trigger(self.index, request if is_all_sealed else jobs.request)
            if self.index.files[-1].revision:
                self.has_rotated.set()
        while True:
            async with self._turn:
                is_idle = await self._take_turn()
            await asyncio.sleep(_TICK_SECONDS if is_idle else 0)

    async def halt(self) -> None:
        """Wait for a file that is being written, and begin no other: it could outlive a scrub."""
        await self._turn.acquire()
        await self._in_history(lambda: None)  # While it is away, ingest had better go on.

    async def _write(self, name: str, data: pa.Buffer) -> None:
        # A volume can go and come back between two checks, with the write in between.
        is_written = False
        while not is_written:
            await self._in_history(self._history.write, name, data)
            is_written = await self._in_history(self._history.has, name)

    async def _take_turn(self) -> bool:
        """Return whether there was nothing to do."""
        jobs = self._snapshotting
        await self._keep_start()
        await self._trim()
        await self._expire()
        request = await self._last_request()
        is_requested = request != jobs.request and self._journal.head.end > 0
        custom = await jobs.next_custom() if self._journal.head.end else None
        is_needed = is_requested or (custom is not None and custom.end > self.index.end)
        if pending := self._journal.head.pending:  # A revision seals the journal too.
            is_old = time.time() - pending.since >= self._settings.rotate_every
            if is_requested or custom or is_old or await self._is_due():
                self._journal.revision_due.set()
            return True
        if self._journal.head.end > self.index.end and (is_needed or await self._is_due()):
            with self._journal.timings.step("rotation"):
                if not await self._rotate():
                    return False
            jobs.trigger(self.index, request)
            self.has_rotated.set()
        elif is_requested:
            jobs.trigger(self.index, request)
        elif not custom:
            await self._watch_history()
            return True
        if custom and self.index.files:
            jobs.trigger_custom(self.index, custom)
        return False

    async def _last_request(self) -> int:
        return int(await self._claim.read(lambda store: store.get(SNAPSHOT_REQUESTS)) or 0)

    async def _is_due(self) -> bool:
        # At half the limit, so that ingest goes on while the file is written.
        if self.journal_bytes > self._storage.journal_limit // 2:
            return True
        if not (unsealed := self._journal.head.end - self.index.end):
            return False
        if self._oldest is None or self._oldest[0] != self.index.end:
            [entry] = await self._claim.entries(self.index.end, self.index.end + 1)
            self._oldest = entry.start, entry.appended_at
        is_old = time.time() - self._oldest[1] >= self._settings.rotate_every
        return is_old or unsealed >= self._settings.rotate_baskets

    async def _rotate(self) -> bool:
        """Return False if amendments have come: a file's offsets must not be past any that wait."""
        async with self._journal.settled:
            head = self._journal.head
            published = self._journal.deduplicator.files.ranges()
            groups = self._journal.grouping.open.whole().to_bytes()
        if head.pending:
            return False

        seal, builder = Seal.new(self.index.end, head, published), RotatedFileBuilder(head.segments)
        imports: dict[str, ImportRecord] = {}
        while (start := seal.file.start + builder.baskets) < head.end:
            entries = await self._claim.entries(start, min(start + ROW_GROUP_BASKETS, head.end))
            imports = sum_imports([imports, *(entry.imports for entry in entries)])
            await asyncio.to_thread(_add, builder, entries)
        file, data = await asyncio.to_thread(builder.finish, seal, imports)

        if head.open_groups:
            await self._write(groups_name(file.name), await asyncio.to_thread(pack_groups, groups))
        await self._write(file.name, data)
        await self._record(replace(self.index, files=[*self.index.files, file]))
        log.info("Rotated %s baskets into %s", f"{file.baskets:,}", file.name)
        return True

    async def _keep_start(self) -> None:
        if (head := self._journal.head).start != self._kept_start:
            await self._in_history(write_start, self._history, head)
            self._kept_start = head.start

    async def _trim(self) -> None:
        index = self.index
        if index.journal_start < index.end:
            await self._checkpoints.cover(index.end)
            trimmed = index.files[-1].journal_bytes
            index = replace(index, journal_start=index.end, trimmed_bytes=trimmed)
            await self._claim.write(Write(trim_below=index.end, put=index.keyed()))
            self.index = index

    async def _expire(self) -> None:
        """Delete the files past retention that no window, snapshot or restore still needs."""
        files, expiry = self.index.files, self._settings.expiry()
        if len(files) < 2 or files[0].sealed_at >= expiry or self._journal.head.pending:
            return
        horizon = find_horizon(WindowPosition.of(self._live.view.window), self.index)
        needed_from = min(horizon.start, self._snapshotting.needed_from, files[-1].start)
        kept = next(
            at for at, f in enumerate(files) if f.end > needed_from or f.sealed_at >= expiry
        )
        if kept:
            await self._record(self.index.without_oldest(kept))

    async def _record(self, index: FileIndex) -> None:
        # Listed before the fenced write, so that none of them can be a later owner's.
        names = await self._in_history(self._history.names)
        await self._claim.write(Write(put=index.keyed()))
        self.index = index
        await self._in_history(remove_strays, self._history, names, index)

    async def _watch_history(self) -> None:
        if time.monotonic() - self._checked_at > _CHECK_SECONDS:
            await self._in_history(lambda: None)

    async def _in_history(self, work: Callable[..., T], *arguments: Any) -> T:
        """Do `work` between two checks: an unmounted volume looks like a folder."""

        def attempt() -> T:
            check_current(self._history, self._journal.head, self.index)
            result = work(*arguments)
            check_current(self._history, self._journal.head, self.index)
            return result

        result = await self._claim.outages.wait_out("history", lambda: asyncio.to_thread(attempt))
        self._checked_at = time.monotonic()
        return result


def _add(builder: RotatedFileBuilder, entries: list[Entry]) -> None:
    builder.add(Chunk.concat([entry.unpack() for entry in entries]))
