"""What to offer with a cart: the items that its rules make more likely than they usually are."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from fim_core.baskets.arrow import as_arrow
from fim_core.baskets.names import find_codes
from fim_core.errors import InputError
from fim_core.itemsets.counted import CountedSets
from fim_core.itemsets.measures import least_confidence
from fim_core.itemsets.rule_generation import rules_of
from fim_core.itemsets.rules import Rules
from fim_core.native.arrays import Floats, Int32s
from fim_core.parsing.spelling import Item, item_names


class Advice(NamedTuple):
    rows: list[dict[str, Any]]
    unknown: list[str]
    """The cart's items that the table does not know."""
    reason: str | None = None
    """Why there are no rows."""


def recommend(
    sets: CountedSets,
    cart: Iterable[Item] | Item,
    limit: int,
    min_count: float,
    min_lift: float,
    exclude: Iterable[Item],
) -> Advice:
    """Return the best `limit` items outside the cart, each with its best rule."""
    if limit < 0:
        raise InputError(f"limit must not be negative, not {limit}")
    if not 0 <= min_lift < math.inf:
        raise InputError(f"min_lift must be a number from 0 up, not {min_lift}")
    items = item_names(cart)
    code_of = dict(zip(items, find_codes(sets.names, items), strict=True))
    in_cart = list(code_of.values())
    least = sets.threshold(min_count=min_count)
    if sets.kind == "all":  # A closed or maximal set also stands for subsets with fewer items.
        could_be_rule = (sets.count >= least) & (sets.sizes > 1)
        sets = sets.take(sets.mostly_among(in_cart, 1, could_be_rule))
    rules = rules_of(sets)
    lefts = rules.table.take(rules.splits.antecedents)
    rules = rules.take(lefts.mostly_among(in_cart, 0, rules.counts >= least))

    is_offered = np.ones(len(sets.names) + 1, np.bool_)  # The last is for code -1.
    is_offered[in_cart + find_codes(sets.names, exclude)] = False
    rules = rules.take(is_offered[_offered(rules)] & (rules["lift"] >= min_lift))
    rows = _rows(_best_by_item(rules, limit)) if limit and len(rules) else []
    return Advice(rows[:limit], [item for item in items if code_of[item] < 0])


def _offered(rules: Rules) -> Int32s:
    """Return the code of the item on the right of each rule."""
    return rules.table.codes[rules.table.starts[rules.splits.consequents]]


def _best_by_item(rules: Rules, limit: int) -> Rules:
    """Return the highest-scoring rules of each of the `limit` best items, with all that tie."""
    scores, offered = _scores(rules), _offered(rules)
    best = np.full(len(rules.table.names), -np.inf)
    np.maximum.at(best, offered, scores)
    is_best = scores == best[offered]
    least = np.sort(best[best > -np.inf])[-limit:][0]
    return rules.take(is_best & (scores >= least))


def _rows(rules: Rules) -> list[dict[str, Any]]:
    """Return a row for each item, the best first. Of its rules the shortest wins, then by name."""
    names, labels = rules.table.names, rules.table.labels
    lefts = rules.table.take(rules.splits.antecedents).item_lists()["items"].to_pylist()
    numbers = {"count": rules.counts, "confidence": rules["confidence"], "lift": rules["lift"]}
    numbers["score"] = _scores(rules)
    offered = names.take(as_arrow(_offered(rules))).to_pylist()
    rows = {}
    for at in sorted(range(len(rules)), key=lambda at: (len(lefts[at]), lefts[at])):
        item, because = offered[at], lefts[at]
        if item in rows:
            continue
        rows[item] = row = {"item": item} | {name: it[at].item() for name, it in numbers.items()}
        row["because"] = because
        if labels:
            row["label"] = labels.get(item, item)
            row["because_labels"] = [labels.get(name, name) for name in because]
    return sorted(rows.values(), key=lambda row: (-row["score"], row["item"]))


def _scores(rules: Rules) -> Floats:
    """Return `p·ln(p / usual)`, with `p` Wilson's lower bound on the confidence.

    The confidence alone would favour what is popular, and the lift what was seen a few times.
    """
    together, carts, alone = (rules.table.count[rows] for rows in rules.splits)
    least, usual = least_confidence(together, carts), alone / rules.table.weight
    gain = least * np.log(np.maximum(least / usual, 1))
    # Below `usual` that curve turns up again, so its tangent takes over.
    return np.asarray(np.where(least > usual, gain, least - usual))
