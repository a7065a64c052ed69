"""The single items: their counts, their names, and forgetting them."""

from typing import Any

import numpy as np
import pyarrow as pa

from fim_core.baskets.arrow import as_arrow, string_array
from fim_core.baskets.dictionary import Dictionary
from fim_core.native.arrays import Int32s, Int64s
from fim_core.window.kernels.layout import ITEM, ITEM_MASK, ItemArrays, Records, item_load, zeros


class ItemTable:
    """Items by number. An item keeps its number, which is in the keys of its sets."""

    def __init__(self, state: Any) -> None:
        self._state = state
        self.replace(np.zeros(0, ITEM), np.empty(0, np.int32), string_array([]))

    @property
    def records(self) -> Records:
        return self.arrays.records

    @property
    def nbytes(self) -> int:
        """The memory in use, slack included."""
        records, names, item_of_name = self.arrays
        return sum(array.nbytes for array in (records, *names, item_of_name))

    @property
    def _names(self) -> Dictionary:
        self._dictionary.size = int(self._state["names"])  # Kernels add names.
        return self._dictionary

    def tracked(self, half: float) -> Int32s:
        """Return the numbers of the items that count at least 1/2."""
        return np.flatnonzero(self.records["count"] >= half).astype(np.int32)

    def names_of(self, numbers: Int32s) -> pa.StringArray:
        """Return a copy of these items' names."""
        return self._names.names(pa.string()).take(as_arrow(self.records["name"][numbers]))

    def find(self, names: pa.StringArray) -> Int32s:
        """Return each name's item, or -1."""
        codes = self._names.find(names)
        return np.where(codes < 0, codes, self.arrays.item_of_name[codes])

    def ranks_of(self, numbers: Int32s) -> Int64s:
        """Return `layout.item_rank` for each of these items."""
        ranks: Int64s = self.records["hash"][numbers] & ~ITEM_MASK | numbers
        return ranks

    def load_of(self, numbers: Int32s) -> Int64s:
        """Return `layout.item_load` for each of these items."""
        load: Int64s = item_load.py_func(self.records["length"][numbers])  # type: ignore[attr-defined]
        return load

    def replace(
        self, old: Records, kept: Int32s, names: pa.StringArray, more: int = 0, more_bytes: int = 0
    ) -> None:
        """Hold just the items `kept`, which have these names, and leave room for `more`."""
        capacity = max((len(kept) + more) * 3 // 2 + 16, int(kept.max(initial=0)) + 1)
        records = old
        if not capacity <= len(old) <= 2 * capacity:
            records = zeros(capacity, ITEM)
            records[: len(old)] = old[:capacity]
        is_free = np.ones(len(records), np.bool_)
        is_free[kept] = False
        records["count"][is_free] = 0
        dictionary, used = Dictionary(), int(records["length"][kept].sum())
        dictionary.reserve(len(records), (used + more_bytes) * 3 // 2 + 8 * 16)
        records["name"][kept] = dictionary.encode(names)
        item_of_name = np.concatenate([kept, np.flatnonzero(is_free)], dtype=np.int32)
        self._dictionary, self._state["names"] = dictionary, dictionary.size
        self.arrays: ItemArrays = ItemArrays(records, dictionary.index, item_of_name)
