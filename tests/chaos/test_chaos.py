"""Short runs of the harness, and proof that its checker can fail. `make chaos` runs it for long."""

import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests.chaos.checker import check, recount, replay
from tests.chaos.faults import FAULTS
from tests.chaos.findings import Recounts, Row, Stored
from tests.chaos.harness import conclude, run
from tests.chaos.ledger import (
    FIRST_TIME_MS,
    POSTED_EXPORTS,
    TOPIC_LINES,
    WITH_IDS,
    WITHOUT_IDS,
    Sent,
)
from tests.chaos.publishing import Publisher
from tests.chaos.rig import COUNTER, Rig
from tests.chaos.unfenced import take_fencing_out


@pytest.mark.servers
@pytest.mark.parametrize(
    ("layout", "rounds"),
    [
        ("cluster", ["promote_replica", "kill_owner drop_replies retract take_broker_away"]),
        ("embedded", ["fill_disk retract", "kill_owner take_history_away"]),
    ],
    ids=["cluster", "embedded"],
)
def test_every_basket_counts_once_through_faults(tmp_path, layout, rounds):
    rounds = [[name for name in names.split() if name in FAULTS] for names in rounds]
    outcome = run(layout, 1, rounds, tmp_path, groups_lines=layout == "cluster")
    assert outcome.problems == {}
    assert outcome.facts["terms"] > 1
    assert outcome.facts["acknowledged"] > 0


@pytest.mark.servers
@pytest.mark.parametrize("patch", [None, take_fencing_out])
def test_a_zombie_loses_baskets_only_if_fencing_is_taken_out(tmp_path, patch):
    with Rig("lease", tmp_path, patch, with_replica=False) as rig:
        publisher = Publisher(rig, seed=0)
        zombie = rig.owner()
        successor = rig.other(zombie)
        early = publisher.new(WITH_IDS, 5)
        assert publisher.post(early, zombie)
        zombie.pause()
        successor.wait_until(successor.is_owner)
        assert publisher.post(publisher.new(WITHOUT_IDS, 7), successor)
        # The lease is free again, so nothing but the fence tells the zombie that it is one.
        successor.stop()
        zombie.resume()
        zombie.wait_until(lambda: publisher.post(early, zombie) or time.sleep(0.1))
        problems, _ = conclude(rig, publisher)
    if patch is None:
        assert problems == {}
    else:
        assert problems.get("acknowledged, but missing", "").startswith("7, "), problems


LEDGER = {n: Sent(n, f"partition {n % 2}", ["a", "bcdef"[n]], True) for n in range(5)}


def problems_of(numbers, ledger=LEDGER, first_seq=0, counted=None):
    def rows_of(some):
        return [Row(seq, n, LEDGER[n].items) for seq, n in enumerate(some, first_seq)]

    rows = rows_of(numbers)
    views = {"replica": replay(rows_of(counted or numbers))}
    return list(check(ledger, Stored(rows, len(rows), replay(rows)), views))


def test_the_checker_names_each_way_to_go_wrong():
    every = [0, 1, 2, 3, 4]
    unanswered = LEDGER | {4: replace(LEDGER[4], is_acknowledged=False)}
    assert problems_of([1, 0, 2, 4, 3]) == problems_of(every[:4], unanswered) == []
    assert problems_of(every[:4]) == ["acknowledged, but missing"]
    assert problems_of([*every, 4], unanswered) == ["stored more than once"]
    assert problems_of([2, 1, 0, 3, 4]) == ["out of order"]
    assert problems_of(every, first_seq=1) == ["sequence numbers are broken"]
    assert problems_of(every, counted=[1, 0, 2, 3, 4]) == ["counts differ from a replay"]
    refused = LEDGER | {4: replace(unanswered[4], is_refused=True)}
    assert problems_of(every, refused) == ["refused, but stored"]
    assert problems_of(every, {n: LEDGER[n] for n in range(4)}) == ["never published"]
    changed = LEDGER | {4: replace(LEDGER[4], items=["z"])}
    assert problems_of(every, changed) == ["stored with other items"]


def test_the_checker_recounts_snapshots():
    rows = [Row(n, n, sent.items) for n, sent in LEDGER.items()]
    mined = {"start": 0, "end": 4, "unmined_start": 1, "baskets": 3, "min_counts": [2, 2]}
    when = {"clock": FIRST_TIME_MS + 3, "span_seconds": 0.001, "started_at": 100}
    job = SimpleNamespace(id=1, max_size=2, **when, **mined)
    for count, problems in [(3, []), (4, ["snapshots differ from a recount"])]:
        stored = Stored(rows, len(rows), replay(rows), [(job, {("a",): count})])
        assert list(check(LEDGER, stored, {})) == problems
    kept = rows[:1] + rows[2:]
    stored = Stored(kept, len(rows), replay(kept), [(job, {("a",): 3})], retracted=1)
    ledger = LEDGER | {1: replace(LEDGER[1], may_be_retracted=True, retracted_at=50)}
    assert list(check(ledger, stored, {})) == ["snapshots differ from a recount"]


def test_the_checker_wants_the_last_version_of_an_order():
    ledger = {0: Sent(0, POSTED_EXPORTS, ["a"], True, version=2, versions={2})}
    for items, problems in [(["a", "v2"], []), (["a", "v1"], ["stored with other items"])]:
        rows = [Row(0, 0, items)]
        assert list(check(ledger, Stored(rows, 1, replay(rows)), {})) == problems


def test_the_checker_lets_a_retraction_with_no_answer_go_either_way():
    rows = [Row(n, n, sent.items) for n, sent in LEDGER.items()]
    kept, gone = Stored(rows, 5, replay(rows)), Stored(rows[:4], 5, replay(rows[:4]), [], 1)
    unanswered = LEDGER | {4: replace(LEDGER[4], may_be_retracted=True)}
    confirmed = LEDGER | {4: replace(unanswered[4], retracted_at=1)}
    assert check(unanswered, kept, {}) == check(unanswered, gone, {}) == {}
    assert check(confirmed, gone, {}) == {}
    assert list(check(confirmed, kept, {})) == ["taken back, but counted"]
    assert list(check(LEDGER, gone, {})) == ["acknowledged, but missing"]
    left = gone._replace(on_disk=frozenset(range(5)))
    assert list(check(confirmed, left, {})) == ["taken back, but still on disk"]
    for some, problems in [(rows[:4], []), (rows, ["exact answers differ from a recount"])]:
        answers = Recounts(recount(some, **COUNTER), recount(some, COUNTER["max_size"]))
        assert list(check(confirmed, gone, {}, {"replica": answers})) == problems


def test_the_checker_wants_each_line_that_came_in_time_once():
    ledger = {0: Sent(0, TOPIC_LINES, ["a", "b", "c"], True, in_time={"a", "b"})}
    for items, paid, problems in [
        ("ab", 2, []),
        ("abc", 3, []),
        ("ac", 2, ["stored with other items"]),
        ("ab", 3, ["a line counted twice"]),
    ]:
        rows = [Row(0, 0, list(items), paid)]
        assert list(check(ledger, Stored(rows, 1, replay(rows)), {})) == problems
