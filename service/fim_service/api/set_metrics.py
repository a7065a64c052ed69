"""The metrics that name itemsets: a fixed number of the top sets, trends and rules.

The rules by affinity, and the top sets for the values of a segment, take recounts and are paced.
"""

import asyncio
import json
import logging
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import zip_longest
from typing import Any
from weakref import ref

import numpy as np
from prometheus_client import Metric

from fim_core.change.trends import DIRECTIONS
from fim_core.errors import InputError
from fim_core.itemsets.rules import Rules
from fim_core.parsing.spelling import caseless
from fim_core.query.dataset import WindowDataset
from fim_core.query.engine import QueryEngine
from fim_core.window.view import View

log = logging.getLogger(__name__)

Row = dict[str, Any]
Labels = dict[str, str]

_TOP = 20
_TOP_OF_A_SIZE = 10
_SIZES = ("1", "2", "3", "4+")
_RULES_TRIED, _RULES_BY_AFFINITY = 500, 100
# A rule that says more than "this is popular", and has been seen more than by chance.
_RULE_MIN_LIFT, _RULE_MIN_COUNT = 1.2, 5
# What breaks a line, drives a terminal or turns the direction of the text around.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_VALUES, _SETS_OF_A_VALUE = 10, 10
WAIT_SECONDS = 1.0
REST_TO_WORK = 9
"""After a recount, so many times its duration pass before the next."""


def set_metrics(dataset: WindowDataset) -> Iterator[Metric]:
    by_size = {name: _top_of_size(dataset, size) for size, name in enumerate(_SIZES, 1)}
    top = [row for rows in by_size.values() for row in rows]
    top.sort(key=lambda row: (-row["count"], len(row["items"]), row["items"]))
    yield _gauge(
        "itemset_support",
        f"The support of the top {_TOP} sets.",
        ((_naming(row), row["support"]) for row in top[:_TOP]),
    )
    yield _gauge(
        "itemset_support_by_size",
        f"The support of the top {_TOP_OF_A_SIZE} sets of each size.",
        (
            (_naming(row) | {"size": name}, row["support"])
            for name, rows in by_size.items()
            for row in rows[:_TOP_OF_A_SIZE]
        ),
    )
    trends = [(_naming(trend), trend) for trend in _strongest_trends(dataset.view)]
    for field, meaning in (
        ("z", f"The strength of the top {_TOP} trends; below 0 when falling."),
        ("ratio", "A trend's support in the short window over that in the main one."),
        ("support_now", "A trend's support in the short window."),
        ("support_before", "A trend's support in the main window."),
        ("new", "1 if a trend has a product that was not sold before, or else 0."),
        (
            "price_change",
            "The unit price since a trend began over that before, less 1.",
        ),
    ):
        samples = ((labels, float(it[field])) for labels, it in trends if it.get(field) is not None)
        yield _gauge(f"trending_{field}", meaning, samples)
    yield _gauge(
        "trending_since_timestamp_seconds",
        "The stream's time when a trend began.",
        (
            (labels, datetime.fromisoformat(row["since"]).timestamp())
            for labels, row in trends
            if row["since"]
        ),
    )
    rules = [(_naming_rule(rule), rule) for rule in _top_rules(dataset)]
    for field in ("confidence", "lift", "support"):
        samples = ((labels, rule[field]) for labels, rule in rules)
        yield _gauge(f"rule_{field}", f"The {field} of the top {_TOP} rules.", samples)


def affinity_metrics(dataset: WindowDataset) -> Iterator[Metric]:
    """Take the strongest rule of each set, if it is significant."""
    by_set: dict[frozenset[str], Row] = {}
    with suppress(InputError):  # The recent baskets cannot be had.
        for rule in QueryEngine(dataset).rules(sort="affinity", limit=_RULES_BY_AFFINITY):
            if rule["significant"] and len(by_set) < _TOP:
                by_set.setdefault(frozenset(rule["antecedent"] + rule["consequent"]), rule)
    for field in ("affinity", "adjusted_lift"):
        samples = ((_naming_rule(rule), rule[field]) for rule in by_set.values())
        meaning = f"The {field.replace('_', ' ')} of the top {_TOP} rules by affinity."
        yield _gauge(f"rule_{field}", meaning, samples)


def _top_of_size(dataset: WindowDataset, size: int) -> list[Row]:
    max_size = size if size < len(_SIZES) else None
    return QueryEngine(dataset).itemsets(min_size=size, max_size=max_size, limit=_TOP).to_rows()


def _gauge(name: str, meaning: str, samples: Iterable[tuple[Labels, float]]) -> Metric:
    metric = Metric(f"fim_{name}", meaning, "gauge")
    for labels, value in samples:
        metric.add_sample(metric.name, labels, value)
    return metric


def _strongest_trends(view: View) -> list[Row]:
    """Each direction has half of the places, and those that the other leaves."""
    up, down = (view.trends.rows(direction, _TOP) for direction in DIRECTIONS)
    return [row for pair in zip_longest(up, down) for row in pair if row][:_TOP]


def _top_rules(dataset: WindowDataset) -> list[Row]:
    """Take the most confident rule of each top set, and return those with the most leverage."""
    rules = QueryEngine(dataset).rules(limit=_RULES_TRIED).rows
    assert isinstance(rules, Rules)
    rules = rules.filter(
        min_count=_RULE_MIN_COUNT, min_lift=_RULE_MIN_LIFT, include_redundant=False
    )
    order = np.argsort(-rules["confidence"], kind="stable")
    best = order[np.unique(rules.splits.sets[order], return_index=True)[1]]
    return rules.take(best[np.argsort(-rules["leverage"][best], kind="stable")[:_TOP]]).to_rows()


def _naming(row: Row) -> Labels:
    return {"itemset": _joined(row["items"]), "names": _joined(row.get("labels") or row["items"])}


def _naming_rule(rule: Row) -> Labels:
    labels = {}
    for side in ("antecedent", "consequent"):
        labels[side] = _joined(rule[side])
        labels[f"{side}_names"] = _joined(rule.get(f"{side}_labels") or rule[side])
    return labels


def _joined(names: Iterable[str]) -> str:
    """Return `a + b`, in a form that no other list of names has."""
    return " + ".join(map(_quoted_if_unclear, names))


def _quoted_if_unclear(name: str) -> str:
    if not (name.startswith('"') or " + " in f" {name} " or _CONTROL.search(name)):
        return name
    quoted = json.dumps(name, ensure_ascii=False)
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", quoted)


class PacedMetrics:
    """A scrape waits briefly for a new count, and otherwise gets the last one."""

    def __init__(
        self,
        count: Callable[[WindowDataset], Iterable[Metric]],
        as_text: Callable[[Iterable[Metric]], bytes],
    ) -> None:
        self._count = count
        self._as_text = as_text
        self._text = b""
        self._counted: Callable[[], WindowDataset | None] = lambda: None
        self._counting: asyncio.Task[None] | None = None
        self._due_at = 0.0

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
            text = await asyncio.to_thread(lambda: self._as_text(self._count(dataset)))
        finally:
            self._text, self._counting, now = text, None, time.monotonic()
            self._due_at = now + REST_TO_WORK * (now - started)


class SegmentMetrics:
    def __init__(self, segment: str) -> None:
        self._segment = segment
        self._has_warned = False

    def __call__(self, dataset: WindowDataset) -> list[Metric]:
        shares: list[tuple[Labels, float]] = []
        supports: list[tuple[Labels, float]] = []
        for value, weight in self._weights(dataset).most_common(_VALUES):
            labels = {"segment": self._segment, "value": _quoted_if_unclear(value)}
            shares.append((labels, weight / dataset.view.window.weight))
            where = (f"{self._segment}={value}",)
            with suppress(InputError):  # Too many sets tie, as in a few very large orders.
                top = QueryEngine(dataset).itemsets(where=where, min_size=2, limit=_SETS_OF_A_VALUE)
                supports += [(labels | _naming(row), row["support"]) for row in top.to_rows()]
        about_sets = f"The support, within a value's baskets, of its top {_SETS_OF_A_VALUE} sets."
        return [
            _gauge("segment_share", f"The window's share of the top {_VALUES} values.", shares),
            _gauge("segment_itemset_support", about_sets, supports),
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
