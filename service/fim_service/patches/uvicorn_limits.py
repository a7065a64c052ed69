"""Extends uvicorn's `HttpToolsProtocol`, and uses its `cycle`, `pipeline` and `flow`.

It adds the limits that uvicorn lacks: on a request's head, on slow clients, and on their number.

Fault: without it, uvicorn kept all 32 MiB of a header that never ended, and a connection with half
a request was still open after 20 s. With it, the first is refused and the second closed after 11 s.
"""

import asyncio
import math
import resource
import time
from abc import abstractmethod
from collections.abc import Container
from operator import attrgetter
from typing import NoReturn, cast

from starlette.responses import Response
from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

_MOST_URL_BYTES = 65_535  # The parser takes no more.
_MOST_HEADER_BYTES = 32 << 10
_MOST_HEADERS = 100
_MOST_PIPELINED = 64
_TOO_MANY_HEADERS = f"The limit is {_MOST_HEADERS} headers, of {_MOST_HEADER_BYTES:,} bytes in all"


class LimitedConnection(HttpToolsProtocol):
    """At the limit, the connections that have been idle longest are closed, so probes get in."""

    most_connections = 2048
    most_unsent_bytes = 256 << 20
    tick_seconds = 1.0
    ticks_to_ask = 10
    ticks_to_read = 30
    probe_paths: Container[str] = ()

    @abstractmethod
    def error_response(self, status: int, detail: str) -> Response: ...

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._make_room()
        super().connection_made(transport)
        self._refusal = 400, "The request is not valid HTTP"
        self._running: RequestResponseCycle | None = None
        self._unparsed = self._header_bytes = self._unsent = 0
        self._wait_for_client()
        self._timer = self.loop.call_later(self.tick_seconds, self._tick)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self._disconnect()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._unparsed += len(data)
        super().data_received(data)
        # The parser would gather a header that never ends.
        if self._unparsed > _MOST_URL_BYTES + 2 * _MOST_HEADER_BYTES:
            self._refusal = 431, _TOO_MANY_HEADERS
            self.send_400_response("")

    def on_url(self, url: bytes) -> None:
        self.url += url
        self._header_bytes = 0
        if len(self.url) > _MOST_URL_BYTES:
            self._refuse(414, f"The limit is {_MOST_URL_BYTES:,} bytes a URL")

    def on_header(self, name: bytes, value: bytes) -> None:
        self._header_bytes += len(name) + len(value)
        if self._header_bytes > _MOST_HEADER_BYTES or len(self.headers) >= _MOST_HEADERS:
            self._refuse(431, _TOO_MANY_HEADERS)
        super().on_header(name, value)

    def on_headers_complete(self) -> None:
        self._unparsed = 0
        is_crowded = len(self.connections) > self.most_connections
        if is_crowded and self.url.decode("latin-1") not in self.probe_paths:
            self._refuse(429, "Too many requests are under way")
        if len(self.pipeline) >= _MOST_PIPELINED:
            self._drop()  # An answer would be taken for that of an earlier request.
            self._refuse(*self._refusal)
        super().on_headers_complete()
        if not self.pipeline:
            self._running = self.cycle

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        super().on_message_complete()
        if self._is_answering and not self.flow.write_paused:
            self._waiting_since = math.inf

    def on_response_complete(self) -> None:
        self._wait_for_client()
        if self.pipeline:
            self._running, _ = self.pipeline[-1]  # Uvicorn starts this one next.
        super().on_response_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        unread = [other for other in self._all if other.flow.write_paused and other is not self]
        unsent = sum(each.transport.get_write_buffer_size() for each in (self, *unread))
        for other in sorted(unread, key=_waiting_since):
            if unsent > self.most_unsent_bytes:
                unsent -= other.transport.get_write_buffer_size()
                other._drop()

    def send_400_response(self, msg: str) -> None:
        if not self.transport.is_closing():
            answer = self.error_response(*self._refusal)
            headers = [b"%b: %b\r\n" % header for header in answer.raw_headers]
            head = b"".join([STATUS_LINE[answer.status_code], *headers, b"connection: close\r\n"])
            self.transport.write(head + b"\r\n" + answer.body)
            self._disconnect()
            self.transport.close()

    @property
    def _all(self) -> set["LimitedConnection"]:
        return cast(set[LimitedConnection], self.connections)

    @property
    def _is_answering(self) -> bool:
        return self._running is not None and not self._running.response_complete

    def _refuse(self, status: int, detail: str) -> NoReturn:
        """Stop the parser. Uvicorn then calls `send_400_response`."""
        self._refusal = status, detail
        raise ValueError(detail)

    def _wait_for_client(self) -> None:
        self._waiting_since, self._quiet_ticks = time.monotonic(), 0

    def _tick(self) -> None:
        """Count ticks and not seconds: a pause of this process is not the client's fault."""
        unsent, earlier = self.transport.get_write_buffer_size(), self._unsent
        self._unsent = unsent
        # A slow body is for `Bodies` to refuse, with a reason.
        is_moving = unsent != earlier or (self._is_answering and not unsent)
        self._quiet_ticks = 0 if is_moving else self._quiet_ticks + 1
        if self._quiet_ticks > (self.ticks_to_read if unsent else self.ticks_to_ask):
            self._drop()
        else:
            self._timer = self.loop.call_later(self.tick_seconds, self._tick)

    def _make_room(self) -> None:
        if len(self.connections) >= self.most_connections:
            # Many at a time, or a flood of connections would cost a search each.
            for slow in sorted(self._all, key=_waiting_since)[: 1 + self.most_connections // 16]:
                if slow._waiting_since < math.inf:
                    slow._drop()

    def _drop(self) -> None:
        self.connections.discard(self)
        self._disconnect()
        self.transport.abort()

    def _disconnect(self) -> None:
        # Uvicorn tells only the last of several pipelined requests, and only later.
        if self._running and not self._running.response_complete:
            self._running.disconnected = True
            self._running.message_event.set()


_waiting_since = attrgetter("_waiting_since")


def allow_enough_files() -> None:
    """Keep connections from taking the descriptors that the store and the history need."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 4 * LimitedConnection.most_connections
    if 0 <= soft < wanted:
        allowed = min(wanted, hard) if hard >= 0 else wanted
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
        LimitedConnection.most_connections = allowed // 4
