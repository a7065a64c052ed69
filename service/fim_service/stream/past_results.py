"""Results about a period, kept from view to view while no basket joins that period."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import NamedTuple

from fim_core.parsing.periods import Period
from fim_core.query.base import Query
from fim_core.query.dataset import WindowDataset
from fim_core.query.result import Result
from fim_service.store.history import FileIndex
from fim_service.stream.live_view import PublishedView

_MEMORY = 32 << 20
# Generous for Python's objects, by the size of the rows in JSON.
_BYTES_A_RESULT, _BYTES_A_BYTE = 1 << 16, 10


class ResultKey(NamedTuple):
    """All that a result depends on, but for the baskets that have come since."""

    query: Query
    periods: tuple[Period, ...]
    stream: Hashable


class _Kept(NamedTuple):
    result: Result
    nbytes: int
    end: int
    """It is right for the baskets up to this number."""


class PastResults:
    def __init__(self) -> None:
        self._kept: OrderedDict[ResultKey, _Kept] = OrderedDict()

    @staticmethod
    def key(query: Query, published: PublishedView, index: FileIndex) -> ResultKey | None:
        """Return None for a query of the decaying window, which every basket changes."""
        dataset = published.dataset
        slices = query.slices(dataset)
        if any(it.is_decayed for it in slices):
            return None
        periods = tuple(dataset.slicer(it).period for it in slices)
        gone = tuple(index.why_gone(period.since) for period in periods)
        stream = published.stamp.term, dataset.retracted, tuple(dataset.ignored), dataset.catalog
        return ResultKey(query, periods, (stream, gone))

    def get(self, key: ResultKey | None, dataset: WindowDataset) -> Result | None:
        if key is None or (kept := self._kept.pop(key, None)) is None:
            return None
        recent = dataset.recent
        if not (recent and recent.start <= kept.end <= recent.position.end):
            return None
        if any(recent.has_any(period, kept.end) for period in key.periods):
            return None
        self._kept[key] = kept._replace(end=recent.position.end)
        return kept.result

    def put(self, key: ResultKey | None, dataset: WindowDataset, result: Result) -> None:
        sides = result.slice, result.details.get("base", result.slice)
        # The reason for an empty side tells of other baskets.
        if key is None or not result.is_small or not all(it and it.baskets for it in sides):
            return
        nbytes = _BYTES_A_RESULT + _BYTES_A_BYTE * len(result.json_rows)
        if nbytes <= _MEMORY // 2:
            self._kept[key] = _Kept(result, nbytes, dataset.baskets)
        while sum(it.nbytes for it in self._kept.values()) > _MEMORY:
            self._kept.popitem(last=False)
