"""What was sent, and what the service may have made of it."""

import json
from dataclasses import dataclass, field

# A basket's number travels as its time, which no part of the service uses to drop repeats.
FIRST_TIME_MS = 1_700_000_000_000
WITH_IDS, WITHOUT_IDS = "POST with ids", "POST without ids"
POSTED_LINES, TOPIC_LINES = "POST of lines", "lines in the topic"
POSTED_EXPORTS, TOPIC_EXPORTS = "POST of exports", "exports in the topic"
# An older export's numbers are negative: over a day behind the stream.
OLDER = -200_000_000
ORDERS_A_CUSTOMER = 7


@dataclass
class Sent:
    number: int
    lane: str
    """A partition, or one of the names above."""
    items: list[str]
    is_acknowledged: bool = False
    is_refused: bool = False
    """The service said that it took nothing."""
    may_be_lost: bool = False
    """It was posted to a Redis that then lost its data."""
    in_time: set[str] = field(default_factory=set)
    """The items whose lines surely came while their group was open."""
    may_be_retracted: bool = False
    retracted_at: float | None = None
    """When it was asked for, if the service confirmed that it was taken back."""
    is_kept_out: bool = False
    """It was surely taken back by its id or its customer."""
    last_sent_at: float = 0
    """When its last POST was answered. One that had no answer may land at any time."""
    version: int = 0
    versions: set[int] = field(default_factory=lambda: {0})
    """Those that may be the stored one. A version above 0 has one more item, which names it."""
    unanswered: set[int] = field(default_factory=set)
    may_be_outdated: bool = False
    """Its corrections were posted to a Redis that then lost its data."""

    @property
    def is_exported(self):
        return self.lane in (POSTED_EXPORTS, TOPIC_EXPORTS)

    @property
    def customer(self):
        return (
            f"customer-{self.number // ORDERS_A_CUSTOMER}"
            if self.id and not self.is_grouped
            else None
        )

    @property
    def is_grouped(self):
        return self.lane in (POSTED_LINES, TOPIC_LINES)

    @property
    def id(self):
        return (
            f"o-{self.number}"
            if self.lane == WITH_IDS or self.is_grouped or self.is_exported
            else None
        )

    @property
    def may_return(self):
        """Whether it, or a line of it, can come again after it has been taken back."""
        return self.may_be_retracted and self.id is not None

    @property
    def must_be_gone(self):
        if self.retracted_at is None or self.is_grouped:
            return False
        return (self.is_exported and self.is_kept_out) or self.last_sent_at < self.retracted_at

    def message(self, is_marked=False):
        """Under --group-by, a whole basket needs the mark of `fim publish`."""
        fields = {"fim": 1} if is_marked else {}
        fields |= {"time": FIRST_TIME_MS + self.number, "items": self.items}
        return json.dumps(fields | ({"id": self.id, "customer": self.customer} if self.id else {}))

    def exported(self, file, place):
        items = self.items + [f"v{self.version}"] * (self.version > 0)
        fields = {"fim": 1, "items": items, "time": FIRST_TIME_MS + self.number, "id": self.id}
        fields |= {"customer": self.customer, "file": file, "n": place, "by_mark": True}
        return json.dumps(fields, separators=(",", ":"))

    def line(self, item):
        """Each is worth 1, so that a line which counts twice shows. A retried one has a name."""
        fields = {"order": self.id, "sku": item, "time": FIRST_TIME_MS + self.number, "paid": 1}
        return json.dumps(fields | ({"line": item} if self.lane == POSTED_LINES else {}))
