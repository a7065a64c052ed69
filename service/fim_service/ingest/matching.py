"""Which stored order a published one is. Store and number are the key, and the rest evidence."""

from collections.abc import Callable
from datetime import tzinfo
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from fim_core.baskets.hashing import hash_texts
from fim_core.baskets.provenance import Rule
from fim_core.io.cells import mask
from fim_core.io.stores import NO_STORE, hash_stores
from fim_core.native.arrays import Bools, Int64s
from fim_service.ingest.evidence import Case, Evidence, FileEvidence, Verdict
from fim_service.ingest.likeness import (
    Distance,
    agree,
    distances,
    have_same_items,
    share_most_items,
)
from fim_service.ingest.stored_orders import Candidates
from fim_service.migrations.published_baskets import is_anonymous
from fim_service.store.chunk import Chunk

_CHANCE_SAMPLE = 200


class Matches(NamedTuple):
    same: Candidates
    """At most one stored order for each row, and one row for each stored order."""
    unclear: Int64s
    verdicts: dict[str, str]
    """Those that were used, so that a publisher can tell when more evidence has changed one."""


def may_be_one_store(stores: Int64s, others: Int64s) -> Bools:
    return np.asarray((stores == others) | (stores == NO_STORE) | (others == NO_STORE))


def match(
    orders: Chunk, candidates: Candidates, evidence_of: Callable[[str], FileEvidence], zone: tzinfo
) -> Matches:
    rows, stored = candidates
    if not len(rows):
        return Matches(candidates, rows, {})
    sent = orders.take(rows)
    distance = distances(sent.provenance.marks, stored.provenance.marks, zone)
    is_own_file = _files(sent) == _files(stored)
    is_own = is_own_file & _is_same_row(sent, stored)
    is_eligible = ~is_own_file & may_be_one_store(
        hash_stores(sent.baskets), hash_stores(stored.baskets)
    )
    is_eligible &= (sent.has_id == stored.has_id) | is_anonymous(stored)
    is_same = is_own | (is_eligible & sent.provenance.has(Rule.UNIQUE_NUMBER))
    is_open = is_eligible & sent.provenance.has(Rule.BY_EVIDENCE) & (distance < Distance.DAYS)
    # A nearer order with its number leaves the others no say.
    is_near = is_own | (is_open & (distance <= Distance.UNKNOWN))
    is_open &= is_near | ~np.isin(rows, rows[is_near])
    is_open &= ~np.isin(rows, rows[is_own])

    unclear, verdicts = np.zeros(len(rows), np.bool_), {}
    for file, case, pairs in _cases(sent, stored, distance, np.flatnonzero(is_open)):
        evidence, its = evidence_of(file), (sent.take(pairs), stored.take(pairs))
        _add_evidence(evidence.cases.setdefault(case, Evidence()), *its)
        verdict = evidence.verdict(case)
        verdicts[repr((file, case))] = verdict.value
        unclear[pairs] = verdict is Verdict.UNCLEAR
        if verdict is Verdict.OVERLAPS:
            is_same[pairs] = _is_explained(*its, case[1])
            if not case[2]:
                evidence.known_places = max(
                    evidence.known_places, evidence.cases[case].last_place + 1
                )
    best = _best(rows, sent, stored, np.flatnonzero(is_same), is_own)
    undecided = np.setdiff1d(rows[unclear], rows[best])
    return Matches(Candidates(rows[best], stored.take(best)), undecided, verdicts)


def _files(chunk: Chunk) -> Int64s:
    files = chunk.provenance.files
    return np.append(hash_texts(files.values), 0).take(files.codes)


def _is_same_row(sent: Chunk, stored: Chunk) -> Bools:
    is_same = sent.provenance.places >> 1 == stored.provenance.places >> 1
    if sent.baskets.ids is not None and stored.baskets.ids is not None:
        is_same |= mask(pc.equal(sent.baskets.ids, stored.baskets.ids))
    return np.asarray(is_same)


def _cases(
    sent: Chunk, stored: Chunk, distance: Int64s, pairs: Int64s
) -> list[tuple[str, Case, Int64s]]:
    """Return each case with its pairs, in the order of the file."""
    files, earlier, has_id = sent.provenance.files, stored.provenance.files, stored.has_id
    kinds = np.stack([files.codes, earlier.codes, distance, has_id], axis=1)[pairs]
    distinct, firsts, which = np.unique(kinds, axis=0, return_index=True, return_inverse=True)
    names, earlier_names = ([*it.values.to_pylist(), ""] for it in (files, earlier))
    groups = np.split(pairs[np.argsort(which, kind="stable")], np.cumsum(np.bincount(which))[:-1])
    cases = []
    for at in np.argsort(firsts).tolist():
        file, other, apart, has_numbers = distinct[at].tolist()
        case = earlier_names[other], Distance(apart), bool(has_numbers)
        cases.append((names[file], case, groups[at]))
    return cases


def _add_evidence(evidence: Evidence, sent: Chunk, stored: Chunk) -> None:
    """A publisher sends its orders twice, to check and to count, and each is evidence once."""
    places = sent.provenance.places >> 1
    is_fresh = places > evidence.last_place
    if not (count := int(is_fresh.sum())):
        return
    sent, stored = sent.take(is_fresh), stored.take(is_fresh)
    if not evidence.pairs:
        evidence.first_place = int(places.min())
    evidence.pairs += count
    evidence.last_place = int(places.max())
    evidence.agreeing += int(agree(sent, stored).sum())
    evidence.identical += int(have_same_items(sent.baskets, stored.baskets).sum())
    if count > 1:
        sample = np.arange(min(count, _CHANCE_SAMPLE)) * count // min(count, _CHANCE_SAMPLE)
        others = (sample + count // 2) % count
        evidence.by_chance += count * float(agree(sent.take(sample), stored.take(others)).mean())


def _is_explained(sent: Chunk, stored: Chunk, distance: Distance) -> Bools:
    """Far apart, only the items tell one order from a number that is used again."""
    if distance is Distance.ZONE:
        return share_most_items(sent.baskets, stored.baskets)
    if distance is Distance.FOREIGN_DATE:
        return have_same_items(sent.baskets, stored.baskets)
    return np.ones(len(sent), np.bool_)


def _best(rows: Int64s, sent: Chunk, stored: Chunk, pairs: Int64s, is_own: Bools) -> Int64s:
    """Choose among these pairs: the same file's, the same items, the nearest, the latest."""
    numbers = stored.numbers
    if len(np.unique(rows[pairs])) == len(np.unique(numbers[pairs])) == len(pairs):
        return pairs
    are_timed = sent.provenance.is_timed & stored.provenance.is_timed
    gaps = np.where(are_timed, np.abs(sent.provenance.marks - stored.provenance.marks), 0)
    order = np.lexsort([-numbers, gaps, ~have_same_items(sent.baskets, stored.baskets), ~is_own])
    chosen, taken = dict[int, int](), set[int]()
    for pair in order[np.isin(order, pairs)].tolist():
        if rows[pair] not in chosen and numbers[pair] not in taken:
            chosen[rows[pair]] = pair
            taken.add(numbers[pair])
    return np.array(sorted(chosen.values()), np.int64)
