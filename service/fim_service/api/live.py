"""The table behind a live query: the view's, or on request an exact one."""

import asyncio

from pydantic import Field

from fim_service.api.responses import describe_window
from fim_service.api.selection import Parameters, Selection, SetTable
from fim_service.history.exact import Exact, WeightedWindow
from fim_service.stream.parts import Stream

# With no threshold, exact rules are those of at least this many top sets.
_SETS_FOR_RULES = 1000


class Exactness(Parameters):
    exact: bool = Field(
        False, description="Count from the history: any support and size, but more slowly."
    )


def view_table(stream: Stream) -> SetTable:
    return SetTable(
        stream.live.view.itemsets,
        stream.live.view.unlisted_max,
        {"window": describe_window(stream)},
    )


async def exact_table(stream: Stream, selection: Selection, for_rules: bool = False) -> SetTable:
    selection.check_sizes()
    aside = {"format", "offset", "limit"} if selection.has_threshold else {"format"}
    async with stream.exact.turn():
        about = {"window": describe_window(stream), "exact": True}
        key = stream.live.view.window.baskets, selection.model_dump_json(exclude=aside)
        window = await stream.exact.weighted_window()
        itemsets, unlisted_max = await stream.exact.kept(
            key, lambda: asyncio.to_thread(_mine, window, selection, for_rules)
        )
    return SetTable(itemsets, lambda _: unlisted_max, about)


def _mine(window: WeightedWindow, selection: Selection, for_rules: bool) -> Exact:
    window = window.without(selection.exclude)
    holding = window.holding(selection.contains)
    wanted = max(selection.offset + selection.limit, _SETS_FOR_RULES if for_rules else 1)
    if selection.has_threshold:
        least = max((selection.min_support or 0) * window.weight, selection.min_count or 0)
    elif selection.contains or for_rules:
        least = _threshold_for(wanted, holding, selection, 2 if for_rules else 1)
    else:
        return window.top(wanted, selection.min_size, selection.max_size, selection.kind)
    # The exact threshold is applied later, and must not be undercut by the rounding above.
    least *= 1 - 1e-15
    if for_rules:  # They need every subset of their sets, whatever it contains.
        return window.frequent(least, selection.max_size)
    return holding.frequent(least, selection.max_size, selection.kind)


def _threshold_for(wanted: int, holding: WeightedWindow, selection: Selection, size: int) -> float:
    """Return the count of the last of the top sets, among those with the items in `contains`."""
    given = len(set(selection.contains))
    min_size = max(max(selection.min_size, size) - given, 1)
    max_size = selection.max_size and max(selection.max_size - given, min_size)
    rest = holding.without(selection.contains).top(wanted, min_size, max_size, selection.kind)
    return float(rest.itemsets.count.min()) if len(rest.itemsets) == wanted else 0
