import random
import weakref
from dataclasses import replace
from itertools import pairwise

import msgspec
import numpy as np
import pytest

from benchmarks.counter import BUDGET_RUNS, peak_memory
from fim_core import Baskets, DecayingCounter
from fim_core.units import parse_size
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
    if seed % 4 < 2:
        return lists, None, {"decay": 0.003, **options}
    return lists, naive.random_times(seed, len(lists), 100_000), {"half_life": 1000, **options}


def described(counter):
    window = msgspec.structs.replace(counter.window, memory_bytes=0)
    return window, counter.itemsets().to_rows(), counter.view(50).itemsets.to_rows()


@pytest.mark.parametrize("seed", range(8))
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


@pytest.mark.parametrize("seed", range(4))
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


@pytest.mark.parametrize("seed", range(4))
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


def test_a_new_counter_is_small():
    counter = DecayingCounter()
    counter.update([["tea", "jam"]] * 3)
    assert counter.window.memory_bytes < 32 << 10


@pytest.mark.parametrize(("name", "options"), BUDGET_RUNS)
def test_peak_memory_stays_within_the_budget(name, options):
    assert 0 < peak_memory(public_file(name), options) <= parse_size(options["memory"])
