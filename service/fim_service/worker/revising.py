"""Before a term begins: writes the amendments into the rotated files, and scrubs what has gone.

A crash at any step leaves the work to the next term. The amendments stay in the store until one
write records the new files, and `needs_scrub` stays set until the last copy is deleted.
"""

import asyncio
import logging
import math
from collections.abc import Sequence
from itertools import chain

import numpy as np
from msgspec.structs import replace

from fim_core.io.formats.parquet import RETRACTED
from fim_core.parsing.units import some
from fim_service.history.attach import (
    check_current,
    check_staged,
    groups_name,
    pack_groups,
    remove_copies,
    remove_strays,
    show_revised,
)
from fim_service.history.folder import Folder
from fim_service.history.revision import Revision
from fim_service.history.snapshot_baskets import covers
from fim_service.history.snapshots import SUBFOLDER, delete_snapshot, remove_unrecorded
from fim_service.ingest.deduplicator import Deduplicator
from fim_service.store.amendments import AMENDMENTS, Amendment, NetChanges, load_amendments
from fim_service.store.base import Write
from fim_service.store.checkpoint import checkpoint_keys
from fim_service.store.chunk import Chunk
from fim_service.store.claim import Claim
from fim_service.store.groups import GroupChanges, load_groups
from fim_service.store.history import Snapshot, Snapshots
from fim_service.store.records import VIEW, Entry
from fim_service.worker.attaching import Attached
from fim_service.worker.id_recovery import recover_deduplicator
from fim_service.worker.recovery import load_checkpoint

log = logging.getLogger(__name__)


async def revise(
    claim: Claim, folder: Folder, found: Attached
) -> tuple[Attached, Deduplicator | None]:
    """Return the stream as it is afterwards, and its deduplicator unless that must be rebuilt."""
    head, index = found.head, found.file_index
    amendments = await claim.read(load_amendments)
    tail = [entry async for entries in claim.read_journal(index.end, head.end) for entry in entries]
    groups = await claim.read(load_groups)
    deduplicator, _ = await recover_deduplicator(
        claim, folder, await load_checkpoint(claim), head, index
    )
    await claim.verify()  # Or these could be another owner's amendments.
    revised = await asyncio.to_thread(
        _write_files, folder, found, tail, amendments, groups, deduplicator
    )

    head, index = revised.head, revised.file_index
    # Listed before the fenced write, so that none of them can be a later owner's.
    names = await asyncio.to_thread(folder.names)
    records = head.keyed() | index.keyed() | revised.snapshots.keyed()
    await claim.write(
        Write(clear_journal=True, delete=[AMENDMENTS, *checkpoint_keys()], put=records)
    )
    await asyncio.to_thread(show_revised, folder, index)
    await asyncio.to_thread(remove_strays, folder, names, index)
    written = sum(file.revision == head.revision for file in index.files)
    log.info("Wrote the changes into %s", some(written, "rotated file"))
    has_removed = any(it.retracted or it.emptied for it in amendments)
    return revised, None if has_removed else deduplicator


def _write_files(
    folder: Folder,
    found: Attached,
    tail: Sequence[Entry],
    amendments: Sequence[Amendment],
    groups: GroupChanges,
    deduplicator: Deduplicator,
) -> Attached:
    changes = NetChanges.of(amendments)
    revision = Revision(folder, found.head, found.file_index, tail, changes)
    revision.rewrite()
    removed = Chunk.concat(revision.removed)
    gone = Chunk.concat([removed, changes.withdrawn])
    deduplicator.remember(changes.versions)
    deduplicator.files.mark(gone.baskets.ids, gone.provenance, is_taken=False)
    head, index = revision.finish(deduplicator.files.ranges())
    if groups.grown:
        folder.write(groups_name(index.files[-1].name), pack_groups(groups.to_bytes()))
    check_staged(folder, head, index)

    snapshots = _outlasting(found.snapshots, removed, Chunk.concat(revision.replaced), amendments)
    for job in found.snapshots.jobs:
        if job not in snapshots.jobs:  # Now, or a restore could bring it back.
            delete_snapshot(folder, job)
    return Attached(head, index, snapshots, found.secret)


def _outlasting(
    stored: Snapshots, removed: Chunk, replaced: Chunk, amendments: Sequence[Amendment]
) -> Snapshots:
    """Drop the jobs that hold removed baskets, and any that the revision has cut short."""

    def holds_removed(job: Snapshot) -> bool:
        ended_at = job.started_at + (job.duration_seconds or 0)
        hidden = [it.retracted for it in amendments if (it.hidden_since or math.inf) <= ended_at]
        is_held = covers(job, removed) & ~np.isin(removed.numbers, list(chain(*hidden)))
        return job.state == "done" and bool(is_held.any())

    kept = [job for job in stored.jobs if job.state != "running" and not holds_removed(job)]
    mined_end = stored.mined_end
    for latest in [job for job in stored.regular if job.state == "done"][-1:]:
        if latest not in kept or covers(latest, replaced).any():  # Another job takes its place.
            mined_end = min(mined_end, latest.unmined_start or 0, latest.end - 1)
    return replace(stored, jobs=kept, mined_end=mined_end, dropped_id=stored.last_id)


async def scrub(claim: Claim, folder: Folder, found: Attached) -> Attached:
    """Delete every copy that may still hold a basket which was taken back."""
    index = found.file_index
    names = await asyncio.to_thread(lambda: folder.names() + folder.names(RETRACTED))
    results = await asyncio.to_thread(folder.names, SUBFOLDER)
    await claim.write(Write(delete=[VIEW], top={}))

    def remove_files() -> None:
        remove_strays(folder, names, index)
        remove_unrecorded(folder, results, found.snapshots.jobs)
        remove_copies(folder, names, index)
        check_current(folder, found.head, index)

    await asyncio.to_thread(remove_files)
    await claim.read(lambda store: store.scrub())
    head = replace(found.head, needs_scrub=False)
    await claim.write(Write(put=head.keyed()))
    return found._replace(head=head)
