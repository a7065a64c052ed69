"""Answers about a period, kept from view to view while no basket joins that period."""

from collections import OrderedDict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from fim_core.itemsets.counted import CountedSets
from fim_core.itemsets.itemsets import Itemsets
from fim_core.parsing.periods import Period
from fim_core.query.answer import Answer, Count, Listing
from fim_core.query.movers import Movers
from fim_core.query.slicer import Slice
from fim_service.store.history import FileIndex
from fim_service.stream.recent import Backed

_Keepable = Answer | Count | Listing | Movers

_MEMORY = 32 << 20
# Generous for Python's objects.
_BYTES_AN_ANSWER, _BYTES_A_ROW, _BYTES_A_LABEL = 1 << 16, 500, 200


class Question(NamedTuple):
    """All that an answer depends on, but for the baskets that have come since."""

    key: Hashable
    periods: tuple[Period, ...]
    setting: Hashable

    @classmethod
    def of(
        cls, key: Hashable, slices: Sequence[Slice], backed: Backed, index: FileIndex
    ) -> "Question":
        published, path = backed
        periods = tuple(path.slicer(it).period for it in slices)
        gone = tuple(index.why_gone(period.since) for period in periods)
        stream = published.stamp.term, path.retracted, tuple(path.ignored)
        return cls(key, periods, (stream, path.catalog, gone))


class _Kept(NamedTuple):
    answer: Any
    nbytes: int
    end: int
    """It is right for the baskets up to this number."""


class PastAnswers:
    def __init__(self) -> None:
        self._kept: OrderedDict[Question, _Kept] = OrderedDict()

    def get(self, question: Question, backed: Backed) -> Any:
        """Return the answer for this view, or None."""
        kept, cut = self._kept.pop(question, None), backed.path.cut
        if not (kept and cut and cut.start <= kept.end <= cut.position.end):
            return None
        if any(cut.has_any(period, kept.end) for period in question.periods):
            return None
        self._kept[question] = kept._replace(end=cut.position.end)
        return kept.answer

    def put(self, question: Question, backed: Backed, answer: object) -> None:
        if not isinstance(answer, _Keepable):
            return
        sides = answer.slice, getattr(answer, "base", None) or answer.slice
        if not all(side and side.baskets for side in sides):  # Its reason tells of other baskets.
            return
        answer, nbytes = _without_baskets(answer)
        if nbytes <= _MEMORY // 2:
            end = backed.path.view.window.baskets
            self._kept[question] = _Kept(answer, _BYTES_AN_ANSWER + nbytes, end)
        while sum(it.nbytes for it in self._kept.values()) > _MEMORY:
            self._kept.popitem(last=False)


def _without_baskets(answer: _Keepable) -> tuple[_Keepable, int]:
    """Return the answer without its table's way back to the baskets, and about what it holds."""
    if isinstance(answer, Count):
        return answer, _BYTES_A_LABEL * len(answer.items)
    if isinstance(answer, Movers):
        return answer, 10 * _BYTES_A_ROW * len(answer.rows)
    if isinstance(answer, Listing):
        return answer, _BYTES_A_ROW * sum(1 + len(row.get("values", ())) for row in answer.rows)
    rows = answer.rows
    if isinstance(rows, Itemsets):
        table: CountedSets = (rows := replace(rows, recount=None))
    else:
        rows = replace(rows, table=(table := replace(rows.table, recount=None)))
    nbytes = table.codes.nbytes + table.names.nbytes + _BYTES_A_LABEL * len(table.labels)
    return replace(answer, rows=rows), nbytes + _BYTES_A_ROW * (len(table) + len(rows))
