import random
from collections import Counter
from functools import cache

import numpy as np
import pytest

from fim_core import Baskets, DecayingCounter, InputError
from fim_core.change.weights import Weights
from fim_core.itemsets.g_test import z_score
from fim_core.window.view import View
from fim_service.cli.shop import Shop
from tests.public_data import public_file

BEFORE, DURING = 20_000, 1_500


@cache
def retail():
    return [line.split() for line in public_file("retail.dat").read_text().splitlines()]


def shuffled_retail(seed):
    return random.Random(seed).sample(retail(), BEFORE + DURING)


@cache
def steady_shop():
    """A counter's bytes, and the baskets that come next: 200 items, each on its own."""
    shares = 0.6 / np.arange(1, 201)
    bought = np.random.default_rng(0).random((BEFORE + DURING, len(shares))) < shares
    baskets = [[f"i{item}" for item in np.flatnonzero(row)] for row in bought]
    counter = DecayingCounter()
    counter.update(baskets[:BEFORE])
    return counter.to_bytes(), baskets[BEFORE:]


def after(change):
    saved, baskets = steady_shop()
    counter, chance = DecayingCounter.from_bytes(saved), random.Random(1).random
    counter.update([change(basket, chance) for basket in baskets])
    return counter


def sets(rows):
    return [row["items"] for row in rows]


@pytest.mark.parametrize(("short", "main", "z"), [(30, 240, 7.73), (110, 2400, 1.57), (10, 240, 0)])
def test_z_matches_worked_examples(short, main, z):
    overlap = Weights(1000, 24_000, 500, 960, 12_000).overlap
    found = z_score(np.array([short]), 1000, np.array([main / 24_000]), overlap)
    assert found[0] == pytest.approx(z, abs=0.005)


def test_planted_trends_are_found_in_retail_and_chance_alone_shows_none():
    by_count = [item for item, _ in Counter(i for b in retail() for i in b).most_common()]
    hits, looks = [], []
    for seed in range(10):
        baskets, chance = shuffled_retail(seed), random.Random(seed)
        counter = DecayingCounter()
        for start in range(0, BEFORE, 2_000):
            counter.update(baskets[start : start + 2_000])
            looks.append(counter.trending() + counter.trending("down"))
        items = chance.sample(by_count[5:2_000], 30)
        planted = [sorted(items[3 * n : 3 * n + 2 + n % 2]) for n in range(10)]
        counter.update(
            basket + [item for trend in planted if chance.random() < 0.02 for item in trend]
            for basket in baskets[BEFORE:]
        )
        hits.append(sum(items in planted for items in sets(counter.trending(limit=10))))
    assert np.mean(hits) >= 9
    assert looks.count([]) >= 0.95 * len(looks)


@pytest.mark.parametrize("item", ["41", "36", "new"])
def test_in_retail_one_items_spike_or_end_is_one_row(item):
    baskets, chance = shuffled_retail(0), random.Random(0).random
    spiked, ended = DecayingCounter(), DecayingCounter()
    spiked.update(baskets[:BEFORE] + [b + [item] * (chance() < 0.3) for b in baskets[BEFORE:]])
    assert sets(spiked.trending()) == [[item]]
    ended.update(baskets[:BEFORE] + [[i for i in b if i != item] for b in baskets[BEFORE:]])
    assert sets(ended.trending("down")) == ([] if item == "new" else [[item]])


def test_two_spikes_at_once_are_two_rows():
    counter = after(lambda b, chance: b + [i for i in ("i9", "new") if chance() < 0.3])
    assert sorted(sets(counter.trending())) == [["i9"], ["new"]]


def test_a_pair_that_rises_while_its_items_do_not_is_its_own_row():
    def pair_up(basket, _):
        return [item for item in basket if item != "i4"] + ["i4"] * (
            "i3" in basket and len(basket) % 5 > 0
        )

    [row] = after(pair_up).trending()
    assert row["items"] == ["i3", "i4"]
    assert row["support_now"] > 2 * row["support_before"]


def test_a_product_that_vanishes_is_found_going_down():
    counter = after(lambda basket, _: [item for item in basket if item != "i2"])
    [row] = counter.trending("down")
    assert (row["items"], counter.trending()) == (["i2"], [])
    assert row["z"] < -10
    assert row["ratio"] < 0.3


@pytest.mark.parametrize("size", [2, 3, 4, 7])
def test_a_craze_is_one_row_even_above_max_size(size):
    craze = [f"c{n}" for n in range(size)]
    counter = after(lambda b, chance: b + [i for i in craze if chance() < 0.9] * (chance() < 0.1))
    [row] = counter.trending()
    assert (len(row["items"]), sorted(row["items"] + row["related"])) == (min(size, 4), craze)


def test_two_pairs_that_share_an_item_are_two_rows():
    pairs = [["i50", "i60"], ["i50", "i70"]]
    counter = after(lambda b, chance: b + [i for pair in pairs if chance() < 0.05 for i in pair])
    assert sorted(sets(counter.trending())) == pairs


def test_a_trend_at_the_threshold_does_not_flap_and_keeps_its_start():
    counter = DecayingCounter(max_size=1)
    counter.update([["a", "b"][: 1 + (n % 10 == 0)] for n in range(30_000)])
    remembering, forgetting, starts = [], [], set()
    for look in range(40):
        # The share of b swings about the one at which z is the threshold.
        bought = 21 if look % 2 else 6
        counter.update([["a", "b"][: 1 + (n < bought)] for n in range(100)])
        rows = counter.trending()
        remembering.append(bool(rows))
        forgetting.append(bool(counter.view().trends.up))
        starts |= {row["since_basket"] for row in rows}
    assert np.count_nonzero(np.diff(forgetting)) > 4
    assert np.count_nonzero(np.diff(remembering)) == len(starts) == 1


def test_each_craze_of_the_shop_is_one_row_for_as_long_as_it_rises():
    shop, counter = Shop(), DecayingCounter()
    counter.update(shop.next_baskets(30_000))
    began = set()
    for _ in range(60):
        counter.update(shop.next_baskets(300))
        rows = counter.trending()
        assert len(rows) <= 1
        began |= {row["since_basket"] for row in rows}
    assert len(began) == 3


def test_looking_changes_nothing_that_is_saved_and_a_view_keeps_its_trends():
    counter = after(lambda basket, chance: basket + ["new"] * (chance() < 0.1))
    saved = counter.to_bytes()
    rows = counter.trending()
    assert View.from_bytes(counter.view(limit=0).to_bytes()).trends.rows() == rows != []
    assert counter.to_bytes() == saved


def test_with_half_life_a_trend_has_its_time_and_a_lull_is_explained():
    counter = DecayingCounter(half_life="1h")
    lists = [["a", "b"][: 1 + (n > 9_700)] for n in range(10_000)]
    counter.update(Baskets.from_lists(lists, [n * 1000 for n in range(1, 10_001)]))
    [row] = counter.trending()
    assert (row["items"], row["since"]) == (["b"], "1970-01-01T02:46:40Z")
    counter.update(Baskets.from_lists([["a"]], [20_000_000]))
    assert "too little traffic" in counter.view().trends.reason


def test_bad_options_are_refused():
    with pytest.raises(InputError, match="up or down"):
        DecayingCounter().trending("sideways")
    with pytest.raises(InputError, match="limit"):
        DecayingCounter().trending(limit=-1)
