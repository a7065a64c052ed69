"""What the reader has to say of a file: how it read it, and what it left out."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from fim_core.errors import InputError
from fim_core.parsing.units import some
from fim_core.reading.shape import Shape


class Remark(NamedTuple):
    """A sentence with a gap for a number of `noun`."""

    sentence: str
    noun: str


RemarkCounts: TypeAlias = Counter[Remark]

HEADING = Remark("skipped {} of heading", "line")
BLANK_LINES = Remark("skipped {} without items", "line")
BLANK_ROWS = Remark("skipped {}", "blank row")
ITEMLESS = Remark("skipped {} without an item", "row")
UNCODED = Remark("took the name for the item in {} without a code", "row")
TOTALS = Remark("skipped {} of totals", "row")
VOIDS = Remark("dropped {} (see `keep_returns=True`)", "voided row")
HEADERS = Remark("skipped {}", "repeated header")
BAD_ROWS = Remark("skipped {}", "bad row")
FILTERED = Remark("`where=` left out {}", "row")
RETURNS = Remark("dropped {} with a quantity of 0 or less (see `keep_returns=True`)", "row")
WHOLESALE = Remark("`max_basket_items=` left out {}", "basket")
REPEATED_IDS = Remark("dropped {} whose id came before", "message")
SPANNING = Remark("joined {} across files", "order")
UNTIMED = Remark("gave {} without a time that of the one before", "basket")

_REJECTIONS_KEPT = 10
_BAD_ROWS_TO_STOP_AT_ONCE = 100


def is_much(rows: int, total: int) -> bool:
    """Tell whether so many are more than the odd ones that any file has."""
    return rows >= 3 and 3 * rows > total


def without_value(column: str, problem: str) -> Remark:
    return Remark(f"left {{}} without a value, as the cell in {column!r} {problem}", "row")


@dataclass
class Account:
    name: str
    skips_bad_rows: bool = False
    how: str = ""
    """Follows the number of baskets. Files that were read alike have the same."""
    selection: str = ""
    """What decides this file's baskets, as `identity` writes it for the digest. Never shown."""
    shape: Shape | None = None
    lacks: dict[str, list[str]] = field(default_factory=dict)
    """For each segment that `where` names and a rotated file lacks, those that it has."""
    rows: int = 0
    """So far: all of a table's, or else the lines or messages that gave a basket."""
    keyless_rows: int = 0
    baskets: int = 0
    tally: RemarkCounts = field(default_factory=Counter)
    rejections: list[str] = field(default_factory=list)
    """The first few."""

    def reject(self, place: str, reason: object) -> None:
        """Note a bad row, such as "line 7". `stop_if_bad` must follow before any row is used."""
        self.tally[BAD_ROWS] += 1
        if len(self.rejections) < _REJECTIONS_KEPT:
            self.rejections.append(f"{self.name}, {place}: {reason}")
        if self.tally[BAD_ROWS] == _BAD_ROWS_TO_STOP_AT_ONCE and not self.skips_bad_rows:
            raise InputError(f"{self.rejections[0]} (at least {self.tally[BAD_ROWS]} rows are bad)")

    def stop_if_bad(self) -> None:
        """Skipping is advised only for a few rows. Many show that the file was misunderstood."""
        if (bad := self.tally[BAD_ROWS]) and not self.skips_bad_rows:
            rows = self.rows if self.shape else self.rows + self.tally.total()
            if is_much(bad, rows):
                raise InputError(f"{self.rejections[0]} ({bad:,} of {rows:,} rows are bad)")
            raise InputError(f"{self.rejections[0]} (`skip_bad_rows=True` goes on without it)")


def remarks(tally: RemarkCounts) -> list[str]:
    return [each.sentence.replace("{}", some(n, each.noun), 1) for each, n in tally.items() if n]


def describe(alike: list[Account]) -> str:
    """Say in a line how these files were read."""
    first, more = alike[0], f" and {len(alike) - 1:,} more" * (len(alike) > 1)
    baskets = some(sum(account.baskets for account in alike), "basket")
    tally: RemarkCounts = sum((account.tally for account in alike), Counter())
    return "; ".join([f"{first.name}{more}: {baskets}{first.how}", *remarks(tally)])
