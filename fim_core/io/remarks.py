"""What the reader may have to say of some rows or messages."""

from collections import Counter
from typing import NamedTuple, TypeAlias

from fim_core.parsing.units import some


class Remark(NamedTuple):
    """A message template, with a gap for a number of `noun`."""

    sentence: str
    noun: str = "row"


Tally: TypeAlias = Counter[Remark]

HEADING = Remark("skipped {} of heading", "line")
FOOTER = Remark("skipped {} of footer", "line")
BLANK_LINES = Remark("skipped {} without items", "line")
BLANK_ROWS = Remark("skipped {}", "blank row")
ITEMLESS = Remark("skipped {} without an item")
UNCODED = Remark("took the name or another id for the item in {} without a code")
TOTALS = Remark("skipped {} of totals")
HEADERS = Remark("skipped {}", "repeated header")
BAD_ROWS = Remark("skipped {}", "bad row")
FILTERED = Remark("`where=` left out {}")
RETURNS = Remark("dropped {} with a quantity of 0 or less (see `keep_returns=True`)")
CANCELLED = Remark("dropped {} (see `keep_returns=True`)", "voided, cancelled or failed row")
BROWSING = Remark("dropped {} of events that are no purchases")
FOREIGN = Remark("left {} in another currency without a value")
UNKNOWN_ZONE = Remark("used `timezone=` for {} whose own time zone is unknown")
WHOLESALE = Remark("`max_basket_items=` left out {}", "basket")
REPEATED_IDS = Remark("dropped {} whose id came before", "message")
SPANNING = Remark("joined {} across files", "order")
REPEATED = Remark("counted once {} that several files hold", "order")
UNTIMED = Remark("gave {} without a time that of the one before", "basket")
HARMLESS = (HEADING, FOOTER, BLANK_LINES, BLANK_ROWS, HEADERS, UNCODED)


def worded(tally: Tally) -> list[str]:
    return [each.sentence.replace("{}", some(n, each.noun), 1) for each, n in tally.items() if n]
