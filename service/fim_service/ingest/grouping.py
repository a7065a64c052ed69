"""Makes baskets of lines that come a message each: a group closes once it has been idle."""

import logging
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress
from operator import attrgetter

from fim_core.baskets.arrow import string_array
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.segments import Segment
from fim_core.io.messages.batch import WHOLESALE, Line
from fim_core.io.messages.groups import JoinedOrder, join_lines
from fim_core.io.messages.published import too_many_items
from fim_core.io.stores import store_of
from fim_core.limits import MAX_BASKET_ITEMS, MAX_GROUP_LINES, MAX_OPEN_GROUP_BYTES
from fim_core.native.arrays import Bools
from fim_core.parsing.times import format_time
from fim_service.config.settings import StreamSettings
from fim_service.ingest.clock import is_absurd
from fim_service.ingest.open_groups import OpenGroups
from fim_service.store.groups import POSTS, TOPIC, Group, GroupChanges
from fim_service.store.records import DeadLetter

log = logging.getLogger(__name__)

_LATE = (
    "A line came after its order had closed, and is left out. If orders take longer, raise "
    "--group-gap; if --group-by names a visitor who may come back, pass --group-as visit"
)
_FULL = (
    f"The open groups are at --max-open-groups, or at {MAX_OPEN_GROUP_BYTES >> 20} MiB of lines, "
    "so the longest idle close before --group-gap has passed"
)


@dataclass
class Grouped:
    """The outcome of adding lines and closing the groups that were due."""

    baskets: list[JoinedOrder] = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)
    tally: dict[str, int] = field(default_factory=dict)
    late: list[int] = field(default_factory=list)
    """Which of the lines came after their order had closed, or change one that is not open."""
    keys: dict[int, str] = field(default_factory=dict)
    """For the lines whose group does not go by its id alone."""
    closed_early: int = 0


class Grouping:
    def __init__(self, settings: StreamSettings, stored: GroupChanges) -> None:
        self.open = OpenGroups(stored)
        self._settings = settings
        self._gap = round(settings.group_gap * 1000)
        self._are_visits = settings.groups_are_visits
        self._warned: set[str] = set()

    def tick(self) -> bool:
        """Let time pass for the POSTs' groups, and return whether any group is due to close."""
        self.open.queues[POSTS].tick()
        if not self._settings.kafka:  # An earlier owner may have read a topic.
            self.open.queues[TOPIC].tick()
        return any(idle >= self._gap for idle, _ in self.open.idlest())

    def take(
        self,
        lines: Sequence[Line],
        stamps: Sequence[int],
        source: int,
        are_repeats: Callable[[Baskets], Bools],
    ) -> Grouped:
        """Add the lines, and close the groups that are due.

        `stamps` say when each was sent. `are_repeats` checks order ids.
        """
        outcome, groups = Grouped(), self.open
        if not (lines or groups.by_key):
            return outcome
        stores = [store_of(line.segments) for line in lines]
        finished: set[tuple[str, str]] = set()
        if not self._are_visits:
            orders = {(line.group, store): line for line, store in zip(lines, stores, strict=True)}
            new = [key for key, line in orders.items() if not groups.find(line, key[1])]
            finished.update(compress(new, are_repeats(_as_orders(new))))
        closed = self._add(zip(lines, stores, stamps, strict=True), source, finished, outcome)
        while groups.by_key:
            idle, group = max(groups.idlest(), key=lambda pair: pair[0])
            if idle < self._gap:
                if not self._is_full():
                    break
                outcome.closed_early += 1
            closed.append(groups.close(group))
        # So that the baskets' order does not depend on how the lines fell into batches.
        for group in sorted(closed, key=attrgetter("touched")):
            self._join(group, outcome)
        return outcome

    def _add(
        self,
        stamped: Iterable[tuple[Line, str, int]],
        source: int,
        finished: set[tuple[str, str]],
        outcome: Grouped,
    ) -> list[Group]:
        """Add the lines. Return the groups that closed because a line came after their gap."""
        groups, gap, closed = self.open, self._gap, []
        find, add, queue = groups.find, groups.add, groups.queues[source]
        is_topic, now = source == TOPIC, int(time.time() * 1000)
        for at, (line, store, stamp) in enumerate(stamped):
            if is_topic and queue.clock < stamp <= now:
                queue.clock = stamp
            # An outage delays a POST, so its time says nothing of when the line happened.
            is_dated = (is_topic or line.time != stamp) and not is_absurd(line.time, now)
            group = find(line, store)
            if group and (
                (is_dated and group.latest and line.time - group.latest >= gap)
                or (is_topic and group.source == TOPIC and queue.clock - group.touched >= gap)
            ):
                closed.append(groups.close(group))
                if not self._are_visits:
                    finished.update((line.group, it) for it in (group.store, store, ""))
                group = None
            if group is None:
                if line.is_change or (line.group, store) in finished:
                    outcome.late.append(at)
                    continue
                group = groups.open(line, store, source)
            if group.key != line.group:
                outcome.keys[at] = group.key
            if is_dated and line.time > group.latest:
                group.latest = line.time
            add(group, line, source)
        return closed

    def _is_full(self) -> bool:
        groups, most = self.open, self._settings.max_open_groups
        return len(groups.by_key) > most or groups.nbytes > MAX_OPEN_GROUP_BYTES

    def _join(self, group: Group, outcome: Grouped) -> None:
        if group.size > MAX_GROUP_LINES:
            reason = f"the group has {group.size:,} lines; the limit is {MAX_GROUP_LINES:,}"
            outcome.dead_letters.append(_rejected(group, reason))
            return
        if (basket := join_lines(group.lines(), self._are_visits)) is None:
            return
        if basket.is_wholesale(self._settings.max_basket_items):
            outcome.tally[WHOLESALE] = outcome.tally.get(WHOLESALE, 0) + 1
        elif len(basket.items) > MAX_BASKET_ITEMS:
            outcome.dead_letters.append(_rejected(group, too_many_items(len(basket.items))))
        else:
            if self._are_visits:
                basket.id = f"{basket.id}@{format_time(basket.time)}"
            outcome.baskets.append(basket)

    def warn_once(self, late: int, closed_early: int) -> None:
        warnings = {_LATE: late, _FULL: closed_early}
        for warning in {text for text, count in warnings.items() if count} - self._warned:
            self._warned.add(warning)
            log.warning("%s", warning)


def _as_orders(keys: Sequence[tuple[str, str]]) -> Baskets:
    """Return empty baskets with these ids and stores."""
    stores = {"store": Segment.of([store for _, store in keys])}
    return Baskets.empty(len(keys), ids=string_array(key for key, _ in keys), segments=stores)


def _rejected(group: Group, reason: str) -> DeadLetter:
    origin = "kafka" if group.source == TOPIC else "http"
    return DeadLetter(f"{reason}. Check --group-by", origin, time.time(), group.key)
