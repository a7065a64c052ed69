"""The metrics that name itemsets: a fixed number of the top sets, trends and rules."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from itertools import zip_longest
from typing import Any

import numpy as np
from prometheus_client import Metric

from fim_core.data import columns
from fim_core.native.arrays import Floats
from fim_core.results.itemsets import Itemsets
from fim_core.trends.trends import DIRECTIONS
from fim_core.window.view import View

Row = dict[str, Any]
Labels = dict[str, str]

_TOP = 20
_TOP_OF_A_SIZE = 10
_SIZES = ("1", "2", "3", "4+")
_SETS_FOR_RULES = 200
_SAMPLE_STEP = 16
# A rule that says more than "this is popular", and has been seen more than by chance.
_RULE_MIN_LIFT, _RULE_MIN_COUNT = 1.2, 5
# What breaks a line, drives a terminal or turns the direction of the text around.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def set_metrics(view: View) -> Iterator[Metric]:
    leaders = _leaders(view.itemsets)
    top = _top_of_each_size(leaders)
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
            for size, name in enumerate(_SIZES, 1)
            for row in [r for r in top if min(len(r["items"]), len(_SIZES)) == size][
                :_TOP_OF_A_SIZE
            ]
        ),
    )
    trends = [(_naming(trend), trend) for trend in _strongest_trends(view)]
    for field, meaning in (
        ("z", f"The strength of the top {_TOP} trends; below 0 when falling."),
        ("ratio", "A trend's support in the short window over that in the main one."),
        ("support_now", "A trend's support in the short window."),
        ("support_before", "A trend's support in the main window."),
    ):
        yield _gauge(f"trending_{field}", meaning, ((labels, r[field]) for labels, r in trends))
    yield _gauge(
        "trending_since_timestamp_seconds",
        "The stream's time when a trend began.",
        (
            (labels, datetime.fromisoformat(row["since"]).timestamp())
            for labels, row in trends
            if row["since"]
        ),
    )
    rules = [(_naming_rule(rule), rule) for rule in _top_rules(leaders)]
    for field in ("confidence", "lift", "support"):
        samples = ((labels, rule[field]) for labels, rule in rules)
        yield _gauge(f"rule_{field}", f"The {field} of the top {_TOP} rules.", samples)


def _leaders(sets: Itemsets) -> Itemsets:
    """Return a small table that holds every set needed here, from one pass over the view."""
    # The nth highest count of a sample is at most that of the whole.
    count, sizes = sets.count[::_SAMPLE_STEP], np.minimum(sets.sizes[::_SAMPLE_STEP], len(_SIZES))
    for_rules = _nth_highest(count[sizes > 1], _SETS_FOR_RULES)
    least = [_nth_highest(count[sizes == size], _TOP) for size in range(len(_SIZES) + 1)]
    return _apart(
        sets.take(sets.count >= np.minimum(least, for_rules).take(sets.sizes, mode="clip"))
    )


def _top_of_each_size(sets: Itemsets) -> list[Row]:
    """Return the top sets of each size and few others, all in one ranking."""
    sizes, chosen = np.minimum(sets.sizes, len(_SIZES)), []
    for size in range(1, len(_SIZES) + 1):
        rows = np.flatnonzero(sizes == size)
        rows = rows[sets.count[rows] >= _nth_highest(sets.count[rows], _TOP)]
        chosen.append(rows[sets.take(rows).shortlist(_TOP)])
    return sets.take(np.concatenate(chosen)).to_rows()


def _nth_highest(counts: Floats, n: int) -> float:
    return float(np.partition(counts, -n)[-n]) if len(counts) >= n else 0


def _apart(sets: Itemsets) -> Itemsets:
    """Return a table of its own, so that no later step goes through the view's rows or names."""
    offsets, codes = columns.gather(sets.starts, sets.sizes, sets.codes)
    codes, names = columns.drop_unused(codes, sets.names)
    return replace(sets, starts=offsets[:-1], codes=codes, names=names)


def _gauge(name: str, meaning: str, samples: Iterable[tuple[Labels, float]]) -> Metric:
    metric = Metric(f"fim_{name}", meaning, "gauge")
    for labels, value in samples:
        metric.add_sample(metric.name, labels, value)
    return metric


def _strongest_trends(view: View) -> list[Row]:
    """Each direction has half of the places, and those that the other leaves."""
    up, down = (view.trends.rows(direction, _TOP) for direction in DIRECTIONS)
    return [row for pair in zip_longest(up, down) for row in pair if row][:_TOP]


def _top_rules(top: Itemsets) -> list[Row]:
    """Take each set's most confident rule, and return those with the most leverage."""
    # Subsets count at least as much as their sets, so one cut keeps both sides of every rule.
    least = max(_nth_highest(top.count[top.sizes > 1], _SETS_FOR_RULES), _RULE_MIN_COUNT)
    part = top.take(top.count >= least)
    # Any number of sets can tie at the cut.
    part = _apart(part.take(part.shortlist(int((part.sizes == 1).sum()) + _SETS_FOR_RULES)))
    rules = part.rules(min_lift=_RULE_MIN_LIFT, include_redundant=False)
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
