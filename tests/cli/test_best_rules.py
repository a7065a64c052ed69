import json
import random

import pytest

from fim_core import mine
from fim_core.query import best_rules

CHANCE = random.Random(0)
BASKETS = [CHANCE.choices("abcdefghij", range(1, 11), k=CHANCE.randrange(1, 6)) for _ in range(200)]


@pytest.fixture
def listed(fim, tmp_path, monkeypatch):
    monkeypatch.setattr(best_rules, "_TOP_SETS", (10, 40))
    (path := tmp_path / "baskets.dat").write_text("\n".join(map(" ".join, BASKETS)))

    def run(options):
        done = fim("mine", path, "--format", "json", *options.split())
        answer = json.loads(done.out)
        return sides(answer["rules"]), answer["complete"], done.err

    return run


def sides(rows):
    return [(row["antecedent"], row["consequent"]) for row in rows]


def best(sort, min_count=1, top=None, **filters):
    found = mine(BASKETS, min_count=min_count, top=top, min_size=2)
    return sides(found.rules(**filters).top(5, sort).to_rows())


@pytest.mark.parametrize("sort", ["confidence", "lift", "count"])
def test_with_a_threshold_top_gives_the_best_of_all_rules(listed, sort):
    options = f"--top 5 --min-count 2 --sort {sort} --max-consequent 2 --min-lift 2 --max-lift 9"
    rules, complete, _ = listed(options)
    assert len(rules) == 5
    assert (rules, complete) == (best(sort, 2, max_consequent=2, min_lift=2, max_lift=9), True)


def test_by_count_the_search_widens_until_it_has_the_best_rules(listed):
    rules, complete, told = listed("--top 5 --sort count --consequent d")
    assert (rules, complete) == (best("count", consequent="d"), True)
    assert "from the top 40 itemsets" in told


def test_by_another_measure_it_says_which_sets_were_tried(listed):
    rules, complete, told = listed("--top 5 --rules")
    assert (rules, complete) == (best("confidence", top=40), False)
    assert "The best 5 by confidence of 88 rules, from the top 40 itemsets" in told
    assert "Only the top 40 sets were tried: set --min-support or --min-count" in told


def test_a_side_may_be_given_by_its_display_name(listed, tmp_path):
    (labels := tmp_path / "labels.csv").write_text("i,Tea\nj,Jam\n")
    rules, *_ = listed(f"--labels {labels} --antecedent tea --consequent JAM --top 1 --sort count")
    assert rules == [(["i"], ["j"])]
    assert "None of the sets holds 'oats'" in listed("--consequent oats")[2]
