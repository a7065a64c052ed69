import random
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fim_core import Baskets, InputError
from fim_core.io.api import as_baskets
from fim_core.limits import MAX_BASKET_ITEMS, MAX_ITEM_BYTES

ITEMS = ["a", " a", "b\t", "\u00a0b", "é", "", "  ", None, "7", "007", "x y"]


def cleaned(lists):
    return [sorted({str(item).strip() for item in row if item} - {""}) for row in lists]


def random_lists(rng, items=ITEMS):
    return [rng.choices(items, k=rng.randint(0, 12)) for _ in range(rng.choice([0, 1, 3, 80]))]


def everything(baskets):
    times = None if baskets.times is None else baskets.times.tolist()
    ids = None if baskets.ids is None else baskets.ids.to_pylist()
    return baskets.to_lists(), times, ids


@pytest.fixture
def orders():
    lists = [["b", "a"], [], ["c"], ["a", "c", "d"]]
    return Baskets.from_lists(lists, [1, 2, 3, 4], ["w", None, "y", "z"], {"a": "A", "d": "D"})


@pytest.mark.parametrize("seed", range(30))
def test_items_are_trimmed_and_counted_once(seed):
    lists = random_lists(random.Random(seed), [*ITEMS, 7] if seed % 2 else ITEMS)
    baskets = Baskets.from_lists(lists)
    assert baskets.to_lists() == cleaned(lists)
    names = baskets.names.to_pylist()
    assert sorted(names) == cleaned([names])[0]
    assert baskets.offsets.flags.writeable
    assert baskets.codes.flags.writeable


def test_a_number_and_its_digits_are_one_item():
    lists = [[7, "x"], ["7", "x"], ["007"], [7.0, np.int8(7), float("nan")], [2**70, 1.5]]
    expected = [["7", "x"], ["7", "x"], ["007"], ["7"], ["1.5", str(2**70)]]
    assert Baskets.from_lists(lists).to_lists() == expected


def test_a_long_basket_is_listed_in_order():
    items = [str(number) for number in random.Random(0).sample(range(10**6), 2_000)]
    assert Baskets.from_lists([items]).to_lists() == [sorted(items)]


@pytest.mark.parametrize(
    "source",
    [
        [(1, 2), {3}],
        (iter(basket) for basket in [[1, 2], [3]]),
        [np.array([2, 1]), range(3, 4)],
        pa.array([[9], [1, 2, None], [3]])[1:],
        pa.array([[1.0, 2.0], [3.0]], pa.large_list(pa.float64())),
        pa.chunked_array([[["1", "2"]], [["3"]]]),
        pa.ListArray.from_arrays([0, 3, 4], pa.array(["1", "2", " 2", "3"]).dictionary_encode()),
        pa.ListArray.from_arrays(
            [0, 3, 4], pa.array(["1", None, "2", "3"]).dictionary_encode(null_encoding="encode")
        ),
        pd.Series([[1, 2], [3]]),
        pl.Series([["1", "2"], ["3"]]),
    ],
    ids=lambda source: type(source).__name__,
)
def test_baskets_come_in_many_forms(source):
    assert as_baskets(source).to_lists() == [["1", "2"], ["3"]]


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        (["milk", "bread"], "a basket must be a list of items, not str"),
        ([{"items": ["a"]}], "not dict"),
        ([None], "not NoneType"),
        ([[["a"]]], "an item must be text or a number, not list"),
        ([[True]], "not bool"),
        ([["\ud800"]], "Unicode"),
        ("orders.csv", "read_baskets"),
        (pd.DataFrame({"a": [5]}), "which column holds the items"),
        (pa.array(["a"]), "lists of items"),
        (pa.array([[[1]]]), "text or a number"),
        ([["é" * (MAX_ITEM_BYTES // 2) + "x"]], "the limit is 1,024"),
        ([range(MAX_BASKET_ITEMS + 1)], "the limit is 10,000"),
    ],
)
def test_what_is_not_baskets_is_refused(source, complaint):
    with pytest.raises(InputError, match=complaint):
        as_baskets(source)


def test_the_limits_apply_after_cleaning():
    largest = [*range(1, MAX_BASKET_ITEMS), 1, " " + "x" * MAX_ITEM_BYTES]
    assert Baskets.from_lists([largest]).sizes.tolist() == [MAX_BASKET_ITEMS]


def test_each_basket_needs_its_own_time():
    with pytest.raises(InputError, match="1 baskets but 2 times"):
        Baskets.from_lists([["a"]], times=[1, 2])


def test_selections_keep_times_and_ids_with_their_baskets(orders):
    assert everything(orders[1:3]) == ([[], ["c"]], [2, 3], [None, "y"])
    assert everything(orders[3:1]) == everything(orders.take([])) == ([], [], [])
    assert everything(orders.take([-2, 0])) == ([["c"], ["a", "b"]], [3, 1], ["y", "w"])
    assert everything(orders[::-2]) == everything(orders.take([3, 1]))
    assert everything(orders.take(orders.sizes == 1)) == everything(orders[2:3])


def test_without_keeps_the_baskets_that_it_empties(orders):
    assert orders.without({"c", " a", "unknown"}).to_lists() == [["b"], [], [], ["d"]]


@pytest.mark.parametrize("seed", range(10))
def test_concat_merges_dictionaries(seed):
    rng = random.Random(seed)
    parts = [random_lists(rng) for _ in range(seed % 5)]
    joined = Baskets.concat([Baskets.from_lists(part) for part in parts])
    assert joined.to_lists() == [basket for part in parts for basket in cleaned(part)]
    assert joined.names.unique() == joined.names


def test_concat_keeps_times_ids_and_labels(orders):
    assert everything(Baskets.concat([orders[:1], orders[1:]])) == everything(orders)
    joined = Baskets.concat([orders[:1], Baskets.from_lists([["e"]], [5], labels={"e": "E"})])
    assert everything(joined) == ([["a", "b"], ["e"]], [1, 5], ["w", None])
    assert joined.labels == {"a": "A", "d": "D", "e": "E"}
    with pytest.raises(InputError, match="times"):
        Baskets.concat([orders, Baskets.from_lists([["e"]])])


def test_saving_keeps_the_baskets_and_drops_unused_names(orders):
    for part in (orders, orders[1:3], orders[:0], Baskets.from_lists([[]])):
        assert everything(Baskets.from_bytes(part.to_bytes())) == everything(part)
    loaded = Baskets.from_bytes(orders[:1].to_bytes())
    assert (sorted(loaded.names.to_pylist()), loaded.labels) == (["a", "b"], {"a": "A"})


def test_saving_holds_more_names_than_fit_16_bits():
    baskets = Baskets.from_lists([[str(number)] for number in range(70_000)])
    assert Baskets.from_bytes(baskets.to_bytes()).to_arrow() == baskets.to_arrow()


def test_unknown_or_damaged_bytes_are_refused(orders):
    data = orders.to_bytes()
    with pytest.raises(InputError, match="version 9"):
        Baskets.from_bytes(data[:4] + b"\x09" + data[5:])
    for length in range(len(data)):
        with pytest.raises(InputError, match="stored baskets"):
            Baskets.from_bytes(data[:length])


def test_importing_the_package_loads_neither_numba_nor_arrow():
    code = "import sys, fim_core.errors; print({'numba', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
