"""The metrics that name itemsets: a fixed number of the top sets, trends and rules."""

import json
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import zip_longest
from typing import Any

import numpy as np
from prometheus_client import Metric

from fim_core.change.trends import DIRECTIONS
from fim_core.itemsets.rules import Rules
from fim_core.query.dataset import WindowDataset
from fim_core.query.engine import QueryEngine
from fim_core.window.view import View

Row = dict[str, Any]
Labels = dict[str, str]

_TOP = 20
_TOP_OF_A_SIZE = 10
_SIZES = ("1", "2", "3", "4+")
_RULES_TRIED = 500
# A rule that says more than "this is popular", and has been seen more than by chance.
_RULE_MIN_LIFT, _RULE_MIN_COUNT = 1.2, 5
# What breaks a line, drives a terminal or turns the direction of the text around.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def set_metrics(dataset: WindowDataset) -> Iterator[Metric]:
    view = dataset.view
    top = [row for size in range(1, len(_SIZES) + 1) for row in _top_of_size(dataset, size)]
    top.sort(key=lambda row: (-row["count"], len(row["items"]), row["items"]))
    yield gauge(
        "itemset_support",
        f"The support of the top {_TOP} sets.",
        ((naming(row), row["support"]) for row in top[:_TOP]),
    )
    yield gauge(
        "itemset_support_by_size",
        f"The support of the top {_TOP_OF_A_SIZE} sets of each size.",
        (
            (naming(row) | {"size": name}, row["support"])
            for size, name in enumerate(_SIZES, 1)
            for row in [r for r in top if min(len(r["items"]), len(_SIZES)) == size][
                :_TOP_OF_A_SIZE
            ]
        ),
    )
    trends = [(naming(trend), trend) for trend in _strongest_trends(view)]
    for field, meaning in (
        ("z", f"The strength of the top {_TOP} trends; below 0 when falling."),
        ("ratio", "A trend's support in the short window over that in the main one."),
        ("support_now", "A trend's support in the short window."),
        ("support_before", "A trend's support in the main window."),
        ("new", "1 if a trend has a product that was not sold before, or else 0."),
    ):
        samples = ((labels, float(row[field])) for labels, row in trends if row[field] is not None)
        yield gauge(f"trending_{field}", meaning, samples)
    yield gauge(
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
        yield gauge(f"rule_{field}", f"The {field} of the top {_TOP} rules.", samples)


def _top_of_size(dataset: WindowDataset, size: int) -> list[Row]:
    max_size = size if size < len(_SIZES) else None
    return QueryEngine(dataset).itemsets(min_size=size, max_size=max_size, limit=_TOP).to_rows()


def gauge(name: str, meaning: str, samples: Iterable[tuple[Labels, float]]) -> Metric:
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


def naming(row: Row) -> Labels:
    return {"itemset": _joined(row["items"]), "names": _joined(row.get("labels") or row["items"])}


def _naming_rule(rule: Row) -> Labels:
    labels = {}
    for side in ("antecedent", "consequent"):
        labels[side] = _joined(rule[side])
        labels[f"{side}_names"] = _joined(rule.get(f"{side}_labels") or rule[side])
    return labels


def _joined(names: Iterable[str]) -> str:
    """Return `a + b`, in a form that no other list of names has."""
    return " + ".join(map(quoted_if_unclear, names))


def quoted_if_unclear(name: str) -> str:
    if not (name.startswith('"') or " + " in f" {name} " or _CONTROL.search(name)):
        return name
    quoted = json.dumps(name, ensure_ascii=False)
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", quoted)
