"""Snapshots: asking for one, and reading what they found."""

import asyncio
import re
import secrets
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, TypeVar

import msgspec
import pyarrow as pa
from fastapi import APIRouter, Path, Request, Response

from fim_core.change.tables import ComparedTable, changes
from fim_core.choices import PlainSort
from fim_core.io.catalog import Catalog
from fim_core.itemsets.itemsets import Itemsets
from fim_core.limits import MAX_PAGE_ROWS
from fim_core.parsing.options import SHARE, SWITCH, OptionType, one_of, option, whole_number
from fim_core.parsing.times import format_time
from fim_core.parsing.units import Share
from fim_core.query.filters import RulePage, SetFilter, SetPage, Slice
from fim_core.query.item_finder import ItemFinder
from fim_core.query.listing import CountTable, list_page, matching_sets
from fim_core.query.queries.itemsets import ItemsetsQuery
from fim_core.query.queries.rules import RulesQuery
from fim_core.query.result import Envelope, Layout, Result, joined, why_ignored
from fim_core.query.row_formats import json_array
from fim_core.query.slicer import Slicer
from fim_core.window.kernels.layout import LARGEST_SIZE
from fim_service.api import models
from fim_service.api.context import context_of, stream_of
from fim_service.api.parameters import Parameters
from fim_service.api.problems import RETRY_SOON, ProblemError, bad_parameter, documented
from fim_service.api.responses import OTHER_FORMATS, iso_time, json_response, result_response
from fim_service.history.snapshot_baskets import SnapshotCounter, load_itemsets, period_of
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
_SNAPSHOT_ID = OptionType(
    "a number or latest",
    lambda text: re.findall(_ID, text)[0],
    str,
    {"type": "string", "pattern": _ID},
)
SnapshotId = Annotated[
    str,
    Path(
        alias="id",
        pattern=_ID,
        description="A number, or `latest`: the last regular one that is done.",
    ),
]
_NOT_THERE = documented(e404="No such snapshot is kept.", e409="It is running, or has failed.")
Filter = TypeVar("Filter", bound=SetFilter)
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
        wanted |= {"level": asked.level, "across": asked.across, "only": asked.only}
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


def _with_codes(stream: Stream, asked: Filter, *snapshots: Snapshot) -> Filter:
    """A name that the snapshots lack may be a live item's, and the answer then names its code."""
    if not all(map(_has_products, snapshots)):
        return asked
    tables = stream.live.view.itemsets, *(_itemsets(stream, each) for each in snapshots)
    finder = ItemFinder(stream.live.catalog, *tables, ignored=snapshots[0].ignore)
    return asked.with_items(finder.items)


def _list(stream: Stream, snapshot: Snapshot, page: SetPage) -> Result:
    sets = _itemsets(stream, snapshot)

    def why_unknown(item: str) -> str | None:
        if item in snapshot.ignore:
            return why_ignored(item)
        is_listed = sets.find([item]) is not None
        return None if is_listed else f"unknown item {item!r}: it is not frequent in this snapshot"

    table = CountTable(sets, "history", snapshot.unlisted_max, why_unknown)
    result = list_page(table, _with_codes(stream, page, snapshot))
    return result.lacking(snapshot.missing if snapshot.custom else None)


@router.get("", response_model=models.Snapshots)
async def list_snapshots(request: Request) -> Response:
    """The snapshots that are kept, the latest first."""
    jobs = await _jobs(stream_of(request))
    answer: dict[str, Any] = {"snapshots": [describe_snapshot(job) for job in reversed(jobs)]}
    return json_response(answer if jobs else answer | {"reason": _NONE_YET})


@dataclass(frozen=True)
class SnapshotOptions(Slice):
    """With any of these but `wait`, the snapshot is a custom one."""

    min_support: Share | None = option(SHARE, None, "A share, such as 0.01 or 1%.")
    min_count: int | None = option(whole_number(1, 2**31), None, "The least number of baskets.")
    max_size: int | None = option(whole_number(1, LARGEST_SIZE), None, "The most items in a set.")
    wait: bool = option(SWITCH, False, "Return the snapshot once its job has ended.")

    @property
    def is_custom(self) -> bool:
        return (
            self.is_sliced or self.min_support is not None or bool(self.min_count or self.max_size)
        )


_REQUEST = Parameters(SnapshotOptions)


async def _ask_for_custom(stream: Stream, asked: SnapshotOptions) -> str:
    """Put the request in the owner's list, and return its ticket."""
    async with stream.storage.reading() as store:
        head, waiting = (
            await Head.load(store),
            await store.get_list(CUSTOM_REQUESTS, 0, MOST_CUSTOM),
        )
    assert head
    slicer = Slicer.of(asked, head.clock, stream.live.catalog, stream.live.published.dataset.zone)
    slicer.check_segments(sorted(head.segments))
    if len(waiting) >= MOST_CUSTOM:
        raise ProblemError(429, f"{MOST_CUSTOM} snapshots are waiting already", RETRY_SOON)
    ticket, (since, until) = secrets.token_hex(8), slicer.period
    request = CustomRequest(
        ticket=ticket,
        end=head.end,
        since=since,
        until=until,
        where=asked.where,
        level=asked.level,
        across=asked.across,
        only=asked.only,
        min_support=None if asked.min_support is None else float(asked.min_support),
        min_count=asked.min_count,
        max_size=asked.max_size,
    )
    await stream.storage.store.enqueue(CUSTOM_REQUESTS, request.to_bytes())
    return ticket


@router.post(
    "",
    response_model=models.Snapshot,
    responses={202: {"model": models.SnapshotRequested, "description": "The owner has been asked."}}
    | documented(e409="There are no baskets yet.", e429="Too many custom snapshots are waiting."),
    openapi_extra=_REQUEST.openapi,
)
async def request_snapshot(request: Request) -> Response:
    """Rotate now, and start a snapshot job: the regular one, or one of a slice."""
    stream, (asked, _) = stream_of(request), _REQUEST.parse(request)
    if not (stream.ownership.head and stream.ownership.head.end):
        raise ProblemError(409, "There are no baskets to mine yet")
    last_id = max((job.id for job in await _jobs(stream)), default=0)
    ticket = await _ask_for_custom(stream, asked) if asked.is_custom else None
    number = 0 if ticket else await stream.storage.store.increment(SNAPSHOT_REQUESTS)

    def is_answer(job: Snapshot) -> bool:
        if ticket:
            return job.custom is not None and job.custom.ticket == ticket
        return job.id > last_id and job.request >= number

    # A job of each kind may come before this request's.
    deadline = asyncio.get_running_loop().time() + 3 * stream.settings.snapshot_timeout + 60
    while asked.wait and asyncio.get_running_loop().time() < deadline:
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


@dataclass(frozen=True)
class _SnapshotSets(SetPage):
    """A snapshot's itemsets. Every basket in it weighs 1, and the counts are exact."""

    layout = ItemsetsQuery.layout._replace(envelope=Envelope)


@dataclass(frozen=True)
class _SnapshotRules(RulePage):
    """The rules of a snapshot's itemsets."""

    sort: PlainSort = option(
        one_of(PlainSort), "count", "The measure to order rules by. For affinity, ask /v1/rules."
    )

    layout = RulesQuery.layout._replace(envelope=Envelope)


def _add_route(declaration: type[SetPage]) -> None:
    parameters, layout = Parameters(declaration, "json"), declaration.layout

    async def answer(request: Request, wanted: SnapshotId) -> Response:
        stream, (page, format) = stream_of(request), parameters.parse(request)
        jobs = await _jobs(stream)
        if wanted == "latest" and not any(map(_is_regular_result, jobs)):
            nothing = Result(layout, [], "history").lacking(_why_none_is_done(jobs))
            return result_response(request, nothing, format, {"snapshot": None})
        snapshot = _find(jobs, wanted)

        def respond() -> Response:
            about = {"snapshot": describe_snapshot(snapshot)}
            return result_response(request, _list(stream, snapshot, page), format, about)

        return await context_of(request).history_queries.run(respond)

    name = declaration.__name__.lstrip("_")
    router.add_api_route(
        f"/{{id}}/{layout.key}",
        answer,
        name=f"list_snapshot_{layout.key}",
        description=declaration.__doc__,
        response_model=models.of_result(name, layout, snapshot=models.Snapshot | None),
        responses=OTHER_FORMATS | _NOT_THERE,
        openapi_extra=parameters.openapi,
    )


_add_route(_SnapshotSets)
_add_route(_SnapshotRules)


@dataclass(frozen=True)
class _ChangesOptions(SetFilter):
    since: str | None = option(
        _SNAPSHOT_ID, None, "The snapshot to compare with; by default the one before."
    )
    limit: int = option(whole_number(0, MAX_PAGE_ROWS), 100, "For each of the four lists.")


_CHANGES = Parameters(_ChangesOptions, "json")


@router.get(
    "/{id}/changes",
    response_model=models.SnapshotChanges,
    responses=OTHER_FORMATS | _NOT_THERE,
    openapi_extra=_CHANGES.openapi,
)
async def list_changes(request: Request, wanted: SnapshotId) -> Response:
    """The sets that appeared, vanished, rose or fell, the largest change of support first.

    Formats other than JSON have one table, whose `kind` names each row's list.
    """
    comparison, format = _CHANGES.parse(request)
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
        query, counters, sides = _with_codes(stream, comparison, before, after), [], []
        for snapshot in (before, after):
            sets = _itemsets(stream, snapshot)
            counters.append(
                SnapshotCounter(snapshot, sets, *history, stream.settings.query_timeout)
            )
            unlisted = snapshot.unlisted_max, counters[-1].count, snapshot.ignore
            sides.append(ComparedTable(sets, matching_sets(sets, query), *unlisted))
        found, uncertain = changes(sides[0], sides[1], comparison.limit)
        why = joined(*(counter.why_unknown for counter in counters))
        if format != "json":
            tables = [
                rows.add_column(0, "kind", pa.repeat(kind, len(rows)))
                for kind, (_, rows) in found.items()
            ]
            result = Result(Layout("changes", dict, ()), pa.concat_tables(tables), "history")
            return result_response(request, result.lacking(why), format, {})
        since, latest = (describe_snapshot(counter.snapshot) for counter in counters)
        answer: dict[str, Any] = {"snapshot": latest, "since": since, "uncertain": uncertain}
        answer["totals"] = {name: total for name, (total, _) in found.items()}
        answer |= {name: msgspec.Raw(json_array(rows, dict)) for name, (_, rows) in found.items()}
        return json_response(answer | {"reason": why} if why else answer)

    return await context_of(request).history_queries.run(compare)
