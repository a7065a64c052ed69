import math
import random

import msgspec
import numpy as np
import pytest

from benchmarks import baseline_counter
from fim_core import Baskets, DecayingCounter, InputError
from fim_core.window.saved import SAVED_ITEM, SAVED_SET
from tests.public_data import public_file
from tests.window import naive
from tests.window.frames import bodies_of, header_of


def assert_counts(counter, expected):
    found = counter.itemsets().to_dict()
    assert found.keys() == expected.keys()
    np.testing.assert_allclose([found[s] for s in expected], list(expected.values()), rtol=1e-9)
    assert counter.window.tracked == len(expected)


@pytest.mark.parametrize("decay", [0.9, 0.5, 0.1, 0.01, 1e-4, 1e-7])
@pytest.mark.parametrize(
    ("items", "longest", "max_size"), [(5, 5, 1), (9, 12, 7), (60, 12, 4), (900, 30, 3)]
)
def test_counter_equals_the_baseline(decay, items, longest, max_size):
    baskets = naive.random_baskets(items, 500, items, longest)
    counter = DecayingCounter(decay, max_size=max_size)
    counter.update(baskets)
    assert_counts(counter, baseline_counter.count(baskets, decay, max_size))


def test_baskets_wider_than_a_machine_word_equal_the_baseline():
    baskets = [[f"i{item}" for item in range(200)], *naive.random_baskets(1, 300, 200, 9)]
    baskets += baskets[:1]
    counter = DecayingCounter(0.01, max_size=5)
    counter.update(baskets[:1] + [[]] * 30 + baskets[1:])
    assert counter.window.cut_baskets == 0
    assert_counts(counter, baseline_counter.count(baskets[:1] + [[]] * 30 + baskets[1:], 0.01, 5))


@pytest.mark.parametrize("share", [0.02, 0.1, 0.3])
def test_the_gate_stops_starts_but_not_updates(share):
    baskets = naive.random_baskets(share, 600, 14, 8)
    counter = DecayingCounter(0.013, min_tracked_support=share)
    counter.update(baskets)
    ages = [-math.log2(1 - 0.013) * at for at in range(600)]
    assert_counts(counter, naive.three_steps(baskets, ages, 4, share))


def test_a_set_is_updated_when_the_gate_closes_just_after_it_starts():
    baskets = [["a", "b"], ["a", "b"], *[[]] * 20, ["a", "b"], [], ["a", "b"]]
    counter = DecayingCounter(0.01, min_tracked_support=0.5)
    counter.update(baskets)
    assert counter.bounds(["a", "b"])[0] == pytest.approx(0.99**23 + 0.99**2 + 1)


@pytest.mark.parametrize("seed", range(6))
def test_decay_by_time_follows_the_rule_through_late_baskets_and_gaps(seed):
    baskets, times = (
        naive.random_baskets(seed, 500, 12, 7),
        naive.random_times(seed, 500, 3_600_000),
    )
    counter = DecayingCounter(half_life="1h", min_tracked_support=seed % 2 / 10)
    counter.update(Baskets.from_lists(baskets, times))
    ages = [(time - times[0]) / 3_600_000 for time in times]
    assert_counts(counter, naive.three_steps(baskets, ages, 4, seed % 2 / 10))
    assert counter.window.late_baskets > 0
    assert counter.window.clock_ms == max(times)


def test_a_gap_of_millennia_leaves_only_what_follows_it():
    counter = DecayingCounter(half_life="1ms")
    times = [0, 0, 253_402_300_799_000, 253_402_300_799_000, 5]
    counter.update(Baskets.from_lists([["a", "b"], ["a", "b"], ["a"], ["a"], ["b"]], times))
    assert counter.itemsets().to_dict() == {("a",): 2}
    assert counter.window.weight == 2


def test_the_short_window_and_its_sums_are_kept():
    baskets = naive.random_baskets(0, 3000, 3, 3)
    counter = DecayingCounter(0.01, trend_ratio=5)
    counter.update([[*basket, "x", "y"] for basket in baskets])
    main = 0.99 ** np.arange(3000)
    state, (_, items, pairs, *_) = header_of(counter)["amounts"], bodies_of(counter)
    unit, short_unit = state["unit"], state["short_unit"]
    assert state["short_weight"] / short_unit == pytest.approx((main**5).sum())
    assert state["q_ff"] / short_unit**2 == pytest.approx((main**10).sum())
    assert state["q_fs"] / short_unit / unit == pytest.approx((main**6).sum())
    assert state["q_ss"] / unit**2 == pytest.approx((main**2).sum())
    items = np.frombuffer(msgspec.msgpack.decode(items)[1], SAVED_ITEM)
    for records in (items, np.frombuffer(pairs, SAVED_SET)):
        assert records["short"].max() / short_unit == pytest.approx((main**5).sum())


def test_an_item_that_fades_and_comes_back_is_listed_once():
    counter = DecayingCounter(0.5)
    counter.update([["tea"], [], [], [], ["tea"]])
    assert counter.itemsets().to_dict() == {("tea",): 1}


def test_filters_agree_with_filtering_everything():
    counter = DecayingCounter(0.01)
    counter.update(naive.random_baskets(0, 500, 30, 9))
    for filters in ({"min_support": "5%"}, {"min_count": 6, "include_uncertain": True}):
        expected = counter.itemsets().filter(**filters).to_dict()
        assert counter.itemsets(**filters).to_dict() == expected != {}


def test_retail_tracks_the_known_sets_however_it_is_cut_and_saved():
    lists = [line.split() for line in public_file("retail.dat").read_text().splitlines()]
    baskets, whole, pieces = Baskets.from_lists(lists), DecayingCounter(), DecayingCounter()
    whole.update(baskets)
    cuts = [0, *sorted(random.Random(0).sample(range(len(lists)), 20)), len(lists)]
    for at in range(21):
        pieces.update(baskets[cuts[at] : cuts[at + 1]])
        if at == 10:
            pieces = DecayingCounter.from_chunks(pieces.chunks())
    assert whole.window.tracked == pieces.window.tracked == 1_076_347
    assert np.array_equal(np.sort(whole.itemsets().count), np.sort(pieces.itemsets().count))
    assert whole.window.memory_bytes <= 96 * whole.window.tracked

    # Every truly frequent set, found by intersecting lists of baskets.
    weights, inverted_index = (1 - 1e-4) ** np.arange(len(lists))[::-1], {}
    for at, basket in enumerate(lists):
        for item in basket:
            inverted_index.setdefault(item, set()).add(at)
    least, frequent = 0.002 * weights.sum(), {}

    def extend(prefix, options):
        counted = [(item, rows, weights[list(rows)].sum()) for item, rows in options if rows]
        counted = [entry for entry in counted if entry[2] >= least]
        for at, (item, rows, count) in enumerate(counted):
            frequent[(*prefix, item)] = count
            if len(prefix) < 3:
                extend((*prefix, item), [(i, rows & others) for i, others, _ in counted[at + 1 :]])

    extend((), sorted(inverted_index.items(), key=lambda entry: len(entry[1])))
    assert len(frequent) == 3501
    for itemset, true in frequent.items():
        count, count_max = whole.bounds(itemset)
        assert count * (1 - 1e-9) <= true <= count_max * (1 + 1e-9)


@pytest.mark.parametrize(
    "options",
    [
        {"decay": 0},
        {"decay": 1},
        {"decay": float("nan")},
        {"decay": "fast"},
        {"decay": 0.1, "half_life": "1h"},
        {"half_life": "soon"},
        {"max_size": 0},
        {"max_size": 1000},
        {"max_size": 2.5},
        {"min_tracked_support": 1},
        {"memory": "1kB"},
        {"trend_ratio": 1},
        {"max_work": 0},
        {"max_work": "much"},
    ],
)
def test_a_bad_setting_is_refused_by_name(options):
    with pytest.raises(InputError, match=next(iter(options))):
        DecayingCounter(**options)


def test_half_life_refuses_baskets_without_times_and_counts_none():
    counter = DecayingCounter(half_life="1h")
    with pytest.raises(InputError, match="time"):
        counter.update([["tea"]])
    assert counter.baskets == 0
