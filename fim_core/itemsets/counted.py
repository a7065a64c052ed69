"""Sets and their counts as columns: what `Itemsets`, rules and recommendations all work on."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fim_core.baskets import ragged
from fim_core.baskets.arrow import as_arrow, string_array
from fim_core.baskets.names import find_codes
from fim_core.baskets.source import BasketSource
from fim_core.choices import Kind
from fim_core.errors import InputError
from fim_core.itemsets import ranking
from fim_core.itemsets.index import SetIndex, index_subsets, with_largest
from fim_core.itemsets.splits import Splits, split
from fim_core.limits import NEGLIGIBLE_WEIGHT
from fim_core.native.arrays import Bools, Floats, Int32s, Int64s, kernel, writable
from fim_core.parsing.spelling import Item
from fim_core.parsing.units import Share, parse_share

# Sorting this many needless rows costs less than telling them apart first.
_FEW_ROWS = 500


class Selection(NamedTuple):
    """The table that some rows were first selected from, and their places in it."""

    table: CountedSets
    rows: NDArray[Any]
    uncondensed: CountedSets | None
    """If they are the closed or maximal sets of a table, and so imply its others: that table."""


@dataclass(frozen=True, eq=False, repr=False)
class CountedSets:
    """Set `i` holds `names[code]` for each code in `codes[starts[i]:starts[i] + sizes[i]]`.

    Its true count lies between `count[i]` and `count_max[i]`. Rows, and the items in a row, are in
    no order.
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
    recount: Callable[[CountedSets], NDArray[Any]] | None = None
    """Counts any sets, row by row, in the baskets: rules need subsets that may not be listed."""
    baskets: BasketSource | None = None
    """Those that were counted, for `Rules.baskets`."""
    kind: Kind = "all"
    """Closed and maximal sets stand for their subsets too, and give those subsets' rules."""
    min_size: int = 1
    """The size below which sets were not looked for."""
    value: Floats | None = None
    """The money paid for each set's items in its baskets. Sets that have it are ranked by it."""
    selection: Selection | None = field(default=None, init=False)
    """Set by `take`. `replace` clears it, since a copy may have other counts."""

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def support(self) -> Floats:
        """Each set's share of the weight."""
        return np.asarray(self.count / (self.weight or 1.0))

    @property
    def count_or_max(self) -> NDArray[Any]:
        """`count_max`, but `count` where that is exact to within a negligible weight."""
        if self.count_max is self.count:
            return self.count
        is_exact = self.count_max - self.count <= NEGLIGIBLE_WEIGHT
        return np.where(is_exact, self.count, self.count_max)

    @property
    def merit(self) -> NDArray[Any]:
        return self.count if self.value is None else self.value

    @cached_property
    def subset_index(self) -> SetIndex:
        """The hash index that leads from rows to their subsets, built on first use."""
        return index_subsets(self.starts, self.sizes, self.codes, len(self.names))

    @cached_property
    def index(self) -> SetIndex:
        """The same, with the largest sets too, so that it finds any row."""
        return with_largest(self.subset_index)

    @cached_property
    def splits(self) -> Splits:
        """The rows of every rule, found on first use."""
        return split(self.subset_index, np.arange(len(self)))

    @cached_property
    def _name_ranks(self) -> Int32s:
        """Worked out once, for all selections from a table."""
        if self.selection:
            return self.selection.table._name_ranks
        return ragged.name_ranks(self.names)[0]

    def take(self, rows: NDArray[Any]) -> Self:
        """Return the rows at these positions, or where this mask is true. They share `codes`."""
        if rows.dtype != np.bool_:
            return self._select(rows)
        return self if rows.all() else self._select(np.flatnonzero(rows))

    def _select(self, rows: NDArray[Any], condensed_to: Kind | None = None) -> Self:
        count = self.count.take(rows)
        selected = replace(
            self,
            starts=self.starts.take(rows),
            sizes=self.sizes.take(rows),
            count=count,
            count_max=count if self.count_max is self.count else self.count_max.take(rows),
            value=None if self.value is None else self.value.take(rows),
            kind=condensed_to or self.kind,
        )
        table: CountedSets = self
        if self.selection:
            table, rows = self.selection.table, self.selection.rows.take(rows)
        uncondensed = self.uncondensed() if condensed_to else None
        object.__setattr__(selected, "selection", Selection(table, rows, uncondensed))
        return selected

    def uncondensed(self) -> CountedSets:
        """Return the table that `closed` or `maximal` made this one from, or else this one."""
        if self.selection and self.selection.uncondensed is not None:
            return self.selection.uncondensed
        return self

    def threshold(self, min_support: Share | None = None, min_count: float | None = None) -> float:
        """Return the count that a set must reach to pass both. 0.07 of 100 is exactly 7."""
        if min_count is not None and not 0 <= min_count < math.inf:
            raise InputError(f"min_count must be a number from 0 up, not {min_count}")
        needed = Fraction(float(min_count or 0))
        if min_support is not None:
            share = parse_share(min_support, "min_support")
            needed = max(needed, share * Fraction(float(self.weight)))
        is_whole = self.count.dtype.kind == "i"
        return float(math.ceil(needed) if is_whole else needed)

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
        """Return whether each row passes these tests of `Itemsets.filter`."""
        counts = self.count_max if include_uncertain else self.count
        keep: Bools = counts >= self.threshold(min_support, min_count)
        if min_size is not None:
            keep &= self.sizes >= min_size
        if max_size is not None:
            keep &= self.sizes <= max_size
        wanted, unwanted = find_codes(self.names, contains), find_codes(self.names, exclude)
        if -1 in wanted:
            keep[:] = False
        elif wanted or unwanted:
            scores = np.zeros(len(self.names) + 1, np.int8)  # The last is for code -1.
            scores[wanted] = 1
            scores[unwanted] = -1
            _keep_scoring(*self._runs, scores, len(wanted), keep)
        return keep

    def mostly_among(self, codes: list[int], others: int, keep: Bools) -> Bools:
        """Narrow the mask `keep` to the rows with at most `others` items outside these codes."""
        scores = np.full(len(self.names) + 1, -1, np.int8)  # The last is for code -1.
        scores[codes] = 0
        _keep_scoring(*self._runs, scores, -others, keep)
        return keep

    @property
    def _runs(self) -> tuple[Int64s, Int32s, Int32s]:
        """`starts`, `sizes` and `codes`, as kernels take them."""
        starts, sizes = writable(self.starts, np.int64), writable(self.sizes, np.int32)
        return starts, sizes, writable(self.codes, np.int32)

    def shortlist(self, n: int) -> Int64s:
        """Return the positions of the ranking's first `n` rows and of few others, in no order."""
        if len(self) <= n + _FEW_ROWS:
            return np.arange(len(self))
        above, tied = ranking.top_and_ties(self.merit, n)
        if len(tied) > n + _FEW_ROWS:
            tied = self._first_by_name(tied, n - len(above))
        return np.concatenate([above, tied])

    def _first_by_name(self, rows: Int64s, n: int) -> Int64s:
        """Return the first `n` of these rows by size and their first name, with all that tie."""
        sizes = self.sizes.take(rows)
        rows = rows[sizes <= np.partition(sizes, n - 1)[n - 1]]
        offsets, codes = ragged.gather(self.starts.take(rows), self.sizes.take(rows), self.codes)
        firsts = np.minimum.reduceat(ragged.recode(codes, self._name_ranks), offsets[:-1])
        keys = np.diff(offsets) << 32 | firsts
        return np.asarray(rows[keys <= np.partition(keys, n - 1)[n - 1]])

    def sorted_items(self) -> tuple[Int64s, Int32s, pa.StringArray]:
        """Return the rows as ascending runs, over a sorted dictionary of the names in use."""
        offsets, codes = ragged.gather(self.starts, self.sizes, self.codes)
        return offsets, *ragged.sort_by_name(offsets, codes, self.names)

    def item_lists(self) -> dict[str, pa.ListArray]:
        """Return the sorted `items` of each row, unranked, and `labels` if any are known."""
        return self._lists(*self.sorted_items())

    def _lists(self, offsets: Int64s, codes: Int32s, names: pa.StringArray) -> dict[str, pa.Array]:
        lists = {"items": ragged.list_array(offsets, names.take(as_arrow(codes)))}
        if self.labels:
            labels = string_array([self.labels.get(n, n) for n in names.to_pylist()])
            lists["labels"] = ragged.list_array(offsets, labels.take(as_arrow(codes)))
        return lists


@kernel
def _keep_scoring(
    starts: Int64s, sizes: Int32s, codes: Int32s, scores: NDArray[np.int8], needed: int, keep: Bools
) -> None:
    """Clear `keep` for each row whose items' scores add up to less than `needed`."""
    for row in range(len(starts)):
        if keep[row]:
            total = 0
            for at in range(starts[row], starts[row] + sizes[row]):
                total += scores[np.uint32(codes[np.uint64(at)])]
            keep[row] = total >= needed
