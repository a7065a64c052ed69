"""What the worker and the HTTP API of one process share."""

import asyncio
import time
from collections import ChainMap
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple, Protocol, TypeVar

from fim_core.data.baskets import Baskets
from fim_core.results.itemsets import Itemsets
from fim_core.window.view import View
from fim_service.config.settings import Settings
from fim_service.history.exact import WeightedWindow, read_window
from fim_service.history.folder import Folder
from fim_service.history.horizon import WindowPosition
from fim_service.history.turns import Turns
from fim_service.ingest.journal import Journal
from fim_service.ingest.topic import TopicFeed
from fim_service.runtime.outages import Outages, UnavailableError
from fim_service.runtime.progress import Progress
from fim_service.runtime.timings import Timings
from fim_service.store.base import Store
from fim_service.store.history import Audit, FileIndex, Snapshots
from fim_service.store.records import Head, Report, ViewStamp
from fim_service.store.redis import RedisStore
from fim_service.store.sqlite import SqliteStore

Labelled = TypeVar("Labelled", Baskets, Itemsets)


def open_store(settings: Settings) -> Store:
    if settings.redis:
        return RedisStore(settings.redis, settings.stream)
    return SqliteStore(settings.data_dir / f"{settings.stream}.sqlite")


class Owner(Protocol):
    """This process's hold on the stream, while it has one."""

    journal: Journal
    feed: TopicFeed | None

    def why_full(self) -> str | None:
        """Say why no basket can be taken just now."""

    def report(self) -> Report: ...


class Records(NamedTuple):
    """What the store says of the history."""

    file_index: FileIndex = FileIndex()
    snapshots: Snapshots = Snapshots()
    audit: Audit | None = None


@dataclass(eq=False)
class State:
    settings: Settings
    store: Store
    history: Folder
    view: View
    """What queries read. Until `has_view`, it is an empty one."""
    stamp: ViewStamp = field(default_factory=lambda: ViewStamp(time.time(), catching_up=True))
    has_view: bool = False
    shown: Progress = field(default_factory=Progress)
    """The number of baskets that the view shows."""
    outages: Outages = field(default_factory=Outages)
    exact: Turns = field(default_factory=Turns)
    starting: str | None = "starting"
    """What this process is doing until it is first ready, or ready again."""
    owner: Owner | None = None
    origin: Head | None = None
    """The stream before its first basket, to start from should the store come back empty."""
    stored_head: Head | None = None
    stored_report: Report | None = None
    records: Records = field(default_factory=Records)
    timings: Timings = field(default_factory=Timings)
    read_turns: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(4))
    """Held to read the store for a request, so that requests cannot take all its connections."""

    async def refresh_records(self) -> None:
        """Read `records` again. While the store is away, the last ones stand."""
        with suppress(UnavailableError, TimeoutError):
            async with asyncio.timeout(1), self.read_turns:
                self.records = Records(
                    await FileIndex.load(self.store) or FileIndex(),
                    await Snapshots.load(self.store) or Snapshots(),
                    await Audit.load(self.store),
                )

    def note_head(self, head: Head | None) -> None:
        self.stored_head = head
        if head:
            self.origin = Head(head.store_id, head.has_marker, start=head.start)

    def labelled(self, table: Labelled) -> Labelled:
        """Return `table` with the names of the `labels` setting, which win over its own."""
        if not (names := self.settings.display_names):
            return table
        return replace(table, labels=ChainMap(names, dict(table.labels)) if table.labels else names)

    def show(self, view: View, stamp: ViewStamp) -> None:
        if self.settings.labels:
            itemsets = self.labelled(view.itemsets)
            view = replace(view, itemsets=itemsets, trends=view.trends.relabelled(itemsets.labels))
        self.view, self.stamp, self.has_view = view, stamp, True
        self.exact.forget()
        self.shown.advance(view.window.baskets)

    async def weighted_window(self) -> WeightedWindow:
        """Return the baskets behind the view as it is at the call. Hold `exact.turn()` for this."""
        position, ignore = WindowPosition.of(self.view.window), self.stamp.ignore
        memory = self.settings.snapshot_memory
        window = await self.exact.kept(
            position, lambda: read_window(self.store, self.history, position, ignore, memory)
        )
        return replace(window, baskets=self.labelled(window.baskets))

    @property
    def role(self) -> Literal["owner", "standby", "api"]:
        return "owner" if self.owner else "api" if self.settings.role == "api" else "standby"

    @property
    def head(self) -> Head | None:
        return self.owner.journal.head if self.owner else self.stored_head

    @property
    def report(self) -> Report | None:
        return self.owner.report() if self.owner else self.stored_report

    @property
    def journal_limit(self) -> int:
        return min(self._journal_setting, self.store.journal_room or self._journal_setting)

    @cached_property
    def _journal_setting(self) -> int:
        return self.settings.journal_limit

    def why_not_ready(self) -> list[str]:
        reasons = list(dict.fromkeys(self.outages.reasons.values()))
        return reasons or ([self.starting] if self.starting else [])

    @property
    def is_catching_up(self) -> bool:
        return self.stamp.catching_up or self.starting is not None

    @property
    def is_stale(self) -> bool:
        """Whether an outage, here or at the owner, may be keeping baskets from the view."""
        return bool(self.outages.reasons or (self.report and self.report.waiting_for))
