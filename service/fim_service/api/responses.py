"""What answers have in common."""

import time
from collections.abc import AsyncIterator, Mapping
from dataclasses import replace
from functools import lru_cache
from textwrap import shorten
from typing import Any
from urllib.parse import quote

from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from msgspec import json

from fim_core.choices import Format
from fim_core.parsing.times import format_time
from fim_core.query.result import Result
from fim_core.query.row_formats import joined_pieces
from fim_service.api.problems import worded
from fim_service.runtime.threads import QueryThreads
from fim_service.stream.live_view import PublishedView
from fim_service.stream.parts import Stream

_MEDIA_TYPES: dict[Format, str] = {
    "json": "application/json",
    "jsonl": "application/x-ndjson",
    "csv": "text/csv",
    "parquet": "application/vnd.apache.parquet",
}
OTHER_FORMATS: dict[int | str, dict[str, Any]] = {
    200: {"content": {media_type: {} for media_type in _MEDIA_TYPES.values()}}
}
_MOST_NOTE_CHARACTERS = 300
_format_clock = lru_cache(1)(format_time)


def result_response(
    request: Request, result: Result, format: Format, about: Mapping[str, Any]
) -> Response:
    """`about` has the members of a JSON document that say what it is about."""
    if result.reason:
        result = replace(result, reason=worded(result.reason, request))
    if format == "json":
        return Response(result.to_json(**about), media_type=_MEDIA_TYPES[format])
    content, headers = joined_pieces(result.pieces(format)), _file_headers(result, format)
    return Response(content, headers=headers, media_type=_MEDIA_TYPES[format])


async def streamed_response(
    request: Request, result: Result, format: Format, threads: QueryThreads
) -> Response:
    if result.reason:
        result = replace(result, reason=worded(result.reason, request))
    pieces = result.pieces(format)
    first = await threads.run(next, pieces, None)  # While an error can still have its status.

    async def body() -> AsyncIterator[bytes]:
        piece = first
        while piece is not None:
            yield piece
            piece = await threads.run(next, pieces, None)

    headers = _file_headers(result, format)
    return StreamingResponse(body(), headers=headers, media_type=_MEDIA_TYPES[format])


def _file_headers(result: Result, format: Format) -> dict[str, str]:
    """A file has only the rows, so the headers tell the rest."""
    headers = {
        "Content-Disposition": f'attachment; filename="{result.layout.key or "result"}.{format}"',
        "Fim-Source": result.source,
        "Fim-Complete": str(result.complete).lower(),
    }
    if notes := [shorten(note, _MOST_NOTE_CHARACTERS) for note in result.notes()]:
        headers["Fim-Notes"] = quote("\n".join(notes), safe=" ,:=", errors="replace")
    return headers


def json_response(content: object, status: int = 200) -> Response:
    """Answer without FastAPI's validation, which would cost more than the query."""
    return Response(json.encode(content), status, media_type="application/json")


def iso_time(seconds: float | None) -> str | None:
    return None if seconds is None else format_time(seconds * 1000)


def describe_window(stream: Stream, published: PublishedView | None = None) -> dict[str, Any]:
    """Return the `window` of an answer about this view, or the latest."""
    published = published or stream.live.published
    window, stamp, report = published.view.window, published.stamp, stream.ownership.report
    return {
        "baskets": window.baskets,
        "weight": window.weight,
        "decay": window.decay,
        "half_life_seconds": window.half_life_seconds,
        "max_size": window.max_size,
        "tracked": window.tracked,
        "as_of": None if window.clock_ms is None else _format_clock(window.clock_ms),
        "catching_up": stamp.catching_up or stream.step is not None,
        "age_seconds": round(max(0, time.time() - stamp.made_at), 3),
        "stale": bool(stream.outages.reasons or (report and report.waiting_for)),
    }
