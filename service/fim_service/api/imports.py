"""The files that were published, and what a publisher asks before it sends one."""

from typing import Annotated

import msgspec
import numpy as np
import pyarrow as pa
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from fim_core.baskets.segments import Segment
from fim_core.limits import MAX_REQUEST_BYTES
from fim_core.parsing.times import format_time
from fim_service.api.context import context_of, stream_of
from fim_service.api.owner import taking_owner
from fim_service.api.problems import ProblemError
from fim_service.api.responses import json_response
from fim_service.history.imports import list_imports
from fim_service.history.periods import load_history
from fim_service.ingest.deduplicator import Identities
from fim_service.store.provenance import Provenance

router = APIRouter(tags=["Baskets"])

_Number = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
_MOST_CHECKED = 100_000


class Import(BaseModel):
    id: str
    name: str | None
    baskets: int = Field(description="Those that it added, less those taken back or expired.")
    at: str = Field(description="When the first of them came.")


class Imports(BaseModel):
    imports: list[Import]


@router.get("/v1/imports")
async def get_imports(request: Request) -> Imports:
    """Each published file that has baskets in the stream, oldest first."""
    stream = stream_of(request)
    await stream.ownership.reloaded()
    async with stream.storage.reading() as store:
        dataset = stream.live.published.dataset
        history = await load_history(store, stream.storage.history, dataset, ["ids"])
    found = await context_of(request).history_queries.run(list_imports, history)
    return Imports(
        imports=[
            Import(id=file, name=it.name, baskets=it.baskets, at=format_time(round(it.at * 1000)))
            for file, it in found.items()
        ]
    )


class _Asked(msgspec.Struct):
    """The columns of `Identities`."""

    ids: list[str | None] = []
    marks: list[_Number] = []
    files: list[str | None] = []
    places: Annotated[list[_Number], msgspec.Meta(max_length=_MOST_CHECKED)] = []
    by_mark: bool = False


@router.post("/v1/imports/check", include_in_schema=False)
async def check_import(request: Request) -> Response:
    """For `fim publish`: say where the stream stands, and how many of these baskets are new."""
    stream = stream_of(request)
    async with context_of(request).bodies.read(request, MAX_REQUEST_BYTES, "a request") as body:
        try:
            asked = msgspec.json.decode(body, type=_Asked)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise ProblemError(422, f"The body is not valid: {error}") from None
    if not len(asked.ids) == len(asked.marks) == len(asked.files) == len(asked.places):
        raise ProblemError(422, "The lists differ in length")
    marks, places = (np.array(each, np.int64) for each in (asked.marks, asked.places))
    provenance = Provenance(marks, Segment.of(asked.files), places)
    batch = Identities(
        pa.array(asked.ids, pa.string()), np.full(len(marks), asked.by_mark), provenance
    )
    await stream.ownership.reloaded()
    journal = taking_owner(stream).journal
    new_marks = marks[journal.deduplicator.admit(batch, dry_run=True)]
    return json_response(
        {
            "new": len(new_marks),
            "highest_mark": int(new_marks.max(initial=0)),
            "baskets": journal.head.end - journal.head.retracted,
            "clock": journal.head.clock,
            "weight": stream.live.view.window.weight,
            "half_life_seconds": stream.live.view.window.half_life_seconds,
            "forgotten_until": journal.deduplicator.ids.forgotten_until,
        }
    )
