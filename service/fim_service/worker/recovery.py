"""What a new owner starts from: the counter, the recent ids and the open groups."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from fim_core.errors import InputError
from fim_core.window.counter import DecayingCounter
from fim_core.window.position import WindowPosition
from fim_service.config.settings import StreamSettings
from fim_service.history.chunks import TO_COUNT, find_horizon, read_range
from fim_service.history.folder import Folder
from fim_service.ingest.deduplicator import Deduplicator
from fim_service.store.checkpoint import Checkpoint, load_part
from fim_service.store.claim import Claim
from fim_service.store.groups import GroupChanges, load_groups
from fim_service.worker.attaching import Attached
from fim_service.worker.id_recovery import recover_deduplicator

log = logging.getLogger(__name__)


class Recovered(NamedTuple):
    checkpoint: Checkpoint | None
    deduplicator: Deduplicator
    stored_id_blocks: int
    counter: DecayingCounter
    """The journal holds every basket that it has not counted."""
    groups: GroupChanges


async def recover(
    settings: StreamSettings,
    claim: Claim,
    folder: Folder,
    found: Attached,
    thread: Executor,
    tell: Callable[[str], None],
    deduplicator: Deduplicator | None,
) -> Recovered:
    """Load the checkpoint, or rebuild what it held and `tell` how far that has got.

    A revision may have left a `deduplicator`.
    """
    head, index = found.head, found.file_index
    checkpoint, stored_id_blocks = await load_checkpoint(claim), 0
    if deduplicator is None:
        deduplicator, stored_id_blocks = await recover_deduplicator(
            claim, folder, checkpoint, head, index
        )

    counter = None
    if checkpoint and checkpoint.settings != settings.counted_with:
        log.info("A counter setting has changed; rebuilding")
    elif checkpoint and checkpoint.counter_end >= index.journal_start:
        counter = await _load_counter(claim, checkpoint)
    if counter is None:
        counter = DecayingCounter(**settings.counter_options)
        steps = _rebuild(counter, folder, found, settings.ignore)
        while await asyncio.wrap_future(thread.submit(next, steps, False)):
            total = head.end - head.retracted
            tell(f"rebuilding the counter: basket {counter.baskets:,} of {total:,}")
        if checkpoint:  # It still says which slot is in use, but covers none of this counter.
            checkpoint = replace(checkpoint, counter_end=0)
    return Recovered(
        checkpoint, deduplicator, stored_id_blocks, counter, await claim.read(load_groups)
    )


async def load_checkpoint(claim: Claim) -> Checkpoint | None:
    try:
        return await claim.read(Checkpoint.load)
    except InputError:
        log.warning("The checkpoint is damaged; rebuilding")
        return None


def _rebuild(
    counter: DecayingCounter, folder: Folder, found: Attached, ignore: tuple[str, ...]
) -> Iterator[bool]:
    """Count the rotated files within the horizon. What lies beyond goes into the bounds."""
    index = found.file_index
    position = WindowPosition.of(counter.window)._replace(end=index.counted, clock=found.head.clock)
    horizon = find_horizon(position, index)
    counter.skip(horizon.skipped, None if position.decay else horizon.clock)
    for baskets in read_range(folder, index, horizon.skipped, index.counted, TO_COUNT):
        counter.update(baskets.without(ignore))
        yield True


async def _load_counter(claim: Claim, checkpoint: Checkpoint) -> DecayingCounter | None:
    try:
        return await load_part(
            claim, checkpoint, "counter", partial(DecayingCounter.from_chunks, migrate=False)
        )
    except InputError as error:
        # A new owner's checkpoint may have replaced the chunks, and that is no damage.
        await claim.verify()
        log.warning("The checkpoint cannot be used (%s); rebuilding", error)
        return None
