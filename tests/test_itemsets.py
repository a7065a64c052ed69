import json
import random
from dataclasses import replace
from itertools import combinations

import numpy as np
import pyarrow as pa
import pytest

from fim_core import InputError, Itemsets
from fim_core.itemsets.itemsets import warm_up


def table(counts, weight=100.0, slack=None, seed=0, **about):
    """Lay the sets out as unkindly as allowed: shuffled, with gaps and an unused name."""
    rng = random.Random(seed)
    names = [*sorted({item for items in counts for item in items}), "unused"]
    rng.shuffle(names)
    code = {name: at for at, name in enumerate(names)}
    sets = rng.sample(list(counts), len(counts))
    starts, codes = [], []
    for items in sets:
        starts.append(len(codes) + 1)
        codes += [0, *(code[item] for item in rng.sample(list(items), len(items)))]
    count = np.array([counts[items] for items in sets])
    count_max = count if slack is None else count + np.array([slack[items] for items in sets])
    return Itemsets(
        np.array(starts, np.int64),
        np.array([len(items) for items in sets], np.int32),
        np.array(codes, np.int32),
        pa.array(names),
        count,
        count_max,
        weight,
        **about,
    )


def counted(baskets):
    counts = {}
    for basket in baskets:
        for size in range(1, len(basket) + 1):
            for items in combinations(sorted(basket), size):
                counts[items] = counts.get(items, 0) + 1
    return counts


def random_counts(rng):
    return counted([rng.sample("abcdefghé", rng.randint(1, 7)) for _ in range(rng.randint(1, 9))])


def ranked(counts):
    return sorted(counts.items(), key=lambda row: (-row[1], len(row[0]), row[0]))


def test_a_count_equal_to_the_threshold_is_frequent():
    found = table(counted([["tea", "jam"]] * 7 + [["oat"]] * 93))
    assert found.threshold(min_support=0.07) == 7
    assert len(found.filter(min_support=0.07)) == len(found.filter(min_support="7%")) == 4
    assert len(found.filter(min_support=0.0701)) == 1
    assert len(table({("a",): 7.0}).filter(min_support=0.07)) == 1


def test_both_thresholds_must_be_reached():
    assert table({("a",): 1}).threshold(min_support=0.05, min_count=9) == 9
    assert table({("a",): 1}).threshold(min_support=0.5, min_count=9) == 50


def test_closed_and_maximal_sets_of_a_small_example():
    found = table(counted(["abc", "abc", "ab", "a", "d"])).filter(min_count=2)
    assert found.closed().to_dict() == {("a",): 4, ("a", "b"): 3, ("a", "b", "c"): 2}
    assert found.maximal().to_dict() == found.closed().maximal().to_dict() == {("a", "b", "c"): 2}


def test_uncertain_sets_are_listed_on_request():
    found = table({("a",): 5.0, ("b",): 3.0}, slack={("a",): 0, ("b",): 1})
    assert len(found.filter(min_count=4)) == 1
    assert len(found.filter(min_count=4, include_uncertain=True)) == 2


@pytest.mark.parametrize("seed", range(60))
def test_filters_match_their_definition(seed):
    rng = random.Random(seed)
    counts = random_counts(rng)
    least, small, large = rng.randint(0, 2), rng.randint(1, 3), rng.randint(2, 7)
    wanted, unwanted = (rng.choices("abcdefz", k=rng.randint(0, 2)) for _ in range(2))
    expected = {
        items: count
        for items, count in counts.items()
        if count >= least and small <= len(items) <= large
        if set(wanted) <= set(items) and not set(unwanted) & set(items)
    }
    found = table(counts, seed=seed).filter(
        min_count=least, min_size=small, max_size=large, contains=wanted, exclude=unwanted
    )
    assert list(found.to_dict().items()) == ranked(expected)


@pytest.mark.parametrize("seed", range(90))
def test_closed_and_maximal_match_their_definition_whatever_rows_are_missing(seed):
    rng = random.Random(seed)
    share = [1, 0.5, 0.1][seed % 3]
    counts = {s: c + rng.random() for s, c in random_counts(rng).items() if rng.random() < share}
    slack = {items: rng.choice([0, 0, 0.3, 2]) for items in counts}
    above = {s: [counts[t] for t in counts if set(s) < set(t)] for s in counts}
    found = table(counts, slack=slack, seed=seed)
    closed = {s for s in counts if max(above[s], default=0) < counts[s] + slack[s]}
    assert set(found.filter(kind="closed").to_dict()) == closed
    assert set(found.filter(kind="maximal").to_dict()) == {s for s in counts if not above[s]}


def test_a_huge_set_hides_its_subsets_without_listing_them_all():
    huge = tuple(f"{item:03}" for item in range(300))
    found = table({huge: 5, huge[::2]: 6, huge[7:9]: 7, ("x",): 5})
    assert set(found.maximal().to_dict()) == {huge, ("x",)}


@pytest.mark.parametrize("distinct_counts", [1, 3, 10_000])
def test_pages_are_slices_of_the_ranking_however_many_counts_tie(distinct_counts):
    rng = random.Random(distinct_counts)
    names = [str(number) for number in range(60)]
    sets = sorted({tuple(sorted(rng.sample(names, rng.randint(1, 4)))) for _ in range(9_000)})
    counts = {items: rng.randint(1, distinct_counts) for items in sets}
    found, expected = table(counts), ranked(counts)
    for offset, limit in [
        (0, 1),
        (0, 100),
        (950, 100),
        (3_000, 7),
        (0, 99_999),
        (99_999, 5),
        (3, 0),
    ]:
        assert list(found.page(offset, limit).to_dict().items()) == expected[offset:][:limit]


def test_find_gives_the_row_of_exactly_that_set():
    counts = random_counts(random.Random(1))
    found = table(counts).filter(max_size=3)
    for items, count in counts.items():
        row = found.find(reversed(items))
        assert row is None if len(items) > 3 else found.count[row] == count
    assert found.find(["unused"]) is found.find(["never seen"]) is found.find([]) is None


def test_items_in_queries_are_read_as_in_baskets():
    found = table({("7",): 2, ("007",): 1, ("milk",): 1})
    assert found.filter(contains=[7]).to_dict() == {("7",): 2}
    assert found.filter(contains="milk").to_dict() == {("milk",): 1}
    assert found.find([" 7", 7]) == found.find(["7"]) is not None


def test_rows_are_json_with_labels_beside_the_items():
    found = table({("b", "a"): 7}, labels={"b": "Bread"})
    assert json.dumps(found.to_rows()) == (
        '[{"items": ["a", "b"], "labels": ["a", "Bread"], "count": 7, "count_max": 7, '
        '"support": 0.07}]'
    )
    assert "labels" not in replace(found, labels={}).to_rows()[0]


def test_data_frames_are_ranked_and_pandas_has_the_columns_of_mlxtend():
    found = table({("a", "b"): 7, ("b",): 9})
    assert found.to_pandas()[["support", "itemsets"]].to_numpy().tolist() == [
        [0.09, frozenset("b")],
        [0.07, frozenset("ab")],
    ]
    assert found.to_polars().to_dicts() == found.to_rows()


@pytest.mark.parametrize("slack", [None, {("a",): 0.5, ("a", "é"): 1.5}])
def test_a_table_survives_saving(slack):
    kind = int if slack is None else float
    counts = {("a",): kind(3), ("a", "é"): kind(2)}
    found = table(counts, slack=slack, max_size=4, labels={"a": "Apple"})
    loaded = Itemsets.from_bytes(found.to_bytes())
    assert json.dumps(loaded.to_rows()) == json.dumps(found.to_rows())
    assert (loaded.weight, loaded.max_size) == (100, 4)


def test_unknown_or_damaged_bytes_are_refused():
    data = table({("a",): 3}).to_bytes()
    with pytest.raises(InputError, match="version 9"):
        Itemsets.from_bytes(data[:4] + b"\x09" + data[5:])
    with pytest.raises(InputError, match="stored itemsets"):
        Itemsets.from_bytes(data[:-3])


def test_an_empty_table_answers_everything():
    empty = Itemsets.from_bytes(table({}, weight=0.0).to_bytes())
    assert empty.filter(min_support=0.5, exclude=["a"], kind="closed").top(5).to_rows() == []
    assert empty.find(["a"]) is None
    assert len(empty.to_pandas()) == 0
    assert repr(empty).startswith("0 itemsets")


@pytest.mark.parametrize(
    "option", [{"kind": "open"}, {"min_count": -1}, {"min_count": np.nan}, {"min_support": 2}]
)
def test_a_bad_option_is_named(option):
    with pytest.raises(InputError, match=next(iter(option))):
        table({("a",): 1}).filter(**option)


def test_repr_shows_the_top_sets_and_the_cap():
    text = repr(table(counted(["abcd"] * 3), max_size=4))
    assert text.startswith("15 itemsets of up to 4 items")
    assert text.splitlines()[2].split() == ["3.00%", "3", "a"]


def test_warm_up_compiles_every_kernel_that_queries_call():
    from fim_core.baskets import ragged
    from fim_core.itemsets import counted, index, redundancy, subsets

    warm_up()
    called = [ragged._gather, ragged._recode_distinct, ragged.sort_runs, counted._keep_scoring]
    called += [subsets._insert_prefixes, subsets._pass_down, index._find_rows]
    called += [redundancy._mark_by_sweep, redundancy._mark_by_search]
    assert [len(each.signatures) for each in called] == [1] * 9
