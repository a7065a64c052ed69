"""Finds the baskets that a request would take back, and refuses what looks like a slip."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fim_core.baskets.arrow import string_array
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.provenance import ImportRecord
from fim_core.errors import InputError
from fim_core.io.cells import mask
from fim_core.io.stores import store_segments, stores_of
from fim_core.native.arrays import Bools, Int64s
from fim_core.parsing.times import format_time
from fim_core.parsing.units import some
from fim_core.query.slicer import ScanStats, Slicer
from fim_service.history.chunks import ColumnName
from fim_service.history.contents import Contents
from fim_service.history.periods import span_of
from fim_service.store.chunk import NO_CHUNK, Chunk

_IDS_SHOWN = 5


@dataclass(frozen=True)
class Unwanted:
    """The baskets that pass every test given."""

    ids: tuple[str, ...]
    imports: tuple[str, ...]
    customers: tuple[str, ...]
    """As their keyed hashes."""
    slicer: Slicer

    @property
    def names_orders(self) -> bool:
        """Whether the baskets are to stay out when a later export holds them."""
        return bool(self.ids or self.customers)

    @property
    def columns(self) -> list[ColumnName]:
        columns: list[ColumnName] = ["times", "segments", "provenance"]
        if self.names_orders:
            columns.append("ids")
        if self.customers:  # A basket without an id is known again by its items.
            columns += ["customers", "items"]
        return columns

    def among(self, chunk: Chunk, stats: ScanStats) -> Chunk:
        baskets = chunk.baskets
        rows = self.slicer.rows(baskets, stats)
        if self.ids:
            rows &= _is_in(baskets.ids, self.ids)
        if self.customers:
            rows &= _is_in(baskets.customers, self.customers)
        if self.imports:
            rows &= _is_in(chunk.provenance.files.to_arrow(), self.imports)
        stats.baskets += int(np.count_nonzero(rows))
        return chunk.take(rows)

    def why_none(self, stats: ScanStats) -> str:
        if self.customers:
            is_alone = self.slicer.is_whole and not (self.ids or self.imports)
            others = "" if is_alone else " and passes the other tests"
            return f"no basket is this customer's{others}"
        if self.imports:
            others = "" if self.slicer.is_whole and not self.ids else " and passes the other tests"
            return f"no basket that counts is of this import{others}; see /v1/imports"
        if self.ids:
            return (
                f"no basket that counts has {'this id' if len(self.ids) == 1 else 'these ids'}"
                + ("" if self.slicer.is_whole else " in this slice")
            )
        return self.slicer.why_empty(stats) or ""


def _is_in(texts: pa.StringArray | None, wanted: Sequence[str]) -> Bools | bool:
    return texts is not None and mask(pc.is_in(texts, string_array(wanted)))


class Removal(NamedTuple):
    """What a request comes to."""

    stats: ScanStats
    numbers: Int64s
    """Of the stored baskets."""
    group_keys: list[str]
    to_keep_out: Chunk
    clears_dead_letters: bool
    why_risky: str | None
    """Set if only `force` may take them back."""

    @property
    def is_nothing(self) -> bool:
        return not (self.stats.baskets or self.clears_dead_letters)


def find_imports(wanted: Sequence[str], imports: Mapping[str, ImportRecord]) -> Iterator[str]:
    """Yield ids for ids or file names. One that is neither stays as it is."""
    for text in wanted:
        named = [] if text in imports else [id for id, it in imports.items() if it.name == text]
        if len(named) > 1:
            latest = ((id, format_time(int(imports[id].at) * 1000)) for id in named[-_IDS_SHOWN:])
            listed = ", ".join(f"{id} from {at}" for id, at in latest)
            raise InputError(f"{len(named):,} imports are called {text!r}, so give an id: {listed}")
        yield named[0] if named else text


def find_unwanted(contents: Contents, unwanted: Unwanted) -> Removal:
    stats, numbers, named = ScanStats(), [NO_CHUNK.numbers], []
    stats.whole_span = span_of(contents.index.files, contents.head.clock)
    for chunk in contents.chunks(unwanted.columns, unwanted.slicer.period):
        found = unwanted.among(chunk, stats)
        numbers.append(found.numbers)
        if unwanted.names_orders:
            named.append(found)
    still_open = unwanted.among(contents.open_orders(), stats)
    unwanted.slicer.check(stats)

    to_keep_out = Chunk.concat([*named, still_open]) if unwanted.names_orders else NO_CHUNK
    by_store = store_segments(tuple(it.column for it in unwanted.slicer.conditions))
    if unwanted.ids and not by_store:
        _refuse_shared_ids(to_keep_out.baskets)
    why_risky = None
    if not (unwanted.names_orders or unwanted.imports) and 2 * stats.baskets > contents.size:
        why_risky = (
            f"that is {stats.baskets:,} of the stream's {some(contents.size, 'basket')}, and over "
            "half can be taken back only with `force=True`"
        )
    group_keys = [contents.groups[at].key for at in still_open.numbers.tolist()]
    # A rejected message may spell the id in any way, so none is kept.
    clears = bool(unwanted.customers and contents.head.dead_letters)
    return Removal(stats, np.concatenate(numbers), group_keys, to_keep_out, clears, why_risky)


def _refuse_shared_ids(baskets: Baskets) -> None:
    if baskets.ids is None:
        return
    stores: defaultdict[str, set[str]] = defaultdict(set)
    for order_id, store in zip(baskets.ids.to_pylist(), stores_of(baskets).to_list(), strict=True):
        if store:
            stores[order_id].add(store)
    for order_id, its in stores.items():
        if len(its) > 1:
            segment, first = store_segments(tuple(baskets.segments))[0], min(its)
            raise InputError(
                f"{len(its):,} stores have an order {order_id!r}, so nothing was taken back. "
                f"Say which one, as in `where={segment + '=' + first!r}`"
            )
