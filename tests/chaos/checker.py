"""Compares what a run left behind with the ledger of what was published."""

from collections import Counter, defaultdict
from itertools import combinations

import pytest

from fim_core import DecayingCounter
from tests.chaos.findings import LEAST_SUPPORT, counts_of
from tests.chaos.ledger import FIRST_TIME_MS, WITH_IDS
from tests.chaos.rig import COUNTER

# The term that confirms a retraction may start one more job before it ends.
_TERM_ENDS_WITHIN_SECONDS = 5


def replay(rows):
    counter = DecayingCounter(**COUNTER)
    counter.update([row.items for row in rows])
    return counts_of(counter)


def recount(rows, max_size, decay=0):
    counts = Counter()
    for age, row in enumerate(reversed(rows)):
        for size in range(1, max_size + 1):
            for items in combinations(sorted(row.items), size):
                counts[items] += (1 - decay) ** age
    return counts


def check(ledger, stored, views, recounts=None):
    """Returns what is wrong, each with its first cases.

    `views` has each process's Counts, and `recounts` its Recounts.
    """
    rows, kept = stored.rows, stored.kept()
    replayed = replay(kept)
    cases = _compare(ledger, rows, kept) | {
        "sequence numbers are broken": [at for at, row in enumerate(rows) if row.seq != at]
        or list(range(*sorted([len(rows), stored.end]))),
        "counts differ from a replay": [
            name
            for name, counts in ({"checkpoint": stored.checkpoint} | views).items()
            if counts != replayed
        ],
        "exact answers differ from a recount": list(_wrong_recounts(recounts or {}, kept)),
        "snapshots differ from a recount": [
            snapshot.id
            for snapshot, counts in stored.snapshots
            if not _is_right(snapshot, counts, stored, ledger)
        ],
    }
    return {problem: f"{len(some)}, such as {some[:8]}" for problem, some in cases.items() if some}


def _compare(ledger, rows, kept):
    found, counted = (Counter(row.number for row in some) for some in (rows, kept))
    gone = found - counted
    promised = [n for n, sent in ledger.items() if sent.is_acknowledged and not sent.may_be_lost]
    known = [(row, ledger[row.number]) for row in rows if row.number in ledger]
    return {
        "acknowledged, but missing": [number for number in promised if not found[number]],
        "stored more than once": [
            n for n, sent in ledger.items() if (counted if sent.may_return else found)[n] > 1
        ],
        "refused, but stored": [row.number for row, sent in known if sent.is_refused],
        "never published": [number for number in found if number not in ledger],
        "stored with other items": [row.number for row, sent in known if not _fits(row, sent)],
        "a line counted twice": [
            row.number for row, sent in known if sent.is_grouped and row.paid != len(row.items)
        ],
        "out of order": _out_of_order(sent for _, sent in known),
        "taken back, but counted": [
            n for n, sent in ledger.items() if sent.retracted_at and not gone[n]
        ],
        "taken back unasked": [n for n in gone if n in ledger and not ledger[n].may_be_retracted],
    }


def _fits(row, sent):
    if not sent.is_grouped:
        return sorted(row.items) == sent.items
    needed = set() if sent.may_be_lost or sent.may_return else sent.in_time
    return needed <= set(row.items) <= set(sent.items)


def _out_of_order(stored):
    """A POST that had no answer may land late, and so may one that is sent again.

    Groups are stored as they close, in no order that the ledger knows.
    """
    latest, late = defaultdict(int), []
    for sent in stored:
        is_free = sent.is_grouped or (
            sent.lane == WITH_IDS and (sent.may_be_lost or sent.may_return)
        )
        if sent.is_acknowledged and not is_free:
            if sent.number < latest[sent.lane]:
                late.append(sent.number)
            latest[sent.lane] = sent.number
    return late


def _wrong_recounts(recounts, kept):
    weights = sum((1 - COUNTER["decay"]) ** age for age in range(len(kept)))
    live = _frequent(recount(kept, **COUNTER), weights)
    whole = _frequent(recount(kept, COUNTER["max_size"]), len(kept))
    for name, answers in recounts.items():
        if answers.live != pytest.approx(live, rel=1e-6):
            yield f"{name}, of the window"
        if answers.whole != whole:
            yield f"{name}, of all time"


def _frequent(counts, weight):
    return {items: count for items, count in counts.items() if count >= LEAST_SUPPORT * weight}


def _is_right(snapshot, counts, stored, ledger):
    """It honours the retractions up to some point: at least those confirmed before it began."""
    earliest = snapshot.clock - snapshot.span_seconds * 1000 - FIRST_TIME_MS
    rows = [
        row
        for row in stored.rows[snapshot.start : snapshot.end]
        if row.number >= earliest or row.seq >= snapshot.unmined_start
    ]
    before = snapshot.started_at - _TERM_ENDS_WITHIN_SECONDS
    unwanted = {
        n
        for n, sent in ledger.items()
        if (sent.retracted_at or before) < before and not sent.may_return
    }
    for gone in [(), *stored.retractions]:
        rows = [row for row in rows if row.seq not in gone]
        if len(rows) == snapshot.baskets and unwanted.isdisjoint(row.number for row in rows):
            found, least = recount(rows, snapshot.max_size), snapshot.min_counts
            return counts == {its: n for its, n in found.items() if n >= least[len(its) - 1]}
    return False
