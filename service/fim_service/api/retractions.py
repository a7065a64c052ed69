"""Taking baskets back over HTTP."""

import asyncio
import secrets
from typing import Annotated

import msgspec
from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from fim_core.errors import InputError
from fim_core.io.catalog import Catalog
from fim_core.io.formats.json import UNDECODABLE
from fim_core.limits import MAX_REQUEST_BYTES
from fim_core.parsing.conditions import Condition
from fim_core.parsing.options import customer_id
from fim_core.parsing.periods import is_relative
from fim_core.parsing.times import format_time
from fim_core.query.filters import Slice
from fim_core.query.result import joined
from fim_core.query.slicer import Slicer
from fim_service.api.context import (
    SHOW_SECONDS,
    context_of,
    load_contents,
    taking_journal,
)
from fim_service.api.problems import ProblemError, bad_parameter, documented, worded
from fim_service.api.responses import json_response
from fim_service.history.contents import Contents
from fim_service.history.retractions import Removal, Unwanted, find_imports, find_unwanted
from fim_service.runtime.outages import UnavailableError
from fim_service.store.records import Head
from fim_service.stream.parts import Stream

router = APIRouter(tags=["Baskets"])

_TICK_SECONDS = 0.02
_UNCONFIRMED = "The store lost this retraction before it was carried out. It is safe to ask again"


class Retraction(BaseModel, extra="forbid"):
    id: list[str] = Field([], description="An order's id. Repeat it for several.")
    customer: list[str] = Field([], description="A customer's id. Repeat it for several.")
    import_: list[str] = Field([], alias="import", description="An import's id or name.")
    from_: str | None = Field(None, alias="from", description="A date or a time.")
    to: str | None = None
    where: list[str] = Field([], max_length=100)
    force: bool = Field(False, description="Allow over half of the stream, by period or segment.")
    wait: bool = Field(False, description="Return once this process's queries lack the baskets.")
    dry_run: bool = Field(False, description="Only count them.")


class _Lists(msgspec.Struct, forbid_unknown_fields=True):
    """The body: for more ids than a URL takes, and to keep a customer out of a proxy's log."""

    id: list[str] = []
    customer: list[str] = []


_TEXTS = {"type": "array", "items": {"type": "string"}}
_BODY = {"schema": {"type": "object", "properties": {"id": _TEXTS, "customer": _TEXTS}}}


class Retracted(BaseModel):
    retracted: int
    dry_run: bool
    reason: str | None = Field(None, description="Why none was found, or some may be out of reach.")


@router.delete(
    "/v1/baskets",
    response_model=Retracted,
    responses={202: {"model": Retracted, "description": "Durable, but not yet carried out."}}
    | documented(e409="This process is not the stream's owner."),
    openapi_extra={"requestBody": {"required": False, "content": {"application/json": _BODY}}},
)
async def retract_baskets(request: Request, asked: Annotated[Retraction, Query()]) -> Response:
    """Take back the baskets that pass every test given, as if they had never come.

    The answer comes once their bytes are gone.
    """
    context = context_of(request)
    stream, queries = context.stream, context.history_queries
    lists = await _read_lists(request)
    asked.id = [each.strip() for each in asked.id + lists.id]
    asked.customer = [customer_id(each) or "" for each in asked.customer + lists.customer]
    _refuse_empty(asked)
    await stream.ownership.reloaded()
    contents = await load_contents(stream)
    imports = await queries.run(contents.imports) if asked.import_ else {}
    unwanted = Unwanted(
        tuple(asked.id),
        tuple(find_imports(asked.import_, imports)),
        tuple([await context.hash_customer(each) for each in asked.customer]),
        _slicer(asked, contents.head, stream),
    )

    async def find(contents: Contents) -> Removal:
        found = await queries.run(find_unwanted, contents, unwanted)
        if found.why_risky and not (asked.force or asked.dry_run):
            raise InputError(f"{found.why_risky}. Nothing was taken back")
        return found

    async def find_again() -> Removal:
        return await find(await load_contents(stream))

    # Finding nothing must not hold up ingest.
    found, status = await find(contents), 200
    if not asked.dry_run:
        journal, ticket = await taking_journal(stream, to_post=False), secrets.token_hex(8)
        if not found.is_nothing:
            found = await journal.retract(find_again, ticket)
        if not (found.is_nothing or await _is_carried_out(stream, ticket, asked.wait)):
            status = 202
    why = joined(
        None if found.stats.baskets else unwanted.why_none(found.stats),
        found.why_risky if asked.dry_run and not asked.force else None,
        contents.index.why_gone(unwanted.slicer.period.since),
    )
    answer = {"retracted": found.stats.baskets, "dry_run": asked.dry_run}
    return json_response(answer | {"reason": worded(why, request)} if why else answer, status)


async def _read_lists(request: Request) -> _Lists:
    async with context_of(request).bodies.read(request, MAX_REQUEST_BYTES, "a request") as body:
        try:
            return msgspec.json.decode(body or b"{}", type=_Lists)
        except UNDECODABLE as error:
            raise ProblemError(422, f"The body is not valid: {error}") from None


def _refuse_empty(asked: Retraction) -> None:
    """An empty value is most often a variable that was never set."""
    tests = {"id": asked.id, "customer": asked.customer, "import": asked.import_}
    tests |= {"where": asked.where}
    tests |= {
        name: [it] for name, it in (("from", asked.from_), ("to", asked.to)) if it is not None
    }
    for name, values in tests.items():
        if not all(value.strip() for value in values):
            raise bad_parameter(name, "is empty")
    if not all(Condition.parse(text).value for text in asked.where):
        raise bad_parameter("where", "has no value; for the baskets without one, write null")
    if not any(tests.values()):
        raise ProblemError(
            422, "Say which baskets to take back: by id, customer, import, from, to or where"
        )


def _slicer(asked: Retraction, head: Head, stream: Stream) -> Slicer:
    wanted = Slice(where=tuple(asked.where), from_=asked.from_, to=asked.to)
    slicer = Slicer.of(wanted, head.clock, Catalog(), stream.settings.zone)
    ends = {"from_": (asked.from_, slicer.period.since), "to": (asked.to, slicer.period.until)}
    for option, (typed, moment) in ends.items():
        if is_relative(typed) and not asked.dry_run:
            raise InputError(
                f"{typed} counts back from the latest basket, so sent twice it would take back "
                f"more. Pass `{option}={format_time(moment or 0)!r}`, which it means now"
            )
    return slicer


async def _is_carried_out(stream: Stream, ticket: str, until_shown: bool) -> bool:
    """Until the rotated files lack the baskets, a restore would bring them back."""
    try:
        async with asyncio.timeout(SHOW_SECONDS):
            while (head := stream.ownership.head) is None or head.needs_scrub:  # noqa: ASYNC110
                await asyncio.sleep(_TICK_SECONDS)
            if ticket not in head.tickets:
                raise UnavailableError(_UNCONFIRMED)
            if until_shown:
                await stream.live.show_revision(head.revision)
                await stream.ownership.reloaded()
    except TimeoutError:
        return False
    return True
