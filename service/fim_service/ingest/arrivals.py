"""What is handed to the journal, and what it answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fim_core.io.messages.batch import Batch
from fim_core.native.arrays import Int64s
from fim_service.store.records import DeadLetter, Offset, Start


class TopicPosition(NamedTuple):
    topic: str | None
    offsets: dict[int, Offset]


@dataclass(frozen=True)
class Arrival:
    """What some requests or one poll brought."""

    batch: Batch = field(default_factory=Batch)
    stamps: Sequence[int] = ()
    """When each of the batch's lines was sent."""
    dead_letters: Sequence[DeadLetter] = ()
    position: TopicPosition | None = None
    """Where the topic goes on after this arrival. POSTs have none."""
    start: Start | None = None

    @property
    def origin(self) -> str:
        return "kafka" if self.position else "http"


class LineFates(NamedTuple):
    """What became of an arrival's lines. Each is named by its place among them."""

    late: Sequence[int] = ()
    """Those that came after their order had closed, and could not correct it."""
    orphans: Sequence[int] = ()
    """Updates and deletes whose order the stream does not have."""
    keys: Mapping[int, str] = {}
    """The keys of the groups that do not go by their id alone."""


class Receipt(NamedTuple):
    fates: Int64s
    """The `Fate` of each of the batch's baskets."""
    lines: LineFates
    end: int
    revision: int
    """A view of `end` baskets and this revision shows the arrival, but for its open groups."""


class Forecast(NamedTuple):
    """What would become of some baskets."""

    fates: Int64s
    forgotten: int
    """So many seem new, but the stream may have forgotten that it had them."""
    verdicts: dict[str, str]
