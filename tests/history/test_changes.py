"""What changed between two snapshots, where the first can no longer be counted in."""

import numpy as np

from fim_core import mine
from fim_core.change.tables import ComparedTable, changes
from fim_core.io.catalog import Catalog
from fim_service.history.snapshot_baskets import SnapshotCounter
from fim_service.store.history import RotatedFile, Snapshot


def tallied(baskets, recount=lambda _: None, ignored=()):
    table = mine(baskets, min_count=5)
    return ComparedTable(table, table, lambda _: 4, recount, ignored)


def listed(found):
    return {name: table.to_pylist() for name, (total, table) in found.lists.items() if total}


def test_without_the_baskets_only_what_the_threshold_proves_is_said():
    before = tallied([["tea"]] * 900 + [["gin"]] * 95 + [["jam"]] * 5)
    found = changes(before, tallied([["tea"]] * 90 + [["oat"]] * 6 + [["jam"]] * 4), limit=9)
    [rose], [fell] = listed(found).pop("rose"), listed(found).pop("fell")
    assert (rose["items"], rose["support_before"], rose["count_after"]) == (["oat"], None, 6)
    assert (fell["items"], fell["support_after"]) == (["gin"], None)
    assert (listed(found).keys(), found.uncertain) == ({"rose", "fell"}, 1)


def test_an_item_that_is_now_ignored_has_not_vanished():
    after = tallied([["tea"]] * 10, lambda sets: np.zeros(len(sets)), ignored=["bag"])
    found = changes(tallied([["tea", "bag"]] * 10), after, limit=9)
    assert (listed(found), found.uncertain) == ({}, 2)


def test_a_snapshot_whose_first_file_has_expired_is_not_counted_in_the_rest(tmp_path):
    settings = {"algorithm": "pcy", "min_support": 0, "max_size": 2, "span_seconds": 60}
    snapshot = Snapshot(id=7, name="s", started_at=0, start=0, end=20, clock=9, **settings)
    kept, sets = [RotatedFile("f", 10, 20, 0, 9, 99, 0)], mine([["tea"]])
    counter = SnapshotCounter(snapshot, sets, str(tmp_path), kept, Catalog(), 60)
    assert counter.count(sets) is None
    assert counter.why_unknown == "the baskets of snapshot 7 are no longer all in the history"
