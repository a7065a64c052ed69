"""Ties a store to its history: the marker, and files that the store does not know of.

A restore also starts from where the topic was joined, and the groups open at a file's offsets.
"""

import logging
from itertools import takewhile

import msgspec
import pyarrow as pa
from msgspec.structs import replace

from fim_core.errors import InputError
from fim_core.io.formats.parquet import RETRACTED, read_list
from fim_service.history.folder import PARTIAL, Folder
from fim_service.history.rotated import STAGED, Seal, range_of, read_seal, revision_of, staged_name
from fim_service.migrations.retraction_lists import as_amendments
from fim_service.runtime.outages import UnavailableError
from fim_service.store.amendments import Amendment
from fim_service.store.base import check_format
from fim_service.store.groups import GroupChanges
from fim_service.store.history import FileIndex
from fim_service.store.records import Head, Start

log = logging.getLogger(__name__)

# Readers of Parquet folders pass over names that start with an underscore.
_MARKER = "_stream.json"
_START = "_topic-start"
_GROUPS_PREFIX = "_open-groups-"
_SET_ASIDE = "_unrecorded-"
_FORMAT = 1


class _Marker(msgspec.Struct):
    format: int
    store_id: str = ""


def read_marker(folder: Folder) -> str | None:
    """Return the id of the store that this history belongs to."""
    if (data := folder.read(_MARKER)) is None:
        return None
    try:
        marker = msgspec.json.decode(data, type=_Marker)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise UnavailableError(f"History at {folder}: {_MARKER} is damaged") from None
    check_format(f"The history at {folder}", marker.format, _FORMAT)
    return marker.store_id


def write_marker(folder: Folder, store_id: str) -> None:
    folder.write(_MARKER, msgspec.json.encode(_Marker(_FORMAT, store_id)))


def write_start(folder: Folder, head: Head) -> None:
    """Keep where the topic was joined: until a file has its offsets, only the store knows."""
    folder.write(_START, Head(head.store_id, start=head.start).to_bytes())


def read_start(folder: Folder) -> Start | None:
    data = folder.read(_START)
    try:
        return None if data is None else Head.from_bytes(data).start
    except InputError:
        raise UnavailableError(f"History at {folder}: {_START} is damaged") from None


def check_marker(folder: Folder, head: Head) -> None:
    """Raise UnavailableError unless this is the history of the store that has this head."""
    found = read_marker(folder)
    if found == head.store_id:
        return
    if found or any(map(range_of, folder.names())):
        raise UnavailableError(
            f"History at {folder} belongs to another store. If that store is lost, run "
            "`fim restore` on an empty one; otherwise give this stream its own --history"
        )
    if head.has_marker:
        raise UnavailableError(
            f"History at {folder} lacks this stream's {_MARKER}: "
            "all workers of a stream must share one --history"
        )


def check_current(folder: Folder, head: Head, index: FileIndex) -> None:
    """Like `check_marker`, and refuse an older copy too: writing on would leave a hole in it."""
    check_marker(folder, head)
    if not index.files or folder.has(latest := index.files[-1].name):
        return
    if folder.has(staged_name(latest)):
        return
    # If it is the store that is older, its latest file may have expired.
    if not any(held.stop >= index.end for held in map(range_of, folder.names()) if held):
        raise UnavailableError(
            f"History at {folder} is older than the store: it lacks {latest}. Put the missing "
            "files back or, if they are lost, run `fim restore` on an empty store"
        )


def adopt_files(
    folder: Folder, head: Head, index: FileIndex, expiry: float
) -> tuple[Head, FileIndex]:
    """Record the sealed files that continue `index`, and move `head` on if they pass it.

    There are some after a crash between writing a file and recording it, and after the store has
    lost writes. A file sealed in an earlier term than the store's last may be from a history that
    the store has since departed from. One sealed in a later term wins over the store's journal,
    even a longer one, since that term went on without it. Files sealed before `expiry` may have
    been deleted meanwhile.
    """
    present = set(folder.names())
    if max(map(revision_of, present), default=0) > head.revision:  # The store is from before it.
        head, index = Head(head.store_id, head.has_marker), FileIndex()
    names = [name for name in present if (held := range_of(name)) and held.stop > index.end]
    seals = [read_seal(folder, name) for name in names]
    seals = [seal for seal in seals if _continues(seal, head)]
    # Where a stalled owner's file overlaps its successor's, the successor's was the recorded one.
    seals.sort(key=lambda it: (it.file.start, -it.file.revision, -it.head.claimed_at, -it.file.end))
    end = index.end
    have_expired = expiry > 0 and present.isdisjoint(file.name for file in index.files)
    if seals and (have_expired or not head.end) and (first := seals[0].file).start > end:
        index, end = replace(index, files=[], expired_clock=first.clock), first.start
    for seal in seals:
        if not _continues(seal, head):
            continue
        if seal.file.start > end:
            raise UnavailableError(
                f"History at {folder} lacks the baskets from number {end} to {seal.file.start - 1}"
            )
        if seal.file.start == end:
            end = seal.file.end
            index = replace(index, files=[*index.files, seal.file])
            if end > head.end or seal.head.claimed_at > head.claimed_at:
                head = seal.head
                index = replace(index, journal_start=end, trimmed_bytes=head.bytes_appended)
                index = replace(index, retracted=head.retracted)
    gone = takewhile(lambda f: f.sealed_at < expiry and f.name not in present, index.files[:-1])
    return head, index.without_oldest(len(list(gone)))


def _continues(seal: Seal, head: Head) -> bool:
    return seal.head.store_id == head.store_id and seal.head.claimed_at >= head.claimed_at


def check_staged(folder: Folder, head: Head, index: FileIndex) -> None:
    """Refuse a revision whose files went to whatever stood in for a volume that was away."""
    check_marker(folder, head)
    staged = {staged_name(file.name) for file in index.files if file.revision == head.revision}
    if not staged.issubset(folder.names()):
        raise UnavailableError(f"History at {folder} was away while its files were written")


def show_revised(folder: Folder, index: FileIndex) -> None:
    """Give the files of a recorded revision their names. If one has its name, it was recorded."""
    names = folder.names()
    shown = {
        _batch_of(name) for name in (*names, *(file.name for file in index.files)) if range_of(name)
    }
    for staged in names:
        name = staged.removeprefix(STAGED) + ".parquet"
        if staged.startswith(STAGED) and _batch_of(name) in shown:
            folder.rename(staged, name)
            folder.sync()


def _batch_of(name: str) -> str:
    """Return the end of a name, which the files of one revision share."""
    return name.split("-", 3)[-1]


def remove_strays(folder: Folder, names: list[str], index: FileIndex) -> None:
    """Clear away the files among `names` that other readers of the folder would count twice."""
    recorded = {file.name for file in index.files}
    kept = {*map(groups_name, recorded), *map(staged_name, recorded)}
    for name in set(names) - recorded - kept:
        held, revision = range_of(name), revision_of(name)
        if name.startswith((_GROUPS_PREFIX, PARTIAL, STAGED)) or (
            held and (held.stop <= index.start or revision < _last_revision_in(held, index))
        ):
            folder.delete(name)
        elif held and revision <= index.revision:
            # It may hold baskets that the store has lost, so it is kept under a hidden name.
            folder.rename(name, _set_aside_name(name))


def _last_revision_in(held: range, index: FileIndex) -> int:
    overlapping = (it for it in index.files if it.start < held.stop and held.start < it.end)
    return max((file.revision for file in overlapping), default=0)


def _set_aside_name(name: str) -> str:
    return _SET_ASIDE + name.removesuffix(".parquet")


def remove_copies(folder: Folder, names: list[str], index: FileIndex) -> None:
    """Delete those among `names` that may hold baskets which have been taken back."""
    latest_groups = [groups_name(file.name) for file in index.files[-1:]]
    recorded = {file.name for file in index.files}
    set_aside = [_set_aside_name(name) for name in names if range_of(name) and name not in recorded]
    for name in names + set_aside:
        if name.startswith((_SET_ASIDE, _GROUPS_PREFIX, RETRACTED)) and name not in latest_groups:
            folder.delete(name)
    folder.sync()


def groups_name(file_name: str) -> str:
    return _GROUPS_PREFIX + file_name.removesuffix(".parquet")


def pack_groups(groups: bytes) -> pa.Buffer:
    buffer = pa.BufferOutputStream()
    with pa.CompressedOutputStream(buffer, "zstd") as stream:
        stream.write(groups)
    return buffer.getvalue()


def read_groups(folder: Folder, file_name: str, count: int) -> list[bytes]:
    """Return the store's list for the `count` groups that were open when the file was sealed."""
    if not count:
        return []
    name = groups_name(file_name)
    if (data := folder.read(name)) is None:
        log.error("History at %s lacks %s: the lines of %d groups are lost", folder, name, count)
        return []
    try:
        groups: bytes = pa.CompressedInputStream(pa.BufferReader(data), "zstd").read()
        GroupChanges.from_bytes(groups)
    except (OSError, ValueError):
        raise UnavailableError(
            f"History at {folder}: {name} is damaged. Put a good copy back, or delete it to go on "
            f"without the lines of {count:,} groups"
        ) from None
    return [groups]


def read_retraction_lists(folder: Folder, index: FileIndex) -> tuple[list[Amendment], FileIndex]:
    """Return the amendments for what release 0.2.0 took back, and the index that they apply to."""
    lists = {}
    for name in folder.names(RETRACTED):
        if name.endswith(".parquet"):
            with folder.open(name) as source:
                lists[name] = read_list(source)
    if not (lists and index.files):
        return [], index
    named = {name for table in lists.values() for name in table["file"].unique().to_pylist()}
    expired = [name for name in named if (held := range_of(name)) and held.stop <= index.start]
    return as_amendments(lists, index, expired)
