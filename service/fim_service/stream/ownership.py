"""Who owns the stream, and how far it has got: first hand, or as the owner last stored it."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal, Protocol

from fim_service.ingest.journal import Journal
from fim_service.ingest.topic import TopicFeed
from fim_service.store.records import Head, Report

_RELOAD_SECONDS = 30


class Owner(Protocol):
    """This process's hold on the stream, while it has one."""

    journal: Journal
    feed: TopicFeed | None

    def why_full(self) -> str | None:
        """Say why no basket can be taken just now."""

    def report(self) -> Report: ...


class Ownership:
    def __init__(self, can_own: bool) -> None:
        self.owner: Owner | None = None
        self.origin: Head | None = None
        """The stream before its first basket, to start from should the store come back empty."""
        self.stored_report: Report | None = None
        self._stored_head: Head | None = None
        self._can_own = can_own
        self.is_steady = asyncio.Event()
        """Clear while this process is between two terms, for a revision."""
        self.is_steady.set()

    def note_head(self, head: Head | None) -> None:
        self._stored_head = head
        if head:
            self.origin = Head(head.store_id, head.has_marker, start=head.start)

    @contextmanager
    def held_by(self, owner: Owner) -> Iterator[None]:
        self.owner = owner
        self.is_steady.set()
        try:
            yield
        finally:
            # The head that was last read from the store is older, and totals must not go back.
            self.note_head(owner.journal.head)
            self.owner = None

    async def reloaded(self) -> None:
        """Wait a while if the owner is between two terms, rather than refuse a request."""
        if not self.is_steady.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self.is_steady.wait(), _RELOAD_SECONDS)

    @property
    def role(self) -> Literal["owner", "standby", "api"]:
        return "owner" if self.owner else "standby" if self._can_own else "api"

    @property
    def head(self) -> Head | None:
        return self.owner.journal.head if self.owner else self._stored_head

    @property
    def report(self) -> Report | None:
        return self.owner.report() if self.owner else self.stored_report
