"""The shapes of the answers, for the OpenAPI document."""

from typing import Literal

from pydantic import BaseModel, Field

from fim_core.choices import Source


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


class Slice(BaseModel):
    """What the query's slice came to."""

    baskets: int
    weight: float
    from_: str | None = Field(alias="from")
    to: str | None
    items_left_out: int | None = Field(description="Those without a value in `level` or `across`.")


class Itemset(BaseModel):
    items: list[str]
    labels: list[str] | None = Field(None, description="Display names, where any are known.")
    count: float = Field(description="The true count is at least this.")
    count_max: float = Field(description="The true count is at most this.")
    support: float
    value: float | None = Field(None, description="The money paid for the items in those baskets.")


class Page(BaseModel):
    source: Source = Field(description="Where the counts come from.")
    total: int = Field(description="Matches before paging.")
    more: bool = Field(description="There may be matches beyond `total`, on later pages.")
    uncertain: int = Field(description="Rows that pass or fail depending on their bounds.")
    complete: bool = Field(description="False if a row that belongs here may be missing.")
    reason: str | None = Field(None, description="Why the list is empty, or is not exact.")


class ItemsetPage(Page):
    itemsets: list[Itemset]


class LiveItemsets(ItemsetPage):
    window: Window
    slice: Slice | None = None
    exact: bool = False


class OneItemset(Itemset):
    window: Window
    slice: Slice | None = None
    source: Source
    listed: bool
    reason: str | None = Field(None, description="Why the set is not listed.")


class Rejection(BaseModel):
    line: int
    reason: str


class Accepted(BaseModel):
    accepted: int
    duplicates: int
    rejected: list[Rejection]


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


class Rule(BaseModel):
    antecedent: list[str]
    consequent: list[str] = Field(description="One item, or up to `max_consequent`.")
    antecedent_labels: list[str] | None = None
    consequent_labels: list[str] | None = None
    count: float = Field(description="Of both sides together.")
    count_max: float
    support: float
    confidence: float
    lift: float
    conviction: float | None = Field(description="Null at a confidence of 1.")
    p_value: float
    redundant: bool
    confidence_min: float | None = Field(None, description="From the counter only, as the next 3.")
    confidence_max: float | None = None
    lift_min: float | None = None
    lift_max: float | None = None

    model_config = {"extra": "allow"}


class RulePage(Page):
    rules: list[Rule]


class LiveRules(RulePage):
    window: Window
    slice: Slice | None = None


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


class SnapshotItemsets(ItemsetPage):
    snapshot: Snapshot | None


class SnapshotRules(RulePage):
    snapshot: Snapshot | None


class Change(BaseModel):
    items: list[str]
    labels: list[str] | None = None
    support_before: float | None = Field(description="Null if it can no longer be counted.")
    support_after: float | None
    count_before: int | None
    count_after: int | None
    change: float = Field(description="Of support. With a null, the least that it can be.")


class Changes(BaseModel):
    snapshot: Snapshot
    since: Snapshot
    totals: dict[str, int]
    uncertain: int = Field(
        description="Sets that can no longer be counted in one snapshot, and may have risen or "
        "fallen. They are in none of the lists."
    )
    reason: str | None = Field(None, description="Why some sets could not be counted.")
    appeared: list[Change]
    vanished: list[Change]
    rose: list[Change]
    fell: list[Change]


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


class History(BaseModel):
    files: int
    start: int = Field(description="The sequence number of the first basket that is kept.")
    end: int = Field(description="The baskets before this number are in rotated files.")
    journal_bytes: int
