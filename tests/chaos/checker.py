"""Compares what a run left behind with the ledger of what was published."""

from collections import Counter, defaultdict
from itertools import combinations

import pytest

from fim_core import DecayingCounter
from tests.chaos.findings import LEAST_SUPPORT, counts_of
from tests.chaos.ledger import FIRST_TIME_MS, WITH_IDS
from tests.chaos.rig import COUNTER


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
    rows, replayed = stored.rows, replay(stored.rows)
    numbered = {row.seq for row in rows if row.seq < stored.end}
    is_whole = len(numbered) == len(rows) == stored.end - stored.retracted
    cases = _compare(ledger, rows) | {
        "sequence numbers are broken": [] if is_whole else [len(numbered), len(rows), stored.end],
        "taken back, but still on disk": [
            n for n in stored.on_disk - {row.number for row in rows} if ledger[n].must_be_gone
        ],
        "counts differ from a replay": [
            name
            for name, counts in ({"checkpoint": stored.checkpoint} | views).items()
            if counts != replayed
        ],
        "exact answers differ from a recount": list(_wrong_recounts(recounts or {}, rows)),
        "snapshots differ from a recount": [
            snapshot.id
            for snapshot, counts in stored.snapshots
            if not _is_right(snapshot, counts, rows)
        ],
    }
    return {problem: f"{len(some)}, such as {some[:8]}" for problem, some in cases.items() if some}


def _compare(ledger, rows):
    found = Counter(row.number for row in rows)
    promised = [
        number
        for number, sent in ledger.items()
        if sent.is_acknowledged and not (sent.may_be_lost or sent.may_be_retracted)
    ]
    known = [(row, ledger[row.number]) for row in rows if row.number in ledger]
    return {
        "acknowledged, but missing": [number for number in promised if not found[number]],
        "stored more than once": [number for number, count in found.items() if count > 1],
        "refused, but stored": [row.number for row, sent in known if sent.is_refused],
        "never published": [number for number in found if number not in ledger],
        "stored with other items": [row.number for row, sent in known if not _fits(row, sent)],
        "a line counted twice": [
            row.number for row, sent in known if sent.is_grouped and row.paid != len(row.items)
        ],
        "out of order": _out_of_order(sent for _, sent in known),
        "taken back, but counted": [row.number for row, sent in known if sent.must_be_gone],
    }


def _fits(row, sent):
    if sent.is_exported:
        version = max((int(item[1:]) for item in row.items if _is_version(item)), default=0)
        is_latest = version in sent.versions or sent.may_be_outdated
        return is_latest and [it for it in row.items if not _is_version(it)] == sent.items
    if not sent.is_grouped:
        return sorted(row.items) == sent.items
    needed = set() if sent.may_be_lost or sent.may_return else sent.in_time
    return needed <= set(row.items) <= set(sent.items)


def _is_version(item):
    return item.startswith("v")


def _out_of_order(stored):
    """A POST that had no answer may land late, and so may one that is sent again.

    Groups and exports are stored in no order that the ledger knows.
    """
    latest, late = defaultdict(int), []
    for sent in stored:
        is_free = (
            sent.is_grouped
            or sent.is_exported
            or (sent.lane == WITH_IDS and (sent.may_be_lost or sent.may_return))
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


def _is_right(snapshot, counts, rows):
    """A snapshot that is kept holds nothing that was taken back. It may hold earlier versions."""
    earliest = snapshot.clock - snapshot.span_seconds * 1000 - FIRST_TIME_MS
    rows = [
        row._replace(items=[item for item in row.items if not _is_version(item)])
        for row in rows
        if row.seq < snapshot.end and (row.number >= earliest or row.seq >= snapshot.unmined_start)
    ]
    found, least = recount(rows, snapshot.max_size), snapshot.min_counts
    frequent = {its: n for its, n in found.items() if n >= least[len(its) - 1]}
    listed = {its: n for its, n in counts.items() if not any(map(_is_version, its))}
    return (len(rows), listed) == (snapshot.baskets, frequent)
