"""What was sent, and what the service may have made of it."""

import json
from dataclasses import dataclass, field

# A basket's number travels as its time, which no part of the service uses to drop repeats.
FIRST_TIME_MS = 1_700_000_000_000
WITH_IDS, WITHOUT_IDS = "POST with ids", "POST without ids"
POSTED_LINES, TOPIC_LINES = "POST of lines", "lines in the topic"


@dataclass
class Sent:
    number: int
    lane: str
    """A partition, or one of the four names above."""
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
    """When the service confirmed that it was taken back."""

    @property
    def is_grouped(self):
        return self.lane in (POSTED_LINES, TOPIC_LINES)

    @property
    def id(self):
        return f"o-{self.number}" if self.lane == WITH_IDS or self.is_grouped else None

    @property
    def may_return(self):
        """Whether it, or a line of it, can come again after it has been taken back."""
        return self.may_be_retracted and self.id is not None

    def message(self, is_marked=False):
        """Under --group-by, a whole basket needs the mark of `fim publish`."""
        fields = {"fim": 1} if is_marked else {}
        fields |= {"time": FIRST_TIME_MS + self.number, "items": self.items}
        return json.dumps(fields | ({"id": self.id} if self.id else {}))

    def line(self, item):
        """Each is worth 1, so that a line which counts twice shows. A retried one has a name."""
        fields = {"order": self.id, "sku": item, "time": FIRST_TIME_MS + self.number, "paid": 1}
        return json.dumps(fields | ({"line": item} if self.lane == POSTED_LINES else {}))
