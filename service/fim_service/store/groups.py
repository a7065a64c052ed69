"""The open groups in the store: a list of changes, which is compacted now and then."""

import msgspec

from fim_core.io.messages.batch import Line
from fim_service.store.base import WHOLE_LIST, Store
from fim_service.store.records import Record

OPEN_GROUPS = "open-groups"
POSTS, TOPIC = 0, 1
"""The two sources of lines. Each has a clock of its own."""

_ARRAY = b"\xdd"  # In msgpack, it is followed by the length in four bytes.
_decode_lines = msgspec.msgpack.Decoder(list[Line]).decode


class Group(msgspec.Struct, gc=False, array_like=True):
    key: str
    source: int
    touched: int
    """The source's clock at the last line."""
    latest: int
    """The latest of the lines' own times."""
    size: int
    """The number of lines."""
    packed: bytearray
    """The lines as msgpack, end to end, which takes a fifth of the memory of objects."""

    store: str = ""

    def lines(self) -> list[Line]:
        return _decode_lines(_ARRAY + self.size.to_bytes(4) + self.packed)


class GroupChanges(Record, frozen=True):
    """What one write did: it closed these groups, and then it opened or added to those."""

    clocks: tuple[int, int] = (0, 0)
    closed: list[str] = []
    grown: list[Group] = []
    """Each as it is now, but with only its new lines in `packed`."""


async def load_groups(store: Store) -> GroupChanges:
    """Replay the stored changes, and return the groups that are open."""
    changes, groups = GroupChanges(), dict[str, Group]()
    for changes in map(GroupChanges.from_bytes, await store.get_list(OPEN_GROUPS, 0, WHOLE_LIST)):
        for key in changes.closed:
            del groups[key]
        for group in changes.grown:
            if before := groups.pop(group.key, None):
                before.packed += group.packed
                group.packed = before.packed
            groups[group.key] = group
    return GroupChanges(changes.clocks, grown=list(groups.values()))
