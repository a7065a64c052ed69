import pickle
import random

import numpy as np
import pytest

from fim_core import Baskets, DecayingCounter, InputError
from fim_core.baskets.sealing import seal
from fim_core.window import saved, warm_up
from fim_core.window.view import View
from tests.hardening.fuzzing import flip_bit
from tests.window import naive
from tests.window.frames import bodies_of, with_right_checksums


@pytest.fixture
def counter():
    counter = DecayingCounter(0.002)
    counter.update(
        Baskets.from_lists([*naive.random_baskets(0, 900, 60, 10), ["i0"]], labels={"i0": "Tea"})
    )
    return counter


@pytest.mark.parametrize("limit", [0, 1, 100, 5000, 10**6])
def test_a_view_holds_every_item_and_the_highest_counts_of_each_size(counter, limit):
    view = counter.view(limit)
    tracked, listed = counter.itemsets().to_dict(), view.itemsets.to_dict()
    assert listed.items() <= tracked.items()
    assert {s for s in tracked if len(s) == 1} <= listed.keys()
    assert sum(len(s) > 1 for s in listed) == min(limit, sum(len(s) > 1 for s in tracked))
    assert all(subset in listed for s in listed for subset in naive.subsets_of(s, 4))
    threshold = 0
    for size in range(1, 5):
        counts = [count for s, count in tracked.items() if len(s) == size]
        shown = [count for s, count in listed.items() if len(s) == size]
        assert shown == counts[: len(shown)]
        threshold = max([threshold, *counts[len(shown) :]])
        assert view.threshold_by_size[size] == threshold
    for row in counter.itemsets().to_rows():
        if tuple(row["items"]) not in listed:
            assert row["count_max"] <= view.unlisted_max_by_size[len(row["items"])] + 1e-9


def test_a_repeated_order_does_not_crowd_the_smaller_sets_out_of_a_view(counter):
    counter.update([[f"bot{item}" for item in range(16)]] * 50)
    view = counter.view(2000)  # The order alone has 120 pairs, 560 triples and 1,820 sets of four.
    pairs = counter.itemsets(min_count=3, min_size=2, max_size=2).to_dict()
    assert len(pairs) > 500
    assert pairs.items() <= view.itemsets.to_dict().items()
    assert view.unlisted_max_by_size[2] < 5 < 40 < view.unlisted_max_by_size[4]


@pytest.mark.parametrize("limit", [3, 30, 60])
def test_a_view_cut_among_equal_counts_keeps_the_subsets_of_its_sets(limit):
    counter = DecayingCounter(0.5)
    counter.update([list("abcdefg")] * 80)
    listed = counter.view(limit).itemsets.to_dict()
    assert len(listed) == 7 + limit
    assert all(subset in listed for s in listed for subset in naive.subsets_of(s, 4))


def test_a_view_is_unchanged_by_later_baskets_and_by_storing(counter):
    view = counter.view(100)
    rows = view.itemsets.to_rows()
    counter.update(naive.random_baskets(1, 3000, 500, 10))
    loaded = View.from_bytes(view.to_bytes())
    assert view.itemsets.to_rows() == loaded.itemsets.to_rows() == rows
    assert (loaded.window, loaded.unlisted_max(3)) == (view.window, view.unlisted_max(3))
    assert loaded.threshold_by_size == view.threshold_by_size
    assert loaded.itemsets.labels == {"i0": "Tea"}


def test_a_view_of_the_first_version_keeps_its_bounds(counter):
    view = counter.view(100)
    fields = view.window, [1.0, 2.0, 3.0, 1e9], 7.5, view.trends, view.itemsets.to_bytes()
    loaded = View.from_bytes(seal(b"FIMV", 1, fields))
    assert loaded.unlisted_max_by_size == {1: 1, 2: 9.5, 3: 10.5, 4: view.window.weight}
    assert loaded.threshold_by_size == {1: 0, 2: 7.5, 3: 7.5, 4: 7.5}


def test_an_unlisted_set_is_bounded_by_its_subsets():
    counter = DecayingCounter(max_size=2)
    counter.update([["a", "b", "c"]] * 50 + [["rare"]] + [[]] * 50)
    for source in (counter, counter.view()):
        assert source.bounds(["a", "b", "c"]) == (0, source.bounds(["a"])[1])
        assert source.bounds(["a", "rare"]) == (0, source.bounds(["rare"])[1])
        assert source.bounds(["a", "never seen"]) == (0, 1)
        with pytest.raises(InputError, match="at least one item"):
            source.bounds([])


def test_an_empty_counter_answers_and_saves():
    warm_up()
    counter = DecayingCounter.from_bytes(DecayingCounter(half_life="6h").to_bytes())
    view = View.from_bytes(counter.view().to_bytes())
    assert len(counter.itemsets(0.1)) == len(view.itemsets) == view.window.baskets == 0
    assert counter.bounds(["tea"]) == view.bounds(["tea"]) == (0, 0)
    assert (view.window.half_life_seconds, view.window.clock_ms) == (21_600, None)


def test_a_saved_counter_loads_from_pieces_cut_anywhere(counter):
    data, rows = counter.to_bytes(), counter.itemsets().to_rows()
    pieces = (data[at : at + 1001] for at in range(0, len(data), 1001))
    assert DecayingCounter.from_chunks(pieces).itemsets().to_rows() == rows
    assert pickle.loads(pickle.dumps(counter)).itemsets().to_rows() == rows


def test_an_update_during_a_save_stops_the_save(counter, monkeypatch):
    monkeypatch.setattr(saved, "CHUNK_BYTES", 1000)
    chunks = counter.chunks()
    assert len(next(chunks)) == 1000
    counter.update([["tea"]])
    with pytest.raises(RuntimeError, match="updated"):
        list(chunks)


def test_damaged_bytes_are_refused(counter):
    data, rng = counter.to_bytes(), random.Random(0)
    for at in [*range(40), *rng.sample(range(len(data)), 40)]:
        for damaged in (flip_bit(data, at, rng.randrange(8)), data[:at], data + b"\0"):
            with pytest.raises(InputError, match="cannot load the saved counter"):
                DecayingCounter.from_bytes(damaged)


@pytest.mark.parametrize(
    ("field", "value"),
    [("parent", 2**31), ("item", 2**31), ("count", float("nan")), ("count", 1e9)],
)
def test_impossible_sets_are_refused_even_with_a_right_checksum(counter, field, value):
    *bodies, last = bodies_of(counter)
    sets = np.frombuffer(last, saved.SAVED_SET).copy()
    sets[field][0] = value
    with pytest.raises(InputError, match="do not fit"):
        DecayingCounter.from_bytes(with_right_checksums([*bodies, sets.tobytes()]))


def test_an_unknown_version_is_refused_by_name(counter):
    for kind, data in ((DecayingCounter, counter.to_bytes()), (View, counter.view().to_bytes())):
        with pytest.raises(InputError, match="version 9"):
            kind.from_bytes(data[:4] + b"\x09" + data[5:])
