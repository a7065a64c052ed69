"""Taking baskets back over HTTP."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from fim_core.query.filters import Slice
from fim_core.query.result import joined
from fim_service.api.context import SHOW_SECONDS, context_of, stream_of, taking_owner
from fim_service.api.problems import ProblemError, bad_parameter, documented
from fim_service.api.responses import json_response
from fim_service.history.periods import load_history
from fim_service.history.retractions import Unwanted, find_imports, find_unwanted
from fim_service.stream.parts import Stream

router = APIRouter(tags=["Baskets"])


class Retraction(BaseModel, extra="forbid"):
    id: list[str] = Field([], description="An order's id. Repeat it for several.")
    import_: list[str] = Field([], alias="import", description="An import's id or name.")
    from_: str | None = Field(None, alias="from", description="As in a slice.")
    to: str | None = None
    where: list[str] = Field([], max_length=100)
    wait: bool = Field(False, description="Return once this process's queries lack the baskets.")
    dry_run: bool = Field(False, description="Only count them.")


class Retracted(BaseModel):
    retracted: int
    dry_run: bool
    reason: str | None = Field(None, description="Why none was found, or some may be out of reach.")


@router.delete(
    "/v1/baskets",
    response_model=Retracted,
    responses={202: {"model": Retracted, "description": "Durable, but not yet shown."}}
    | documented(e409="This process is not the stream's owner."),
)
async def retract_baskets(request: Request, asked: Annotated[Retraction, Query()]) -> Response:
    """Take back the baskets that pass every test given, as if they had never come."""
    stream, ids = stream_of(request), tuple(each.strip() for each in asked.id)
    wanted = Slice(where=tuple(asked.where), from_=asked.from_, to=asked.to)
    if "" in ids:
        raise bad_parameter("id", "is empty")
    if not all(each.strip() for each in asked.import_):
        raise bad_parameter("import", "is empty")
    if not (ids or asked.import_ or wanted.is_sliced):
        raise ProblemError(422, "Say which baskets to take back: by id, import, from, to or where")
    await stream.ownership.reloaded()
    if owner := stream.ownership.owner:
        await stream.live.show_up_to(owner.journal.head.end)
    published = stream.live.published
    slicer, queries = published.dataset.slicer(wanted), context_of(request).history_queries
    async with stream.storage.reading() as store:
        history = await load_history(store, stream.storage.history, published.dataset, ["ids"])
    imports = await queries.run(history.imports) if asked.import_ else {}
    unwanted = Unwanted(ids, tuple(find_imports(asked.import_, imports)), slicer)
    search = stream.storage.history, history.index, unwanted, history.tail_entries()
    # Finding nothing must cost the stream no rotation.
    _, stats = await queries.run(find_unwanted, *search)
    status = 200
    if not asked.dry_run:
        owner = taking_owner(stream, to_post=False)
        stats = await owner.retract(unwanted) if stats.baskets else stats
        if stats.baskets and asked.wait:
            try:
                await asyncio.wait_for(
                    _shown_after(stream, owner.journal.head.claimed_at), SHOW_SECONDS
                )
            except TimeoutError:
                status = 202
    reasons = (
        None if stats.baskets else unwanted.why_none(stats),
        history.why_gone(unwanted.slicer.period),
    )
    answer = {"retracted": stats.baskets, "dry_run": asked.dry_run}
    why = joined(*reasons)
    return json_response(answer | {"reason": why} if why else answer, status)


async def _shown_after(stream: Stream, term: float) -> None:
    while stream.live.stamp.term <= term:
        await stream.live.published_after(stream.live.published.number)
    await stream.ownership.reloaded()
