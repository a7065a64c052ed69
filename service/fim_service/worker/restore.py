"""Fills an empty store from the history."""

from contextlib import aclosing

from fim_core.errors import InputError
from fim_service.config.settings import Settings
from fim_service.history.attach import read_marker
from fim_service.history.rotated import range_of, read_seal
from fim_service.runtime.outages import Outages
from fim_service.store.claim import Claim
from fim_service.store.records import Head
from fim_service.stream.storage import Storage
from fim_service.worker.recovery import attach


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
