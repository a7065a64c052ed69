"""`mine` as its users call it."""

import gzip
import io
import pickle
import random
import subprocess
import sys
from typing import get_args

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fim_core import Baskets, InputError, count_itemsets, mine, read_baskets
from fim_core.choices import Algorithm
from fim_core.errors import TooLargeError
from fim_core.mining import toivonen
from fim_core.mining.sources import as_source
from fim_core.query.batch import warm_up
from tests.mining import naive
from tests.mining.tuning import mine_tuned

every_algorithm = pytest.mark.parametrize("algorithm", get_args(Algorithm))

NESTED = [["a", "b", "c"], ["a", "b", "c"], ["a", "b"], ["a"], ["d"]]


def shop(baskets=600, items=25, seed=0):
    rng = random.Random(seed)
    names = [f"item{number}" for number in range(items)]
    weights = [1 / (1 + number) for number in range(items)]
    return [sorted(set(rng.choices(names, weights, k=rng.randint(1, 7)))) for _ in range(baskets)]


def as_text(lists):
    return "".join(" ".join(basket) + "\n" for basket in lists).encode()


@every_algorithm
def test_a_count_equal_to_the_threshold_is_frequent(algorithm):
    found = mine([["tea", "jam"]] * 7 + [["oat"]] * 93, 0.07, algorithm=algorithm)
    assert found.to_dict() == {("oat",): 93, ("jam",): 7, ("tea",): 7, ("jam", "tea"): 7}
    assert (found.report.min_count, found.report.baskets) == (7, 100)


@every_algorithm
def test_a_repeated_item_counts_once(algorithm):
    found = mine([["a", "a", "a", "b"], ["b"]], min_count=1, algorithm=algorithm)
    assert found.to_dict() == {("a",): 1, ("b",): 2, ("a", "b"): 1}


@every_algorithm
def test_closed_sets_keep_every_count(algorithm):
    found = mine(NESTED, min_count=2, kind="closed", algorithm=algorithm)
    assert found.to_dict() == {("a",): 4, ("a", "b"): 3, ("a", "b", "c"): 2}


@every_algorithm
def test_maximal_sets_still_give_the_rules_of_their_subsets(algorithm):
    found = mine(NESTED, min_count=2, kind="maximal", algorithm=algorithm)
    assert found.to_dict() == {("a", "b", "c"): 2}
    rules = found.rules(min_confidence=0.6).to_rows()
    assert rules == mine(NESTED, min_count=2).rules(min_confidence=0.6).to_rows()
    assert 2 / 3 in [rule["confidence"] for rule in rules if rule["antecedent"] == ["b"]]


@every_algorithm
def test_the_result_states_its_cap_on_size(algorithm):
    found = mine([list("abcd")] * 3, min_count=3, max_size=3, algorithm=algorithm)
    assert (len(found), found.max_size) == (14, 3)


@every_algorithm
@pytest.mark.parametrize("lists", [[], [[]], [["a"], ["b"]]])
@pytest.mark.parametrize("top", [None, 3])
def test_nothing_frequent_gives_an_empty_result(algorithm, lists, top):
    found = mine(lists, min_count=2, top=top, algorithm=algorithm)
    assert (found.to_dict(), found.weight, len(found.rules())) == ({}, len(lists), 0)


@every_algorithm
def test_copies_of_a_long_basket_are_refused_or_give_one_maximal_set(algorithm):
    lists = [list(range(300))] * 5
    with pytest.raises(TooLargeError, match="`max_size=`"):
        mine(lists, min_count=5, algorithm=algorithm)
    found = mine(lists, min_count=5, kind="maximal", algorithm=algorithm)
    assert (found.sizes.tolist(), found.count.tolist()) == ([300], [5])
    assert found.report.algorithm == "eclat"
    assert algorithm in ("auto", "eclat") or "ran Eclat instead" in found.report.notes[-1]


@every_algorithm
def test_a_result_that_outgrows_the_memory_is_refused(algorithm):
    lists = [[item for item in range(40) if item != gap] for gap in range(40)]
    with pytest.raises(TooLargeError, match="higher `min_support=`"):
        mine(lists, min_count=10, algorithm=algorithm, memory="4MiB")


@every_algorithm
def test_with_no_threshold_it_gives_the_top_100(algorithm):
    counts = naive.frequent(shop(), 1)
    ranked = sorted(counts, key=lambda items: (-counts[items], len(items), items))
    assert list(mine(shop(), algorithm=algorithm).to_dict()) == ranked[:100]


@every_algorithm
def test_several_files_of_any_form_are_one_input(algorithm, tmp_path):
    lists = shop()
    paths = [tmp_path / name for name in ("a.dat", "b.dat.gz", "c.parquet")]
    paths[0].write_bytes(as_text(lists[:200]))
    paths[1].write_bytes(gzip.compress(as_text(lists[200:400])))
    pq.write_table(pa.table({"items": lists[400:]}), paths[2])
    said = []
    found = mine(paths, "2%", algorithm=algorithm, report=said.append, kind="maximal")
    assert found.to_dict() == naive.frequent(lists, 12, kind="maximal")
    assert len(found.rules()) == len(mine(lists, "2%").rules())
    assert [line.split(": ")[1][:11] for line in said] == ["400 baskets", "200 baskets"]


@pytest.mark.parametrize("algorithm", ["auto", "pcy", "son"])
def test_standard_input_can_be_read_again_for_the_rules(algorithm, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(as_text(shop()))))
    found = mine_tuned("-", min_count=9, algorithm=algorithm, min_size=3, chunk_bytes=999)
    assert found.rules().to_rows() == mine(shop(), min_count=9, min_size=3).rules().to_rows() != []


def test_rules_are_refused_once_the_file_has_changed(tmp_path):
    path = tmp_path / "shop.dat"
    path.write_bytes(as_text(shop()))
    found = mine(path, min_count=9, algorithm="pcy", min_size=3)
    path.write_bytes(as_text(shop(601)))
    with pytest.raises(InputError, match="had 600 baskets and now has 601"):
        found.rules().to_rows()


def test_any_sets_can_be_counted_in_other_baskets():
    sets, lists = mine(shop(), min_count=5).filter(exclude=["item3"]), shop(300, items=12, seed=1)
    expected = naive.frequent(lists, 1)
    rows = sets.item_lists()["items"].to_pylist()
    assert count_itemsets(lists, sets).tolist() == [expected.get(tuple(row), 0) for row in rows]


@pytest.mark.parametrize(
    ("algorithm", "ran"),
    [("auto", "apriori"), ("pcy", "pcy"), ("son", "son"), ("toivonen", "toivonen")],
)
def test_baskets_that_outgrow_the_memory_are_mined_all_the_same(algorithm, ran):
    baskets = Baskets.concat([Baskets.from_lists(shop(2000, items=90))] * 50)
    found = mine(baskets, 0.004, algorithm=algorithm, memory="1MiB", threads=2)
    assert found.to_dict() == mine(baskets, 0.004).to_dict()
    assert found.report.algorithm == ran


def test_auto_picks_by_what_is_left_after_the_first_pass():
    baskets = Baskets.concat([Baskets.from_lists(shop(2000, items=8))] * 50)
    assert mine(baskets, 0.1, memory="1MiB").report.algorithm == "son"
    assert mine(baskets, 0.9, memory="8MiB").report.algorithm == "eclat"


def test_candidates_that_do_not_fit_are_spread_over_passes():
    whole = mine(shop(), min_count=3, algorithm="apriori")
    tuning = {"counters": 100, "chunk_bytes": 1000}
    spread = mine_tuned(shop(), min_count=3, algorithm="apriori", **tuning, threads=1)
    assert spread.to_dict() == whole.to_dict()
    assert spread.report.candidates == whole.report.candidates
    for purpose in ("pairs", "sets of 3"):
        passes = [step.candidates for step in spread.report.passes if step.purpose == purpose]
        assert len(passes) > 2
    assert max(passes) <= 100


def test_apriori_counts_only_the_sets_whose_subsets_are_frequent():
    lists = [list("abc"), list("abd"), list("acd"), list("bc"), list("e")] * 2 + [list("bd")]
    report = mine(lists, min_count=3, algorithm="apriori").report
    # cd occurs twice, which rules out acd and bcd.
    assert [(step.candidates, step.frequent) for step in report.passes] == [(5, 4), (6, 5), (2, 0)]


def test_toivonen_tries_a_new_sample_when_its_border_has_a_frequent_set():
    tuning, tries = {"sample_share": 0.5, "sample_slack": 0.75}, set()
    for seed in range(12):
        found = mine_tuned(shop(), min_count=30, algorithm="toivonen", **tuning, seed=seed)
        assert found.to_dict() == naive.frequent(shop(), 30)
        if found.report.algorithm == "toivonen":
            samples = sum(step.purpose == "sample" for step in found.report.passes)
            assert len(found.report.notes) == samples - 1
            tries.add(samples)
    assert max(tries) > 1


def test_toivonen_ends_with_son_if_every_sample_misses():
    tuning = {"sample_share": 0.2, "sample_slack": 3}
    found = mine_tuned(shop(), min_count=12, algorithm="toivonen", **tuning)
    assert found.to_dict() == naive.frequent(shop(), 12)
    assert found.report.algorithm == "son"
    assert len(found.report.notes) == toivonen.TRIES + 1


@pytest.mark.parametrize("algorithm", ["sample", "son", "toivonen"])
def test_apriori_takes_over_where_a_useful_chunk_would_not_fit(algorithm):
    lists = [["a", "b", "c"]] * 100_000
    found = mine(lists, min_count=3, algorithm=algorithm, memory="1MiB")
    assert (len(found), found.report.algorithm) == (7, "apriori")
    assert "ran A-Priori instead" in found.report.notes[0]


def test_progress_names_each_pass_and_reaches_its_total():
    calls = []
    found = mine(shop(), 0.02, algorithm="multistage", progress=lambda *call: calls.append(call))
    last = {stage: (done, total) for stage, done, total in calls}
    assert len(last) == len(found.report.passes)
    assert set(last.values()) == {(600, None), (600, 600)}


@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b"\r", b"\n\n"])
def test_the_parts_of_a_file_hold_each_basket_once(ending, tmp_path):
    path = tmp_path / "shop.csv"
    text = b"Item 1,Item 2\n" + as_text(shop()).replace(b" ", b",")
    path.write_bytes(text.replace(b"\n", ending).rstrip())
    parts = pickle.loads(pickle.dumps(as_source(path).split(7)))
    assert len(parts) == (1 if ending == b"\r" else 7)
    joined = Baskets.concat([chunk for part in parts for chunk in part.chunks(500)])
    assert joined.to_lists() == read_baskets(path).to_lists() == shop()


@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": "fpgrowth"},
        {"kind": "open"},
        {"min_support": 2},
        {"min_count": -1},
        {"min_count": float("nan")},
        {"min_count": "three"},
        {"min_size": 0},
        {"max_size": 0},
        {"top": 0},
        {"max_size": 1.5},
        {"min_size": 3, "max_size": 2},
        {"threads": 0},
        {"seed": -1},
        {"memory": "lots"},
        {"separator": ","},
    ],
)
def test_a_bad_option_is_refused_by_name(options):
    with pytest.raises(InputError, match=next(iter(options))):
        mine(NESTED, **options)


def test_a_small_input_imports_no_other_miner_and_no_pandas(tmp_path):
    warm_up()
    path = tmp_path / "shop.dat"
    path.write_bytes(as_text(shop()))
    code = """if True:
        import sys, fim_core
        fim_core.mine(sys.argv[1])
        assert "fim_core.mining.job" not in sys.modules
        for algorithm in ("pcy", "son", "toivonen"):
            fim_core.mine(sys.argv[1], 0.02, algorithm=algorithm, min_size=2).rules()
        assert not {"pandas", "distributed"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", code, path], check=True)
