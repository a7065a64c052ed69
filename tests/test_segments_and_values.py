"""Segments and values stay with their baskets, whatever is done to them."""

import math
import random

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fim_core import Baskets, InputError


def random_orders(rng):
    """Return baskets, and the plain form of each: its segments, and its items' values."""
    count, names = rng.choice([0, 1, 5, 40]), rng.sample(["store", "channel"], rng.randint(0, 2))
    lists = [
        rng.choices(["a", " a", "b", "c", "d", None], k=rng.randint(0, 6)) for _ in range(count)
    ]
    segments = {name: rng.choices(["x", "y ", 7, "", None], k=count) for name in names}
    values = [rng.choice([None, rng.choices([1, 2.5, -4, None], k=len(it))]) for it in lists]
    values = values if rng.random() < 0.7 else None
    plain = []
    for row, items in enumerate(lists):
        facts = {name: str(its[row]).strip() for name, its in segments.items() if its[row]}
        paid = (values and values[row]) or [None] * len(items)
        plain.append(
            (facts, added_up((i and i.strip(), v) for i, v in zip(items, paid, strict=True)))
        )
    return Baskets.from_lists(lists, segments=segments, values=values), plain


def added_up(lines):
    totals = {}
    for item, value in lines:
        if item:
            totals[item] = totals.get(item, 0) + (math.nan if value is None else value)
    return {item: None if math.isnan(total) else total for item, total in totals.items()}


def plain_form(baskets):
    segments = {name: segment.to_list() for name, segment in baskets.segments.items()}
    lists = baskets.to_lists()
    values = baskets.value_lists() or [[None] * len(items) for items in lists]
    return [
        (
            {name: its[row] for name, its in segments.items() if its[row]},
            dict(zip(lists[row], values[row], strict=True)),
        )
        for row in range(len(baskets))
    ]


@pytest.mark.parametrize("seed", range(25))
def test_they_follow_their_baskets(seed):
    rng = random.Random(seed)
    parts = [random_orders(rng) for _ in range(rng.randint(1, 4))]
    baskets = Baskets.concat([part[1:] for part, _ in parts])
    plain = [basket for _, part in parts for basket in part[1:]]
    assert plain_form(baskets) == plain
    assert plain_form(Baskets.from_bytes(baskets[2:9].to_bytes())) == plain[2:9]
    rows = rng.choices(range(len(plain)), k=len(plain))
    assert plain_form(baskets.take(rows)) == [plain[row] for row in rows]
    assert plain_form(baskets.without(["b"])) == [
        (facts, {item: v for item, v in lines.items() if item != "b"}) for facts, lines in plain
    ]
    level, names = {"a": 8, "b": 8, "c": 0, "d": -1}, pa.array(list("012345678"))
    new_codes = np.array([level[name] for name in baskets.names.to_pylist()], np.int32)
    assert plain_form(baskets.recoded(new_codes, names)) == [
        (facts, added_up((str(level[item]), v) for item, v in lines.items() if item != "d"))
        for facts, lines in plain
    ]


def test_a_segments_old_values_do_not_pile_up_as_a_window_moves_on():
    window = Baskets.from_lists([])
    for n in range(200):
        window = Baskets.concat([window[-5:], Baskets.from_lists([["a"]], segments={"s": [n]})])
    assert window.segments["s"].to_list() == list(map(str, range(194, 200)))
    assert len(window.segments["s"].values) <= len(window)


def test_they_count_towards_the_memory_of_baskets():
    lists = [["a", "b"]] * 100
    rich = Baskets.from_lists(lists, segments={"s": ["x" * 50] * 100}, values=[[1, 2]] * 100)
    assert rich.nbytes - Baskets.from_lists(lists).nbytes == 200 * 8 + 100 * 4 + 54


@pytest.mark.parametrize("count", [255, 256, 70_000])
def test_saving_holds_any_number_of_segment_values(count):
    texts = [None, *map(str, range(count))]
    baskets = Baskets.from_lists([[]] * len(texts), segments={"s": texts})
    assert Baskets.from_bytes(baskets.to_bytes()).segments["s"].to_list() == texts


def test_they_can_be_columns_of_a_frame():
    frame = pd.DataFrame({"items": [["a"], ["b"]], "store": [7, None], "paid": [[2], [3]]})
    baskets = Baskets.from_lists(frame["items"], segments={"s": frame.store}, values=frame.paid)
    assert plain_form(baskets) == [({"s": "7"}, {"a": 2}), ({}, {"b": 3})]


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"segments": {"store": ["x", "y"]}}, "1 baskets but 2 values of 'store'"),
        ({"segments": {"store": "x"}}, "'store' needs text or a number for each basket"),
        ({"values": [[1]]}, "one value for each of its items"),
        ({"values": [[1, 2], [3]]}, "1 baskets but 2 lists"),
        ({"values": [["1", "x"]]}, "list of numbers"),
        ({"values": [3]}, "list of numbers"),
    ],
)
def test_those_that_do_not_fit_the_baskets_are_refused(given, complaint):
    with pytest.raises(InputError, match=complaint):
        Baskets.from_lists([["a", "b"]], **given)
