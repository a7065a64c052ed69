"""The groups that were open at a rotated file's offsets, which a restore must start from."""

import logging

import pyarrow as pa

from fim_service.history.folder import Folder
from fim_service.runtime.outages import UnavailableError
from fim_service.store.groups import GroupChanges

log = logging.getLogger(__name__)

GROUPS_PREFIX = "_open-groups-"


def groups_name(file_name: str) -> str:
    return GROUPS_PREFIX + file_name.removesuffix(".parquet")


def packed(groups: bytes) -> pa.Buffer:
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
