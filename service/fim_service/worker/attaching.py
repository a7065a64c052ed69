"""Brings the store and the history into agreement. On an empty store, that is a restore."""

import asyncio
import time
from contextlib import aclosing
from typing import NamedTuple

from msgspec.structs import replace

from fim_core.errors import InputError
from fim_service.config.settings import Settings
from fim_service.history.attach import (
    adopt_files,
    check_current,
    read_groups,
    read_marker,
    read_retraction_lists,
    read_start,
    show_revised,
    write_marker,
)
from fim_service.history.customer_secret import find_secret, keep_secret
from fim_service.history.folder import Folder
from fim_service.history.rotated import range_of, read_seal
from fim_service.history.snapshots import find_snapshots
from fim_service.runtime.outages import Outages
from fim_service.store.amendments import AMENDMENTS, Amendment
from fim_service.store.base import Write
from fim_service.store.checkpoint import Checkpoint
from fim_service.store.claim import Claim
from fim_service.store.groups import OPEN_GROUPS
from fim_service.store.history import FileIndex, Snapshots
from fim_service.store.records import CUSTOMER_SECRET, Head, Pending
from fim_service.stream.storage import Storage


class Attached(NamedTuple):
    head: Head
    file_index: FileIndex
    snapshots: Snapshots
    secret: bytes


async def attach(claim: Claim, folder: Folder, found: Head, expiry: float) -> Attached:
    """Record what only the history knows, and mark the start of a term."""
    index = await claim.read(FileIndex.load) or FileIndex()
    await asyncio.to_thread(show_revised, folder, index)
    head, index = await asyncio.to_thread(adopt_files, folder, found, index, expiry)
    is_overtaken = head is not found
    groups = []
    if is_overtaken:  # The offsets are now the last file's, and so must the open groups be.
        groups = await asyncio.to_thread(
            read_groups, folder, index.files[-1].name, head.open_groups
        )
        if not groups:
            head = replace(head, open_groups=0)

    amendments: list[Amendment] = []
    if not (head.revision or head.pending):
        amendments, index = await asyncio.to_thread(read_retraction_lists, folder, index)
    if amendments:
        pending = Pending(time.time())
        head = replace(head, retracted=index.retracted, pending=pending, needs_scrub=True)
    if head.start is None:
        head = replace(head, start=await asyncio.to_thread(read_start, folder))
    stored = await claim.read(Snapshots.load) or Snapshots()
    snapshots = await asyncio.to_thread(find_snapshots, folder, stored)
    stored_secret = await claim.read(lambda store: store.get(CUSTOMER_SECRET))
    secret = await asyncio.to_thread(find_secret, folder, head, stored_secret)
    if found.has_marker:  # A volume that was unmounted meanwhile would have shown no files.
        await asyncio.to_thread(check_current, folder, found, index)

    head = replace(head, claimed_at=max(time.time(), head.claimed_at + 0.001))
    await claim.write(
        Write(
            clear_journal=is_overtaken,
            trim_below=index.journal_start,
            delete=[Checkpoint.key, OPEN_GROUPS, AMENDMENTS] if is_overtaken else [],
            put=head.keyed() | index.keyed() | snapshots.keyed() | {CUSTOMER_SECRET: secret},
            push={OPEN_GROUPS: groups, AMENDMENTS: [it.to_bytes() for it in amendments]},
        )
    )
    if not found.has_marker and await asyncio.to_thread(read_marker, folder) is None:
        await asyncio.to_thread(write_marker, folder, head.store_id)
    await asyncio.to_thread(keep_secret, folder, secret)
    if not head.has_marker:
        head = replace(head, has_marker=True)
        await claim.write(Write(put=head.keyed()))
    return Attached(head, index, snapshots, secret)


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
            head, index, snapshots, _ = await attach(
                claim, folder, Head(store_id), settings.expiry()
            )
    summary = (
        f"Restored {head.end - head.retracted:,} baskets; files: {len(index.files):,}, "
        f"snapshots: {len(snapshots.jobs):,}."
    )
    if head.topic:
        summary += f" The topic {head.topic!r} will be read on from the last file's offsets."
    return f"{summary} Baskets that were posted after the last file must be sent again."
