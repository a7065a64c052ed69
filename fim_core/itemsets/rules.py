"""Association rules I → J, as three rows of a table of itemsets: I and J together, I, and J."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fim_core.baskets import ragged
from fim_core.baskets.arrow import as_arrow, with_nulls
from fim_core.baskets.names import find_codes
from fim_core.baskets.source import BasketSource
from fim_core.choices import ADJUSTED_MEASURES, MEASURES, SORTS
from fim_core.errors import InputError
from fim_core.itemsets import ranking
from fim_core.itemsets.counted import CountedSets
from fim_core.itemsets.display import ROWS_SHOWN, RULE_COLUMNS, TextTable
from fim_core.itemsets.exportable import Exportable
from fim_core.itemsets.measures import Measures
from fim_core.itemsets.redundancy import find_redundant
from fim_core.itemsets.splits import Splits, distinct_rows
from fim_core.native.arrays import Bools, Floats, Int64s, writable
from fim_core.parsing.options import refuse_unknown
from fim_core.parsing.spelling import Item, item_names
from fim_core.parsing.units import Share, parse_share, some

if TYPE_CHECKING:
    import pandas as pd

    from fim_core.itemsets.affinity import AdjustedMeasures

_MLXTEND_COLUMNS = [
    *("antecedents", "consequents", "antecedent support", "consequent support", "support"),
    *("confidence", "lift", "representativity", "leverage", "conviction", "zhangs_metric"),
    *("jaccard", "certainty", "kulczynski"),
]


@dataclass(frozen=True, eq=False, repr=False)
class Rules(Exportable):
    """The rules of `Itemsets.rules`. `rules["lift"]` is a measure as an array, in no set order.

    Exports are in the order of `sort`, best first, then by count, fewest items and name.

    >>> from fim_core import mine
    >>> rules = mine([["tea", "jam"], ["tea", "jam"], ["tea"]], min_count=2).rules()
    >>> [(row["antecedent"], round(row["confidence"], 2)) for row in rules.to_rows()]
    [(['jam'], 1.0), (['tea'], 0.67)]
    """

    table: CountedSets
    """Every set that `splits` points to, and all their subsets."""
    splits: Splits
    sort: str = "confidence"
    shows_bounds: bool = False
    """Whether exports have the columns of `bounds`."""
    max_consequent: int = 1
    """No rule has more items on the right."""
    baskets: BasketSource | None = None
    """Those that were counted, if they are at hand. `expected` and its relatives need them."""
    shows_adjusted: bool = False
    """Whether exports have those measures, though the rules are not sorted by one."""

    def __len__(self) -> int:
        return len(self.splits.sets)

    def _text(self) -> TextTable:
        heading, rows = f"{some(len(self), 'rule')}, by {self.sort}", self.top(ROWS_SHOWN).to_rows()
        return TextTable([heading], RULE_COLUMNS, rows, ["…"] if len(rows) < len(self) else [])

    def __getitem__(self, measure: str) -> Floats:
        if measure not in SORTS:
            raise InputError(f"a measure is one of {', '.join(SORTS)}, not {measure!r}")
        measures = self.adjusted if measure in ADJUSTED_MEASURES else self._measures()
        if measures is None:
            raise InputError(f"{measure} needs the baskets, and these sets have only their counts")
        values: Floats = getattr(measures, measure)
        return values

    @cached_property
    def adjusted(self) -> AdjustedMeasures | None:
        """The measures that take a pass over the baskets."""
        return self._count_in_baskets(best=None)

    def _shown_adjusted(self) -> AdjustedMeasures | None:
        return self.adjusted if self.shows_adjusted or self.sort in ADJUSTED_MEASURES else None

    def _count_in_baskets(self, best: int | None) -> AdjustedMeasures | None:
        from fim_core.itemsets.affinity import adjusted_measures  # Sets alone need no such kernel.

        if self.baskets is None:
            return None
        return adjusted_measures(self.table, self.splits, self.baskets, best)

    def _measures(self) -> Measures:
        return Measures(writable(self.table.count, np.float64), self.table.weight, self.splits)

    @cached_property
    def redundant(self) -> Bools:
        """Whether a rule with a part of the antecedent, listed or not, is surely as confident."""
        return find_redundant(self.table, self.splits, surely=True)

    def maybe_redundant(self) -> Bools:
        """Whether the counts' bounds leave room for such a rule."""
        return find_redundant(self.table, self.splits, surely=False)

    @property
    def counts(self) -> NDArray[Any]:
        return self.table.count.take(self.splits.sets)

    def bounds(self) -> dict[str, Floats]:
        """Return the least and the most that each rule's confidence and lift can truly be."""
        table = self.table
        both, left, right = (table.count.take(rows) for rows in self.splits)
        both_max, left_max, right_max = (table.count_max.take(rows) for rows in self.splits)
        least, most = both / np.maximum(left_max, both), np.minimum(both_max / left, 1)
        return {
            "confidence_min": least,
            "confidence_max": most,
            "lift_min": least * table.weight / right_max,
            "lift_max": most * table.weight / right,
        }

    def take(self, rules: NDArray[Any]) -> Rules:
        """Return the rules at these positions, or where this mask is true."""
        if rules.dtype == np.bool_:
            if rules.all():
                return self
            rules = np.flatnonzero(rules)
        taken = replace(self, splits=self.splits.take(rules))
        if "redundant" in vars(self):
            vars(taken)["redundant"] = self.redundant.take(rules)
        if "adjusted" in vars(self):
            vars(taken)["adjusted"] = self.adjusted and self.adjusted.take(rules)
        return taken

    def filter(
        self,
        min_confidence: Share | None = None,
        *,
        min_lift: float | None = None,
        max_lift: float | None = None,
        antecedent: Iterable[Item] = (),
        antecedent_contains: Iterable[Item] = (),
        antecedent_exclude: Iterable[Item] = (),
        consequent: Iterable[Item] = (),
        consequent_exclude: Iterable[Item] = (),
        include_redundant: bool = True,
        **of_sets: Any,
    ) -> Rules:
        """Return the rules that pass every test given.

        The left side must hold all of `antecedent`, whose other name is `antecedent_contains`,
        and each item on the right be one of `consequent`. The other options are those of
        `Itemsets.filter`, for both sides together.
        """
        refuse_unknown(of_sets, self.filter, self.table.passing)
        _check_lifts(min_lift, max_lift)
        table, kept = self.table, self
        on_left = item_names(antecedent) + item_names(antecedent_contains)
        left: dict[str, Any] = {"contains": on_left, "exclude": antecedent_exclude}
        right = self._consequents(consequent, consequent_exclude)
        for side, allowed in enumerate([table.passing(**of_sets), table.passing(**left), right]):
            if allowed is not None and not allowed.all():
                kept = kept.take(allowed.take(kept.splits[side]))
        if min_confidence is not None and (least := parse_share(min_confidence, "min_confidence")):
            kept = kept.take(kept["confidence"] >= float(least))
        if min_lift:
            kept = kept.take(kept["lift"] >= min_lift)
        if max_lift is not None:
            kept = kept.take(kept["lift"] <= max_lift)
        return kept if include_redundant else kept.take(~kept.redundant)

    def _consequents(self, wanted: Iterable[Item], unwanted: Iterable[Item]) -> Bools | None:
        """Return which rows may be the consequent, or None if all may."""
        wanted, unwanted = item_names(wanted), item_names(unwanted)
        if not wanted and not unwanted:
            return None
        allowed = self.table.passing(max_size=self.max_consequent, exclude=unwanted)
        if wanted:
            return self.table.mostly_among(find_codes(self.table.names, wanted), 0, allowed)
        return allowed

    def sorted_by(self, sort: str) -> Rules:
        """Return the same rules, to be exported in the order of this measure."""
        if sort not in SORTS:
            raise InputError(f"sort must be one of {', '.join(SORTS)}, not {sort!r}")
        return self if sort == self.sort else replace(self, sort=sort)

    def page(self, offset: int, limit: int, sort: str | None = None) -> Rules:
        """Return `limit` rules of the ranking, after its first `offset`."""
        if offset < 0 or limit < 0:
            raise InputError("offset and limit must not be negative")
        rules = self.sorted_by(self.sort if sort is None else sort)
        if limit == 0 or offset >= len(self):
            return rules.take(np.empty(0, np.int64))
        if rules.sort == "affinity" and "adjusted" not in vars(rules):
            rules = replace(rules)  # The measures of those beyond the page may be too high.
            vars(rules)["adjusted"] = rules._count_in_baskets(best=offset + limit)
        leaders = rules._shortlist(offset + limit)
        return leaders.take(leaders._order()[offset : offset + limit])

    def top(self, n: int, sort: str | None = None) -> Rules:
        """Return the first `n` rules of the ranking."""
        return self.page(0, n, sort)

    def _merit(self) -> Floats:
        return -self["p_value"] if self.sort == "p_value" else self[self.sort]

    def _shortlist(self, wanted: int) -> Rules:
        """Return the first `wanted` rules and few others, without sorting any."""
        if len(self) <= wanted:
            return self
        above, tied = ranking.top_and_ties(self._merit(), wanted)
        rows, places = distinct_rows(self.splits.sets.take(tied), len(self.table))
        is_leader = np.zeros(len(rows), np.bool_)
        is_leader[self.table.take(rows).shortlist(wanted - len(above))] = True
        return self.take(np.concatenate([above, tied[is_leader.take(places)]]))

    def _order(self) -> Int64s:
        wholes_and_rights = np.concatenate([self.splits.sets, self.splits.consequents])
        rows, places = distinct_rows(wholes_and_rights, len(self.table))
        sets = self.table.take(rows)
        by_name = ranking.by_size_and_name(*sets.sorted_items()[:2])
        ranks = np.empty((2, len(rows)), np.int64)
        for ranked, first_by in zip(ranks, (sets.count, sets.sizes), strict=True):
            ranked[ranking.reordered(by_name, first_by)] = np.arange(len(rows))
        # Within a set: shortest consequent first, then the last by name, so antecedents ascend.
        wholes, rights = places.reshape(2, -1)
        order = np.argsort(ranks[0].take(wholes) * len(rows) - ranks[1].take(rights))
        return ranking.reordered(order, self._merit())

    def batches(self, size: int) -> Iterator[pa.Table]:
        """Yield tables of both sides, any labels, the counts, the measures and `redundant`."""
        ordered = self._in_order()
        for start in range(0, max(len(self), 1), size):
            part = ordered.take(np.arange(start, min(start + size, len(self))))
            table = part._sides() | {name: _column(it) for name, it in part._numbers().items()}
            yield pa.Table.from_arrays(list(table.values()), list(table))

    def _in_order(self) -> Rules:
        _ = self.redundant, self._shown_adjusted()  # Worked out once, for all parts.
        return self.take(self._order())

    def _sides(self) -> dict[str, pa.Array]:
        items, labels = {}, {}
        for side, rows in zip(("antecedent", "consequent"), self.splits[1:], strict=True):
            lists = self.table.take(rows).item_lists()
            items[side] = lists["items"]
            if "labels" in lists:
                labels[f"{side}_labels"] = lists["labels"]
        return items | labels

    def _numbers(self) -> dict[str, NDArray[Any]]:
        measures = self._measures()
        values = {"count": self.counts, "count_max": self.table.count_max.take(self.splits.sets)}
        values |= {name: getattr(measures, name) for name in MEASURES}
        values["redundant"] = self.redundant
        if adjusted := self._shown_adjusted():
            values |= {name: it for name, it in adjusted._asdict().items() if it is not None}
        return values | self.bounds() if self.shows_bounds else values

    def to_pandas(self) -> pd.DataFrame:
        """Return a data frame that starts with the columns of mlxtend's `association_rules`."""
        import pandas as pd

        ordered = self._in_order()
        frame: dict[str, Any] = dict.fromkeys(_MLXTEND_COLUMNS, 1.0)
        for name, column in ordered._numbers().items():
            frame[name.replace("_support", " support")] = column
        frame["conviction"][np.isinf(frame["conviction"])] = np.nan
        # A set that is on both sides, or in many rules, is one object.
        distinct, places = distinct_rows(np.concatenate(ordered.splits[1:]), len(self.table))
        sets, places = self.table.take(distinct), places.reshape(2, -1)
        sides = ragged.frozensets(sets.starts, sets.sizes, sets.codes, sets.names).take(places)
        frame["antecedents"], frame["consequents"] = sides
        if sets.labels:
            labels = np.fromiter(sets.item_lists()["labels"].to_pylist(), object)
            frame["antecedent_labels"], frame["consequent_labels"] = labels.take(places)
        return pd.DataFrame(frame, copy=False)


def _check_lifts(least: float | None, most: float | None) -> None:
    for name, lift in (("min_lift", least), ("max_lift", most)):
        if lift is not None and not 0 <= lift < math.inf:
            raise InputError(f"`{name}=` must be a number from 0 up, not {lift}")
    if least is not None and most is not None and most < least:
        raise InputError(f"`max_lift=` is below `min_lift=` ({least:g})")


def _column(values: NDArray[Any]) -> pa.Array:
    """JSON has no infinity, so a conviction that is infinite becomes null."""
    if values.dtype == np.bool_:
        return as_arrow(values.view(np.uint8)).cast(pa.bool_())
    is_infinite = np.isinf(values)
    return with_nulls(values, is_infinite) if is_infinite.any() else as_arrow(values)
