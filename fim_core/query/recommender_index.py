"""Makes the recommender of a slice."""

from dataclasses import replace
from typing import NamedTuple

from fim_core.choices import AnswerSource
from fim_core.query.base import CUSTOMER_COLUMNS
from fim_core.query.dataset import Dataset, WindowDataset, why_unread
from fim_core.query.filters import Slice
from fim_core.query.result import NO_BASKETS, SliceSummary, why_ignored
from fim_core.recommend.carts import Carts
from fim_core.recommend.model import Model, run_of
from fim_core.recommend.recommender import SliceRecommender
from fim_core.window.recent import RecentSnapshot

_BYTES_A_LINE = 8


class RecommenderIndex(NamedTuple):
    recommender: SliceRecommender
    source: AnswerSource
    slice: SliceSummary | None
    why_partial: str | None
    """Which baskets it lacks, if any."""

    @property
    def own_bytes(self) -> int:
        return self.recommender.model.lines * _BYTES_A_LINE if self.slice else 0


def build_recommender(dataset: Dataset, wanted: Slice) -> RecommenderIndex:
    """Where the window outgrows the memory, it learns from the latest part."""
    recent = dataset.recent if isinstance(dataset, WindowDataset) else None
    why_partial = None
    if recent and wanted.is_decayed:
        why_partial = why_unread(recent.unread_weight)
        if recent.why_short:
            why_partial = f"these counts are of the latest baskets only, since {recent.why_short}"

    origin: AnswerSource = "recount"
    if recent and not wanted.is_sliced:
        model, labels = _model_of_memory(recent), dataset.catalog.labels_over(recent.labels)
        summary, place = None, "memory" if recent.start else "stream"
        why_empty = None if model.baskets else NO_BASKETS
    else:
        source = dataset.slice_at_any_age(wanted, *CUSTOMER_COLUMNS)
        model = Model.of(source.in_memory("to recommend from", "weights", "customer_keys"))
        labels = source.labels
        summary = replace(source.summary(), weight=model.baskets)
        origin, place, why_empty = source.origin, source.place, source.why_empty
        why_partial = why_partial or source.why_partial

    def why_unknown(item: str) -> str:
        if item in dataset.ignored:
            return why_ignored(item)
        return f"unknown item {item!r}: no basket in the {place} has it"

    carts = Carts(model, dataset.catalog, wanted.level, wanted.across)
    recommender = SliceRecommender(
        model, carts, labels, dataset.finder.items, why_unknown, why_empty, dataset.never_offer
    )
    return RecommenderIndex(recommender, origin, summary, why_partial)


def _model_of_memory(recent: RecentSnapshot) -> Model:
    """Use the blocks as they are, since a new view comes several times a second."""
    blocks = recent.weighted_blocks()
    runs = [run_of(block.baskets, block.inverted_index, weights) for block, weights in blocks]
    return Model(runs, recent.names)
