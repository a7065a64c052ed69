"""A plain answer is the true one, or says why it may not be."""

import random
from collections import Counter
from itertools import product

import pytest

from fim_core import Baskets, InputError, LiveWindow, read_baskets
from tests.public_data import public_file
from tests.queries.naive import true_counts, true_rules, true_sets

ITEMS = [f"i{number:02}" for number in range(30)]
POPULARITY = [1 / (rank + 1) for rank in range(len(ITEMS))]
HALF_LIFE_MS = 400_000


def window_of(baskets, **settings):
    window = LiveWindow(**settings)
    window.update(baskets)
    return window


def rough_stream(chance):
    """A window, its true counts and its weight: with long baskets, bots, gates and late baskets."""
    baskets = [chance.choices(ITEMS, POPULARITY, k=chance.randrange(7)) for _ in range(900)]
    for _ in range(chance.randrange(3)):
        baskets.insert(chance.randrange(len(baskets)), chance.sample(ITEMS, 22))
    at = chance.randrange(len(baskets))
    baskets[at:at] = [chance.sample(ITEMS, 8)] * chance.choice([0, 0, 40])
    times = [1000 * n - chance.choice([0] * 20 + [600_000]) for n in range(len(baskets))]
    settings = {
        "max_size": chance.choice([2, 3, 4]),
        "min_tracked_support": chance.choice([0, 0, 0.03]),
        "memory": chance.choice(["1MiB", "1GiB"]),
        "recent_memory": chance.choice(["8KiB", "1MiB", "1MiB", "1MiB"]),
    }
    if chance.random() < 0.5:
        settings["decay"] = decay = chance.choice([1e-4, 2e-3])
        weights = [(1 - decay) ** age for age in reversed(range(len(baskets)))]
    else:
        settings["half_life"] = HALF_LIFE_MS / 1000
        weights = [2 ** ((time - max(times)) / HALF_LIFE_MS) for time in times]
    window, stream = LiveWindow(**settings), Baskets.from_lists(baskets, times)
    for start in range(0, len(stream), step := chance.choice([37, 400])):
        window.update(stream[start : start + step])
    return window, true_counts(baskets, weights, settings["max_size"]), sum(weights)


def some_filters(chance):
    first, second = chance.sample(ITEMS[:8], 2)
    choices = {"min_size": 2, "max_size": 2, "contains": [first], "exclude": [second]}
    return {name: value for name, value in choices.items() if chance.random() < 0.3}


def test_without_a_reason_a_plain_answer_lists_exactly_the_true_sets_and_rules():
    outcomes = Counter()
    for seed in range(16):
        chance = random.Random(seed)
        window, counts, weight = rough_stream(chance)
        for _ in range(12):
            filters, support = some_filters(chance), chance.choice([0.004, 0.03, 0.15, 0.4])
            kind = chance.choice(["all", "all", "closed", "maximal"])
            true = true_sets(counts, support * weight, kind=kind, **filters)
            answer = window.itemsets(support, kind=kind, limit=10**5, **filters)
            outcomes[check_sets(answer, true, counts)] += 1

            ranked = Counter(true_sets(counts, kind=kind.replace("maximal", "all"), **filters))
            page = {"offset": chance.choice([0, 2]), "limit": chance.choice([1, 20])}
            answer = window.itemsets(kind=kind.replace("maximal", "all"), **page, **filters)
            ranking = sorted(ranked.items(), key=lambda it: (-it[1], len(it[0]), it[0]))
            true = dict(ranking[page["offset"] :][: page["limit"]])
            outcomes[check_sets(answer, true, counts)] += 1

            rules = true_rules(counts, true_sets(counts, support * weight, **filters), weight)
            true = {sides: rule for sides, rule in rules.items() if rule[1] >= 0.41}
            answer = window.rules(support, min_confidence=0.41, limit=10**5, **filters)
            outcomes["rules", check_rules(answer, true, rules)] += 1
    for outcome in ("counter", "recount", "with a reason"):
        assert min(outcomes[outcome], outcomes["rules", outcome]) >= 5, outcomes


def check_sets(answer, true, counts):
    for row in (rows := answer.to_rows()):
        count = counts[tuple(row["items"])]
        assert row["count"] <= count * (1 + 1e-9) <= row["count_max"] * (1 + 2e-9)
    if "counter's answer" in (answer.reason or ""):
        assert answer.source == "counter"
        return "with a reason"
    assert {tuple(row["items"]): row["count"] for row in rows} == pytest.approx(true, rel=0.01)
    assert answer.complete
    return answer.source


def check_rules(answer, true, all_rules):
    found = {(tuple(row["antecedent"]), *row["consequent"]): row for row in answer.to_rows()}
    for sides, row in found.items() if answer.source == "counter" else ():
        _, confidence, lift = all_rules[sides]
        assert row["confidence_min"] - 1e-9 <= confidence <= row["confidence_max"] + 1e-9
        assert row["lift_min"] - 1e-9 <= lift <= row["lift_max"] + 1e-9
    if "counter's answer" in (answer.reason or ""):
        assert not answer.complete or answer.uncertain or found.keys() == true.keys()
        return "with a reason"
    assert found.keys() == true.keys()
    for sides, row in found.items():
        assert (row["count"], row["confidence"], row["lift"]) == pytest.approx(
            true[sides], rel=0.021
        )
    return answer.source


@pytest.mark.parametrize(
    "filters",
    [{}, {"antecedent": ["i20"]}, {"consequent": ["i09", "i25"]}, {"min_lift": 3, "min_size": 3}],
)
def test_with_no_threshold_rules_are_those_that_count_most(filters):
    window, counts, weight = rough_stream(random.Random(5))
    true = [
        count
        for (left, item), (count, _, lift) in true_rules(counts, counts, weight).items()
        if set(filters.get("antecedent", ())) <= set(left)
        and item in filters.get("consequent", [item])
        and lift >= filters.get("min_lift", 0)
        and len(left) + 1 >= filters.get("min_size", 1)
    ]
    answer = window.rules(limit=30, **filters)
    assert [row["count"] for row in answer.to_rows()] == pytest.approx(
        sorted(true)[::-1][:30], rel=0.01
    )
    assert (answer.complete, answer.reason) == (True, None)


@pytest.mark.parametrize("seed", range(6))
def test_wide_rules_and_a_highest_lift_are_true_or_within_their_bounds(seed):
    window, counts, weight = rough_stream(random.Random(seed))
    for support, exact in product([0.01, 0.06], [None, False]):
        options = {"max_consequent": 3, "exact": exact}
        frequent = true_rules(counts, true_sets(counts, support * weight), weight, 3)
        true = {sides: rule for sides, rule in frequent.items() if rule[2] <= 1.37}
        answer = window.rules(support, max_lift=1.37, limit=10**5, **options)
        if exact is None:
            check_rules(answer, true, frequent)
        elif answer.complete:
            assert abs(answer.total - len(true)) <= answer.uncertain
        every = window.rules(support, limit=10**5, **options)
        assert window.rules(support, limit=2, **options).total == len(every.rows)


def test_a_rule_that_always_held_has_a_confidence_of_one():
    [rule] = window_of([["a", "b"]] * 20 + [["x"]]).rules(antecedent="a").to_rows()
    assert (rule["confidence"], rule["lift"]) == (1, pytest.approx(1.05, abs=1e-3))


@pytest.mark.parametrize("exact", [None, False])
def test_a_set_that_counts_more_than_its_superset_is_closed(exact):
    window = window_of([["a", "b", "c"]] * 100 + [["a", "b"]])
    closed = set(window.itemsets(kind="closed", exact=exact).rows.to_dict())
    assert closed >= {("a", "b"), ("a", "b", "c")}
    assert len(closed) == 2 or exact is False


def test_the_counter_alone_marks_no_rule_redundant_on_a_guess():
    window = window_of([["a", "b", "c"]] * 5 + [["a"]])
    guessed = window.rules(consequent="c", antecedent=["a", "b"], exact=False).to_rows()
    known = window.rules(consequent="c", antecedent=["a", "b"]).to_rows()
    assert [row["redundant"] for row in guessed + known] == [False, True]


def test_two_items_in_every_very_long_order_have_a_sure_rule():
    chance = random.Random(0)
    orders = [
        ["a", "b", *chance.sample(range(5000), chance.randrange(200, 1000))] for _ in range(600)
    ]
    rule = window_of(orders).rules(limit=1).to_rows()[0]
    assert (rule["antecedent"], rule["consequent"], rule["confidence"]) == (["a"], ["b"], 1)


def test_the_pair_of_the_first_basket_is_listed():
    window = window_of([["milk", "bread"]])
    assert window.itemsets(min_size=2).rows.to_dict() == {("bread", "milk"): 1}
    one = window.itemset(["milk", "bread"])
    assert (one.count, one.source, one.listed, one.reason) == (1, "recount", True, None)


def test_the_partners_of_an_item_in_one_huge_order_are_found_at_once():
    window = window_of([list(range(900)), [5, 6]])
    assert list(window.itemsets(contains=[5], limit=3).rows.to_dict()) == [
        ("5",),
        ("5", "6"),
        ("0", "5"),
    ]


def test_a_result_too_large_to_recount_comes_from_the_counter_with_advice_that_works():
    window = window_of([list(range(300))] * 5, recount_memory="16MiB")
    answer = window.itemsets(min_count=2)
    assert (answer.source, answer.complete) == ("counter", False)
    assert "lower `max_size=`" in answer.reason
    assert window.itemsets(min_count=2, max_size=2).total == 300 + 300 * 299 // 2
    with pytest.raises(InputError, match="closed sets"):
        window.itemsets(min_count=2, exact=True)
    assert window.itemsets(min_count=2, exact=True, kind="closed").total == 1


def test_reasons_say_what_is_so():
    window = window_of([["a", "b"], ["c"]], max_size=2)
    assert LiveWindow().rules().reason == "no baskets yet"
    assert (
        window.itemsets(contains="z").reason == "unknown item 'z': no basket in the window has it"
    )
    assert window.itemsets(min_size=3).reason == "only sets of up to 2 items are counted"
    assert window.rules(0.9).reason == "no set of two or more items reaches the threshold"
    assert window.itemset(["a", "c"]).reason == "no basket in the window has these items together"
    assert "counts up to" in window.itemset(["a", "b"], exact=False).reason


def test_a_real_shop_gets_its_true_triples_and_confidence():
    window = window_of(read_baskets(public_file("online_retail")))
    assert window.itemsets(0.02, min_size=3).total == 39
    [rule] = window.rules(antecedent=["21481", "22835"], consequent="22112", max_size=3).to_rows()
    assert rule["confidence"] == pytest.approx(0.94, abs=0.005)


def test_a_bot_hides_no_other_set():
    baskets = read_baskets(public_file("retail.dat"))[:30_000].to_lists()
    bot = [f"bot-{number}" for number in range(50)]
    answer = window_of(baskets + [bot] * 1000).itemsets(0.002, exclude=bot, limit=10**5)
    true = window_of(baskets + [[]] * 1000).itemsets(0.002, exact=True, max_size=4, limit=10**5)
    assert answer.rows.to_dict() == pytest.approx(true.rows.to_dict(), rel=0.01)
    assert answer.total > 1000
