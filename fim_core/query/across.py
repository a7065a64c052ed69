"""Mining only the sets whose items all differ in a column of the catalogue."""

from collections.abc import Callable
from dataclasses import replace

from fim_core.choices import Kind
from fim_core.errors import TooLargeError
from fim_core.itemsets.itemsets import Itemsets
from fim_core.query.slicer import Slicer

# The search for top sets goes down the ranking by such steps, and no further.
_WIDER, _MOST_TRIED = 8, 2_000_000


def mine_across(
    mine: Callable[[int | None, Kind], Itemsets],
    slicer: Slicer,
    top: int | None = None,
    kind: Kind = "all",
    has_threshold: bool = True,
) -> Itemsets:
    """Return `mine(top, kind)` as it would be if there were no sets but those that go across."""
    if not slicer.across:
        return mine(top, kind)
    # Which sets are maximal depends on all that reach the threshold.
    tried = None if kind == "maximal" and has_threshold else top
    while True:
        found = mine(tried, "all")
        is_all = tried is None or len(found) < tried
        if kind != "all" and not is_all:
            # A superset that ties with the last set may have been cut off.
            found = found.take(found.count > found.count.min())
        passing = slicer.going_across(found).filter(kind=kind)
        if top is None or tried is None or is_all or len(passing) >= top:
            # A copy forgets the sets that it was chosen from, which rules would otherwise use.
            return replace(passing.top(top) if top else passing)
        if tried >= _MOST_TRIED:
            cause = f"under {top:,} of the top {tried:,} sets go across"
            raise TooLargeError(cause, "set `min_support=`")
        tried = min(_WIDER * tried, _MOST_TRIED)
