"""Snapshots in the history: each is a result file, and beside it the record of its job."""

import logging
import secrets
from collections.abc import Sequence

import msgspec

from fim_core.itemsets.itemsets import Itemsets
from fim_service.history.folder import Folder
from fim_service.store.base import check_format
from fim_service.store.history import MOST_CUSTOM, Snapshot, Snapshots

log = logging.getLogger(__name__)

SUBFOLDER = "_snapshots"
_FORMAT = 1
_ALL_KEPT = 24
_MOST_KEPT = 100


class _Description(msgspec.Struct):
    format: int
    snapshot: msgspec.Raw = msgspec.Raw()


def new_name(snapshot_id: int) -> str:
    return f"{SUBFOLDER}/{snapshot_id:08}-{secrets.token_hex(4)}"


def save_snapshot(folder: Folder, snapshot: Snapshot, found: Itemsets) -> None:
    folder.write(f"{snapshot.name}.itemsets", found.to_bytes())
    description = {"format": _FORMAT, "snapshot": snapshot}
    folder.write(f"{snapshot.name}.json", msgspec.json.encode(description))


def is_saved(folder: Folder, name: str) -> bool:
    return folder.has(f"{name}.itemsets") and folder.has(f"{name}.json")


def delete_snapshot(folder: Folder, snapshot: Snapshot) -> None:
    folder.delete(f"{snapshot.name}.json")
    folder.delete(f"{snapshot.name}.itemsets")


def find_snapshots(folder: Folder, store_has: Snapshots) -> Snapshots:
    """Reconcile the store's record with the snapshots in the history, which may be newer."""
    names, found = folder.names(SUBFOLDER), {}
    for name in names:
        number = name.removeprefix(f"{SUBFOLDER}/").partition("-")[0]
        is_later = name.endswith(".json") and number.isdigit() and int(number) > store_has.last_id
        if is_later and (snapshot := _read_description(folder, name)):
            found[snapshot.id] = msgspec.structs.replace(snapshot, request=0)
    mined_end = max([store_has.mined_end, *(it.end for it in found.values() if not it.custom)])
    jobs = [*store_has.jobs, *found.values()]
    kept = [job for job in jobs[:-1] if job.state != "done" or f"{job.name}.json" in names]
    return msgspec.structs.replace(store_has, jobs=kept + jobs[-1:], mined_end=mined_end)


def _read_description(folder: Folder, name: str) -> Snapshot | None:
    with folder.open(name) as file:
        data = file.read()
    try:
        description = msgspec.json.decode(data, type=_Description)
        check_format(f"The snapshot {name}", description.format, _FORMAT)
        return msgspec.json.decode(description.snapshot, type=Snapshot)
    except (msgspec.DecodeError, UnicodeDecodeError):
        log.warning("History at %s: %s is damaged, so that snapshot is left out", folder, name)
        return None


def remove_unrecorded(folder: Folder, names: list[str], kept: Sequence[Snapshot]) -> None:
    recorded = {snapshot.name for snapshot in kept if snapshot.state != "failed"}
    # In reverse, so that a description never outlives its result.
    for name in reversed(names):
        if name.partition(".")[0] not in recorded:
            folder.delete(name)


def thin(jobs: Sequence[Snapshot], expired_before: float) -> list[Snapshot]:
    """Keep the latest jobs of each kind, and ever fewer of the older regular ones.

    The latest regular result always stays.
    """
    regular, custom = [job for job in jobs if not job.custom], [job for job in jobs if job.custom]
    done = [job for job in regular if job.state == "done"]
    spaced = [
        job
        for job in done
        if job.id % (1 << ((jobs[-1].id - job.id) // _ALL_KEPT).bit_length()) == 0
    ]
    useful = *spaced[-_MOST_KEPT:], *regular[-_ALL_KEPT:], *custom[-MOST_CUSTOM:]
    kept = {job.id for job in useful if job.started_at >= expired_before}
    kept |= {job.id for job in (*done[-1:], *regular[-1:], *jobs[-1:])}
    return [job for job in jobs if job.id in kept]
