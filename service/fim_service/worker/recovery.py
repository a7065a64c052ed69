"""What a new owner starts from: the store's head, the history, the counter and the recent ids.

A restore is the first part of the same, on an empty store.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import aclosing
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from fim_core.errors import InputError
from fim_core.window.counter import DecayingCounter
from fim_core.window.position import WindowPosition
from fim_service.config.settings import Settings, StreamSettings
from fim_service.history.attach import (
    adopt_files,
    check_current,
    read_groups,
    read_marker,
    read_start,
    write_marker,
)
from fim_service.history.chunks import TO_COUNT, find_horizon, read_range
from fim_service.history.folder import Folder
from fim_service.history.retractions import apply_retractions
from fim_service.history.rotated import range_of, read_seal
from fim_service.history.snapshots import find_snapshots
from fim_service.ingest.deduplicator import Deduplicator
from fim_service.runtime.outages import Outages
from fim_service.store.base import Write
from fim_service.store.checkpoint import Checkpoint, load_part
from fim_service.store.claim import Claim
from fim_service.store.groups import OPEN_GROUPS, GroupChanges, load_groups
from fim_service.store.history import FileIndex, Snapshots
from fim_service.store.records import STEP_BASKETS, Head, baskets_of
from fim_service.stream.storage import Storage
from fim_service.worker.id_recovery import recover_deduplicator

log = logging.getLogger(__name__)


class Attached(NamedTuple):
    head: Head
    file_index: FileIndex
    snapshots: Snapshots


class Recovered(NamedTuple):
    checkpoint: Checkpoint | None
    deduplicator: Deduplicator
    stored_id_blocks: int
    counter: DecayingCounter
    """The journal holds every basket that it has not counted."""
    groups: GroupChanges


async def attach(claim: Claim, folder: Folder, found: Head, expiry: float) -> Attached:
    """Bring the store and the history into agreement, and mark the start of a term."""
    index = await claim.read(FileIndex.load) or FileIndex()
    head, index = await asyncio.to_thread(adopt_files, folder, found, index, expiry)
    is_overtaken, before = head is not found, index
    groups = []
    if is_overtaken:  # The offsets are now the last file's, and so must the open groups be.
        groups = await asyncio.to_thread(
            read_groups, folder, index.files[-1].name, head.open_groups
        )
        if not groups:
            head = replace(head, open_groups=0)
    index = await asyncio.to_thread(apply_retractions, folder, index)
    if has_retracted := index is not before or head.retracted != index.retracted:
        # The journal's copy of the files, and the checkpoint, still have the baskets.
        index = replace(index, journal_start=index.end, trimmed_bytes=index.files[-1].journal_bytes)
        head = replace(head, retracted=index.retracted, clock=await _find_clock(claim, head, index))
    if head.start is None:
        head = replace(head, start=await asyncio.to_thread(read_start, folder))
    stored = await claim.read(Snapshots.load) or Snapshots()
    snapshots = await asyncio.to_thread(find_snapshots, folder, stored)
    if found.has_marker:  # A volume that was unmounted meanwhile would have shown no files.
        await asyncio.to_thread(check_current, folder, found, index)
    head = replace(head, claimed_at=max(time.time(), head.claimed_at + 0.001))
    records = head.keyed() | index.keyed() | snapshots.keyed()
    outdated = [Checkpoint.key] if is_overtaken or has_retracted else []
    if is_overtaken:
        outdated.append(OPEN_GROUPS)
    await claim.write(
        Write(
            clear_journal=is_overtaken,
            trim_below=index.journal_start,
            delete=outdated,
            put=records,
            push={OPEN_GROUPS: groups},
        )
    )
    if not found.has_marker and await asyncio.to_thread(read_marker, folder) is None:
        await asyncio.to_thread(write_marker, folder, head.store_id)
    if not head.has_marker:
        head = replace(head, has_marker=True)
        await claim.write(Write(put=head.keyed()))
    return Attached(head, index, snapshots)


async def _find_clock(claim: Claim, head: Head, index: FileIndex) -> int | None:
    clock, start = index.files[-1].clock, index.end
    while start < head.end:
        entries = await claim.entries(start, start + STEP_BASKETS)
        times = (await asyncio.to_thread(baskets_of, entries)).times
        clock, start = max(clock, 0 if times is None else int(times.max())), entries[-1].end
    return clock or None


async def recover(
    settings: StreamSettings,
    claim: Claim,
    folder: Folder,
    found: Attached,
    thread: Executor,
    tell: Callable[[str], None],
) -> Recovered:
    """Load the checkpoint, or rebuild what it held and `tell` how far that has got."""
    head, index, _ = found
    try:
        checkpoint = await claim.read(Checkpoint.load)
    except InputError:
        log.warning("The checkpoint is damaged; rebuilding")
        checkpoint = None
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


def _rebuild(
    counter: DecayingCounter, folder: Folder, found: Attached, ignore: tuple[str, ...]
) -> Iterator[bool]:
    """Count the rotated files within the horizon. What lies beyond goes into the bounds."""
    head, index, _ = found
    position = WindowPosition.of(counter.window)._replace(
        end=index.end - index.retracted, clock=head.clock
    )
    horizon = find_horizon(position, index)
    counter.skip(horizon.skipped, None if position.decay else horizon.clock)
    for baskets in read_range(folder, index.files, horizon.start, index.end, TO_COUNT):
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


async def restore_store(settings: Settings) -> str:
    """Return a line that says what was restored."""
    storage = Storage(settings)
    folder = storage.history
    files = [name for name in folder.names() if range_of(name)]
    store_id = read_marker(folder)
    if not store_id and files:
        store_id = read_seal(folder, files[-1]).head.store_id
    if not store_id:
        raise InputError(f"there is no stream's history at {folder}: check --history")
    async with aclosing(storage.store) as store:
        await store.check()
        if (head := await Head.load(store)) and (head.end or head.store_id != store_id):
            raise InputError(
                f"the store already holds the stream {settings.stream!r}, with {head.end:,} "
                "baskets; restore only fills an empty one"
            )
        async with Claim(store, Outages()) as claim:
            head, index, snapshots = await attach(claim, folder, Head(store_id), settings.expiry())
    summary = (
        f"Restored {head.end:,} baskets; files: {len(index.files):,}, "
        f"snapshots: {len(snapshots.jobs):,}."
    )
    if head.topic:
        summary += f" The topic {head.topic!r} will be read on from the last file's offsets."
    return f"{summary} Baskets that were posted after the last file must be sent again."
