"""What is kept in the store, and under which key. The store's format number covers all of it."""

from collections.abc import Iterable
from typing import ClassVar, Self

import msgspec
import numpy as np

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.provenance import ImportRecord, PackedProvenance, Provenance
from fim_core.baskets.sealing import seal, unseal
from fim_service.store.base import FORMAT, DamagedError, Store
from fim_service.store.chunk import Chunk

DEAD_LETTERS = "dead-letters"
DEAD_LETTERS_KEPT = 1000
CUSTOMER_SECRET = "customer-secret"
STEP_BASKETS = 10_000
"""The journal is read so many baskets at a time."""
_MAGIC = b"FIMR"


class Record(msgspec.Struct, frozen=True):
    key: ClassVar[str]

    def to_bytes(self) -> bytes:
        return seal(_MAGIC, FORMAT, self)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        try:
            return unseal(data, _MAGIC, FORMAT, msgspec.msgpack.Decoder(cls))
        except (ValueError, msgspec.DecodeError) as error:
            raise DamagedError(f"the store's {cls.__name__} record is damaged: {error}") from error

    def keyed(self) -> dict[str, bytes]:
        """Return the record as a write puts it."""
        return {self.key: self.to_bytes()}

    @classmethod
    async def load(cls, store: Store) -> Self | None:
        data = await store.get(cls.key)
        return None if data is None else cls.from_bytes(data)


class Offset(msgspec.Struct, frozen=True, array_like=True):
    """Where a partition goes on, and the timestamp of the record before, to recognise it by."""

    next: int
    timestamp: int | None = None
    passed: int = 0
    """The offsets since that record: transaction markers and aborted records."""
    topic_id: str | None = None
    """Of the topic that the offset belongs to, if the broker gives ids."""

    @property
    def last(self) -> int:
        return self.next - self.passed - 1

    def in_any_topic(self) -> "Offset":
        return Offset(self.next, self.timestamp, self.passed)


class Start(msgspec.Struct, frozen=True):
    """The offsets that `kafka_start` resolved to, kept until the topic gives its first basket."""

    topic: str
    wanted: str | int
    offsets: dict[int, Offset]


class Pending(msgspec.Struct, frozen=True):
    """About the amendments that wait for the next revision."""

    since: float
    added: int = 0
    """The older orders among them."""


class Head(Record, frozen=True):
    """The end of the journal. It is written together with every append."""

    key = "head"

    store_id: str
    has_marker: bool = False
    """Whether the history has been marked as this store's."""
    claimed_at: float = 0
    end: int = 0
    """The sequence number of the next basket, and so the number of baskets so far."""
    bytes_appended: int = 0
    clock: int | None = None
    """The stream clock: the latest basket time, in epoch milliseconds."""
    appended_at: float | None = None
    topic: str | None = None
    offsets: dict[int, Offset] = {}
    duplicates: int = 0
    dead_letters: int = 0
    future_times: int = 0
    absurd_at: int | None = None
    """When the last basket came, if its time was far in the future."""
    start: Start | None = None
    tally: dict[str, int] = {}
    """The sum of the decoders' tallies: what was left out, and which paths were missing."""
    segments: list[str] = []
    """The name of every segment that the stream has had."""
    shared_ids: dict[str, int] = {}
    """The few ids under which the most different baskets were dropped, and how many."""
    retracted: int = 0
    """Baskets that were taken back. Their sequence numbers are not used again."""
    open_groups: int = 0
    late_lines: int = 0
    groups_closed_early: int = 0
    corrected: int = 0
    has_customers: bool = False
    pending: Pending | None = None
    revision: int = 0
    """How often amendments have been written into the rotated files."""
    needs_scrub: bool = False
    """Whether something has been taken back whose bytes may not be gone yet."""
    tickets: list[str] = []
    """Name the latest retractions, for the requests that wait for them."""


FileRanges = dict[str, list[tuple[int, int]]]
"""For each published file's hash, the half-open ranges of its baskets that were taken."""


class Entry(Record, frozen=True):
    """One batch of the journal."""

    start: int
    end: int
    appended_at: float
    baskets: bytes
    files: FileRanges = {}
    """Release 0.1.0 wrote this in place of `origins`."""
    origins: PackedProvenance | None = None
    imports: dict[str, ImportRecord] = {}

    @classmethod
    def of(cls, start: int, chunk: Chunk, at: float) -> Self:
        origins, imports = chunk.provenance.pack(chunk.times), chunk.provenance.imports(at)
        return cls(start, start + len(chunk), at, chunk.baskets.to_bytes(), {}, origins, imports)

    def unpack(self) -> Chunk:
        baskets = Baskets.from_bytes(self.baskets)
        assert baskets.times is not None
        provenance = Provenance.unpack(self.origins, baskets.times)
        return Chunk(np.arange(self.start, self.end), baskets, provenance)


def baskets_of(entries: Iterable[Entry]) -> Baskets:
    return Baskets.concat([Baskets.from_bytes(entry.baskets) for entry in entries])


class DeadLetter(Record, frozen=True):
    """A rejected message. `message` is its beginning."""

    reason: str
    origin: str
    at: float
    message: str
    partition: int | None = None
    offset: int | None = None
    line: int | None = None

    @staticmethod
    def excerpt(raw: bytes) -> str:
        return raw[:1024].decode(errors="replace")


NO_OWNER = "No worker is at work on the stream: its owner has stopped, or cannot write"


class Report(Record, frozen=True):
    """What only the owner knows, for the status that other processes give."""

    key = "report"

    owner: str
    lag: int | None = None
    waiting_for: list[str] = []
    rejecting: str | None = None


class ViewStamp(Record, frozen=True):
    """Describes the stored view, so that a reader fetches only a new one."""

    key = "view-stamp"

    made_at: float
    catching_up: bool
    ignore: tuple[str, ...] = ()
    """The items that the counter left out."""
    term: float = 0
    """When the owner that made the view claimed the stream."""
    retracted: int = 0
    revision: int = 0


VIEW, VIEW_REQUESTS = "view", "view-requests"
