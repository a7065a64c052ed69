import random
from itertools import combinations, islice, product

import pytest

from fim_core import Baskets, mine, read_baskets
from fim_core.errors import TooLargeError
from fim_core.mining import top
from fim_core.mining.bernoulli_sample import BernoulliSample
from fim_core.mining.eclat import eclat
from fim_core.mining.top import leading_pairs, top_itemsets
from fim_core.mining.top.thresholds import top_with
from tests.mining import naive
from tests.mining.test_eclat import KINDS, LONG_BASKET, random_lists
from tests.public_data import public_file


def first(counts, n, min_size=1):
    ranked = sorted(counts.items(), key=lambda row: (-row[1], len(row[0]), row[0]))
    return [row for row in ranked if len(row[0]) >= min_size][:n]


def rows(found):
    assert len(found.to_dict()) == len(found)
    return list(found.to_dict().items())


@pytest.mark.parametrize("spare_sets", [0, top._SPARE_SETS])
@pytest.mark.parametrize("kind", KINDS)
def test_equals_the_start_of_the_full_ranking(kind, spare_sets, monkeypatch):
    monkeypatch.setattr(top, "_SPARE_SETS", spare_sets)
    for seed in range(60):
        rng = random.Random(seed)
        lists = random_lists(rng)[:120]
        weights = [rng.randint(0, 4) / 2 for _ in lists] if seed % 4 == 0 else None
        n, min_size = rng.choice([1, 3, 10, 100]), rng.choice([1, 1, 2, 3])
        cap, min_count = rng.choice([None, None, 1, 3, 4]), rng.choice([0, 0, 3])
        found = top_itemsets(
            Baskets.from_lists(lists),
            n,
            min_count=min_count,
            weights=weights,
            min_size=min_size,
            max_size=cap,
            kind=kind,
        )
        if kind == "maximal" and not min_count and len(found) == n:
            min_count = found.count.min()
        expected = naive.frequent(lists, min_count, cap, kind, weights)
        if kind == "maximal" and len(found) == n:
            assert set(rows(found)) <= set(expected.items()), seed
        else:
            assert rows(found) == first(expected, n, min_size), seed
        assert (found.weight, found.max_size) == (sum(weights or [len(lists)]), cap)


def skewed(rng, baskets, items):
    popularity = [1 / (rank + 20) for rank in range(items)]
    sizes = (rng.choice([0, 1, 2, 4, 8, 20]) for _ in range(baskets))
    return [[str(it) for it in set(rng.choices(range(items), popularity, k=k))] for k in sizes]


@pytest.mark.parametrize("seed", range(12))
def test_tables_of_pairs_and_samples_give_the_top_of_a_full_result(seed, monkeypatch):
    monkeypatch.setattr(leading_pairs, "_CODES_WORTH_A_THREAD", 1000)
    rng = random.Random(seed)
    # A pair of rare items that are always together leads, from outside the first table.
    lists = skewed(rng, 5000, rng.choice([30, 600, 3000])) + [["x", "y"]] * 25
    weights = [rng.randint(0, 4) / 2 for _ in lists] if seed % 2 else None
    if seed % 4 == 1:  # The old baskets hardly count, but they decide among the ties of the others.
        weights = [2.0**-9] * 3500 + [1.0] * (len(lists) - 3500)
    baskets, options = Baskets.from_lists(lists), {"weights": weights, "max_size": 2 + seed % 3}
    for kind, min_size in product(["all", "closed"], range(1, min(options["max_size"], 3) + 1)):
        options |= {"kind": kind, "min_size": min_size}
        found = top_itemsets(baskets, n := rng.choice([1, 50, 400]), threads=2, **options)
        assert len(found) == n
        assert rows(found) == rows(eclat(baskets, found.count.min(), **options).top(n))


@pytest.mark.parametrize("min_size", [1, 2, 3])
def test_the_top_sets_of_many_baskets_take_one_run_on_them(min_size, monkeypatch):
    baskets, runs, find = Baskets.from_lists(skewed(random.Random(0), 20_000, 60)), [], top.find
    monkeypatch.setattr(top, "find", lambda *given: runs.append(len(given[0])) or find(*given))
    expected = top_itemsets(baskets, 100, min_size=min_size)
    assert runs.count(len(baskets)) <= 1

    found = mine(baskets, top=100, min_size=min_size, algorithm="apriori", memory="4MiB")
    assert rows(found) == rows(expected)
    assert [it.purpose for it in found.report.passes].count("pairs") == 1


@pytest.mark.parametrize("misleading", [[["a", "b"]], [["a"], ["b", "c"], ["d"], ["d"]]])
def test_a_misleading_sample_changes_no_result(misleading, monkeypatch):
    lists = [["a", "b", "c", "d"]] * 90 + [["a", "e"]] * 50 + [["f"]] * 900
    monkeypatch.setattr(BernoulliSample, "baskets", Baskets.from_lists(misleading * 200))
    for n, min_size in product([1, 3, 12], [1, 2]):
        found = mine(lists, top=n, min_size=min_size, algorithm="pcy")
        assert rows(found) == first(naive.frequent(lists, 1), n, min_size)


def test_a_glimpse_is_small_and_takes_evenly_from_its_parts():
    whole, part = BernoulliSample(1 << 20), BernoulliSample(1 << 20)
    for _ in range(30):
        part.add(Baskets.from_lists([["many"]] * 3000))
    whole.add(Baskets.from_lists([["few"]] * 10_000))
    whole.merge(part)
    lists = whole.baskets.to_lists()
    assert 1 << 14 < whole.baskets.nbytes <= 1 << 16
    assert lists.count(["few"]) / len(lists) == pytest.approx(0.1, abs=0.02)


def test_three_tiny_baskets_give_all_their_sets():
    lists = [["a", "b"], ["b"], ["c"]]
    assert top_itemsets(Baskets.from_lists(lists), 100).to_dict() == naive.frequent(lists, 1)


def test_no_baskets_give_no_sets():
    assert len(top_itemsets(Baskets.from_lists([]), 100, kind="closed")) == 0


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({}, 1),
        ({"min_size": 2}, 2),
        ({"min_size": 40}, 40),
        ({"kind": "closed"}, 300),
        ({"kind": "maximal"}, 300),
        ({"kind": "closed", "max_size": 5}, 5),
    ],
)
def test_ties_among_the_subsets_of_a_long_basket_go_by_name(options, size):
    found = top_itemsets(Baskets.from_lists([LONG_BASKET] * 5), 100, **options)
    assert rows(found) == [(s, 5) for s in islice(combinations(sorted(LONG_BASKET), size), 100)]


def test_pairs_that_all_occur_once_go_by_name():
    lists = [[f"{basket:03}-{item:02}" for item in range(50)] for basket in range(400)]
    found = top_itemsets(Baskets.from_lists(lists), 100, min_size=2)
    assert rows(found) == [(pair, 1) for pair in islice(combinations(lists[0], 2), 100)]


@pytest.mark.parametrize("kind", ["all", "closed"])
@pytest.mark.parametrize(("name", "min_count"), [("chess.dat", 2_500), ("retail.dat", 100)])
def test_public_files_give_the_top_of_a_full_result(name, min_count, kind):
    baskets = read_baskets(public_file(name))
    expected = eclat(baskets, min_count, kind=kind).top(100)
    assert rows(top_itemsets(baskets, 100, kind=kind)) == rows(expected)


def test_another_miner_needs_no_way_to_break_ties_for_sets_of_any_size():
    def miner(min_count, max_size):
        return eclat(Baskets.from_lists([LONG_BASKET] * 5), min_count, max_size=max_size)

    assert sorted(top_with(miner, 400).sizes) == [1] * 300 + [2] * 100
    with pytest.raises(TooLargeError):
        top_with(miner, 400, min_size=10)
