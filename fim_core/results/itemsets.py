"""A table of itemsets with their counts: the result of the counter and of every miner."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias, get_args

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fim_core.choices import Kind
from fim_core.data import columns
from fim_core.data.baskets import Baskets, Item, find_codes
from fim_core.data.columns import as_arrow
from fim_core.errors import InputError
from fim_core.native.arrays import Bools, Floats, Int32s, Int64s, kernel, writable
from fim_core.results import ranking, stored_itemsets, subsets
from fim_core.results.lattice import Lattice, Splits, build_lattice, split
from fim_core.units import parse_share, parse_size

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

    from fim_core.results.report import MiningReport
    from fim_core.rules.rules import Rules

Share: TypeAlias = float | str | Fraction

_ROWS_SHOWN = 10


@dataclass(frozen=True, eq=False, repr=False)
class Itemsets:
    """Set `i` holds `names[code]` for each code in `codes[starts[i]:starts[i] + sizes[i]]`.

    Its true count lies between `count[i]` and `count_max[i]`. Rows, and the items in a row, are in
    no order until they are exported: then it is by count, then fewest items, then name.
    """

    starts: Int64s
    sizes: Int32s
    codes: Int32s
    names: pa.StringArray
    count: NDArray[Any]
    """float64, or int64 where baskets have no weights."""
    count_max: NDArray[Any]
    weight: float
    """The weight of all baskets: support is `count / weight`."""
    max_size: int | None = None
    """The size above which sets were not looked for."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """Display names, by item."""
    recount: Callable[[Itemsets], NDArray[Any]] | None = None
    """Counts any sets, row by row, in the baskets: rules need subsets that may not be listed."""
    kind: Kind = "all"
    """Closed and maximal sets stand for their subsets too, and give those subsets' rules."""
    min_size: int = 1
    """The size below which sets were not looked for."""
    report: MiningReport | None = None
    """The algorithm, threshold and passes, for a result of `mine`."""

    def __len__(self) -> int:
        return len(self.starts)

    def __repr__(self) -> str:
        cap = "" if self.max_size is None else f" of up to {self.max_size} items"
        lines = [f"{len(self):,} itemsets{cap}, in baskets that weigh {self.weight:,.10g}"]
        for row in self.top(_ROWS_SHOWN).to_rows():
            count = f"{row['count']:,}" if self._is_whole else f"{row['count']:,.1f}"
            lines.append(f"{count:>12} {row['support']:8.2%}  {row.get('labels', row['items'])}")
        if len(self) > _ROWS_SHOWN:
            lines.append(f"{'…':>12}")
        return "\n".join(lines)

    @property
    def support(self) -> Floats:
        """Each set's share of the weight."""
        return np.asarray(self.count / (self.weight or 1.0))

    @property
    def _is_whole(self) -> bool:
        return self.count.dtype.kind == "i"

    @cached_property
    def index(self) -> subsets.SetIndex:
        """The hash index over the rows, built on first use."""
        return subsets.build_index(self.starts, self.sizes, self.codes)

    @cached_property
    def lattice(self) -> Lattice:
        """The lighter index that leads from rows to their subsets, built on first use."""
        return build_lattice(self)

    @cached_property
    def splits(self) -> Splits:
        """The rows of every rule, found on first use."""
        return split(self.lattice, np.arange(len(self)))

    @cached_property
    def _highest_above(self) -> Floats:
        return subsets.highest_above(self.index, self.count_max)

    @cached_property
    def _name_order(self) -> ranking.NameOrder:
        return ranking.NameOrder(self.names)

    def take(self, rows: NDArray[Any]) -> Itemsets:
        """Return the rows at these positions, or where this mask is true. They share `codes`."""
        if rows.dtype == np.bool_:
            if rows.all():
                return self
            rows = np.flatnonzero(rows)
        count = self.count.take(rows)
        taken = replace(
            self,
            starts=self.starts.take(rows),
            sizes=self.sizes.take(rows),
            count=count,
            count_max=count if self.count_max is self.count else self.count_max.take(rows),
        )
        vars(taken)["_name_order"] = self._name_order
        # Not a field: a copy that `replace` gives other counts must not point back here.
        vars(taken)["_taken_from"] = self, rows
        return taken

    def origin(self) -> tuple[Itemsets, NDArray[Any]]:
        """Return the table that these rows were first selected from, and their places in it."""
        table, rows = vars(self).get("_taken_from") or (self, np.arange(len(self)))
        while "_taken_from" in vars(table):
            table, places = vars(table)["_taken_from"]
            rows = places.take(rows)
        return table, rows

    def threshold(self, min_support: Share | None = None, min_count: float | None = None) -> float:
        """Return the count that a set must reach to pass both. 0.07 of 100 is exactly 7."""
        if min_count is not None and not 0 <= min_count < math.inf:
            raise InputError(f"min_count must be a number from 0 up, not {min_count}")
        needed = Fraction(float(min_count or 0))
        if min_support is not None:
            share = parse_share(min_support, "min_support")
            needed = max(needed, share * Fraction(float(self.weight)))
        return float(math.ceil(needed) if self._is_whole else needed)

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
    ) -> Itemsets:
        """Return the sets that pass every test given. `kind` is judged among those that pass.

        A set must hold all of `contains` and none of `exclude`. With `include_uncertain`, it is
        enough that its `count_max` reaches the threshold.
        """
        if kind not in get_args(Kind):
            raise InputError(f"kind must be all, closed or maximal, not {kind!r}")
        keep = self.passing(
            min_support, min_count, min_size, max_size, contains, exclude, include_uncertain
        )
        kept = self.take(keep)
        return kept if kind == "all" else kept.closed() if kind == "closed" else kept.maximal()

    def passing(
        self,
        min_support: Share | None = None,
        min_count: float | None = None,
        min_size: int | None = None,
        max_size: int | None = None,
        contains: Iterable[Item] = (),
        exclude: Iterable[Item] = (),
        include_uncertain: bool = False,
    ) -> Bools:
        """Return whether each row passes these tests of `filter`."""
        counts = self.count_max if include_uncertain else self.count
        keep: Bools = counts >= self.threshold(min_support, min_count)
        if min_size is not None:
            keep &= self.sizes >= min_size
        if max_size is not None:
            keep &= self.sizes <= max_size
        self._match_items(keep, find_codes(self.names, contains), find_codes(self.names, exclude))
        return keep

    def _match_items(self, keep: Bools, wanted: list[int], unwanted: list[int]) -> None:
        if -1 in wanted:
            keep[:] = False
        elif wanted or unwanted:
            scores = np.zeros(len(self.names), np.int8)
            scores[wanted] = 1
            scores[[code for code in unwanted if code >= 0]] = -1
            starts, sizes = writable(self.starts, np.int64), writable(self.sizes, np.int32)
            _keep_scoring(starts, sizes, writable(self.codes, np.int32), scores, len(wanted), keep)

    def closed(self) -> Itemsets:
        """Return the sets whose `count` is not reached by the `count_max` of a listed superset."""
        return self._condensed("closed", self._highest_above < self.count)

    def maximal(self) -> Itemsets:
        """Return the sets that have no listed superset."""
        return self._condensed("maximal", np.isneginf(self._highest_above))

    def _condensed(self, kind: Kind, keep: Bools) -> Itemsets:
        kept = self.take(np.flatnonzero(keep))
        vars(kept).update(kind=kind, _stands_for=vars(self).get("_stands_for", self))
        return kept

    def rules(
        self, min_confidence: Share | None = None, *, memory: str | int = "1GiB", **filters: Any
    ) -> Rules:
        """Return the rules I → j whose items together are one of these sets.

        Closed and maximal sets also give the rules of the subsets that they hide. The options are
        those of `Rules.filter`; before them, the rules must fit in `memory`.
        """
        from fim_core.rules.rules import rules_of  # That module builds on this one.

        sets = vars(self).get("_stands_for", self)
        return rules_of(sets, parse_size(memory, "memory")).filter(min_confidence, **filters)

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
        from fim_core.recommend.from_rules import recommend  # That module builds on this one.

        return recommend(self, cart, limit, min_count, min_lift, exclude).rows

    def find(self, items: Iterable[Item]) -> int | None:
        """Return the row of exactly this set, if it is listed."""
        codes = find_codes(self.names, items)
        row = -1 if -1 in codes else subsets.find_row(self.index, codes)
        return None if row < 0 else row

    def page(self, offset: int, limit: int) -> Itemsets:
        """Return `limit` rows of the ranking, after its first `offset`."""
        if offset < 0 or limit < 0:
            raise InputError("offset and limit must not be negative")
        if limit == 0 or offset >= len(self):
            return self.take(np.empty(0, np.int64))
        leaders = self.take(self.shortlist(offset + limit))
        offsets, codes, _ = leaders.sorted_items()
        return leaders.take(ranking.rank(offsets, codes, leaders.count)[offset : offset + limit])

    def shortlist(self, n: int) -> Int64s:
        """Return the positions of the ranking's first `n` rows and of few others, in no order."""
        table = self.starts, self.sizes, self.codes, self.count
        return ranking.shortlist(*table, self._name_order, n)

    def top(self, n: int) -> Itemsets:
        """Return the first `n` rows of the ranking."""
        return self.page(0, n)

    def sorted_items(self) -> tuple[Int64s, Int32s, pa.StringArray]:
        """Return the rows as ascending runs, over a sorted dictionary of the names in use."""
        offsets, codes = columns.gather(self.starts, self.sizes, self.codes)
        return offsets, *columns.sort_by_name(offsets, codes, self.names)

    def item_lists(self) -> dict[str, pa.ListArray]:
        """Return the sorted `items` of each row as it lies, and `labels` if any are known."""
        return self._lists(*self.sorted_items())

    def _lists(self, offsets: Int64s, codes: Int32s, names: pa.StringArray) -> dict[str, pa.Array]:
        lists = {"items": columns.list_array(offsets, names.take(as_arrow(codes)))}
        if self.labels:
            labels = columns.string_array([self.labels.get(n, n) for n in names.to_pylist()])
            lists["labels"] = columns.list_array(offsets, labels.take(as_arrow(codes)))
        return lists

    def to_arrow(self) -> pa.Table:
        """Return `items`, `labels` (if any are known), `count`, `count_max` and `support`."""
        return pa.concat_tables(self.batches(1 << 20))

    def batches(self, size: int) -> Iterator[pa.Table]:
        """Yield the rows of `to_arrow` in tables of up to `size`, at least one."""
        offsets, codes, names = self.sorted_items()
        order = ranking.rank(offsets, codes, self.count)
        numbers = {"count": self.count, "count_max": self.count_max, "support": self.support}
        for rows in np.split(order, range(size, len(self), size)):
            runs = columns.gather(offsets.take(rows), self.sizes.take(rows), codes)
            table = self._lists(*runs, names)
            table |= {name: as_arrow(values.take(rows)) for name, values in numbers.items()}
            yield pa.Table.from_arrays(list(table.values()), list(table))

    def to_rows(self) -> list[dict[str, Any]]:
        """Return a JSON-ready dict for each set, with the columns of `to_arrow`."""
        return list(self.to_arrow().to_pylist())

    def to_dict(self) -> dict[tuple[str, ...], float]:
        """Return each set's count, by its sorted items."""
        table = self.to_arrow()
        items = map(tuple, table["items"].to_pylist())
        return dict(zip(items, table["count"].to_pylist(), strict=True))

    def to_pandas(self) -> pd.DataFrame:
        """Return a data frame that starts with mlxtend's columns, `support` and `itemsets`."""
        table = self.to_arrow()
        frame = table.select(["support", "count", "count_max"]).to_pandas()
        frame.insert(1, "itemsets", list(map(frozenset, table["items"].to_pylist())))
        if self.labels:
            frame["labels"] = table["labels"].to_pylist()
        return frame

    def to_polars(self) -> pl.DataFrame:
        """Return a data frame with the columns of `to_arrow`."""
        import polars as pl

        return pl.DataFrame(self.to_arrow())

    def to_bytes(self) -> bytes:
        """Return a compact, versioned form that keeps the order of the rows."""
        return stored_itemsets.encode(self)

    @classmethod
    def from_bytes(cls, data: bytes) -> Itemsets:
        """Undo `to_bytes`."""
        return cls(*stored_itemsets.decode(data))


def warm_up() -> None:
    """Compile the kernels of `Baskets` and `Itemsets`, or load them, so that no query waits."""
    numbers = np.arange(1_000, dtype=np.int32)
    names = as_arrow(numbers)
    baskets = Baskets.from_arrow(columns.list_array(np.array([0, 1_000]), names))
    # Enough ties to be broken by name, and one set whose parents are missing.
    sizes = np.where(numbers == 0, 3, 1).astype(np.int32)
    count = np.ones(len(numbers))
    table = Itemsets(numbers.astype(np.int64), sizes, numbers, baskets.names, count, count, 1.0)
    table.filter(exclude=["9"], kind="closed").top(1).find(["1"])
    singles = table.take(numbers[:3].astype(np.int64) + 1)
    singles.rules().to_rows()
    singles.recommend(["1"])


@kernel
def _keep_scoring(
    starts: Int64s, sizes: Int32s, codes: Int32s, scores: NDArray[np.int8], needed: int, keep: Bools
) -> None:
    """Clear `keep` for each row whose items' scores do not add up to `needed`."""
    for row in range(len(starts)):
        if keep[row]:
            start, last, total = starts[row], sizes[row] - 1, 0
            # Always four steps for a small set: guessing wrongly where it ends costs more.
            for at in range(4):
                score = scores[np.uint32(codes[np.uint64(start + min(at, last))])]
                total += score * (at <= last)
            for at in range(4, last + 1):
                total += scores[codes[start + at]]
            keep[row] = total == needed
