import _thread
import random
import signal
import threading
import time

import numpy as np
import pytest

from fim_core import Baskets, InputError, read_baskets
from fim_core.errors import TooLargeError
from fim_core.mining.eclat import eclat
from fim_core.mining.eclat import run as eclat_run
from tests.mining import naive
from tests.public_data import public_file

KINDS = ["all", "closed", "maximal"]
LONG_BASKET = [f"item {number}" for number in range(300)]


def random_lists(rng):
    """Few items make bitmaps and many make occurrence lists; shared parts make perfect ones."""
    items = rng.choice([3, 8, 14, 60, 400])
    popularity = [1 / (1 + rank) ** rng.choice([0, 1]) for rank in range(items)]
    bundles = [rng.choices(range(items), popularity, k=rng.randint(0, 3)) for _ in range(items * 2)]
    everywhere = rng.choice([[], [], ["bag"]])
    lists = []
    for _ in range(rng.choice([1, 6, 40, 400])):
        basket = [item for bundle in rng.choices(bundles, k=rng.randint(0, 3)) for item in bundle]
        lists += [basket[:7] + everywhere] * rng.choice([1, 1, 1, 1, 2, 3])
    return lists + lists[:1] * rng.choice([0, 0, 150])


def checked(found):
    table = found.to_dict()
    assert len(table) == len(found)
    return table


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_equals_brute_force(kind, is_weighted):
    for seed in range(120):
        rng = random.Random(seed)
        lists = random_lists(rng)
        # Eighths add up exactly, so that ties with the threshold are real.
        weights = [rng.randint(0, 12) / 8 for _ in lists] if is_weighted else None
        min_count, cap = rng.choice([0, 1, 2, 2.5, 3, 8]), rng.choice([None, None, 1, 2, 3, 5])
        min_size = rng.choice([1, 1, 1, 2, 4])
        found = eclat(
            Baskets.from_lists(lists),
            min_count,
            weights=weights,
            min_size=min_size,
            max_size=cap,
            kind=kind,
            threads=rng.choice([1, 2, 5]),
        )
        expected = naive.frequent(lists, min_count, cap, kind, weights)
        assert checked(found) == {s: n for s, n in expected.items() if len(s) >= min_size}, seed
        assert found.count.dtype == (np.float64 if is_weighted else np.int64)
        assert found.count_max is found.count
        assert (found.weight, found.max_size) == (sum(weights or [len(lists)]), cap)


@pytest.mark.parametrize("kind", KINDS)
def test_many_threads_and_growing_stores_change_nothing(kind, monkeypatch):
    monkeypatch.setattr(eclat_run, "_CELLS_WORTH_A_THREAD", 8)
    monkeypatch.setattr(eclat_run, "_FIRST_WORDS", 1)
    monkeypatch.setattr(eclat_run, "_FIRST_ENTRIES", 0)
    monkeypatch.setattr(eclat_run, "_MOST_RECENT_ROWS", 2)
    for seed in range(40):
        lists = random_lists(random.Random(seed))
        weights = [1 + row % 3 / 2 for row in range(len(lists))] if seed % 2 else None
        found = eclat(Baskets.from_lists(lists), 2, weights=weights, kind=kind, threads=3)
        assert checked(found) == naive.frequent(lists, 2, None, kind, weights), seed


@pytest.mark.parametrize("kind", KINDS)
def test_wide_dense_bitmaps_equal_brute_force(kind):
    rng = random.Random(1)
    lists = [rng.sample(range(20), 6) for _ in range(1_500)]
    found = eclat(Baskets.from_lists(lists), 4, kind=kind)
    assert checked(found) == naive.frequent(lists, 4, kind=kind)


def test_decayed_weights_give_the_sums_to_float_precision():
    rng = random.Random(2)
    lists = [rng.sample(range(30), rng.randint(1, 6)) for _ in range(3_000)]
    weights = 0.995 ** np.arange(len(lists))[::-1]
    found = eclat(Baskets.from_lists(lists), 0.4, weights=weights, max_size=4)
    assert checked(found) == pytest.approx(naive.frequent(lists, 0.4, 4, weights=weights), 1e-12)


def test_a_reported_weighted_count_is_frequent_as_a_threshold():
    rng = random.Random(3)
    baskets = Baskets.from_lists([rng.sample(range(8), 3) for _ in range(200)])
    weights = np.array([rng.random() for _ in range(200)])
    counts = eclat(baskets, 0, weights=weights).count
    for count in counts.tolist():
        assert len(eclat(baskets, count, weights=weights)) == (counts >= count).sum()
        assert (
            len(eclat(baskets, np.nextafter(count, 99), weights=weights)) == (counts > count).sum()
        )


def test_no_baskets_or_no_frequent_item_give_an_empty_result():
    assert len(eclat(Baskets.from_lists([]), 1)) == 0
    assert len(eclat(Baskets.from_lists([]), 1, weights=np.empty(0))) == 0
    assert len(eclat(Baskets.from_lists([[], ["a"]]), 1e300, kind="maximal")) == 0
    assert len(eclat(Baskets.from_lists([["a"]]), 1e300, weights=[1e-9])) == 0


def test_labels_are_carried_over_and_the_input_is_untouched():
    baskets = Baskets.from_lists([["b", "a"], ["a", "b"]], labels={"a": "Apple"})
    codes, weights = baskets.codes.copy(), np.ones(2)
    assert eclat(baskets, 2, weights=weights).to_rows()[0]["labels"] == ["Apple"]
    assert (baskets.codes.tolist(), weights.tolist()) == (codes.tolist(), [1, 1])


@pytest.mark.parametrize("kind", ["closed", "maximal"])
@pytest.mark.parametrize("size", [300, 10_000])
def test_copies_of_a_long_basket_are_one_set(kind, size):
    found = eclat(Baskets.from_lists([range(size)] * 5), 5, kind=kind)
    assert (found.sizes.tolist(), found.count.tolist()) == ([size], [5])


def test_a_maximal_set_is_found_without_its_closed_subsets():
    lacking_one = [LONG_BASKET[:at] + LONG_BASKET[at + 1 :] for at in range(300)]
    found = eclat(Baskets.from_lists([LONG_BASKET] * 5 + lacking_one), 5, kind="maximal")
    assert found.to_dict() == {tuple(sorted(LONG_BASKET)): 5}


def test_a_cap_lists_the_small_or_the_large_subsets_of_a_long_basket():
    baskets = Baskets.from_lists([LONG_BASKET] * 5)
    assert len(checked(eclat(baskets, 5, max_size=2))) == 300 + 300 * 299 // 2
    assert len(checked(eclat(baskets, 5, max_size=299, kind="maximal"))) == 300


@pytest.mark.parametrize("size", [300, 10_000])
def test_all_subsets_of_a_long_basket_are_refused_with_advice(size):
    with pytest.raises(TooLargeError, match="`min_support=`, a `max_size=` or `kind='closed'`"):
        eclat(Baskets.from_lists([range(size)] * 5), 5)


def test_a_result_is_refused_only_if_it_outgrows_the_memory():
    baskets = Baskets.from_lists([LONG_BASKET[:16]] * 2)
    assert len(eclat(baskets, 2, memory=2_500_000)) == 2**16 - 1
    with pytest.raises(TooLargeError):
        eclat(baskets, 2, memory=1_500_000)


def test_ctrl_c_stops_a_search_and_its_threads():
    rng = random.Random(4)
    baskets = Baskets.from_lists([rng.sample(range(200), 100) for _ in range(2_000)])
    eclat(baskets, 2_000)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        eclat(baskets, 3, min_size=60, threads=2)  # Years of search that find nothing.
    spent = time.process_time()
    time.sleep(0.3)
    assert time.process_time() - spent < 0.15, "a thread still searches"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threads": 0}, "threads"),
        ({"weights": [1.0]}, "2 baskets but 1 weights"),
        ({"weights": [1.0, -1.0]}, "weights"),
        ({"weights": [1.0, float("nan")]}, "weights"),
        ({"weights": [1.0, float("inf")]}, "weights"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(InputError, match=message):
        eclat(Baskets.from_lists([["a"], ["b"]]), **{"min_count": 1, **options})


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("name", "min_count"),
    [("retail.dat", 40), ("T10I4D100K.dat", 100), ("mushroom.dat", 1500), ("chess.dat", 2300)],
)
def test_public_files_give_the_counts_of_pyfim(name, min_count, kind):
    fim = pytest.importorskip("fim")
    baskets = read_baskets(public_file(name))
    theirs = fim.fpgrowth([*baskets.to_lists(), []], target=kind[0], supp=-min_count)
    expected = {tuple(sorted(items)): count for items, count in theirs}
    assert checked(eclat(baskets, min_count, kind=kind)) == expected
