"""Taking baskets over HTTP."""

import asyncio
import time
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from fim_core.limits import MAX_MESSAGE_BYTES, MAX_PAGE_BYTES, MAX_REQUEST_BYTES
from fim_service.api import models
from fim_service.api.context import (
    SHOW_SECONDS,
    ApiContext,
    context_of,
    taking_journal,
    taking_owner,
)
from fim_service.api.posts import Outcome, Piece
from fim_service.api.problems import RETRY_SOON, ProblemError, documented
from fim_service.api.responses import json_response
from fim_service.runtime.outages import UnavailableError
from fim_service.stream.parts import Stream

router = APIRouter(tags=["Baskets"])

_JSON, _NDJSON = "application/json", "application/x-ndjson"
# A large request is journalled piece by piece, so that it holds up nothing else for long.
_PIECE_BYTES, _PIECE_LINES = 256 << 10, 4096
_SMALL_BYTES, _SMALL_LINES = 8 << 10, 16
_MOST_REJECTED_LINES = 10_000
_CONFIRM_SECONDS = 15
_ROOM_SECONDS = 60

_ITEMS = {"type": "array", "items": {"type": ["string", "integer", "null"]}}
_FIELDS = {
    "items": _ITEMS,
    "id": {"type": ["string", "integer", "null"], "description": "A repeat counts only once."},
    "customer": {"type": ["string", "integer", "null"], "description": "Stored as a keyed hash."},
    "time": {"type": ["string", "number", "null"], "description": "ISO 8601, or an epoch time."},
}
_MESSAGE = {"anyOf": [_ITEMS, {"type": "object", "required": ["items"], "properties": _FIELDS}]}
_BODY = {
    _JSON: {"schema": _MESSAGE, "example": ["milk", "bread"]},
    _NDJSON: {
        "schema": {"type": "string", "description": "One message a line."},
        "example": '["milk", "bread"]\n{"id": "o-17", "items": ["milk", "jam"]}',
    },
}


@router.post(
    "/v1/baskets",
    response_model=models.Accepted,
    responses={202: {"model": models.Accepted, "description": "Durable, but not yet shown."}}
    | documented(
        e408="The body came too slowly.",
        e409="This process or its store does not take POSTs.",
        e413="The body is past a limit.",
        e415="The body is neither JSON nor NDJSON.",
    ),
    openapi_extra={"requestBody": {"required": True, "content": _BODY}},
)
async def post_baskets(
    request: Request,
    wait: Annotated[bool, Query(description="Return once queries show the baskets.")] = False,
) -> Response:
    """Count one message, or one a line. The answer comes once the baskets are durable."""
    context = context_of(request)
    stream, bodies = context.stream, context.bodies
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if media_type not in (_JSON, _NDJSON):
        raise ProblemError(415, f"Set Content-Type to {_JSON}, or to {_NDJSON} for one a line")
    await stream.ownership.reloaded()
    if reason := taking_owner(stream).why_full():
        raise ProblemError(429, f"{reason}; nothing was taken", RETRY_SOON)
    has_pages = bool(stream.settings.baskets_path)
    if media_type == _JSON:
        limit = (MAX_PAGE_BYTES, "a page") if has_pages else (MAX_MESSAGE_BYTES, "a message")
        async with bodies.read(request, *limit) as body:
            message = bytes(body).removeprefix(BOM_UTF8)
            outcome = await _append(context, body, [_piece(1, [message])])
    else:
        async with bodies.read(request, MAX_REQUEST_BYTES, "a request") as body:
            outcome = await _append(context, body, _pieces(body))
    is_empty_page = has_pages and body and not body.isspace() and not outcome.rejected
    if not (outcome.has_valid or is_empty_page):
        reason = outcome.rejected[0]["reason"] if outcome.rejected else "the body is empty"
        raise ProblemError(422, f"No valid basket: {reason}", None, **outcome.answer())
    is_done = not wait or await _wait_until_shown(stream, outcome)
    return json_response(outcome.answer(), 200 if is_done else 202)


async def _wait_until_shown(stream: Stream, outcome: Outcome) -> bool:
    """Lines show once their groups have closed. To close them sooner would cut orders short."""
    try:
        async with asyncio.timeout(SHOW_SECONDS):
            if (owner := stream.ownership.owner) and owner.journal.head.revision < outcome.revision:
                owner.journal.revision_due.set()
            await stream.live.show_revision(outcome.revision)
            await stream.live.show_up_to(outcome.end)
            while outcome.groups:
                journal = await taking_journal(stream)
                async with journal.settled:
                    outcome.groups = journal.grouping.open.by_key.keys() & outcome.groups
                if not outcome.groups:
                    await stream.live.show_up_to(journal.head.end)
                elif stream.settings.group_gap >= SHOW_SECONDS:
                    return False
                else:
                    await asyncio.sleep(0.1)
            await stream.ownership.reloaded()
    except (TimeoutError, UnavailableError, ProblemError):
        return False
    return True


def _piece(first_line: int, lines: list[bytes]) -> Piece:
    numbers = [at for at, line in enumerate(lines, first_line) if line and not line.isspace()]
    return Piece([lines[at - first_line] for at in numbers], numbers)


def _pieces(body: bytearray) -> Iterator[Piece]:
    start, first_line = len(BOM_UTF8) if body.startswith(BOM_UTF8) else 0, 1
    while start < len(body):
        stop = body.find(b"\n", start + _PIECE_BYTES) + 1 or len(body)
        text = bytes(memoryview(body)[start:stop])
        lines = [] if text.isspace() else text.split(b"\n", _PIECE_LINES)
        if len(lines) > _PIECE_LINES:
            stop -= len(lines.pop())
        yield _piece(first_line, lines)
        start, first_line = stop, first_line + body.count(b"\n", start, stop)


async def _append(context: ApiContext, body: bytearray, pieces: Iterable[Piece]) -> Outcome:
    """Journal the lines, and return what became of them."""
    outcome = Outcome()
    # Small requests take no turns, so that any number of them can share one write.
    is_small = len(body) < _SMALL_BYTES and body.count(b"\n") < _SMALL_LINES
    for piece in pieces:
        if piece.raws and len(outcome.rejected) > _MOST_REJECTED_LINES:
            detail = (
                f"Over {_MOST_REJECTED_LINES:,} lines were rejected, "
                f"so the lines from {piece.line_numbers[0]:,} on were not read"
            )
            raise ProblemError(422, detail, None, **outcome.answer())
        try:
            if is_small:
                await _append_piece(context, piece, outcome)
            else:
                await _wait_for_room(context.stream)
                async with context.bodies.turns:
                    await _append_piece(context, piece, outcome)
        except (TimeoutError, UnavailableError) as error:
            raise UnavailableError(
                f"{str(error) or 'The store did not confirm in time'}. Some baskets may have been "
                "stored; with ids, it is safe to send them again"
            ) from None
    return outcome


async def _wait_for_room(stream: Stream) -> None:
    deadline = time.monotonic() + _ROOM_SECONDS
    while True:
        await stream.ownership.reloaded()
        if not (reason := taking_owner(stream).why_full()):
            return
        if time.monotonic() > deadline:
            raise UnavailableError(reason)
        await asyncio.sleep(0.01)


async def _append_piece(context: ApiContext, piece: Piece, outcome: Outcome) -> None:
    if not piece.raws:
        await asyncio.sleep(0)
        return
    await context.stream.ownership.reloaded()
    async with asyncio.timeout(_CONFIRM_SECONDS):
        await context.posts.append(piece, outcome)
