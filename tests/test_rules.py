import json
import math
import random
from collections import Counter
from dataclasses import replace
from fractions import Fraction
from itertools import combinations

import numpy as np
import pyarrow as pa
import pytest

from fim_core import DecayingCounter, InputError, Itemsets, mine
from fim_core.choices import MEASURES
from fim_core.itemsets import export, index


def count_all(baskets, min_count=1):
    counts = Counter(
        subset
        for basket in baskets
        for size in range(1, len(basket) + 1)
        for subset in combinations(sorted(basket), size)
    )
    return {items: count for items, count in counts.items() if count >= min_count}


def table_of(counts, weight, **fields):
    """The sets in a shuffled order, with their items and names shuffled too."""
    shuffled = random.Random(0).sample
    sets = shuffled(sorted(counts), len(counts))
    names = sorted({item for items in sets for item in items})
    names = shuffled(names, len(names))
    codes = [names.index(item) for items in sets for item in shuffled(items, len(items))]
    sizes = np.array(list(map(len, sets)), np.int32)
    count = np.array([counts[items] for items in sets], type(weight))
    runs = sizes.cumsum() - sizes, sizes, np.array(codes, np.int32)
    return Itemsets(*runs, pa.array(names, pa.string()), count, count, weight, **fields)


def random_baskets(seed, items="abcdefg"):
    chance = random.Random(seed)
    shares = [chance.choice([0.2, 0.5, 0.8, 1]) for _ in items]
    return [
        [item for item, share in zip(items, shares, strict=True) if chance.random() < share]
        for _ in range(chance.randint(5, 60))
    ]


def fisher(both, left, right, total):
    ways = (math.comb(left, n) * math.comb(total - left, right - n) for n in range(both, right + 1))
    return Fraction(sum(ways), math.comb(total, right))


def naive_rules(counts, total, max_consequent=1):
    def confidence(left, right):
        return Fraction(counts[tuple(sorted(left + right))], counts[left])

    for items, count in counts.items():
        sizes = range(1, min(max_consequent + 1, len(items)))
        for right in (right for size in sizes for right in combinations(items, size)):
            left = tuple(other for other in items if other not in right)
            s, a, c = (Fraction(counts[key], total) for key in (items, left, right))
            parts = [part for size in range(1, len(left)) for part in combinations(left, size)]
            zhang = max(s * (1 - a), a * (c - s))
            yield {
                "antecedent": list(left),
                "consequent": list(right),
                "count": count,
                "count_max": count,
                "support": s,
                "confidence": s / a,
                "lift": s / a / c,
                "interest": s / a - c,
                "leverage": s - a * c,
                "conviction": (1 - c) / (1 - s / a) if s < a else None,
                "jaccard": s / (a + c - s),
                "kulczynski": (s / a + s / c) / 2,
                "zhangs_metric": (s - a * c) / zhang if zhang else 0,
                "certainty": (s / a - c) / (1 - c) if c < 1 else 0,
                "p_value": fisher(count, counts[left], counts[right], total),
                "antecedent_support": a,
                "consequent_support": c,
                "redundant": any(confidence(part, right) >= s / a for part in parts),
            }


def items_of(rule):
    return sorted(rule["antecedent"] + rule["consequent"])


def ranked(rules, sort="confidence"):
    def place(rule):
        merit = math.inf if rule[sort] is None else rule[sort]
        items = items_of(rule)
        first = merit if sort == "p_value" else -merit
        return first, -rule["count"], len(items), items, len(rule["consequent"]), rule["antecedent"]

    return sorted(rules, key=place)


def assert_same(rules, expected):
    assert len(rules) == len(expected)
    for row, wanted in zip(rules.to_rows(), ranked(expected), strict=True):
        shares = {name: float(v) for name, v in wanted.items() if isinstance(v, Fraction)}
        assert row == wanted | {name: pytest.approx(v, 1e-8, 0) for name, v in shares.items()}


@pytest.fixture(params=range(8))
def mined(request):
    baskets = random_baskets(request.param)
    counts = count_all(baskets, 2)
    return table_of(counts, len(baskets)), list(naive_rules(counts, len(baskets)))


def test_every_measure_equals_its_definition(mined):
    table, expected = mined
    assert_same(table.rules(), expected)


@pytest.mark.parametrize(("seed", "most"), [(0, 2), (1, 3), (2, 10**30), (3, 2), (4, 5)])
def test_rules_with_several_items_on_the_right_equal_their_definitions(seed, most):
    baskets = random_baskets(seed, "abcdef")
    counts = count_all(baskets, 2)
    expected = list(naive_rules(counts, len(baskets), most))
    rules = table_of(counts, len(baskets)).rules(max_consequent=most)
    assert_same(rules, expected)
    assert_same(rules.page(7, 9), ranked(expected)[7:16])
    maximal = mine(baskets, min_count=2, kind="maximal")
    assert_same(maximal.rules(max_consequent=most), expected)
    large = mine(baskets, min_count=2, min_size=4).rules(max_consequent=most)
    assert_same(large, [rule for rule in expected if len(items_of(rule)) >= 4])


def test_rules_with_several_items_on_the_right_must_fit_the_memory():
    found = mine([list("abcdefghijkl")], min_count=1)
    assert len(found.rules(memory="4MiB")) == 12 * 2**11 - 12
    with pytest.raises(InputError, match="lower `max_consequent=`"):
        found.rules(memory="4MiB", max_consequent=4)


@pytest.mark.parametrize("most", [1, 3])
@pytest.mark.parametrize(
    ("options", "passes"),
    [
        ({"min_confidence": "60%"}, lambda rule: rule["confidence"] >= Fraction(3, 5)),
        ({"min_lift": 1}, lambda rule: rule["lift"] >= 1),
        ({"max_lift": 1}, lambda rule: rule["lift"] <= 1),
        ({"max_lift": 0}, lambda _: False),
        ({"antecedent_contains": ["a", "b"]}, lambda rule: {"a", "b"} <= set(rule["antecedent"])),
        ({"antecedent_exclude": "a"}, lambda rule: "a" not in rule["antecedent"]),
        ({"consequent": ["a", "c", "?"]}, lambda rule: set(rule["consequent"]) <= {"a", "c"}),
        ({"consequent": "?"}, lambda _: False),
        ({"consequent_exclude": ["a", "?"]}, lambda rule: "a" not in rule["consequent"]),
        ({"include_redundant": False}, lambda rule: not rule["redundant"]),
        ({"contains": ["b"], "min_count": 4}, lambda r: "b" in items_of(r) and r["count"] >= 4),
    ],
)
def test_a_filter_keeps_the_rules_that_pass_it(options, passes, most):
    baskets = random_baskets(5, "abcde")
    counts = count_all(baskets)
    everything = list(naive_rules(counts, len(baskets), most))
    expected = list(filter(passes, everything))
    assert len(expected) < len(everything)
    assert_same(table_of(counts, len(baskets)).rules(max_consequent=most, **options), expected)


@pytest.mark.parametrize("sort", ["count", *MEASURES])
def test_pages_are_slices_of_one_order(sort):
    baskets = random_baskets(3, "abcdefghijk")[:6] * 2  # Few baskets, so many ties.
    rules = table_of(count_all(baskets), len(baskets)).rules().take(np.arange(600))
    rows = rules.sorted_by(sort).to_rows()
    assert rows == ranked(rows, sort)
    for offset, limit in [(0, 1), (0, 20), (37, 50), (590, 50), (600, 5), (3, 0)]:
        assert rules.page(offset, limit, sort).to_rows() == rows[offset : offset + limit]


def test_a_page_among_thousands_of_ties_is_the_first_by_name():
    rules = table_of(count_all(["abcdefghijkl"]), 1).rules()
    assert rules.page(100, 100).to_rows() == rules.to_arrow()[100:200].to_pylist()


def test_a_selection_gives_its_own_rules_with_the_counts_of_the_whole(mined):
    table, expected = mined
    chosen = table.filter(min_size=3).top(5)
    listed = chosen.to_dict()
    assert_same(chosen.rules(), [rule for rule in expected if tuple(items_of(rule)) in listed])


def test_closed_and_maximal_sets_give_the_rules_of_their_subsets(mined):
    table, expected = mined
    assert_same(table.closed().rules(), expected)
    assert_same(table.maximal().top(len(table)).rules(), expected)
    with_a = [rule for rule in expected if "a" in items_of(rule)]
    assert_same(table.filter(kind="maximal", contains="a").rules(), with_a)


@pytest.mark.parametrize("seed", range(4))
def test_subsets_that_were_never_listed_are_counted_in_one_pass(seed):
    baskets = random_baskets(seed)
    counts, passes = count_all(baskets, 2), []

    def recount(sets):
        passes.append(len(sets))
        return np.array([counts[tuple(row)] for row in sets.item_lists()["items"].to_pylist()])

    table, expected = table_of(counts, len(baskets)), list(naive_rules(counts, len(baskets)))
    assert_same(replace(table.maximal(), recount=recount).rules(), expected)
    assert passes == [len(counts)]
    large = replace(table.filter(min_size=3), recount=recount)
    assert_same(large.rules(), [rule for rule in expected if len(rule["antecedent"]) > 1])


def test_rules_without_the_counts_of_their_sides_are_refused():
    with pytest.raises(InputError, match="counts of subsets"):
        table_of({("a", "b"): 2, ("a",): 3}, 4).rules()


def test_the_rules_of_one_huge_maximal_set_are_refused_before_they_are_listed():
    items = tuple(sorted(map(str, range(300))))
    with pytest.raises(InputError, match="raise the support"):
        table_of({items: 5}, 5, kind="maximal", recount=pytest.fail).rules()


def test_rules_that_would_outgrow_the_memory_are_refused():
    table = table_of(count_all(["abcdefgh"]), 1)
    assert len(table.rules(memory="1MiB")) == 8 * 127
    with pytest.raises(InputError, match="raise `memory=`"):
        table.rules(memory="10KiB")


def test_rules_are_the_same_when_worked_out_in_parts(mined, monkeypatch):
    monkeypatch.setattr(index, "_ROWS_A_TASK", 7)
    table, expected = mined
    assert_same(table.rules(), expected)


def test_sets_whose_hashes_collide_are_told_apart(monkeypatch):
    real = index.random_hashes
    monkeypatch.setattr(index, "random_hashes", lambda n, seed: real(n, seed) * np.uint64(seed))
    baskets = random_baskets(1)
    counts = count_all(baskets)
    assert_same(table_of(counts, len(baskets)).rules(), list(naive_rules(counts, len(baskets))))


@pytest.mark.parametrize("both", [1, 700, 749, 750, 751, 800, 1100])
def test_the_p_value_holds_for_large_counts_on_both_sides_of_chance(both):
    rules = table_of({("a", "b"): both, ("a",): 1500, ("b",): 2000}, 4000).rules()
    assert rules["p_value"] == pytest.approx(float(fisher(both, 1500, 2000, 4000)), 1e-8, 0)


def test_live_rules_are_valid_json_with_confidence_up_to_one():
    counter = DecayingCounter(decay=0.02)
    counter.update([[*basket, "always"] for basket in random_baskets(2) * 5])
    rules = counter.itemsets().rules()
    rows = json.loads(json.dumps(rules.to_rows(), allow_nan=False))
    assert rows == json.loads(b"".join(export.in_pieces([rules.to_arrow()], "json")))
    assert len(rows) > 100
    assert all(0 < row["confidence"] <= 1 and 0 <= row["p_value"] <= 1 for row in rows)


def test_a_count_rounded_above_its_subsets_has_confidence_one():
    (row, _) = table_of({("a", "b"): 2 + 1e-15, ("a",): 2, ("b",): 2}, 2.0).rules().to_rows()
    assert (row["confidence"], row["conviction"], row["jaccard"]) == (1, None, 1)


def test_labels_and_frames_follow_the_rules():
    table = table_of(count_all(["ab", "ab", "a"]), 3, labels={"a": "Apple"})
    rules = table.rules()
    assert "b → Apple" in repr(rules)
    assert rules.to_polars().to_dicts() == rules.to_rows()
    frame = rules.to_pandas()
    assert list(frame)[:4] == [
        *("antecedents", "consequents", "antecedent support", "consequent support")
    ]
    assert list(frame["antecedents"]) == [frozenset("b"), frozenset("a")]
    assert list(frame["consequent_labels"]) == [["Apple"], ["b"]]
    assert list(frame["conviction"].isna()) == [True, False]


def test_no_itemsets_give_no_rules():
    for table in (table_of({}, 0), DecayingCounter().itemsets(), table_of({("a",): 1}, 1).closed()):
        rules = table.rules(0.5, consequent="a").top(5)
        assert (rules.to_rows(), len(rules.to_pandas())) == ([], 0)
        assert repr(rules) == "0 rules, by confidence"


@pytest.mark.parametrize("options", [{"min_confidence": 50}, {"min_lift": math.nan}])
def test_a_bad_option_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        table_of({}, 0).rules(**options)
