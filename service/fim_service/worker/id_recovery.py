"""Recovers the deduplicator: from the checkpoint or the files, and then the journal."""

import asyncio
import logging

from fim_core.errors import InputError
from fim_service.history.chunks import read_chunks
from fim_service.history.folder import Folder
from fim_service.history.rotated import read_seal
from fim_service.ingest.deduplicator import Deduplicator, DeduplicatorState
from fim_service.ingest.file_places import FilePlaces
from fim_service.ingest.recent_ids import IDS_KEPT, RecentIds, SavedIds
from fim_service.migrations.ids import digests_of_expired_files, has_every_id
from fim_service.store.checkpoint import Checkpoint, id_block_key, load_part
from fim_service.store.claim import Claim
from fim_service.store.history import FileIndex
from fim_service.store.records import Entry, Head

log = logging.getLogger(__name__)


async def recover_deduplicator(
    claim: Claim, folder: Folder, checkpoint: Checkpoint | None, head: Head, index: FileIndex
) -> tuple[Deduplicator, int]:
    """Return the deduplicator, and the number of the first block of ids that the store lacks."""
    saved, ids = None, None
    if checkpoint and checkpoint.seen_end >= index.journal_start:
        try:
            saved = await load_part(claim, checkpoint, "seen", DeduplicatorState.from_chunks)
            ids = await _load_ids(claim, saved.ids) if saved.ids else None
        except InputError as error:
            # A new owner's checkpoint may have replaced the chunks, and that is no damage.
            await claim.verify()
            log.warning("The checkpoint's ids cannot be used (%s); rebuilding", error)
            saved = None
    seen_end = checkpoint.seen_end if checkpoint else 0
    if saved and ids is not None and saved.has_stores:
        deduplicator = Deduplicator(ids, FilePlaces(saved.files), saved.digests)
        stored_blocks = ids.full_blocks.stop
        await _replay(claim, deduplicator, seen_end, head.end)
        return deduplicator, stored_blocks
    digests = saved.digests if saved else b""
    if ids is None:
        digests = digests_of_expired_files(digests, seen_end, index)
    deduplicator = await asyncio.to_thread(_rebuild_from_files, folder, index, digests)
    await _replay(claim, deduplicator, index.end, head.end)
    rebuilt = deduplicator.ids
    if index.start and ids is not None:  # Only the checkpoint has the ids of expired files.
        await asyncio.to_thread(rebuilt.take_over, ids)
        rebuilt.forgotten_until = (
            max(rebuilt.forgotten_until or 0, ids.forgotten_until or 0) or None
        )
    elif index.start and not (saved and has_every_id(saved.digests)):
        expired = index.expired_clock or index.files[0].clock
        rebuilt.forgotten_until = max(rebuilt.forgotten_until or 0, expired)
    return deduplicator, 0


async def _load_ids(claim: Claim, saved: SavedIds) -> RecentIds:
    async def fetch(block: int) -> bytes | None:
        return await claim.read(lambda store: store.get(id_block_key(block)))

    ids = RecentIds()
    for block in saved.blocks:
        ids.load_block(saved, block, await fetch(block))
    await asyncio.to_thread(ids.load, saved)
    return ids


def _rebuild_from_files(folder: Folder, index: FileIndex, digests: bytes) -> Deduplicator:
    places = FilePlaces(read_seal(folder, index.files[-1].name).published if index.files else {})
    deduplicator = Deduplicator(files=places, digests=digests)
    later_ids = sum(file.ids for file in index.files)
    for file in index.files:
        later_ids -= file.ids
        if file.ids and later_ids >= IDS_KEPT:
            deduplicator.ids.forgotten_until = file.clock
        elif file.ids or file.imports:
            for chunk in read_chunks(folder, [file], ["ids", "times", "segments", "provenance"]):
                deduplicator.remember(chunk)
    return deduplicator


async def _replay(claim: Claim, deduplicator: Deduplicator, start: int, end: int) -> None:
    def remember(entries: list[Entry]) -> None:
        for entry in entries:
            deduplicator.remember(entry.unpack())
            deduplicator.files.add_ranges(entry.files)

    async for entries in claim.read_journal(start, end):
        await asyncio.to_thread(remember, entries)
