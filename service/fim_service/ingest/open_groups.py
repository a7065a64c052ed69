"""The groups that wait for more lines, and their changes that are not yet stored."""

import time
from collections import OrderedDict
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from fim_core.io.messages.batch import Line
from fim_core.limits import MAX_GROUP_LINES
from fim_service.store.base import Write
from fim_service.store.groups import OPEN_GROUPS, Group, GroupChanges

_LONGEST_STEP_MILLISECONDS = 500
_IN_STORE = "\0"
_STORED_BYTES_A_GROUP = 32
_SPARE_STORED_BYTES = 256 << 10
_pack_into = msgspec.msgpack.Encoder().encode_into


class GroupQueue:
    """A clock in milliseconds, and the groups that it closes: the longest idle comes first."""

    def __init__(self, clock: int) -> None:
        self.clock = clock
        self.groups: OrderedDict[str, Group] = OrderedDict()
        self._ticked_at = _now()

    def tick(self, is_listening: bool = True) -> None:
        """Count the time since the last call, unless lines could not have come in it."""
        before, self._ticked_at = self._ticked_at, _now()
        if is_listening:
            # After a longer step the process has stalled, and lines may be waiting for it.
            self.clock += min(self._ticked_at - before, _LONGEST_STEP_MILLISECONDS)


class OpenGroups:
    def __init__(self, stored: GroupChanges) -> None:
        self.queues = GroupQueue(stored.clocks[0]), GroupQueue(stored.clocks[1])
        self.by_key = {group.key: group for group in stored.grown}
        self.nbytes = sum(map(_stored_bytes, stored.grown))
        for group in sorted(stored.grown, key=lambda group: group.touched):
            self.queues[group.source].groups[group.key] = group
        self._closed: list[str] = []
        # For each group that has grown, how much of it is stored. None for one that is not.
        self._grown: dict[str, int | None] = {}
        # Unknown at first, so that a run of short terms cannot let the list grow for ever.
        self._list_bytes: int | None = None

    def find(self, line: Line, store: str) -> Group | None:
        """A group's key is its id. If another store's group has that, it holds the store too."""
        if store and (group := self.by_key.get(line.group + _IN_STORE + store)):
            return group
        group = self.by_key.get(line.group)
        if group and store and group.store != store:
            if group.store:
                return None
            group.store = store
        return group

    def open(self, line: Line, store: str, source: int) -> Group:
        key = line.group + _IN_STORE + store if line.group in self.by_key else line.group
        group = Group(key, source, 0, 0, 0, bytearray(), store)
        self.by_key[group.key] = self.queues[source].groups[group.key] = group
        self._grown[group.key] = None
        self.nbytes += _stored_bytes(group)
        return group

    def add(self, group: Group, line: Line, source: int) -> None:
        key, packed, queue = group.key, group.packed, self.queues[source]
        if group.source == source:
            queue.groups.move_to_end(key)
        else:
            queue.groups[key] = self.queues[group.source].groups.pop(key)
            group.source = source
        self._grown.setdefault(key, before := len(packed))
        group.touched = queue.clock
        group.size += 1
        if group.size <= MAX_GROUP_LINES:
            _pack_into(line, packed, -1)
            self.nbytes += len(packed) - before

    def close(self, group: Group) -> Group:
        del self.by_key[group.key], self.queues[group.source].groups[group.key]
        if self._grown.pop(group.key, 0) is not None:
            self._closed.append(group.key)
        self.nbytes -= _stored_bytes(group)
        return group

    def idlest(self) -> Iterator[tuple[int, Group]]:
        """Yield the idle time and the group, for each source's longest idle group."""
        for queue in self.queues:
            if group := next(iter(queue.groups.values()), None):
                yield queue.clock - group.touched, group

    def whole(self) -> GroupChanges:
        return GroupChanges(self._clocks(), grown=list(self.by_key.values()))

    def forget_stored(self) -> None:
        """Have the next changes replace the store's list, which still has closed groups' lines."""
        self._list_bytes = None
        self._closed.append("")

    def take_changes(self) -> Write:
        """Return what the next write must do to the store's list."""
        closed, grown = self._closed, self._grown
        if not (closed or grown):
            return Write()
        self._closed, self._grown = [], {}
        # Each rewrite follows at least as many bytes of changes, so it at most doubles the writing.
        if self._list_bytes is None or self._list_bytes > 2 * self.nbytes + _SPARE_STORED_BYTES:
            self._list_bytes, outdated, changes = 0, [OPEN_GROUPS], self.whole()
        else:
            groups = self.by_key
            ends = [
                replace(groups[key], packed=groups[key].packed[stored:]) if stored else groups[key]
                for key, stored in grown.items()
            ]
            outdated, changes = [], GroupChanges(self._clocks(), closed, ends)
        if not self.by_key:
            self._list_bytes = 0
            return Write(delete=[OPEN_GROUPS])
        self._list_bytes += len(data := changes.to_bytes())
        return Write(delete=outdated, push={OPEN_GROUPS: [data]})

    def _clocks(self) -> tuple[int, int]:
        return self.queues[0].clock, self.queues[1].clock


def _stored_bytes(group: Group) -> int:
    return _STORED_BYTES_A_GROUP + len(group.key) + len(group.packed)


def _now() -> int:
    return time.monotonic_ns() // 1_000_000
