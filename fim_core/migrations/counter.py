"""The rows of a saved counter, and making them from a table of sets."""

from collections.abc import Iterator

import msgspec
import numpy as np

from fim_core.baskets.arrow import pack_strings
from fim_core.baskets.dictionary import buffers_of
from fim_core.baskets.names import labels_of
from fim_core.itemsets.counted import CountedSets
from fim_core.native.arrays import Floats, Int64s
from fim_core.window.kernels import scanning
from fim_core.window.kernels.layout import ITEM_MASK
from fim_core.window.tracker import Tracker

SAVED_ITEM = np.dtype([("count", "<f8"), ("short", "<f8"), ("missed", "<f8")])
SAVED_SET = np.dtype(
    [("parent", "<u4"), ("item", "<u4"), ("count", "<f8"), ("short", "<f8"), ("missed", "<f4")]
)


def frames_of(table: CountedSets, short: Floats, scale: Tracker) -> Iterator[bytes]:
    """Yield the items, then the sets of each size, in the units of `scale`.

    The table has every subset of each of its sets, and no unused name.
    """
    unit, items = scale.state["unit"], len(table.names)
    counts = np.empty(len(table), SAVED_ITEM)
    counts["count"] = (table.count * unit).clip(scale.half, scale.state["weight"])
    counts["short"], counts["missed"] = short, (table.count_max - table.count) * unit
    scanning.hash_names(*buffers_of(table.names), hashes := np.empty(items, np.int64))
    ranks = hashes & ~ITEM_MASK | np.arange(items)
    keys: list[Int64s] = []
    for size in range(1, int(table.sizes.max()) + 1):
        rows = np.flatnonzero(table.sizes == size)
        members = ranks[table.codes[table.starts[rows, None] + np.arange(size)]]
        members = np.sort(members, axis=1) & ITEM_MASK
        parents = np.zeros(len(rows), np.int64)
        for known, member in zip(keys, members.T, strict=False):
            parents = known.searchsorted(parents * items + member)
        order = np.argsort(key := parents * items + members[:, -1])
        keys.append(key[order])
        its = counts[rows[order]]
        if size == 1:
            labels = labels_of(table.names, table.labels)
            yield msgspec.msgpack.encode((pack_strings(table.names), its.tobytes(), labels))
            continue
        saved = np.empty(len(rows), SAVED_SET)
        saved["parent"], saved["item"] = parents[order], members[order, -1]
        saved[["count", "short", "missed"]] = its
        yield saved.tobytes()
