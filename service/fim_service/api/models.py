"""The shapes of the answers, for the OpenAPI document."""

from dataclasses import is_dataclass
from functools import cache
from typing import (
    Annotated,
    Any,
    Literal,
    NotRequired,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

from pydantic import BaseModel, ConfigDict, Field, create_model

from fim_core.query.base import Query
from fim_core.query.result import Layout


class Window(BaseModel):
    """The decaying window that a live answer comes from."""

    baskets: int = Field(description="Baskets counted since the start.")
    weight: float = Field(description="Their decayed sum. Support is count / weight.")
    decay: float | None
    half_life_seconds: float | None
    max_size: int
    tracked: int = Field(description="Itemsets in the counter.")
    as_of: str | None = Field(description="The latest time of a counted basket.")
    catching_up: bool = Field(description="Many baskets are still to be counted.")
    age_seconds: float = Field(description="Seconds since the counts last changed.")
    stale: bool = Field(description="An outage may be keeping baskets from these counts.")


class Rejection(BaseModel):
    line: int
    reason: str


class Accepted(BaseModel):
    accepted: int
    duplicates: int
    rejected: list[Rejection]
    filtered: int = Field(0, description="Messages that the settings left out. Absent if none.")
    late: int = Field(0, description="Lines whose order had closed. Absent if none.")
    changed: int = Field(
        0,
        description="Published orders, of the accepted, that replace stored ones. Absent if none.",
    )
    retracted: int = Field(
        0, description="Published orders that were taken back, and stay out. Absent if none."
    )


class DeadLetter(BaseModel):
    reason: str
    origin: str = Field(description="`kafka` or `http`.")
    at: str
    message: str = Field(description="The first 1,024 bytes.")
    partition: int | None
    offset: int | None
    line: int | None


class DeadLetters(BaseModel):
    total: int
    dead_letters: list[DeadLetter] = Field(description="The latest first.")


class Probe(BaseModel):
    status: str


class Pass(BaseModel):
    purpose: str
    candidates: int
    frequent: int


class SnapshotSlice(BaseModel):
    where: list[str]
    from_: str | None = Field(alias="from")
    to: str | None
    level: str | None
    across: str | None
    only: list[str]


class SnapshotRequested(Probe):
    ticket: str | None = Field(None, description="A custom snapshot's record will have it.")


class Snapshot(BaseModel):
    id: int
    state: Literal["running", "done", "failed"]
    error: str | None
    started_at: str
    duration_seconds: float | None
    start: int = Field(description="The sequence number of the first basket in its files.")
    end: int = Field(description="The sequence number after its last basket.")
    as_of: str = Field(description="The stream clock, where its span ends.")
    span_seconds: float
    slice: SnapshotSlice | None = Field(description="That of a custom snapshot; else null.")
    ticket: str | None = Field(description="Names the request that a custom snapshot answers.")
    earliest: str | None = Field(description="The least time of its baskets, once it is done.")
    latest: str | None = Field(description="The greatest.")
    missing: str | None = Field(description="What retention had deleted of its period.")
    baskets: int | None = Field(description="Those of its files' baskets that it mined.")
    algorithm: str
    min_support: float
    min_count: int | None = Field(description="The threshold that was asked for, in baskets.")
    min_counts: list[int] = Field(
        description="The threshold that was used for each size from 1: higher where a size had "
        "too many sets. Empty unless the job is done."
    )
    max_size: int
    ignore: list[str]
    itemsets: int | None
    passes: list[Pass]
    notes: list[str]


class Snapshots(BaseModel):
    snapshots: list[Snapshot]
    reason: str | None = None


class SnapshotChange(BaseModel):
    items: list[str]
    labels: list[str] | None = None
    support_before: float | None = Field(description="Null if it can no longer be counted.")
    support_after: float | None
    count_before: int | None
    count_after: int | None
    change: float = Field(description="Of support. With a null, the least that it can be.")


class SnapshotChanges(BaseModel):
    snapshot: Snapshot
    since: Snapshot
    totals: dict[str, int]
    uncertain: int = Field(
        description="Sets that can no longer be counted in one snapshot, and may have risen or "
        "fallen. They are in none of the lists."
    )
    reason: str | None = Field(None, description="Why some sets could not be counted.")
    appeared: list[SnapshotChange]
    vanished: list[SnapshotChange]
    rose: list[SnapshotChange]
    fell: list[SnapshotChange]


class SizeAudit(BaseModel):
    size: int
    min_count: float = Field(description="The sets from this count up were compared.")
    frequent: int = Field(description="How many truly reach it.")
    recall: float = Field(description="The share of those whose count in the counter does too.")
    largest_error: float
    broken_bounds: int = Field(description="Sets whose true count is outside their bounds.")


class Audit(BaseModel):
    """The counter beside the exact counts of the same baskets, over all sizes. Null is unknown."""

    at: str
    baskets: int
    min_count: float | None
    frequent: int | None
    recall: float | None
    largest_error: float | None
    broken_bounds: int | None
    sizes: list[SizeAudit]
    reason: str | None = Field(description="Why it could not run, or not all at `min_count`.")


class HistoryStatus(BaseModel):
    files: int
    start: int = Field(description="The sequence number of the first basket that is kept.")
    end: int = Field(description="The baskets before this number are in rotated files.")
    journal_bytes: int


def of_query(query: type[Query]) -> Any:
    if query.is_streamed:
        return _model(list[query.layout.row])  # type: ignore[name-defined]
    return of_result(f"{query.__name__.removesuffix('Query')}Result", query.layout, window=Window)


def of_result(name: str, layout: Layout, **about: Any) -> type[BaseModel]:
    """Return the model of a result's JSON document, which starts with the members `about`."""
    fields: dict[str, Any] = {member: (model, ...) for member, model in about.items()} | _fields(
        layout.envelope
    )
    if layout.has_slice:
        fields["slice"] = fields["slice"][0], ...
    if layout.key is None:
        fields |= _fields(layout.row)
    else:
        fields[layout.key] = _model(list[layout.row]), ...  # type: ignore[name-defined]
    return create_model(name, **fields)


@cache
def _model(hint: Any) -> Any:
    """Turn the library's TypedDicts and dataclasses into models, with their descriptions."""
    if get_origin(hint) is list:
        return list[_model(get_args(hint)[0])]  # type: ignore[misc]
    if not (is_typeddict(hint) or is_dataclass(hint)):
        return hint
    # Rules have every measure, and only the main ones are described.
    config = ConfigDict(extra="allow") if is_typeddict(hint) else None
    return create_model(hint.__name__, __config__=config, **_fields(hint))


def _fields(declaration: type) -> dict[str, Any]:
    fields = {}
    for name, hint in get_type_hints(declaration, include_extras=True).items():
        is_optional, description = get_origin(hint) is NotRequired, None
        if is_optional:
            (hint,) = get_args(hint)
        if get_origin(hint) is Annotated:
            hint, description = get_args(hint)
        field = Field(description=description, alias=name.rstrip("_"))
        if is_optional:
            field = Field(False if hint is bool else None, description=description)
        fields[name] = _model(hint), field
    return fields
