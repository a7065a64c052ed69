"""Whether a file overlaps an earlier import, or only uses its numbers again."""

from dataclasses import dataclass, field
from enum import Enum

from fim_service.ingest.likeness import Distance

_FEW = 5
_FEW_PLACES = 20
_MANY = 30


class Verdict(Enum):
    OVERLAPS = "overlaps"
    RESTARTS = "restarts"
    UNCLEAR = "unclear"


@dataclass
class Evidence:
    """Counts of pairs of orders with one key."""

    pairs: int = 0
    agreeing: int = 0
    by_chance: float = 0
    """How many would agree if they were paired at random. In a café, many do."""
    identical: int = 0
    first_place: int = 0
    last_place: int = -1

    @property
    def beyond_chance(self) -> float:
        room = self.pairs - self.by_chance
        return (self.agreeing - self.by_chance) / room if room > 0 else 0

    def of_numbers(self) -> Verdict:
        share, others = self.agreeing / self.pairs, self.pairs - self.agreeing
        if (share >= 0.5 and self.beyond_chance >= 0.5) or (share >= 0.8 and others <= 2):
            return Verdict.OVERLAPS
        is_chance = self.beyond_chance <= 0.2 and (
            share < 0.5 or (self.pairs >= _MANY and share < 0.9)
        )
        return Verdict.RESTARTS if is_chance else Verdict.UNCLEAR

    def of_places(self) -> Verdict:
        """A place says less than a number, so nearly all must agree."""
        if self.identical == self.pairs or (self.pairs >= _FEW and self.beyond_chance >= 0.8):
            return Verdict.OVERLAPS
        is_partial = self.pairs >= _FEW_PLACES and self.beyond_chance >= 0.5
        return Verdict.UNCLEAR if is_partial else Verdict.RESTARTS


Case = tuple[str, Distance, bool]
"""The earlier import, how far apart the pairs' times are, and whether they have numbers."""


@dataclass
class FileEvidence:
    """All that is known of one file so far. It grows as the file's orders come."""

    cases: dict[Case, Evidence] = field(default_factory=dict)
    known_places: int = 0
    """So many of its first baskets without a number were in earlier files."""
    is_older: bool = False
    """Whether it began far behind the stream."""

    @property
    def restarts(self) -> bool:
        return any(self.verdict(case) is Verdict.RESTARTS for case in self.cases)

    def verdict(self, case: Case) -> Verdict:
        evidence, (_, distance, has_numbers) = self.cases[case], case
        if not has_numbers:
            # A few equal lines in the middle of two files are chance.
            if evidence.pairs < _FEW_PLACES and evidence.first_place > self.known_places:
                return Verdict.RESTARTS
            return evidence.of_places()
        if evidence.pairs >= _FEW:
            verdict = evidence.of_numbers()
            is_far = distance > Distance.UNKNOWN
            return Verdict.RESTARTS if is_far and verdict is Verdict.UNCLEAR else verdict
        return self._of_few(evidence, distance)

    def _of_few(self, evidence: Evidence, distance: Distance) -> Verdict:
        is_plain = distance is not Distance.FOREIGN_DATE and 2 * evidence.agreeing > evidence.pairs
        if distance is Distance.HOURS or is_plain:
            return Verdict.OVERLAPS
        alike = [it for case, it in self.cases.items() if case[1:] == (distance, True)]
        pairs, agreeing = sum(it.pairs for it in alike), sum(it.agreeing for it in alike)
        if pairs >= _FEW:
            return Evidence(pairs, agreeing, sum(it.by_chance for it in alike)).of_numbers()
        return Verdict.UNCLEAR if distance is Distance.UNKNOWN else Verdict.RESTARTS
