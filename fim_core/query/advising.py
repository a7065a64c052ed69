"""Makes the adviser of a slice."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fim_core.baskets.baskets import Baskets
from fim_core.choices import Source
from fim_core.errors import TooLargeError
from fim_core.itemsets.cart_rules import Advice, recommend
from fim_core.query.answer import NO_BASKETS, SliceSummary, why_ignored
from fim_core.query.chosen import Chosen, why_unread
from fim_core.query.names import ItemFinder
from fim_core.query.path import QueryPath
from fim_core.query.slicer import Slice
from fim_core.recommend.model import Model, run_of
from fim_core.recommend.options import Wishes
from fim_core.recommend.recommender import Adviser
from fim_core.window.recent import RecentSnapshot
from fim_core.window.weighted import exact_sum

# The baskets, a joined copy of them, and the lists of each item's baskets.
_COPIES = 3
_ENTRIES_A_ROW = 16


class Advising(NamedTuple):
    adviser: Adviser
    source: Source
    slice: SliceSummary | None
    caveat: str | None
    """Which baskets the answers lack, if any."""

    @property
    def total(self) -> int:
        """Its own copy of the baskets, as so many rows of an answer, for those who keep it."""
        return self.adviser.model.entries // _ENTRIES_A_ROW if self.slice else 0


def advising(path: QueryPath, wanted: Slice) -> Advising:
    """Where the window outgrows the memory, it learns from the latest part."""
    caveat, cut = None, path.cut
    if cut and cut.why_short and not wanted.has_period:
        caveat = f"these counts are of the latest baskets only, since {cut.why_short}"
        path = replace(path, cut=replace(cut, why_short=None))
    if cut and not wanted.is_sliced:
        model, why_partial = _model_of_cut(cut)
        adviser = Adviser(
            model,
            path.slicer(wanted),
            cut.labels,
            path.finder.items,
            partial(_why_unknown, path.finder, "latest part of the window" if caveat else "window"),
            None if model.weight else NO_BASKETS,
        )
        return Advising(adviser, "recount", None, caveat or why_partial)
    chosen = path.choose(wanted)
    adviser = adviser_of(chosen, path.finder, "slice")
    if not path.view.window.baskets:
        adviser = replace(adviser, why_no_baskets=NO_BASKETS)
    return Advising(adviser, chosen.source, chosen.facts(), caveat or chosen.why_partial)


def advise_from_view(path: QueryPath, cart: Collection[str], wishes: Wishes, why: str) -> Advice:
    """Answer from the rules of the counter's view, while the recent baskets cannot be had."""
    tests = wishes.limit, wishes.min_count, wishes.min_lift, path.finder.items(wishes.exclude)
    advice = recommend(path.view.itemsets, path.finder.items(cart), *tests)
    return advice._replace(reason=f"this is from the counter's commonest sets alone, because {why}")


def adviser_of(chosen: Chosen, finder: ItemFinder, place: str) -> Adviser:
    """`place` is what the baskets are to the user, for messages."""
    parts, weights, size = [], [np.empty(0)], 0
    for baskets, own in chosen.parts():
        parts.append(Baskets(baskets.offsets, baskets.codes, baskets.names))
        weights.append(np.ones(len(baskets)) if own is None else own)
        size += _COPIES * parts[-1].nbytes
        if own is None and size > chosen.means.memory:
            raise TooLargeError("the period has too many baskets to recommend from: shorten it")
    weight = chosen.total() if chosen.why_partial else chosen.weight
    model = Model.of(Baskets.concat(parts), np.concatenate(weights), weight)
    chosen.slicer.check(chosen.stats)
    why_none = chosen.slicer.why_empty(chosen.stats) if not chosen.slicer.is_whole else None
    return Adviser(
        model,
        chosen.slicer,
        chosen.labels(),
        finder.items,
        partial(_why_unknown, finder, place),
        why_none or (None if chosen.stats.baskets else NO_BASKETS),
    )


def _model_of_cut(cut: RecentSnapshot) -> tuple[Model, str | None]:
    """Use the blocks as they are, since a new cut comes several times a second."""
    weights, unread = cut.block_weights()
    runs = [run_of(block.baskets, block.inverted_index) for block in cut.blocks]
    why_partial = why_unread(unread)
    weight = exact_sum(weights) + (0 if why_partial else unread)
    return Model(runs, cut.names, weights, weight), why_partial


def _why_unknown(finder: ItemFinder, place: str, item: str) -> str:
    if item in finder.ignored:
        return why_ignored(item)
    return f"unknown item {item!r}: no basket in the {place} has it"
