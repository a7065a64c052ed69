"""What a route reaches through its request."""

import asyncio

from fastapi import Request

from fim_core.messages.streams import stream_decoder
from fim_service.api.bodies import Bodies
from fim_service.runtime.threads import QueryThreads
from fim_service.stream.parts import Stream


class Context:
    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.bodies = Bodies()
        self.decoder = stream_decoder(stream.settings)
        self.uploading = asyncio.Lock()
        self.history_queries = QueryThreads(1)
        """Apart, so that a history that hangs stops no live query."""
        self.exports = QueryThreads(1)


def context_of(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


def stream_of(request: Request) -> Stream:
    return context_of(request).stream
