"""Decides when to take a checkpoint, and holds the counter still only while it is copied."""

import asyncio
import time
from concurrent.futures import Executor
from typing import Any

from fim_core.window.counter import DecayingCounter
from fim_service.ingest.journal import Journal
from fim_service.runtime.tasks import Watermark
from fim_service.store.checkpoint import Checkpoint, save_checkpoint
from fim_service.store.claim import Claim

# A restart replays no more than this, unless the counter is so large that saving it costs more.
_REPLAY_SECONDS = 1.0
_COST_RATIO = 12
# An outage is no measure of what a checkpoint costs.
_HIGHEST_COST_SECONDS = 5


class Checkpointing:
    def __init__(
        self,
        claim: Claim,
        journal: Journal,
        stored: Checkpoint | None,
        stored_id_blocks: int,
        settings: dict[str, Any],
        thread: Executor,
    ) -> None:
        self._saved = Watermark(stored.counter_end if stored else 0)
        """The baskets that the stored checkpoint covers."""
        self._wanted = 0
        self.replay_seconds = 0.0
        """What counting has cost since the last checkpoint."""
        self._claim = claim
        self._journal = journal
        self._stored, self._stored_id_blocks = stored, stored_id_blocks
        self._settings = settings
        self._thread = thread
        self._due_seconds = _REPLAY_SECONDS
        self._saving: asyncio.Task[None] | None = None

    async def cover(self, end: int) -> None:
        """Ask for a checkpoint of at least `end` baskets, and return once one is stored."""
        self._wanted = max(self._wanted, end)
        await self._saved.reach(end)

    async def take_if_due(self, counter: DecayingCounter, tasks: asyncio.TaskGroup) -> None:
        """Return once `counter` may change again. The rest of the saving goes on in `tasks`."""
        is_wanted = self._saved.value < self._wanted <= self._end_of(counter)
        is_free = self._saving is None or self._saving.done()
        if is_free and (is_wanted or self.replay_seconds >= self._due_seconds):
            started, copied = time.monotonic(), asyncio.Event()
            self._saving = tasks.create_task(self._save(counter, copied))
            await copied.wait()
            cost = min(time.monotonic() - started, _HIGHEST_COST_SECONDS)
            self.replay_seconds, self._due_seconds = 0, max(_REPLAY_SECONDS, _COST_RATIO * cost)

    async def take_last(self, counter: DecayingCounter) -> None:
        """Leave the next owner nothing to replay. No other saving may be under way."""
        if self._saved.value < self._end_of(counter):
            await self._save(counter, asyncio.Event())

    def _end_of(self, counter: DecayingCounter) -> int:
        return counter.baskets + self._journal.head.retracted

    async def _save(self, counter: DecayingCounter, copied: asyncio.Event) -> None:
        async with self._journal.settled:
            deduplicator = self._journal.deduplicator
            seen_end, seen = self._journal.head.end, deduplicator.saved()
            ids = deduplicator.ids
            blocks = ids.full_blocks
            new = [(block, ids.block(block)) for block in blocks if block >= self._stored_id_blocks]
        slot = Checkpoint.slot_beside(self._stored)
        checkpoint = Checkpoint(slot, self._settings, self._end_of(counter), seen_end)
        parts = {"counter": counter.chunks(), "seen": seen.chunks()}
        with self._journal.timings.step("checkpoint"):
            await save_checkpoint(self._claim, checkpoint, parts, self._thread, copied, new)
        self._stored, self._stored_id_blocks = checkpoint, blocks.stop
        self._saved.advance(checkpoint.counter_end)
