"""What a route reaches through its request."""

import asyncio

from fastapi import Request

from fim_core.messages.streams import stream_decoder
from fim_service.api.bodies import Bodies
from fim_service.api.problems import ProblemError
from fim_service.runtime.outages import UnavailableError
from fim_service.runtime.threads import QueryThreads
from fim_service.store.claim import WRITES
from fim_service.store.records import NO_OWNER
from fim_service.stream.ownership import Owner
from fim_service.stream.parts import Stream

SHOW_SECONDS = 120
"""How long `wait` waits for queries to show a change."""


class ApiContext:
    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.bodies = Bodies()
        self.decoder = stream_decoder(stream.settings)
        self.uploading = asyncio.Lock()
        self.history_queries = QueryThreads(1)
        """Apart, so that a history that hangs stops no live query."""
        self.exports = QueryThreads(1)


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
