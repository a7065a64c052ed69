"""What a route reaches through its request."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from fastapi import Request
from starlette.requests import ClientDisconnect

from fim_core.limits import MAX_MESSAGE_BYTES, MAX_REQUEST_BYTES
from fim_service.api.posts import PostQueue
from fim_service.api.problems import RETRY_SOON, ProblemError
from fim_service.history.contents import Contents
from fim_service.ingest.customers import CustomerHasher
from fim_service.ingest.journal import Journal
from fim_service.runtime.outages import UnavailableError
from fim_service.runtime.shedding import LoadShedder
from fim_service.runtime.threads import QueryThreads
from fim_service.store.claim import WRITES
from fim_service.store.records import CUSTOMER_SECRET, NO_OWNER
from fim_service.stream.ownership import Owner
from fim_service.stream.parts import Stream

SHOW_SECONDS = 120
"""How long `wait` waits for queries to show a change."""

_MOST_BYTES_IN_ALL = 4 * MAX_REQUEST_BYTES
# Small bodies have room of their own, which a few large and slow ones cannot take.
_MORE_FOR_SMALL_BODIES = MAX_REQUEST_BYTES
_SECONDS_TO_SEND = 60
_MOST_PIECES_AT_ONCE = 4


class Bodies:
    """Reads request bodies within limits on their size, their time and their sum."""

    def __init__(self) -> None:
        self._held = 0
        self.turns = asyncio.Semaphore(_MOST_PIECES_AT_ONCE)
        """Held while a piece of a body is decoded and stored, which takes the event loop."""

    @asynccontextmanager
    async def read(self, request: Request, limit: int, what: str) -> AsyncIterator[bytearray]:
        """Yield the whole body, which counts towards the sum until the block ends."""
        too_large = f"The limit is {limit:,} bytes {what}"
        if int(request.headers.get("content-length", 0)) > limit:
            raise ProblemError(413, too_large)
        body = bytearray()
        try:
            try:
                async with asyncio.timeout(_SECONDS_TO_SEND):
                    async for piece in request.stream():
                        if len(body) + len(piece) > limit:
                            raise ProblemError(413, too_large)
                        more = _MORE_FOR_SMALL_BODIES if len(body) < MAX_MESSAGE_BYTES else 0
                        if self._held + len(piece) > _MOST_BYTES_IN_ALL + more:
                            raise ProblemError(429, "Too many uploads are under way", RETRY_SOON)
                        body += piece
                        self._held += len(piece)
            except (TimeoutError, ClientDisconnect):
                detail = f"The body did not arrive whole within {_SECONDS_TO_SEND} seconds"
                raise ProblemError(408, detail) from None
            yield body
        finally:
            self._held -= len(body)


class ApiContext:
    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.bodies = Bodies()
        self.posts = PostQueue(stream.settings, partial(taking_journal, stream))
        self.carts = LoadShedder()
        self._hasher: tuple[float, CustomerHasher] | None = None
        self.uploading = asyncio.Lock()
        self.history_queries = QueryThreads(1)
        """Apart, so that a history that hangs stops no live query."""
        self.exports = QueryThreads(1)

    async def hash_customer(self, customer: str) -> str:
        """Return what the stream knows the customer by. Only a new term can have another secret."""
        term = self.stream.live.stamp.term
        if self._hasher is None or self._hasher[0] != term:
            async with self.stream.storage.reading() as store:
                self._hasher = term, CustomerHasher(await store.get(CUSTOMER_SECRET) or b"")
        return self._hasher[1].of(customer)


def context_of(request: Request) -> ApiContext:
    context: ApiContext = request.app.state.context
    return context


def stream_of(request: Request) -> Stream:
    return context_of(request).stream


def taking_owner(stream: Stream, to_post: bool = True) -> Owner:
    """Return the owner, for a request that changes the stream, or refuse the request."""
    owner, outages = stream.ownership.owner, stream.outages.reasons
    if owner is None:
        report = stream.ownership.report
        if stream.step or report is None:
            raise UnavailableError(f"Not ready: {'; '.join(stream.why_not_ready())}")
        if report.waiting_for == [NO_OWNER]:
            raise UnavailableError(NO_OWNER)
        detail = f"Send this to the stream's owner, {report.owner}"
        raise ProblemError(409, detail, owner=report.owner)
    if to_post and stream.storage.store.volatile_reason and not stream.settings.volatile_redis:
        raise ProblemError(409, stream.storage.store.volatile_reason)
    if reason := outages.get(WRITES) or outages.get("store"):
        raise UnavailableError(reason)
    return owner


async def taking_journal(stream: Stream, to_post: bool = True) -> Journal:
    """As `taking_owner`, but wait out the pause between two of its terms."""
    await stream.ownership.reloaded()
    return taking_owner(stream, to_post).journal


async def load_contents(stream: Stream) -> Contents:
    async with stream.storage.reading() as store:
        return await Contents.load(store, stream.storage.history)
