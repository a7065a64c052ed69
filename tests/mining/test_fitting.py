"""Thresholds that rise with the size until the result fits."""

import random

import pytest

from fim_core import InputError, mine
from tests.mining import naive
from tests.mining.test_miners import EXACT, random_job
from tests.mining.tuning import mine_tuned


@pytest.mark.parametrize("algorithm", [*EXACT, "sample"])
def test_each_size_gets_the_lowest_threshold_that_fits(algorithm):
    raised = 0
    for seed in range(40):
        lists, min_count, options = random_job(seed)
        rng = random.Random(-seed)
        lists += [rng.sample(range(12), rng.randint(6, 9))] * (min_count + rng.randrange(2))
        limit = rng.choice([2, 20, 50, 90])
        options |= {"max_size": options["max_size"] or 5, "sets_per_size": limit}
        found = mine_tuned(lists, min_count=min_count, algorithm=algorithm, **options)
        expected, min_counts = naive.fitted(lists, min_count, options["max_size"], limit)
        if found.report.exact:
            assert (found.to_dict(), found.report.min_counts) == (expected, min_counts), seed
        else:
            assert found.to_dict().items() <= naive.frequent(lists, min_count).items(), seed
        assert found.report.min_count == min_count
        raised += min_counts[0] < min_counts[-1]
    assert raised >= 10


@pytest.mark.parametrize("algorithm", [*EXACT, "sample"])
def test_millions_of_tied_sets_go_together_in_little_memory(algorithm):
    lists = [list(range(200))] * 5 + [list("abcd")] * 6
    options = {"max_size": 4, "sets_per_size": 10**9, "memory": "16MiB"}
    found = mine(lists, min_count=5, algorithm=algorithm, **options)
    assert (found.report.min_counts, len(found)) == ((5, 5, 6, 6), 200 + 19_900 + 15)
    assert "raised to 6 for sets of 3" in found.report.notes[-1]


@pytest.mark.parametrize(
    "options", [{"max_size": None}, {"top": 5}, {"min_size": 2}, {"kind": "closed"}]
)
def test_a_limit_is_refused_where_subsets_would_not_be_listed(options):
    with pytest.raises(InputError, match="`sets_per_size=` needs"):
        mine([["a"]], min_count=1, sets_per_size=5, **{"max_size": 3} | options)
