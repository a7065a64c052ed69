"""A table of itemsets with their counts: the result of the counter and of every miner."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Never, get_args

import numpy as np
import pyarrow as pa

from fim_core.baskets import ragged
from fim_core.baskets.arrow import as_arrow, is_nfc, string_array
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.names import find_codes
from fim_core.choices import Kind
from fim_core.errors import InputError
from fim_core.itemsets import ranking, stored_itemsets, subsets
from fim_core.itemsets.cart_rules import recommend
from fim_core.itemsets.counted import CountedSets
from fim_core.itemsets.display import ITEMSET_COLUMNS, ROWS_SHOWN, TextTable
from fim_core.itemsets.exportable import Exportable
from fim_core.itemsets.index import find_row
from fim_core.itemsets.report import MiningReport
from fim_core.itemsets.rule_generation import rules_of
from fim_core.itemsets.rules import Rules
from fim_core.migrations.itemsets import merge_spellings
from fim_core.native.arrays import Floats
from fim_core.parsing.options import refuse_unknown
from fim_core.parsing.spelling import Item
from fim_core.parsing.units import Share, parse_size

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Itemsets(CountedSets, Exportable):
    """Sets with their counts, to filter, rank, export, and derive rules from.

    Exports are in the order of count, then fewest items, then name.
    """

    report: MiningReport | None = None
    """The algorithm, threshold and passes, for a result of `mine`."""

    def _text(self) -> TextTable:
        cap = "" if self.max_size is None else f" of up to {self.max_size} items"
        heading = f"{len(self):,} itemsets{cap}, in baskets that weigh {self.weight:,.10g}"
        rows = self.top(ROWS_SHOWN).to_rows()
        return TextTable([heading], ITEMSET_COLUMNS, rows, ["…"] if len(rows) < len(self) else [])

    @cached_property
    def _highest_above(self) -> Floats:
        return subsets.highest_above(self.subset_index, self.count)

    def filter(
        self,
        *,
        min_support: Share | None = None,
        min_count: float | None = None,
        min_size: int | None = None,
        max_size: int | None = None,
        contains: Iterable[Item] = (),
        exclude: Iterable[Item] = (),
        kind: Kind = "all",
        include_uncertain: bool = False,
        **unknown: Never,
    ) -> Itemsets:
        """Return the sets that pass every test given. `kind` is relative to those that pass.

        A set must hold all of `contains` and none of `exclude`. With `include_uncertain`, it is
        enough that its `count_max` reaches the threshold.
        """
        refuse_unknown(unknown, self.filter)
        if kind not in get_args(Kind):
            cause = f"`kind=` must be all, closed or maximal, not {kind!r}"
            raise InputError(cause, choices=get_args(Kind))
        keep = self.passing(
            min_support, min_count, min_size, max_size, contains, exclude, include_uncertain
        )
        kept = self.take(keep)
        if kind == "all":
            return kept
        return kept.closed() if kind == "closed" else kept.maximal()

    def closed(self) -> Itemsets:
        """Return the sets that no listed superset is sure to match in count."""
        return self._select(np.flatnonzero(self._highest_above < self.count_or_max), "closed")

    def maximal(self) -> Itemsets:
        """Return the sets that have no listed superset."""
        return self._select(np.flatnonzero(np.isneginf(self._highest_above)), "maximal")

    def rules(
        self,
        min_confidence: Share | None = None,
        *,
        max_consequent: int = 1,
        adjusted: bool = False,
        memory: str | int = "1GiB",
        **filters: Any,
    ) -> Rules:
        """Return the rules I → J whose items together are one of these sets.

        J has up to `max_consequent` items. Closed and maximal sets also give the rules of the
        subsets that they hide. With `adjusted`, exports have `affinity` and its relatives, which
        take a pass over the baskets. The other options are those of `Rules.filter`; before them,
        the rules must fit in `memory`.
        """
        rules = rules_of(self, parse_size(memory, "memory"), max_consequent)
        return replace(rules, shows_adjusted=adjusted).filter(min_confidence, **filters)

    def recommend(
        self,
        cart: Iterable[Item],
        limit: int = 10,
        *,
        min_count: float = 3,
        min_lift: float = 1,
        exclude: Iterable[Item] = (),
    ) -> list[dict[str, Any]]:
        """Return the items that the cart makes more likely, the best first, each with its rule."""
        return recommend(self, cart, limit, min_count, min_lift, exclude).rows

    def find(self, items: Iterable[Item]) -> int | None:
        """Return the row of exactly this set, if it is listed."""
        row = find_row(self.index, find_codes(self.names, items))
        return None if row < 0 else row

    def page(self, offset: int, limit: int) -> Itemsets:
        """Return `limit` rows of the ranking, after its first `offset`."""
        if offset < 0 or limit < 0:
            raise InputError("offset and limit must not be negative")
        if limit == 0 or offset >= len(self):
            return self.take(np.empty(0, np.int64))
        leaders = self.take(self.shortlist(offset + limit))
        offsets, codes, _ = leaders.sorted_items()
        return leaders.take(ranking.rank(offsets, codes, leaders.merit)[offset : offset + limit])

    def top(self, n: int) -> Itemsets:
        """Return the first `n` rows of the ranking."""
        return self.page(0, n)

    def batches(self, size: int) -> Iterator[pa.Table]:
        """Yield tables of `items`, `labels` (if any are known), `count`, `count_max`, `support`."""
        offsets, codes, names = self.sorted_items()
        order = ranking.rank(offsets, codes, self.merit)
        numbers = {"count": self.count, "count_max": self.count_max, "support": self.support}
        if self.value is not None:
            numbers["value"] = self.value
        for rows in np.split(order, range(size, len(self), size)):
            runs = ragged.gather(offsets.take(rows), self.sizes.take(rows), codes)
            table = self._lists(*runs, names)
            table |= {name: as_arrow(values.take(rows)) for name, values in numbers.items()}
            yield pa.Table.from_arrays(list(table.values()), list(table))

    def to_dict(self) -> dict[tuple[str, ...], float]:
        """Return each set's count, by its sorted items."""
        table = self.to_arrow()
        items = map(tuple, table["items"].to_pylist())
        return dict(zip(items, table["count"].to_pylist(), strict=True))

    def to_pandas(self) -> pd.DataFrame:
        """Return a data frame that starts with mlxtend's columns, `support` and `itemsets`."""
        table = self.to_arrow()
        frame = table.select(["support", "count", "count_max"]).to_pandas()
        if self.value is not None:
            frame["value"] = table["value"].to_numpy()
        frame.insert(1, "itemsets", list(map(frozenset, table["items"].to_pylist())))
        if self.labels:
            frame["labels"] = table["labels"].to_pylist()
        return frame

    def to_bytes(self) -> bytes:
        """Return a compact, versioned form that keeps the order of the rows."""
        return stored_itemsets.encode(self)

    @classmethod
    def from_bytes(cls, data: bytes) -> Itemsets:
        """Undo `to_bytes`."""
        table = stored_itemsets.decode(data)
        if not is_nfc(table.names):
            table = merge_spellings(table, [table.weight]).table
        return cls(*table)


def listed(sets: Sequence[Sequence[str]], weight: float = 0) -> Itemsets:
    """Return a table of these sets, each with a count of 0."""
    names = {name: code for code, name in enumerate({item: 0 for items in sets for item in items})}
    sizes, zeros = np.array(list(map(len, sets)), np.int32), np.zeros(len(sets))
    codes = np.array([names[item] for items in sets for item in items], np.int32)
    starts = ragged.offsets_of(sizes)[:-1]
    return Itemsets(starts, sizes, codes, string_array(names), zeros, zeros, weight)


def joined(tables: Sequence[Itemsets]) -> Itemsets:
    """Return the sets and counts of all tables over one dictionary, with the first one's weight."""
    sets = Baskets.concat(
        [Baskets(*ragged.gather(it.starts, it.sizes, it.codes), it.names) for it in tables]
    )
    runs = sets.offsets[:-1], sets.sizes.astype(np.int32), sets.codes
    count = np.concatenate([table.count for table in tables])
    labels = {item: label for table in tables for item, label in table.labels.items()}
    return Itemsets(*runs, sets.names, count, count, tables[0].weight, labels=labels)


def warm_up() -> None:
    """Compile the kernels of `Baskets` and `Itemsets`, or load them, so that no query waits."""
    Baskets.from_arrow(ragged.list_array(np.array([0, 1]), string_array("a")))
    ones = np.ones(4)
    # The last set's parents are missing.
    table = replace(listed(["a", "b", "ab", "cde"], weight=1), count=ones, count_max=ones)
    table.filter(exclude=["b"], kind="closed").top(1).find(["a"])
    rules = table.filter(max_size=2).rules()
    rules.top(1).to_rows()  # A few rules and all of them are tested for redundancy in two ways.
    rules.to_rows()
