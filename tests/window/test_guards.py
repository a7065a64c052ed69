import random
import weakref
from dataclasses import replace
from itertools import pairwise

import msgspec
import numpy as np
import pytest

from benchmarks.counter import BUDGET_RUNS, LARGE_ORDERS, LARGE_ORDERS_MEMORY, peak_memory
from fim_core import Baskets, DecayingCounter, read_baskets
from fim_core.parsing.units import parse_size
from tests.public_data import public_file
from tests.window import naive
from tests.window.frames import header_of

ROUNDING = 1e-9


def stormy_stream(seed):
    """Calm spells between bursts of sets, long baskets and new names, too many for 1 MiB."""
    rng, baskets = random.Random(seed), []
    for spell in range(3):
        baskets += naive.random_baskets(seed + spell, 150, 12, 6)
        baskets += naive.random_baskets(seed - spell, 150, 150, 24)
        for _ in range(30 * (seed % 2)):
            baskets.append([*(f"new{rng.random()}" for _ in range(150)), "i0", "i1"])
        baskets += [[f"i{item}" for item in range(800)]] * 2
    return baskets + naive.random_baskets(seed, 60, 12, 6)


def stormy_case(seed):
    lists = stormy_stream(seed)
    options = {"memory": "1MiB", "min_tracked_support": 0.004 * (seed % 3 == 2)}
    if seed >= 8:  # The guard on work acts: alone, or beside the budget.
        options |= {"max_work": 4, "memory": "1MiB" if seed % 8 < 4 else "1GiB"}
        for at in (200, 700):
            lists[at:at] = [[f"i{item}" for item in range(at // 100, 22)]] * 40
    if seed % 4 < 2:
        return lists, None, {"decay": 0.003, **options}
    return lists, naive.random_times(seed, len(lists), 100_000), {"half_life": 1000, **options}


def described(counter):
    window = msgspec.structs.replace(counter.window, memory_bytes=0)
    view = counter.view(50)
    by_size = view.unlisted_max_by_size, view.threshold_by_size
    return window, counter.itemsets().to_rows(), view.itemsets.to_rows(), by_size


@pytest.mark.parametrize("seed", range(16))
def test_bounds_hold_for_tracked_and_untracked_sets_while_guards_act(seed):
    lists, times, options = stormy_case(seed)
    baskets, counter = Baskets.from_lists(lists, times), DecayingCounter(**options)
    rng, gates = random.Random(seed), []
    holds = {}
    for at, basket in enumerate(lists):
        for item in basket:
            holds.setdefault(item, np.zeros(len(lists), np.bool_))[at] = True
    for start, end in pairwise([*range(0, len(lists), 110), len(lists)]):
        counter.update(baskets[start:end])
        if times is None:
            weights = 0.997 ** np.arange(end)[::-1]
        else:
            weights = 2.0 ** ((np.array(times[:end]) - max(times[:end])) / 1e6)
        view, tracked = counter.view(200), counter.itemsets().to_dict()
        asked = rng.sample(sorted(tracked), min(60, len(tracked)))
        for basket in rng.choices([basket for basket in lists[:end] if basket], k=100):
            asked.append(rng.sample(basket, rng.randint(1, min(5, len(basket)))))
        for itemset in asked:
            true = weights[np.all([holds[item][:end] for item in itemset], axis=0)].sum()
            for count, count_max in (counter.bounds(itemset), view.bounds(itemset)):
                assert count - ROUNDING <= true <= count_max + ROUNDING
                assert count <= count_max <= view.window.weight
            if view.itemsets.find(itemset) is None:
                assert true <= view.unlisted_max(len(itemset)) + ROUNDING
        gates.append(view.window.gate)
    assert counter.window.cut_baskets > 0
    assert any(later < earlier for earlier, later in pairwise(gates))


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 8, 11, 13, 14])
def test_guards_act_alike_however_the_stream_is_cut_and_saved(seed):
    lists, times, options = stormy_case(seed)
    whole, pieces, rng = DecayingCounter(**options), DecayingCounter(**options), random.Random(seed)
    whole.update(Baskets.from_lists(lists, times))
    for start, end in pairwise([0, *sorted(rng.sample(range(len(lists)), 60)), len(lists)]):
        shuffled = [rng.sample(basket, len(basket)) for basket in lists[start:end]]
        pieces.update(Baskets.from_lists(shuffled, times and times[start:end]))
        pieces.view(10)
        if rng.random() < 0.3:
            pieces = DecayingCounter.from_bytes(pieces.to_bytes())
    assert described(pieces) == described(whole)


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 9, 10])
def test_baskets_in_blocks_meet_the_guards_as_they_do_one_at_a_time(seed):
    _, _, options = stormy_case(seed)
    lists = [
        basket
        for items, longest in ((400, 9), (30, 9), (900, 70), (3000, 12))
        for basket in naive.random_baskets(seed, 300, items, longest)
    ]
    baskets = Baskets.from_lists(lists, naive.random_times(seed, len(lists), 100_000))
    whole, singly = DecayingCounter(**options), DecayingCounter(**options)
    whole.update(baskets)
    for at in range(len(lists)):
        singly.update(baskets[at : at + 1])
    assert described(whole) == described(singly)
    assert header_of(whole)["tallies"]["load"] == header_of(singly)["tallies"]["load"]
    assert header_of(whole)["amounts"]["highest_gate"] > 0


def test_eviction_leaves_no_set_without_its_subsets():
    counter = DecayingCounter(1e-3, memory="1MiB")
    counter.update(naive.random_baskets(0, 1500, 150, 16))
    tracked = counter.itemsets().to_dict()
    assert counter.window.gate > 1
    assert max(map(len, tracked)) >= 3
    for itemset, count in tracked.items():
        assert all(tracked[subset] >= count for subset in naive.subsets_of(itemset, 3))


@pytest.mark.parametrize(("items", "largest"), [(300, 2), (707, 2), (708, 1), (10_000, 1)])
def test_a_long_basket_is_cut_at_the_size_with_too_many_candidates(items, largest):
    counter = DecayingCounter()
    counter.update([list(range(items))] * 5)
    assert counter.itemsets().sizes.max() == largest
    assert counter.window.cut_baskets == 5 - largest
    assert counter.bounds([1, 2, 3, 4])[1] == pytest.approx(counter.window.weight)


@pytest.mark.parametrize("decay", [0.01, 1e-9])
def test_ever_new_names_keep_memory_flat(decay):
    class Label(str):
        """Unlike plain text, it can be watched for being freed."""

    counter, held = DecayingCounter(decay, memory="2MiB"), weakref.WeakValueDictionary()
    for start in range(0, 60_000, 3000):
        names = [f"{number:0100}" for number in range(start, start + 3000)]
        held.update(labels := {name: Label("x") for name in names})
        counter.update(replace(Baskets.from_lists(pairwise(names)), labels=labels))
        assert counter.window.memory_bytes < 2 << 20
    del labels
    assert 0 < len(held) < 12_000


@pytest.mark.parametrize("seed", range(4))
def test_under_the_guard_on_work_counts_follow_the_rule_and_every_bound_holds(seed):
    lists = naive.random_baskets(seed, 260, 40, 11)
    lists[90:90] = [[f"i{item}" for item in range(12)]] * 15
    times = naive.random_times(seed, len(lists), 100_000)
    baskets, counter = Baskets.from_lists(lists, times), DecayingCounter(half_life=900, max_work=1)
    gates = []
    for at in range(len(lists)):
        counter.update(baskets[at : at + 1])
        header = header_of(counter)
        gates.append(np.array(header["work"]["work_gate"]) / header["amounts"]["unit"])
    assert max(gate[4] for gate in gates) > 2
    ages = (np.array(times) - max(times)) / 900_000
    expected = naive.three_steps(lists, ages, 4, size_gates=gates)
    assert counter.itemsets().to_dict() == pytest.approx(expected)

    view = counter.view(300)
    listed = {tuple(row["items"]): row["count_max"] for row in view.itemsets.to_rows()}
    for itemset, true in naive.true_counts(lists, 2.0**ages, 4).items():
        assert true <= listed.get(itemset, view.unlisted_max_by_size[len(itemset)]) + ROUNDING


def test_a_gate_on_larger_sets_leaves_the_pairs_as_they_are():
    baskets = naive.random_baskets(0, 300, 150, 30)
    guarded, free = DecayingCounter(max_work=30), DecayingCounter(max_work=None)
    for counter in (guarded, free):
        counter.update(baskets)
    assert guarded.window.gate > free.window.gate == 0
    assert guarded.window.tracked < free.window.tracked / 2
    assert guarded.itemsets(max_size=2).to_rows() == free.itemsets(max_size=2).to_rows()


def test_a_repeated_order_does_not_drive_the_gate_up_with_its_count():
    counter = DecayingCounter()
    counter.update([list(range(40))] * 200)
    assert 0 < counter.window.gate <= 3
    assert counter.bounds([1, 2, 3, 4])[0] > counter.window.weight - 4


@pytest.mark.parametrize("name", ["retail.dat", "T10I4D100K.dat"])
def test_the_guard_on_work_does_not_act_on_short_baskets(name):
    counter = DecayingCounter()
    counter.update(read_baskets(public_file(name)))
    assert not any(header_of(counter)["work"]["work_gate"])


@pytest.mark.parametrize("name", LARGE_ORDERS)
def test_a_shop_with_large_orders_takes_little_memory(name):
    assert 0 < peak_memory(public_file(name), {}) <= LARGE_ORDERS_MEMORY


def test_a_new_counter_is_small():
    counter = DecayingCounter()
    counter.update([["tea", "jam"]] * 3)
    assert counter.window.memory_bytes < 32 << 10


@pytest.mark.parametrize(("name", "options"), BUDGET_RUNS)
def test_peak_memory_stays_within_the_budget(name, options):
    assert 0 < peak_memory(public_file(name), options) <= parse_size(options["memory"])
