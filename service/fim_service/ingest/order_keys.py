"""The hashes by which an order is looked up. Two spellings of one order share at least one."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fim_core.baskets.arrow import string_array
from fim_core.baskets.hashing import hash_items, hash_texts
from fim_core.baskets.ragged import offsets_of
from fim_core.io.cells import mask, without_point
from fim_core.io.stores import hash_stores, plain_number, stores_of
from fim_core.native.arrays import Int64s
from fim_service.migrations.published_baskets import content_keys, is_anonymous
from fim_service.store.amendments import Tombstone
from fim_service.store.chunk import Chunk

MINUTE = 60_000
SPREAD = 0x2545F4914F6CDD1D
"""A small number times this odd one is a hash."""

_VISIT_TIME = r"@\d{4}-\d\d-\d\dT[\d:.]+Z$"
_DATE_OR_TIME = re.compile(r"\d+[-/.]\w+[-/.]\d+(?:[ T,].*)?|\d+:\d\d.*")


class Keys(NamedTuple):
    hashes: Int64s
    rows: Int64s
    """Whose each is. A row may have several."""

    @classmethod
    def concat(cls, *parts: "Keys") -> "Keys":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def sorted(self) -> "Keys":
        order = np.argsort(self.hashes)
        return Keys(self.hashes[order], self.rows[order])

    def pairs_with(self, others: "Keys") -> tuple[Int64s, Int64s]:
        """Return the rows of both for each two keys that are equal. `others` must be sorted."""
        firsts = others.hashes.searchsorted(self.hashes)
        counts = others.hashes.searchsorted(self.hashes, "right") - firsts
        places = np.arange(counts.sum()) + np.repeat(firsts - offsets_of(counts)[:-1], counts)
        return np.repeat(self.rows, counts), others.rows[places]


def number_hashes(ids: pa.StringArray) -> Int64s:
    """Hash each as its `plain_number`."""
    return hash_texts(pc.utf8_ltrim(without_point(ids), "0"))


def order_keys(chunk: Chunk, is_stored: bool) -> Keys:
    """An order goes by its number, and one without by its place in its file."""
    has_id, provenance = chunk.has_id, chunk.provenance
    rows = np.flatnonzero(~has_id & (provenance.files.codes >= 0))
    parts = [Keys(((provenance.places[rows] >> 1) + 1) * SPREAD, rows)]
    is_wanted = is_anonymous(chunk) if is_stored else np.full(len(chunk), True)
    for hashes, rows in content_keys(chunk) if is_wanted.any() else ():
        parts.append(Keys(hashes[is_wanted[rows]], rows[is_wanted[rows]]))
    if (ids := chunk.baskets.ids) is not None:
        parts.append(Keys(number_hashes(ids)[has_id], np.flatnonzero(has_id)))
        if others := list(_other_spellings(chunk, ids)):
            texts, whose = zip(*others, strict=True)
            parts.append(Keys(number_hashes(string_array(texts)), np.array(whose)))
    return Keys.concat(*parts)


def _other_spellings(chunk: Chunk, ids: pa.StringArray) -> Iterator[tuple[str, int]]:
    """Yield ids of several parts without their store, and with their dates in one spelling."""
    rows = np.flatnonzero(mask(pc.match_substring_regex(ids, rf"\||{_VISIT_TIME}")))
    if not len(rows):
        return
    its = chunk.take(rows)
    assert its.baskets.ids is not None
    minutes = (its.provenance.marks // MINUTE).tolist()
    columns = rows.tolist(), its.baskets.ids.to_pylist(), stores_of(its.baskets).to_list(), minutes
    for row, order_id, store, minute in zip(*columns, strict=True):
        parts = re.sub(_VISIT_TIME, "", order_id).split("|")
        undated = [part for part in parts if not _DATE_OR_TIME.fullmatch(part)]
        dated = [f"@{minute}"] * (len(undated) < len(parts))
        if len(undated) > 1 and store in (folded := [part.casefold() for part in undated]):
            del undated[folded.index(store)]
        if (spelled := "|".join([*map(plain_number, undated), *dated])) != order_id:
            yield spelled, row


def tombstone_keys(chunk: Chunk) -> Keys:
    """A place alone would stand for that line of every file."""
    hashes, rows = order_keys(chunk, is_stored=True)
    return Keys(hashes + np.where(chunk.has_id, 0, hash_items(chunk.baskets))[rows], rows)


def tombstones_of(chunk: Chunk) -> list[Tombstone]:
    hashes, rows = tombstone_keys(chunk)
    columns = hashes, hash_stores(chunk.baskets)[rows], chunk.provenance.marks[rows]
    return list(map(Tombstone, *(column.tolist() for column in columns)))
