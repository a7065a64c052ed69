"""Recovers the deduplicator: from the checkpoint or the files, and then the journal."""

import asyncio
import logging
from itertools import dropwhile

from fim_core.errors import InputError
from fim_service.history.chunks import read_chunks, read_retracted
from fim_service.history.folder import Folder
from fim_service.history.rotated import read_seal
from fim_service.ingest.deduplicator import Deduplicator, DeduplicatorState
from fim_service.ingest.file_places import FilePlaces
from fim_service.ingest.recent_ids import IDS_KEPT, RecentIds, SavedIds
from fim_service.migrations.ids import digests_of_expired_files, has_every_id
from fim_service.store.checkpoint import Checkpoint, id_block_key, load_part
from fim_service.store.claim import Claim
from fim_service.store.history import FileIndex
from fim_service.store.records import STEP_BASKETS, Entry, Head

log = logging.getLogger(__name__)


async def recover_deduplicator(
    claim: Claim, folder: Folder, checkpoint: Checkpoint | None, head: Head, index: FileIndex
) -> tuple[Deduplicator, int]:
    """Return the deduplicator, and the number of the first block of ids that the store lacks."""
    deduplicator, digests, stored_blocks = None, None, 0
    if checkpoint and (start := checkpoint.seen_end) >= index.journal_start:
        try:
            saved = await load_part(claim, checkpoint, "seen", DeduplicatorState.from_chunks)
            if saved.ids is None:
                digests = saved.digests
            else:
                ids, stored_blocks = await _load_ids(claim, saved.ids), saved.ids.blocks.stop
                deduplicator = Deduplicator(ids, FilePlaces(saved.files), saved.digests)
        except InputError as error:
            # A new owner's checkpoint may have replaced the chunks, and that is no damage.
            await claim.verify()
            log.warning("The checkpoint's ids cannot be used (%s); rebuilding", error)
    if deduplicator is None:
        seen_end, start = checkpoint.seen_end if checkpoint else 0, index.end
        deduplicator = await asyncio.to_thread(
            _rebuild_from_files, folder, index, digests, seen_end
        )
    while start < head.end:
        entries = await claim.entries(start, start + STEP_BASKETS)
        await asyncio.to_thread(_replay, deduplicator, entries)
        start = entries[-1].end
    return deduplicator, stored_blocks


async def _load_ids(claim: Claim, saved: SavedIds) -> RecentIds:
    async def fetch(block: int) -> bytes | None:
        return await claim.read(lambda store: store.get(id_block_key(block)))

    ids = RecentIds()
    for block in saved.blocks:
        ids.load_block(saved, block, await fetch(block))
    await asyncio.to_thread(ids.load, saved)
    return ids


def _rebuild_from_files(
    folder: Folder, index: FileIndex, digests: bytes | None, seen_end: int
) -> Deduplicator:
    of_expired = digests_of_expired_files(digests, seen_end, index)
    deduplicator = Deduplicator(files=_places_in_files(folder, index), digests=of_expired)
    if index.start and not has_every_id(digests):
        deduplicator.ids.forgotten_until = index.expired_clock or index.files[0].clock
    later_ids = sum(file.ids - min(file.ids, file.retracted) for file in index.files)
    for file in index.files:
        later_ids -= file.ids - min(file.ids, file.retracted)
        if file.ids and later_ids >= IDS_KEPT:
            deduplicator.ids.forgotten_until = file.clock
        elif file.ids:
            for chunk in read_chunks(folder, [file], ["ids", "times", "provenance"]):
                assert chunk.provenance
                deduplicator.remember_ids(chunk.baskets, chunk.provenance)
    return deduplicator


def _places_in_files(folder: Folder, index: FileIndex) -> FilePlaces:
    """The last seal may be from before a retraction, or from after its baskets came again."""
    places = FilePlaces(read_seal(folder, index.files[-1].name).published if index.files else {})
    for file in dropwhile(lambda file: not file.retracted, index.files):
        if file.imports:
            retracted = (
                read_retracted(folder, file, ["ids", "provenance"]) if file.retracted else ()
            )
            counted = read_chunks(folder, [file], ["ids", "provenance"])
            for chunks, is_taken in ((retracted, False), (counted, True)):
                for chunk in chunks:
                    assert chunk.provenance
                    places.mark(chunk.baskets.ids, chunk.provenance, is_taken)
    return places


def _replay(deduplicator: Deduplicator, entries: list[Entry]) -> None:
    for entry in entries:
        baskets, provenance = entry.unpack()
        deduplicator.remember_ids(baskets, provenance)
        deduplicator.files.mark(baskets.ids, provenance)
        deduplicator.files.add_ranges(entry.files)
