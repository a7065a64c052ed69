"""Every miner against brute force, with sizes so small that each way of splitting is used."""

import random

import pytest

from tests.mining import naive
from tests.mining.tuning import mine_tuned

EXACT = ["auto", "eclat", "apriori", "pcy", "multistage", "multihash", "son", "toivonen"]


def random_job(seed):
    """Baskets, a threshold, and options for `mine_tuned`."""
    rng = random.Random(seed)
    items = [f"i{number}" for number in range(rng.choice([1, 4, 9, 30]))]
    chances = [rng.random() ** 2 * min(1, 9 / len(items)) for _ in items]
    lists = [
        [item for item, chance in zip(items, chances, strict=True) if rng.random() < chance]
        for _ in range(rng.choice([1, 7, 70, 200]))
    ]
    tuning = {
        "chunk_bytes": rng.choice([None, 150, 600]),
        "buckets": rng.choice([None, 1, 7, 101]),
        "counters": rng.choice([None, None, 40]),
        "son_baskets": rng.choice([None, 3, 40]),
        "sample_share": rng.choice([None, 0.02, 0.3, 0.7]),
        "sample_slack": rng.choice([None, 0.5, 1.2]),
    }
    options = {
        "max_size": rng.choice([None, None, None, 1, 2, 3]),
        "threads": rng.choice([1, 2, 3]),
        **tuning,
        "seed": seed,
    }
    return lists, rng.randint(1, 1 + len(lists) // 8), options


@pytest.mark.parametrize("algorithm", EXACT)
def test_an_exact_algorithm_equals_brute_force(algorithm):
    for seed in range(80):
        lists, min_count, options = random_job(seed)
        found = mine_tuned(lists, min_count=min_count, algorithm=algorithm, **options)
        expected = naive.frequent(lists, min_count, options["max_size"])
        assert (len(found), found.to_dict()) == (len(expected), expected), seed
        assert found.weight == len(lists)
        assert found.report.exact


def test_sampling_has_no_false_positive_and_says_that_it_can_miss():
    missed = 0
    for seed in range(80):
        lists, min_count, options = random_job(seed)
        found = mine_tuned(lists, min_count=min_count, algorithm="sample", **options)
        expected = naive.frequent(lists, min_count, options["max_size"])
        assert found.to_dict().items() <= expected.items(), seed
        if len(found) < len(expected):
            missed += 1
            assert not found.report.exact
            assert "can miss" in found.report.notes[-1]
    assert missed


@pytest.mark.parametrize("kind", ["closed", "maximal"])
@pytest.mark.parametrize("algorithm", ["auto", "pcy", "son"])
def test_closed_and_maximal_sets_equal_brute_force(algorithm, kind):
    for seed in range(30):
        lists, min_count, options = random_job(seed)
        min_size = min(1 + seed % 2, options["max_size"] or 2)
        options |= {"kind": kind, "min_size": min_size}
        found = mine_tuned(lists, min_count=min_count, algorithm=algorithm, **options)
        expected = naive.frequent(lists, min_count, options["max_size"], kind)
        assert found.to_dict() == {s: n for s, n in expected.items() if len(s) >= min_size}, seed


@pytest.mark.parametrize("kind", ["all", "closed", "maximal"])
@pytest.mark.parametrize("algorithm", ["apriori", "pcy", "son", "toivonen"])
def test_the_top_sets_are_those_of_the_in_memory_miner(algorithm, kind):
    for seed in range(15):
        lists, min_count, options = random_job(seed)
        options |= {"kind": kind, "top": 1 + seed, "min_count": min_count if seed % 2 else None}
        options |= {"min_size": min(1 + seed % 3, options["max_size"] or 3)}
        found = mine_tuned(lists, algorithm=algorithm, **options)
        assert found.to_dict() == mine_tuned(lists, algorithm="eclat", **options).to_dict(), seed
