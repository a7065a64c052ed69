"""For operators: the status, dead letters, the probes, and the way on after a halt."""

import time
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from msgspec.structs import asdict
from pydantic import BaseModel, Field

from fim_core.io.messages.batch import MISSING
from fim_core.parsing.times import format_time
from fim_service.api import models
from fim_service.api.access import IS_READER, IS_STRANGER
from fim_service.api.context import stream_of
from fim_service.api.problems import RETRY_SOON, ProblemError, documented
from fim_service.api.responses import describe_window, iso_time, json_response
from fim_service.api.snapshots import describe_snapshot
from fim_service.ingest.topic import ResumeFrom
from fim_service.store.history import Audit
from fim_service.store.records import DEAD_LETTERS, DEAD_LETTERS_KEPT, DeadLetter, Head, Report
from fim_service.stream.catalog_file import CatalogFile
from fim_service.stream.parts import Stream

router = APIRouter(tags=["Operations"])
probes = APIRouter(tags=["Probes"])


class CatalogStatus(BaseModel):
    items: int
    levels: list[str]
    read_at: str
    problem: str | None = Field(description="Why the file, as it is now, is not the one in use.")


class Status(BaseModel):
    window: models.Window
    known: bool = Field(description="False until the store has answered: the zeros mean nothing.")
    version: str = Field(description="Changes whenever this process's live answers may have.")
    ready: bool
    waiting_for: list[str] = Field(description="What keeps this process or the owner from working.")
    damaged: list[str] = Field(description="Records of the history that the store cannot give.")
    stream: str
    role: Literal["owner", "standby", "api"]
    owner: str | None = Field(description="The address of the worker that takes baskets.")
    store: Literal["redis", "sqlite"]
    timezone: str = Field(description="Where the days of `from`, `to` and `step` begin.")
    topic: str | None
    offsets: dict[int, int] = Field(description="The next offset of each partition.")
    lag: int | None = Field(description="Messages in the topic that are not yet journalled.")
    rejecting: str | None = Field(description="Why the topic has given no basket so far.")
    journalled: int
    uncounted: int = Field(description="Journalled baskets that queries do not show yet.")
    last_basket_age_seconds: float | None
    retracted: int = Field(description="Journalled baskets that were taken back.")
    corrected: int = Field(description="Times that a stored order was replaced by a new version.")
    pending: bool = Field(description="Corrections or older orders are stored, and not yet shown.")
    duplicates: int
    shared_ids: dict[str, int] = Field(
        description="Ids that different orders seem to share, such as `(not set)`, each with the "
        "least number of different baskets that were dropped as its duplicates. Empty for the "
        "read token."
    )
    dead_letters: int
    filtered: dict[str, int] = Field(
        description="Messages left out by `where`, as `returns`, by `max_basket_items` and as "
        "`tombstones`; `returned_lines`; and `changes_without_order`."
    )
    missing_paths: dict[str, int] = Field(description="Messages that lacked each path that is set.")
    open_groups: int = Field(description="With `--group-by`, baskets that wait for more lines.")
    late_lines: int = Field(description="Lines left out, since their order had closed.")
    groups_closed_early: int = Field(description="Before their gap, since too many were open.")
    late_baskets: int = Field(description="Baskets too late to start itemsets.")
    long_baskets: int = Field(description="Baskets too long to be counted at every size.")
    future_times: int = Field(description="Times in the future, which were replaced.")
    gate: float = Field(description="The count that a set's subsets need for it to be tracked.")
    memory_bytes: int
    memory_budget_bytes: int
    recent_baskets: int = Field(description="The baskets that this process holds for recounts.")
    recent_bytes: int
    catalog: CatalogStatus | None = Field(description="Of `--catalog` or `--labels`.")
    history: models.HistoryStatus
    snapshot: models.Snapshot | None = Field(description="The latest job.")
    audit: models.Audit | None = Field(description="The latest audit; one follows each rotation.")


@router.get("/v1/status")
async def get_status(request: Request) -> Status:
    """How far the service has got, and what it is waiting for."""
    stream = stream_of(request)
    await stream.storage.refresh_records()
    head, report = stream.ownership.head or Head(""), stream.ownership.report or Report("")
    window, records = stream.live.view.window, stream.storage.records
    index, audit, jobs = records.file_index, records.audit, records.snapshots.regular
    return Status(
        window=models.Window(**describe_window(stream)),
        known=stream.ownership.head is not None and stream.live.has_view,
        version=f"{stream.live.stamp.made_at}-{stream.live.published.number}",
        ready=not stream.why_not_ready(),
        waiting_for=list(dict.fromkeys(stream.why_not_ready() + report.waiting_for)),
        damaged=list(records.damaged),
        stream=stream.settings.stream,
        role=stream.ownership.role,
        owner=report.owner or None,
        store="redis" if stream.settings.redis else "sqlite",
        timezone=str(stream.live.published.dataset.zone),
        topic=stream.settings.topic if stream.settings.kafka else head.topic,
        offsets={partition: at.next for partition, at in head.offsets.items()},
        lag=report.lag,
        rejecting=report.rejecting,
        journalled=head.end,
        uncounted=max(0, head.end - stream.live.published.end),
        last_basket_age_seconds=head.appended_at and round(time.time() - head.appended_at, 3),
        retracted=head.retracted,
        corrected=head.corrected,
        pending=head.pending is not None,
        duplicates=head.duplicates,
        shared_ids={} if request.scope.get(IS_READER) else head.shared_ids,
        dead_letters=head.dead_letters + len(_early_rejects(stream)),
        filtered={key: n for key, n in head.tally.items() if not key.startswith(MISSING)},
        missing_paths={
            key.removeprefix(MISSING): n for key, n in head.tally.items() if key.startswith(MISSING)
        },
        open_groups=head.open_groups,
        late_lines=head.late_lines,
        groups_closed_early=head.groups_closed_early,
        late_baskets=window.late_baskets,
        long_baskets=window.cut_baskets,
        future_times=head.future_times,
        gate=window.gate,
        memory_bytes=window.memory_bytes,
        memory_budget_bytes=stream.settings.memory,
        recent_baskets=stream.recent.held[0],
        recent_bytes=stream.recent.held[1],
        catalog=_describe_catalog(stream.catalog_file),
        history=models.HistoryStatus(
            files=len(index.files),
            start=index.start,
            end=index.end,
            journal_bytes=max(0, head.bytes_appended - index.trimmed_bytes),
        ),
        snapshot=models.Snapshot(**describe_snapshot(jobs[-1])) if jobs else None,
        audit=_describe_audit(audit) if audit else None,
    )


def _describe_catalog(file: CatalogFile) -> CatalogStatus | None:
    if not file.path:
        return None
    return CatalogStatus(
        items=len(file.catalog),
        levels=list(file.catalog.levels),
        read_at=format_time(file.read_at * 1000),
        problem=file.problem,
    )


def _describe_audit(audit: Audit) -> models.Audit:
    sizes = [
        asdict(size) | {"recall": size.found / size.frequent if size.frequent else 1}
        for size in audit.sizes
    ]
    return models.Audit.model_validate(asdict(audit) | {"at": iso_time(audit.at), "sizes": sizes})


def _early_rejects(stream: Stream) -> list[DeadLetter]:
    owner = stream.ownership.owner
    return owner.feed.early_rejects if owner and owner.feed else []


@router.get("/v1/dead-letters", response_model=models.DeadLetters)
async def list_dead_letters(
    request: Request, limit: Annotated[int, Query(ge=0, le=DEAD_LETTERS_KEPT)] = 100
) -> Response:
    """The latest rejected messages, each with its reason and origin."""
    stream = stream_of(request)
    async with stream.storage.reading() as store:
        stored = await store.get_list(DEAD_LETTERS, 0, DEAD_LETTERS_KEPT)
    early = _early_rejects(stream)
    latest = [*map(DeadLetter.from_bytes, stored), *early][::-1][:limit]
    head = stream.ownership.head or Head("")
    letters = [asdict(letter) | {"at": iso_time(letter.at)} for letter in latest]
    return json_response({"total": head.dead_letters + len(early), "dead_letters": letters})


@router.post("/v1/resume", responses=documented(e409="Ingest has not stopped in this process."))
async def resume(
    request: Request, start: Annotated[ResumeFrom, Query(alias="from")]
) -> models.Probe:
    """Go on after an offset gap or a re-created topic has stopped ingest."""
    owner = stream_of(request).ownership.owner
    if not (owner and owner.feed and owner.feed.halt):
        raise ProblemError(409, "Ingest has not stopped in this process; see /v1/status")
    owner.feed.resume(start)
    return models.Probe(status="resuming")


@probes.get("/healthz")
async def check_health() -> models.Probe:
    """Answers while the process runs."""
    return models.Probe(status="alive")


@probes.get("/readyz", responses=documented(e503="Not ready; `detail` says why."))
async def check_readiness(request: Request) -> models.Probe:
    """Answers 200 when the process does its job, and otherwise says what it waits for."""
    if reasons := stream_of(request).why_not_ready():
        if request.scope.get(IS_STRANGER):
            reasons = ["Not ready; /v1/status says why"]
        raise ProblemError(503, "; ".join(reasons), RETRY_SOON)
    return models.Probe(status="ready")
