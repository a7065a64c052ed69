"""The top sets for the commonest values of one segment. Each takes a recount, so they are paced."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from weakref import ref

from prometheus_client import Metric

from fim_core.errors import InputError
from fim_core.parsing.spelling import caseless
from fim_core.query.dataset import WindowDataset
from fim_core.query.engine import QueryEngine
from fim_service.api.set_metrics import Labels, gauge, naming, quoted_if_unclear

log = logging.getLogger(__name__)

_VALUES, _SETS_OF_A_VALUE = 10, 10
WAIT_SECONDS = 1.0
REST_TO_WORK = 9
"""After a count, so many times its duration pass before the next."""


class SegmentMetrics:
    """A scrape waits briefly for a new count, and otherwise gets the last one."""

    def __init__(self, segment: str, as_text: Callable[[Iterable[Metric]], bytes]) -> None:
        self._segment = segment
        self._as_text = as_text
        self._text = b""
        self._counted: Callable[[], WindowDataset | None] = lambda: None
        self._counting: asyncio.Task[None] | None = None
        self._due_at = 0.0
        self._has_warned = False

    async def text(self, dataset: WindowDataset) -> bytes:
        if (
            not self._counting
            and dataset is not self._counted()
            and time.monotonic() >= self._due_at
        ):
            self._counted, self._counting = ref(dataset), asyncio.create_task(self._renew(dataset))
            await asyncio.wait([self._counting], timeout=WAIT_SECONDS)
        return self._text

    async def _renew(self, dataset: WindowDataset) -> None:
        started, text = time.monotonic(), b""
        try:
            text = await asyncio.to_thread(lambda: self._as_text(self._metrics(dataset)))
        finally:
            self._text, self._counting, now = text, None, time.monotonic()
            self._due_at = now + REST_TO_WORK * (now - started)

    def _metrics(self, dataset: WindowDataset) -> list[Metric]:
        shares: list[tuple[Labels, float]] = []
        supports: list[tuple[Labels, float]] = []
        for value, weight in self._weights(dataset).most_common(_VALUES):
            labels = {"segment": self._segment, "value": quoted_if_unclear(value)}
            shares.append((labels, weight / dataset.view.window.weight))
            where = (f"{self._segment}={value}",)
            with suppress(InputError):  # Too many sets tie, as in a few very large orders.
                top = QueryEngine(dataset).itemsets(where=where, min_size=2, limit=_SETS_OF_A_VALUE)
                supports += [(labels | naming(row), row["support"]) for row in top.to_rows()]
        about_sets = f"The support, within a value's baskets, of its top {_SETS_OF_A_VALUE} sets."
        return [
            gauge("segment_share", f"The window's share of the top {_VALUES} values.", shares),
            gauge("segment_itemset_support", about_sets, supports),
        ]

    def _weights(self, dataset: WindowDataset) -> Counter[str]:
        """Values that `where` takes for the same are one, under the commonest spelling."""
        weights: Counter[str] = Counter()
        if dataset.recent is None or not dataset.view.window.weight:
            return weights
        segments = {row["name"]: row["values"] for row in QueryEngine(dataset).segments()}
        names = [name for name in segments if caseless(name) == caseless(self._segment)]
        if not (names or self._has_warned):
            self._has_warned, known = True, ", ".join(segments) or "none"
            log.warning(
                "--metrics-segment: no recent basket has %r; they have %s", self._segment, known
            )
        spellings: dict[str, str] = {}
        for row in (row for name in names for row in segments[name]):
            if (key := caseless(row["value"])) != "null":  # In `where`, it means no value.
                weights[spellings.setdefault(key, row["value"])] += row["weight"]
        return +weights
