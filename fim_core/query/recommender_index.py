"""Makes the recommender of a slice."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fim_core.baskets.baskets import Baskets
from fim_core.choices import AnswerSource
from fim_core.errors import TooLargeError
from fim_core.query.dataset import Dataset, WindowDataset, why_unread
from fim_core.query.filters import Slice
from fim_core.query.result import NO_BASKETS, SliceSummary, why_ignored
from fim_core.query.sliced_source import SlicedSource
from fim_core.recommend.carts import Carts
from fim_core.recommend.model import Model, run_of
from fim_core.recommend.recommender import SliceRecommender
from fim_core.window.recent import RecentSnapshot

# The baskets, a joined copy of them, and the lists of each item's baskets.
_COPIES = 3
_BYTES_AN_ENTRY = 8


class RecommenderIndex(NamedTuple):
    recommender: SliceRecommender
    source: AnswerSource
    slice: SliceSummary | None
    why_partial: str | None
    """Which baskets it lacks, if any."""

    @property
    def own_bytes(self) -> int:
        return self.recommender.model.entries * _BYTES_AN_ENTRY if self.slice else 0


def build_recommender(dataset: Dataset, wanted: Slice) -> RecommenderIndex:
    """Where the window outgrows the memory, it learns from the latest part."""
    recent = dataset.recent if isinstance(dataset, WindowDataset) else None
    why_short = None
    if recent and recent.why_short and wanted.is_decayed:
        why_short = f"these counts are of the latest baskets only, since {recent.why_short}"
        dataset = replace(dataset, recent=replace(recent, why_short=None))  # type: ignore[call-arg]

    origin: AnswerSource = "recount"
    if recent and not wanted.is_sliced:
        model, labels = _model_of_window(recent), dataset.catalog.labels_over(recent.labels)
        summary, why_partial = None, why_unread(recent.unread_weight)
        place = "latest part of the window" if why_short else "window"
        why_empty = None if model.weight else NO_BASKETS
    else:
        source = dataset.slice(wanted)
        model, labels = _model_of_slice(source), source.labels
        summary, why_partial = source.summary(), source.why_partial
        origin, place, why_empty = source.origin, source.place, source.why_empty

    def why_unknown(item: str) -> str:
        if item in dataset.ignored:
            return why_ignored(item)
        return f"unknown item {item!r}: no basket in the {place} has it"

    carts = Carts(model, dataset.catalog, wanted.level, wanted.across)
    finder = dataset.finder
    recommender = SliceRecommender(model, carts, labels, finder.items, why_unknown, why_empty)
    return RecommenderIndex(recommender, origin, summary, why_short or why_partial)


def _model_of_slice(source: SlicedSource) -> Model:
    parts, size = [], 0
    for chunk in source:
        parts.append(chunk.select("weights"))
        size += _COPIES * parts[-1].nbytes
        if size > source.limits.memory and source.origin == "history":
            raise TooLargeError("the period has too many baskets to recommend from", "shorten it")
    baskets = Baskets.concat(parts)
    weight = baskets.weight if source.why_partial else source.weight
    return Model.of(baskets, baskets.weights_or_ones, weight)


def _model_of_window(recent: RecentSnapshot) -> Model:
    """Use the blocks as they are, since a new view comes several times a second."""
    weights, unread = recent.block_weights(), recent.unread_weight
    runs = [run_of(block.baskets, block.inverted_index) for block in recent.window_blocks]
    weight = float(weights.sum(dtype=np.longdouble))
    return Model(runs, recent.names, weights, weight if why_unread(unread) else weight + unread)
