"""The recent baskets, and the kernels that count in them."""

import random
from itertools import combinations

import numpy as np
import pytest
from fim_core.window.weighted import WeightedBaskets
from hypothesis import given
from hypothesis import strategies as st

from fim_core import Baskets
from fim_core.errors import TooLargeError
from fim_core.itemsets.counting import sum_sets
from fim_core.itemsets.itemsets import listed
from fim_core.window.position import WindowPosition
from fim_core.window.recent import RecentBaskets

CHANCE = random.Random(1)
# Each item is in the shop for a short while, so the dictionary must forget most of them.
LISTS = [sorted({str(n + CHANCE.randrange(50)) for _ in range(5)}) for n in range(50_000)]
STREAM = Baskets.from_lists(LISTS, [1000 * n - CHANCE.randrange(90_000) for n in range(50_000)])
BY_BASKET, BY_TIME = WindowPosition(0, None, 0.01, None), WindowPosition(0, None, None, 60)


def followed(start, step, memory=1 << 30):
    recent = RecentBaskets(start, memory)
    for at in range(0, len(STREAM), step):
        recent.append(STREAM[at : at + step])
    return recent


@pytest.mark.parametrize("start", [BY_BASKET, BY_TIME])
def test_a_cut_is_the_horizon_however_the_stream_was_batched(start):
    small, large = (followed(start, step).cut().weighted() for step in (333, 50_000))
    held = len(small.baskets)
    assert small.baskets.to_lists() == large.baskets.to_lists() == LISTS[-held:]
    assert (small.weight, small.unread_weight) == (large.weight, large.unread_weight)
    ages = np.arange(len(STREAM))[::-1]
    true = 0.99**ages if start.decay else 2 ** ((STREAM.times - STREAM.times.max()) / 60_000)
    assert small.weights == pytest.approx(true[-held:])
    assert true[:-held].sum() <= small.unread_weight * (1 + 1e-9) < 0.01
    assert held < 2000


def test_a_cut_stays_as_it_was_while_old_baskets_and_names_are_dropped():
    recent = RecentBaskets(BY_BASKET, 1 << 30)
    recent.append(STREAM[:300])
    cut = recent.cut()
    for at in range(300, len(STREAM), 500):
        recent.append(STREAM[at : at + 500])
    assert cut.weighted().baskets.to_lists() == LISTS[:300]
    assert len(recent.cut().names) < 40_000


def test_a_horizon_that_outgrows_the_memory_keeps_its_latest_part_and_says_so():
    cut = followed(WindowPosition(0, None, 1e-6, None), 7000, memory=200_000).cut()
    assert 50_000 < cut.nbytes <= 200_000
    assert cut.blocks[-1].end == len(STREAM)
    with pytest.raises(TooLargeError, match="raise recent_memory"):
        cut.weighted()


@given(st.lists(st.sets(st.sampled_from("abcde")), min_size=1, max_size=9), st.integers(1, 300))
def test_sets_are_counted_as_by_a_loop(some, repeats):
    lists, chance = [sorted(basket) for basket in some * repeats], np.random.default_rng(repeats)
    weights, paid = chance.random(len(lists)), [chance.random(len(it)).tolist() for it in lists]
    window = WeightedBaskets(Baskets.from_lists(lists, values=paid), weights, len(lists))
    sets = [items for size in range(4) for items in combinations("abcz", size)]
    sums = sum_sets(listed(sets), [(window.baskets, weights)], with_values=True)
    for items, count, value in zip(sets, *sums, strict=True):
        rows = [row for row, basket in enumerate(lists) if set(items) <= set(basket)]
        assert count == pytest.approx(weights[rows].sum())
        true = sum(weights[row] * paid[row][lists[row].index(it)] for row in rows for it in items)
        assert value == pytest.approx(true, abs=1e-6)
        assert window.holding(items).weights.tolist() == weights[rows].tolist()


@pytest.mark.parametrize("paid", [[6 * 2.55, None, -1], [1 / 3, None, 1], [4e9, None, 1]])
def test_values_come_back_as_they_were(paid):
    recent = RecentBaskets(BY_BASKET, 1 << 30)
    recent.append(Baskets.from_lists([list("abc")], values=[paid]))
    [values] = recent.cut().baskets(with_values=True).value_lists()
    assert values == pytest.approx(paid, abs=1e-12)
