"""Snapshots: asking for one, and reading what they found."""

import asyncio
import secrets
from dataclasses import replace
from functools import lru_cache
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Path, Query, Request, Response
from pydantic import Field

from fim_core.change.tables import ComparedTable, changes
from fim_core.itemsets.itemsets import Itemsets
from fim_core.limits import MAX_PAGE_ROWS
from fim_core.parsing.times import format_time
from fim_core.query.answer import Answer, SetTable, why_ignored
from fim_core.query.listing import list_page, matching_sets
from fim_core.query.names import ItemFinder
from fim_core.query.query import SetQuery
from fim_core.query.scan_stats import ScanStats
from fim_core.reading.catalog import Catalog
from fim_core.window.kernels.layout import LARGEST_SIZE
from fim_service.api import models
from fim_service.api.context import context_of, stream_of
from fim_service.api.problems import RETRY_SOON, ProblemError, bad_parameter, documented
from fim_service.api.responses import CSV_TOO, iso_time, json_response
from fim_service.api.rows import json_rows
from fim_service.api.rules import RuleSelection
from fim_service.api.selection import Selection, Sets, Share, Sliced
from fim_service.history.snapshot_baskets import period_of
from fim_service.history.snapshot_counts import SnapshotCounter
from fim_service.history.snapshot_results import load_itemsets
from fim_service.store.history import (
    CUSTOM_REQUESTS,
    MOST_CUSTOM,
    SNAPSHOT_REQUESTS,
    CustomRequest,
    FileIndex,
    Snapshot,
    Snapshots,
)
from fim_service.store.records import Head
from fim_service.stream.parts import Stream

router = APIRouter(prefix="/v1/snapshots", tags=["Snapshots"])

_ID = r"^([0-9]{1,18}|latest)$"
SnapshotId = Annotated[
    str,
    Path(
        alias="id",
        pattern=_ID,
        description="A number, or `latest`: the last regular one that is done.",
    ),
]
_NOT_THERE = documented(e404="No such snapshot is kept.", e409="It is running, or has failed.")
_NO_CATALOG = Catalog()
_NONE_YET = "no snapshot yet: one follows each rotation, and POST /v1/snapshots asks for one now"


@lru_cache(2)  # Two, since `changes` reads two.
def _load(stream: Stream, record: bytes, catalog: Catalog) -> Itemsets:
    snapshot, memory = Snapshot.from_bytes(record), stream.settings.snapshot_memory
    return catalog.labelled(load_itemsets(stream.storage.history, snapshot, memory))


def describe_snapshot(snapshot: Snapshot) -> dict[str, Any]:
    fields = msgspec.to_builtins(snapshot)
    described = {name: fields.get(name) for name in models.Snapshot.model_fields}
    times: dict[str, Any] = {
        "started_at": iso_time(snapshot.started_at),
        "as_of": iso_time(snapshot.clock / 1000),
    }
    times |= {"earliest": _time(snapshot.earliest), "latest": _time(snapshot.latest)}
    if asked := snapshot.custom:
        since, until = map(_time, period_of(snapshot))
        wanted: dict[str, Any] = {"where": asked.where, "from": since, "to": until}
        wanted |= {"level": asked.level, "across": asked.across}
        described |= {"slice": wanted, "ticket": asked.ticket}
    return described | times | {"min_counts": snapshot.thresholds()}


def _time(milliseconds: int | None) -> str | None:
    return None if milliseconds is None else format_time(milliseconds)


def _outcome(job: Snapshot) -> str:
    return f"failed: {job.error}" if job.state == "failed" else "is still running"


def _why_none_is_done(jobs: list[Snapshot]) -> str:
    """Tell of the last job that failed, and of the one that is running."""
    latest = {job.state: job for job in jobs if not job.custom}.values()
    return "; ".join(f"snapshot {job.id} {_outcome(job)}" for job in latest) or _NONE_YET


async def _jobs(stream: Stream) -> list[Snapshot]:
    async with stream.storage.reading() as store:
        return (await Snapshots.load(store) or Snapshots()).jobs


def _is_regular_result(job: Snapshot) -> bool:
    return job.state == "done" and not job.custom


def _has_products(snapshot: Snapshot) -> bool:
    return not (snapshot.custom and snapshot.custom.level)


def _find(jobs: list[Snapshot], wanted: str) -> Snapshot:
    for job in reversed(jobs):
        if _is_regular_result(job) if wanted == "latest" else job.id == int(wanted):
            return job
    why = _why_none_is_done(jobs) if wanted == "latest" else f"No snapshot {wanted} is kept"
    raise ProblemError(404, why)


def _itemsets(stream: Stream, snapshot: Snapshot) -> Itemsets:
    if snapshot.state != "done":
        raise ProblemError(409, f"Snapshot {snapshot.id} {_outcome(snapshot)}")
    return _load(
        stream, snapshot.to_bytes(), stream.live.catalog if _has_products(snapshot) else _NO_CATALOG
    )


def _query(stream: Stream, asked: Sets, *snapshots: Snapshot) -> SetQuery:
    """A name that the snapshots lack may be a live item's, and the answer then names its code."""
    if not all(map(_has_products, snapshots)):
        return asked.query()
    tables = stream.live.view.itemsets, *(_itemsets(stream, each) for each in snapshots)
    finder = ItemFinder(stream.live.catalog, *tables, ignored=snapshots[0].ignore)
    return finder.in_query(asked.query())


def _list(stream: Stream, snapshot: Snapshot, selection: Selection) -> Response:
    sets = _itemsets(stream, snapshot)

    def why_unknown(item: str) -> str | None:
        if item in snapshot.ignore:
            return why_ignored(item)
        is_listed = sets.find([item]) is not None
        return None if is_listed else f"unknown item {item!r}: it is not frequent in this snapshot"

    table = SetTable(sets, "history", snapshot.unlisted_max, why_unknown)
    answer = list_page(table, _query(stream, selection, snapshot))
    if snapshot.custom and snapshot.missing:
        reason = "; ".join(filter(None, [answer.reason, snapshot.missing]))
        answer = replace(answer, complete=False, reason=reason)
    return selection.respond(answer, {"snapshot": describe_snapshot(snapshot)})


@router.get("", response_model=models.Snapshots)
async def list_snapshots(request: Request) -> Response:
    """The snapshots that are kept, the latest first."""
    jobs = await _jobs(stream_of(request))
    answer: dict[str, Any] = {"snapshots": [describe_snapshot(job) for job in reversed(jobs)]}
    return json_response(answer if jobs else answer | {"reason": _NONE_YET})


class Wish(Sliced):
    """With any of these but `wait`, the snapshot is a custom one."""

    min_support: Share | None = Field(None, description="A share, such as 0.01 or 1%.")
    min_count: int | None = Field(None, ge=1, le=2**31)
    max_size: int | None = Field(None, ge=1, le=LARGEST_SIZE)
    wait: bool = Field(False, description="Return the snapshot once its job has ended.")

    @property
    def is_custom(self) -> bool:
        return (
            self.slice().is_sliced
            or self.min_support is not None
            or bool(self.min_count or self.max_size)
        )


async def _ask_for_custom(stream: Stream, wish: Wish) -> str:
    """Put the request in the owner's list, and return its ticket."""
    async with stream.storage.reading() as store:
        head, waiting = (
            await Head.load(store),
            await store.get_list(CUSTOM_REQUESTS, 0, MOST_CUSTOM),
        )
    assert head
    slicer = wish.slice().slicer(head.clock, stream.live.catalog, stream.live.published.path.zone)
    slicer.check(ScanStats.of_segments(head.segments))
    if len(waiting) >= MOST_CUSTOM:
        raise ProblemError(429, f"{MOST_CUSTOM} snapshots are waiting already", RETRY_SOON)
    ticket, (since, until) = secrets.token_hex(8), slicer.period
    fields = wish.model_dump(exclude={"wait", "from_", "to"})
    request = CustomRequest(ticket=ticket, end=head.end, since=since, until=until, **fields)
    await stream.storage.store.enqueue(CUSTOM_REQUESTS, request.to_bytes())
    return ticket


@router.post(
    "",
    response_model=models.Snapshot,
    responses={202: {"model": models.SnapshotRequested, "description": "The owner has been asked."}}
    | documented(e409="There are no baskets yet.", e429="Too many custom snapshots are waiting."),
)
async def request_snapshot(request: Request, wish: Annotated[Wish, Query()]) -> Response:
    """Rotate now, and start a snapshot job: the regular one, or one of a slice."""
    stream = stream_of(request)
    if not (stream.ownership.head and stream.ownership.head.end):
        raise ProblemError(409, "There are no baskets to mine yet")
    last_id = max((job.id for job in await _jobs(stream)), default=0)
    ticket = await _ask_for_custom(stream, wish) if wish.is_custom else None
    number = 0 if ticket else await stream.storage.store.increment(SNAPSHOT_REQUESTS)

    def is_answer(job: Snapshot) -> bool:
        if ticket:
            return job.custom is not None and job.custom.ticket == ticket
        return job.id > last_id and job.request >= number

    # A job of each kind may come before this request's.
    deadline = asyncio.get_running_loop().time() + 3 * stream.settings.snapshot_timeout + 60
    while wish.wait and asyncio.get_running_loop().time() < deadline:
        await asyncio.sleep(0.1)
        for job in await _jobs(stream):
            if is_answer(job) and job.state != "running":
                return json_response(describe_snapshot(job))
        if await request.is_disconnected():
            break
    return json_response({"status": "requested"} | ({"ticket": ticket} if ticket else {}), 202)


@router.get("/{id}", response_model=models.Snapshot, responses=_NOT_THERE)
async def get_snapshot(request: Request, wanted: SnapshotId) -> Response:
    """A job's range, settings, passes and duration, or why it failed."""
    return json_response(describe_snapshot(_find(await _jobs(stream_of(request)), wanted)))


async def _answer(request: Request, wanted: str, selection: Selection) -> Response:
    stream = stream_of(request)
    jobs = await _jobs(stream)
    if wanted == "latest" and not any(map(_is_regular_result, jobs)):
        no_rows = stream.live.view.itemsets.top(0)
        nothing = Answer(no_rows, "history", 0, 0, False, reason=_why_none_is_done(jobs))
        return selection.model_copy(update={"format": "json"}).respond(nothing, {"snapshot": None})
    threads = context_of(request).history_queries
    return await threads.run(_list, stream, _find(jobs, wanted), selection)


@router.get(
    "/{id}/itemsets", response_model=models.SnapshotItemsets, responses=CSV_TOO | _NOT_THERE
)
async def list_snapshot_itemsets(
    request: Request, wanted: SnapshotId, selection: Annotated[Selection, Query()]
) -> Response:
    """A snapshot's itemsets. Every basket in it weighs 1, and the counts are exact."""
    return await _answer(request, wanted, selection)


@router.get("/{id}/rules", response_model=models.SnapshotRules, responses=CSV_TOO | _NOT_THERE)
async def list_snapshot_rules(
    request: Request, wanted: SnapshotId, selection: Annotated[RuleSelection, Query()]
) -> Response:
    """The rules of a snapshot's itemsets."""
    return await _answer(request, wanted, selection)


class Comparison(Sets):
    since: str | None = Field(
        None, pattern=_ID, description="The snapshot to compare with; by default the one before."
    )
    limit: int = Field(100, ge=0, le=MAX_PAGE_ROWS, description="For each of the four lists.")


@router.get("/{id}/changes", response_model=models.Changes, responses=_NOT_THERE)
async def list_changes(
    request: Request, wanted: SnapshotId, comparison: Annotated[Comparison, Query()]
) -> Response:
    """The sets that appeared, vanished, rose or fell, the largest change of support first."""
    stream = stream_of(request)
    jobs = await _jobs(stream)
    after = _find(jobs, wanted)
    earlier = [job for job in jobs if job.id < after.id and _is_regular_result(job)]
    if not (comparison.since or earlier):
        raise ProblemError(404, f"No result from before snapshot {after.id} is kept")
    before = _find(jobs, comparison.since) if comparison.since else earlier[-1]

    if len({job.custom.level if job.custom else None for job in (before, after)}) > 1:
        raise bad_parameter(
            "since", "is a snapshot of another level, so they have no set in common"
        )
    async with stream.storage.reading() as store:
        files = (await FileIndex.load(store) or FileIndex()).files
    history = stream.storage.history.location, files, stream.live.catalog

    def compare() -> Response:
        query, counters, sides = _query(stream, comparison, before, after), [], []
        for snapshot in (before, after):
            sets = _itemsets(stream, snapshot)
            counters.append(
                SnapshotCounter(snapshot, sets, *history, stream.settings.query_timeout)
            )
            unlisted = snapshot.unlisted_max, counters[-1].count, snapshot.ignore
            sides.append(ComparedTable(sets, matching_sets(sets, query), *unlisted))
        found, uncertain = changes(sides[0], sides[1], comparison.limit)
        since, latest = (describe_snapshot(counter.snapshot) for counter in counters)
        answer: dict[str, Any] = {"snapshot": latest, "since": since, "uncertain": uncertain}
        answer["totals"] = {name: total for name, (total, _) in found.items()}
        answer |= {name: json_rows(rows) for name, (_, rows) in found.items()}
        why = "; ".join(filter(None, (counter.why_unknown for counter in counters)))
        return json_response(answer | {"reason": why} if why else answer)

    return await context_of(request).history_queries.run(compare)
