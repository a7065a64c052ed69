"""Small inputs whose answers tools of this kind have got wrong, by the library and the command."""

import json

import pytest

from fim_core import InputError, mine

NESTED = 2 * ["abc"] + ["ab", "a", "d"]
LONG = 5 * [[f"item{number:03}" for number in range(300)]]


@pytest.fixture(params=["library", "pcy", "command"])
def answer(request, tmp_path):
    """Mines baskets, and returns what `--format json` holds."""

    def by_library(baskets, min_confidence=None, **options):
        algorithm = "pcy" if request.param == "pcy" else "auto"
        found = mine(list(map(list, baskets)), algorithm=algorithm, **options)
        document = {"itemsets": found.to_rows(), "max_size": found.max_size}
        if min_confidence is not None:
            document["rules"] = found.rules(min_confidence).to_rows()
        return json.loads(json.dumps(document, allow_nan=False))

    def by_command(baskets, **options):
        path = tmp_path / "baskets.csv"
        path.write_text("".join(",".join(basket) + "\n" for basket in baskets))
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        run = request.getfixturevalue("fim")("mine", path, "--format=json", *flags)
        if run.status == 2:
            raise InputError(run.err)
        return json.loads(run.out, parse_constant=pytest.fail)

    return by_command if request.param == "command" else by_library


def counts(document):
    return {"".join(row["items"]): row["count"] for row in document["itemsets"]}


def rules(document, column="confidence"):
    return {
        f"{''.join(row['antecedent'])}>{''.join(row['consequent'])}": row[column]
        for row in document["rules"]
    }


def test_a_count_equal_to_the_threshold_is_frequent(answer):
    found = answer(7 * [["tea", "jam"]] + 93 * [["oat"]], min_support=0.07)
    assert counts(found) == {"oat": 93, "jam": 7, "tea": 7, "jamtea": 7}


def test_a_confidence_equal_to_the_threshold_is_enough(answer):
    found = answer(3 * ["ab"] + ["a"] + 6 * ["c"], min_count=3, min_confidence=0.75)
    assert rules(found) == {"a>b": 0.75, "b>a": 1}


def test_a_repeated_item_counts_once(answer):
    assert counts(answer(["aaab", "b"], min_count=1)) == {"a": 1, "b": 2, "ab": 1}


def test_conviction_is_null_at_a_confidence_of_one(answer):
    found = answer(["ab", "a", "c", "c"], min_count=1, min_confidence=0)
    assert rules(found, "conviction") == {"b>a": None, "a>b": 1.5}


def test_closed_sets_hide_those_that_a_superset_matches(answer):
    assert counts(answer(NESTED, min_count=2, kind="closed")) == {"a": 4, "ab": 3, "abc": 2}


def test_maximal_sets_give_rules_with_their_subsets_counts(answer):
    found = answer(NESTED, min_count=2, kind="maximal", min_confidence=0.6)
    assert counts(found) == {"abc": 2}
    assert rules(found)["b>c"] == 2 / 3
    assert found["rules"] == answer(NESTED, min_count=2, min_confidence=0.6)["rules"]


@pytest.mark.parametrize("options", [{}, {"top": 3}, {"kind": "maximal"}])
def test_a_least_size_limits_the_rules_but_not_their_counts(answer, options):
    found = answer(NESTED, min_count=2, min_size=3, min_confidence=0, **options)
    expected = {"ab>c": 2 / 3, "ac>b": 1, "bc>a": 1}
    assert rules(found) == expected


def test_a_rule_that_adds_nothing_to_a_shorter_one_is_redundant(answer):
    found = answer(2 * ["abc", "ab", "ac", "a"], min_count=2, min_confidence=0.5)
    assert rules(found)["ab>c"] == rules(found)["a>c"] == 0.5
    assert (rules(found, "redundant")["ab>c"], rules(found, "redundant")["a>c"]) == (True, False)


def test_a_size_cap_holds_and_is_stated(answer):
    found = answer(3 * ["abcd"], max_size=3)
    assert (len(counts(found)), found["max_size"]) == (14, 3)


def test_only_rules_between_single_items_are_confident_enough(answer):
    found = answer(2 * ["abc", "ab", "ac", "bc"], min_count=1, min_confidence=0.6)
    assert rules(found) == dict.fromkeys(["a>b", "a>c", "b>a", "b>c", "c>a", "c>b"], 2 / 3)


@pytest.mark.parametrize("options", [{}, {"min_support": 0.5}, {"min_count": 1, "kind": "closed"}])
def test_no_baskets_give_empty_lists(answer, options):
    found = answer([], min_confidence=0.5, **options)
    assert (found["itemsets"], found["rules"]) == ([], [])


def test_all_subsets_of_a_long_basket_are_refused_with_advice(answer):
    advice = "--kind closed" if answer.__name__ == "by_command" else "`kind='closed'`"
    with pytest.raises(InputError, match=advice):
        answer(LONG, min_count=5, memory="32MiB")


def test_a_long_basket_is_one_maximal_set_whose_rules_are_refused(answer):
    assert counts(answer(LONG, min_count=5, kind="maximal")) == {"".join(LONG[0]): 5}
    with pytest.raises(InputError, match="raise the support"):
        answer(LONG, min_count=5, kind="maximal", min_confidence=0.5)
