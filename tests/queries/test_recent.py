"""The recent baskets, and the kernels that count in them."""

import random
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fim_core import Baskets
from fim_core.itemsets.counting import sum_sets
from fim_core.itemsets.itemsets import listed
from fim_core.parsing.periods import Period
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
def test_the_window_is_the_horizon_however_the_stream_was_batched(start):
    small, large = (followed(start, step).snapshot() for step in (333, 50_000))
    held = len(window := small.window())
    assert window.to_lists() == large.window().to_lists() == LISTS[-held:]
    assert (window.weight, small.unread_weight) == (large.window().weight, large.unread_weight)
    ages = np.arange(len(STREAM))[::-1]
    true = 0.99**ages if start.decay else 2 ** ((STREAM.times - STREAM.times.max()) / 60_000)
    assert window.weights == pytest.approx(true[-held:])
    assert true[:-held].sum() <= small.unread_weight * (1 + 1e-9) < 0.01
    assert held < 2000


@pytest.mark.parametrize("start", [BY_BASKET, BY_TIME])
@pytest.mark.parametrize(
    ("memory", "least", "most"), [(1 << 30, 50_000, 50_000), (1 << 20, 4000, 20_000)]
)
def test_baskets_stay_beyond_the_horizon_while_they_fit(start, memory, least, most):
    recent = followed(start, 333, memory).snapshot()
    held = len(STREAM) - recent.start
    assert least <= held <= most
    assert recent.since(0, ()).to_lists() == LISTS[-held:]
    assert (recent.nbytes <= memory, recent.why_short) == (True, None)


@pytest.mark.parametrize("memory", [1 << 30, 2 << 20])
def test_older_baskets_are_put_in_front_until_the_memory_is_full(memory):
    clocks = np.maximum.accumulate(STREAM.times)
    recent = RecentBaskets(BY_TIME._replace(end=48_000, clock=int(clocks[47_999])), memory)
    recent.append(STREAM[48_000:])
    window = recent.snapshot().window()
    fitted = [
        recent.prepend(STREAM[end - 6000 : end], int(clocks[end - 6001]) if end > 6000 else None)
        for end in range(48_000, 0, -6000)
    ]
    held = recent.snapshot()
    assert (all(fitted), held.start == 0) == (memory == 1 << 30,) * 2
    assert held.start < 48_000
    assert held.nbytes <= memory
    assert held.since(0, ()).to_lists() == LISTS[held.start :]
    assert held.window().weights.tolist() == window.weights.tolist()
    assert not held.start or not held.holds(Period(int(clocks[held.start - 1])))
    assert held.holds(Period(int(clocks[held.start]) + 1))


def test_a_snapshot_stays_as_it_was_while_old_baskets_and_names_are_dropped():
    recent = RecentBaskets(BY_BASKET, 1 << 20)
    recent.append(STREAM[:300])
    early = recent.snapshot()
    for at in range(300, len(STREAM), 500):
        recent.append(STREAM[at : at + 500])
    assert early.window().to_lists() == LISTS[:300]
    assert len(recent.snapshot().names) < 40_000


def test_a_horizon_that_outgrows_the_memory_keeps_its_latest_part_and_says_so():
    recent = followed(WindowPosition(0, None, 1e-6, None), 7000, memory=200_000).snapshot()
    assert 50_000 < recent.nbytes <= 200_000
    assert recent.blocks[-1].end == len(STREAM)
    assert "raise `recent_memory=`" in recent.why_short


@given(st.lists(st.sets(st.sampled_from("abcde")), min_size=1, max_size=9), st.integers(1, 300))
def test_sets_are_counted_as_by_a_loop(some, repeats):
    lists, chance = [sorted(basket) for basket in some * repeats], np.random.default_rng(repeats)
    weights, paid = chance.random(len(lists)), [chance.random(len(it)).tolist() for it in lists]
    baskets = replace(Baskets.from_lists(lists, values=paid), weights=weights)
    sets = [items for size in range(4) for items in combinations("abcz", size)]
    sums = sum_sets(listed(sets), [baskets])
    for items, count, value in zip(sets, *sums, strict=True):
        rows = [row for row, basket in enumerate(lists) if set(items) <= set(basket)]
        assert count == pytest.approx(weights[rows].sum())
        true = sum(weights[row] * paid[row][lists[row].index(it)] for row in rows for it in items)
        assert value == pytest.approx(true, abs=1e-6)


def test_a_last_chunk_without_weights_does_not_round_the_count():
    plain = Baskets.from_lists([["tea"]])
    chunks = [replace(plain, weights=np.array([0.5])), plain]
    assert sum_sets(listed([["tea"]]), chunks).count.tolist() == [1.5]


@pytest.mark.parametrize("paid", [[6 * 2.55, None, -1], [1 / 3, None, 1], [4e9, None, 1]])
def test_values_come_back_as_they_were(paid):
    recent = RecentBaskets(BY_BASKET, 1 << 30)
    recent.append(Baskets.from_lists([list("abc")], values=[paid]))
    [values] = recent.snapshot().since(0, ["values"]).value_lists()
    assert values == pytest.approx(paid, abs=1e-12)
