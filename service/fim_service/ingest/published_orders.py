"""Judges published orders: each is new, known or changed, or has been taken back."""

import asyncio
import time
from collections import Counter, OrderedDict
from datetime import tzinfo
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fim_core.baskets.hashing import hash_texts
from fim_core.baskets.provenance import Rule
from fim_core.io.stores import hash_stores
from fim_core.native.arrays import Bools, Int64s
from fim_service.ingest.deduplicator import Deduplicator
from fim_service.ingest.evidence import FileEvidence
from fim_service.ingest.likeness import DAY, Distance, distances
from fim_service.ingest.matching import Matches, match, may_be_one_store
from fim_service.ingest.order_keys import SPREAD, Keys, order_keys, tombstone_keys
from fim_service.ingest.stored_orders import ANY_TIME, StoredOrders
from fim_service.ingest.versions import differ, next_versions
from fim_service.store.chunk import NO_CHUNK, Chunk

UNCLEAR = (
    "stored orders have the same numbers or places, and their items do not settle it. Pass --ids "
    "column if they are the same orders, corrected, or --ids new if they are others"
)
_FILES_KEPT = 1000


class Fate(IntEnum):
    NEW = 0
    KNOWN = 1
    CHANGED = 2
    RETRACTED = 3
    UNCLEAR = 4


class Judgement(NamedTuple):
    fates: Int64s
    versions: Chunk = NO_CHUNK
    """Of those that have changed."""
    moved: Int64s = NO_CHUNK.numbers
    """The numbers of the versions that are now of another day."""
    verdicts: dict[str, str] = {}


class PublishedOrders:
    def __init__(self, stored: StoredOrders, deduplicator: Deduplicator, zone: tzinfo) -> None:
        self._stored, self._deduplicator, self._zone = stored, deduplicator, zone
        self._evidence: OrderedDict[str, FileEvidence] = OrderedDict()

    async def judge(self, orders: Chunk, sent_ids: pa.StringArray | None, end: int) -> Judgement:
        """Change nothing but the evidence. `sent_ids` are from before customers were hashed."""
        provenance, keys = orders.provenance, order_keys(orders, is_stored=False)
        if provenance.has(Rule.CUSTOMER_IN_ID).any():
            # Release 0.2.0 stored such ids as they were sent.
            keys = Keys.concat(keys, order_keys(orders.with_columns(ids=sent_ids), is_stored=False))
        is_free, had_ids = self._deduplicator.files.look_up(orders.baskets.ids, provenance)
        is_anywhere = ~provenance.is_timed | provenance.has(Rule.UNIQUE_NUMBER) | had_ids
        candidates = await self._stored.find(
            keys, np.where(is_anywhere, ANY_TIME, provenance.marks), end
        )
        matches = await asyncio.to_thread(match, orders, candidates, self._evidence_of, self._zone)

        fates = np.where(is_free, Fate.NEW, Fate.KNOWN)
        fates[matches.unclear[is_free[matches.unclear]]] = Fate.UNCLEAR
        is_unseen = ~np.isin(np.arange(len(orders)), candidates.rows)
        fates[is_unseen & self._has_expired(orders, had_ids)] = Fate.KNOWN
        if len(tombstones := await self._stored.tombstones()):
            fates[(fates == Fate.NEW) & self._was_retracted(orders, tombstones)] = Fate.RETRACTED
        return await asyncio.to_thread(self._compare, orders, matches, fates)

    def are_older(self, orders: Chunk, clock: int | None) -> Bools:
        """Tell which are of a file that began over a day behind the stream, and are behind it."""
        provenance, older = orders.provenance, np.zeros(len(orders), np.bool_)
        is_behind = (
            provenance.is_timed & ~provenance.has(Rule.ALLOW_LATE) & (orders.times < (clock or 0))
        )
        for code, file in enumerate(provenance.files.values.to_pylist()):
            if (its := is_behind & (provenance.files.codes == code)).any():
                evidence = self._evidence_of(file)
                evidence.is_older |= bool(orders.times[its].min() < (clock or 0) - DAY)
                older[its] = evidence.is_older
        return older

    def may_be_forgotten(self, orders: Chunk) -> Bools:
        """Tell which may have been stored once, though no file and no id says so any more."""
        provenance, until = orders.provenance, self._deduplicator.ids.forgotten_until
        if until is None:
            return np.zeros(len(orders), np.bool_)
        in_files = provenance.has(Rule.BY_EVIDENCE) & (
            provenance.marks > (self._stored.expired_clock or 0)
        )
        is_known = provenance.is_timed & (in_files | (provenance.marks > until))
        return np.asarray(orders.has_id & ~is_known & ~provenance.has(Rule.NEW_NUMBER))

    def _evidence_of(self, file: str) -> FileEvidence:
        self._evidence[file] = evidence = self._evidence.pop(file, None) or FileEvidence()
        if len(self._evidence) > _FILES_KEPT:
            self._evidence.popitem(last=False)
        return evidence

    def _restarts(self, orders: Chunk) -> Bools:
        files = orders.provenance.files
        restarts = [self._evidence_of(file).restarts for file in files.values.to_pylist()]
        return np.array([*restarts, False]).take(files.codes)

    def _has_expired(self, orders: Chunk, had_ids: Bools) -> Bools:
        """Of an order whose file retention has deleted, only the id is known."""
        if (until := self._stored.expired_clock) is None:
            return np.zeros(len(orders), np.bool_)
        provenance = orders.provenance
        may_be = np.where(provenance.is_timed, provenance.marks <= until, ~self._restarts(orders))
        may_be = (may_be & provenance.has(Rule.BY_EVIDENCE)) | provenance.has(Rule.UNIQUE_NUMBER)
        return np.asarray((may_be | had_ids) & self._deduplicator.has_ids(orders.baskets))

    def _was_retracted(self, orders: Chunk, tombstones: Int64s) -> Bools:
        hashes, stores, marks = tombstones.T
        rows, found = tombstone_keys(orders).pairs_with(
            Keys(hashes, np.arange(len(hashes))).sorted()
        )
        provenance = orders.provenance[rows]
        distance = distances(provenance.marks, marks[found], self._zone)
        is_same = np.where(
            distance == Distance.UNKNOWN, ~self._restarts(orders)[rows], distance <= Distance.ZONE
        )
        is_same = (is_same & provenance.has(Rule.BY_EVIDENCE)) | provenance.has(Rule.UNIQUE_NUMBER)
        is_same &= may_be_one_store(hash_stores(orders.baskets)[rows], stores[found])
        return np.isin(
            np.arange(len(orders)), rows[is_same & ~provenance.has(Rule.ALLOW_RETRACTED)]
        )

    def _compare(self, orders: Chunk, matches: Matches, fates: Int64s) -> Judgement:
        rows, stored = matches.same
        fates[rows] = Fate.KNOWN
        may_change = ~orders.provenance.has(Rule.KEEP_STORED)[rows]
        rows, stored = rows[may_change], stored.take(may_change)
        if not len(rows):
            return Judgement(fates, verdicts=matches.verdicts)
        versions = next_versions(orders.take(rows), stored, self._zone, int(time.time() * 1000))
        is_changed = differ(versions, stored)
        fates[rows[is_changed]] = Fate.CHANGED
        moved = versions.numbers[np.abs(versions.times - stored.times) > DAY]
        return Judgement(fates, versions.take(is_changed), moved, matches.verdicts)


def in_turns(orders: Chunk) -> list[Int64s]:
    """Cut the rows into runs in which no order can come twice."""
    provenance, ids, has_id = orders.provenance, orders.baskets.ids, orders.has_id
    files, keys = provenance.files.codes.astype(np.int64), (provenance.places >> 1) * SPREAD
    in_file = files + (keys if ids is None else np.where(has_id, hash_texts(ids), keys))
    if len(np.unique(files)) == 1 and len(np.unique(in_file)) == len(orders):
        return [np.arange(len(orders))]
    hashes, rows = order_keys(orders, is_stored=False)
    is_shared = len(np.unique(hashes + files[rows])) > len(np.unique(hashes))
    if not is_shared and len(np.unique(in_file)) == len(orders):
        return [np.arange(len(orders))]
    turns, times_seen = dict[tuple[int, int], list[int]](), Counter[int]()
    for row, (file, key) in enumerate(zip(files.tolist(), in_file.tolist(), strict=True)):
        turns.setdefault((file, times_seen[key]), []).append(row)
        times_seen[key] += 1
    return list(map(np.array, turns.values()))
