"""Encodings, and names that Unicode can spell in two ways."""

import json
import random
import unicodedata
from collections import Counter
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fim_core import (
    Baskets,
    DecayingCounter,
    InputError,
    Itemsets,
    mine,
    read_baskets,
    read_catalog,
)
from fim_core.baskets.arrow import string_array
from fim_core.io.options import ReadingOptions
from fim_core.io.reader import Reader
from fim_core.itemsets import stored_itemsets
from fim_core.migrations.itemsets import merge_spellings
from tests.reading.decoded import decoded

INPUTS = Path(__file__).parent / "inputs"
ONE, TWO = "Caf\u00e9", "Cafe\u0301"


def test_another_alphabet_stops_the_reading_with_advice_that_works():
    for options in ({}, {"skip_bad_rows": True}):
        with pytest.raises(
            InputError, match=r"line 2: .*`encoding='cp1252'`.*`encoding='cp1251'` for Cyrillic"
        ):
            read_baskets(INPUTS / "cp1251.csv", **options)
    baskets = read_baskets(INPUTS / "cp1251.csv", encoding="cp1251")
    assert baskets.to_lists() == [["молоко", "хлеб"]] * 2


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("text", ["tea\nthé", "order,item\n1,thé\n", '["tea"]\n["thé"]\n'])
def test_windows_text_of_any_shape_needs_its_encoding(save, text, end):
    file = save(text.replace("\n", end).encode("cp1252"), "data.txt")
    with pytest.raises(InputError, match=r"line 2: .*`encoding='cp1252'`"):
        read_baskets(file)
    assert read_baskets(file, encoding="cp1252").to_lists()[-1] == ["thé"]


@pytest.mark.parametrize("lines", [5, 300_000])
def test_one_bad_byte_in_utf8_is_named_without_advice_that_garbles_the_rest(save, lines):
    file = save("thé,café,pâté\n".encode() + b"tea,jam\n" * lines + b"t\xffa\n")
    with pytest.raises(InputError, match=f"line {lines + 2:,}: a byte is not UTF-8.*mend"):
        read_baskets(file)


def test_a_wrong_encoding_is_named_with_the_line(save):
    with pytest.raises(InputError, match="line 2: it is not cp1252 text"):
        read_baskets(save(b"tea\n\x81\n"), encoding="cp1252")


def test_a_windows_file_has_the_digest_that_the_release_gave_it(save):
    file = save("order,item\n1,thé\n".encode("cp1252"))
    reader = Reader([file], ReadingOptions(encoding="cp1252", timezone="Europe/Paris"))
    reader.in_order(to_publish=True)
    assert reader.digests == ["d716eec676bc9ae10006990ccc1ec866"]


def test_two_spellings_are_one_item_in_files_frames_lists_and_messages(save):
    frame = pd.read_csv(INPUTS / "nfd.csv")
    assert {ONE, TWO} < set(frame.product_name)
    lists = frame.groupby("order_id").product_name.agg(list).tolist()
    messages = decoded(lists).baskets
    lines = save("".join(",".join(each) + "\n" for each in lists), "lines.txt")
    for source in (INPUTS / "nfd.csv", lines, frame, lists, messages):
        found = mine(source, min_count=1)
        assert found.to_dict() == {(ONE,): 4, ("milk",): 4, (ONE, "milk"): 4}
        assert len(found.filter(contains=[TWO])) == 2


def test_segments_conditions_labels_and_catalogues_take_either_spelling(save):
    file = save(f"order,sku,store\n1,{ONE},{ONE}\n2,{TWO},{TWO}\n3,tea,Inn\n")
    messages = save(f'{{"items":["a"],"at":"{TWO}"}}\n{{"items":["a"],"at":["{ONE}"]}}', "a.jsonl")
    for typed in (ONE, TWO):
        baskets = read_baskets(file, where=f"store={typed}")
        assert baskets.segments["store"].to_list() == [ONE, ONE]
        assert len(read_baskets(messages, where=f"at={typed}")) == 2
        assert mine(read_baskets(file), min_count=1, where=f"store={typed}").weight == 2
        assert read_baskets(file, ignore=typed).to_lists() == [[], [], ["tea"]]
        catalog = read_catalog(save(f"item,category\n{typed},{TWO}s\n", "catalog.csv"))
        found = mine(file, min_count=1, catalog=catalog, level="category")
        assert found.to_dict() == {(f"{ONE}s",): 2}
        assert Baskets.from_lists([[ONE]], labels={typed: "Coffee"}).labels == {ONE: "Coffee"}


@given(st.lists(st.text("ae\u0301\u0323\u00e9\u212b\u1100\u1161я", min_size=1), min_size=1))
def test_every_name_comes_out_in_nfc(names):
    right = sorted({unicodedata.normalize("NFC", name) for name in names})
    assert Baskets.from_lists([names]).to_lists() == [right]


def test_a_name_that_nfc_would_take_past_the_limit_is_kept_as_it_is():
    name = "\u0958" * 300
    baskets = decoded([json.dumps([name], ensure_ascii=False).encode()]).baskets
    assert Baskets.from_bytes(baskets.to_bytes()).to_lists() == [[name]]


def as_released(seed):
    """Baskets as 0.1.0 held them, and the same with one spelling for each item."""
    names = [ONE, TWO, "\u00c5", "\u212b", "A\u030a", "n\u0303", "tea", "jam", "oat"]
    choose = random.Random(seed)
    codes = [choose.sample(range(len(names)), choose.randint(1, 4)) for _ in range(300)]
    baskets = Baskets.from_lists(codes)
    spelled = string_array(names[int(code)] for code in baskets.names.to_pylist())
    return replace(baskets, names=spelled), Baskets.from_lists(
        [names[c] for c in it] for it in codes
    )


@pytest.mark.parametrize("seed", range(3))
def test_stored_baskets_and_itemsets_open_with_exact_counts(seed):
    old, new = as_released(seed)
    assert Baskets.from_bytes(old.to_bytes()).to_lists() == new.to_lists()
    stored = stored_itemsets.decode(mine(old, min_count=1).to_bytes())
    table = Itemsets(*merge_spellings(stored, [0]).table)
    assert table.to_dict() == mine(new, min_count=1).to_dict()
    assert table.count_max is table.count


@pytest.mark.parametrize("seed", range(3))
def test_a_stored_counter_goes_on_with_bounds_that_hold(seed):
    (old, new), counter = as_released(seed), DecayingCounter(0.05, max_size=3)
    counter.update(old[:250])
    counter = DecayingCounter.from_bytes(counter.to_bytes())
    for end in (250, 300):
        counter.update(new[250:end])
        right = Counter()
        for age, basket in enumerate(reversed(new[:end].to_lists())):
            for size in (1, 2, 3):
                right.update(dict.fromkeys(combinations(basket, size), 0.95**age))
        for items, count in right.items():
            low, high = counter.bounds(items)
            assert low - 1e-6 <= count <= high + 1e-6
        assert {item for items in counter.itemsets().to_dict() for item in items} <= {
            item for items in right for item in items
        }
