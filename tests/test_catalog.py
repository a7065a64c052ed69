import json
import pickle

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fim_core import Baskets, Catalog, InputError, LiveWindow, read_baskets, read_catalog

ROWS = {"sku": [7, 22697, 5012345678900], "name": ["Tea", "Cup", "Jam"], "Aisle": ["A", "B", None]}


def read(tmp_path, text, **options):
    (path := tmp_path / "products.csv").write_text(text)
    return read_catalog(path, **options)


def at(catalog, level, *items):
    codes, values = catalog.codes_at(level, pa.array(items, pa.string()))
    return [values[code].as_py() if code >= 0 else None for code in codes.tolist()]


def test_every_kind_of_table_gives_the_same_catalogue(tmp_path):
    frame = pd.DataFrame(ROWS)
    floats = frame.astype({"sku": float})
    book = openpyxl.Workbook()
    for row in [["Products", "2026"], list(ROWS), *zip(*ROWS.values(), strict=True)]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    floats.to_parquet(tmp_path / "a.parquet")
    floats.to_csv(tmp_path / "a.csv.gz", na_rep="NA")
    pd.concat([frame, frame]).to_csv(tmp_path / "a.txt", sep="\t", encoding="utf-16")
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    (tmp_path / "a.json").write_text(json.dumps(pa.table(ROWS).to_pylist(), indent=1))
    frames = [floats, frame.set_index("sku"), pl.DataFrame(ROWS), pa.table(ROWS)]
    items = "007", "22697", "5012345678900", "other"
    for source in [*tmp_path.iterdir(), *frames]:
        catalog = pickle.loads(pickle.dumps(read_catalog(source)))
        assert catalog.levels == ("Aisle",)
        assert at(catalog, "aisle", *items) == ["A", "B", None, None]
        assert list(map(catalog.labels.get, items)) == ["Tea", "Cup", "Jam", None]


def test_a_number_matches_another_spelling_only_where_zeros_were_lost(tmp_path):
    catalog = read(tmp_path, "item,name,c\n007,a,A\n12,b,B\n05,c,C\n5,d,D\n09,e,E\n009,f,F\n")
    items = "007", "7", "07", "012", "05", "5", "9"
    assert at(catalog, "c", *items) == ["A", "A", None, None, "C", "D", None]
    assert list(map(catalog.labels.get, items)) == ["a", "a", None, None, "c", "d", None]


def test_an_item_that_was_sold_under_its_name_is_not_new_however_that_is_spaced(tmp_path):
    catalog = read(tmp_path, "item,name,aisle\n1,Red  mug,A\n2,Tea,B\n3,Jam,B\n")
    assert catalog.items_beyond(["Red  mug", "TEA"]) == {"3"}


def test_the_reader_names_items_whose_zeros_a_spreadsheet_dropped(tmp_path):
    (labels := tmp_path / "labels.csv").write_text("7,Tea\n")
    (path := tmp_path / "baskets.dat").write_text("007 012\n007\n")
    assert read_baskets(path, labels=labels).labels == {"007": "Tea"}


@pytest.mark.parametrize(
    "text",
    [
        "item,category\nmilk,dairy\n",
        "category;Product Name\ndairy;milk\n",
        '"","labels","category"\n"1","milk","dairy"\n',
        "product_id,product_name,category\n17,milk,dairy\n",
        f'item,category,body\nmilk,dairy,"{"x" * 2000}\nfresh, cold\n"\n',
    ],
)
def test_baskets_that_hold_names_find_their_level(tmp_path, text):
    catalog = read(tmp_path, text)
    assert catalog.levels == ("category",)
    assert at(catalog, "category", "milk", "0milk") == ["dairy", None]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("item,aisle\n1,A\n1,B\n", "line 3: '1' is both 'A' and 'B' in the column 'aisle'"),
        ("item,aisle,Aisle\n1,A,B\n", "two columns are headed 'Aisle'"),
        ("milk,dairy\ncheese,dairy\n", "no header says whether its second column"),
        ("Vara;Grupp;Märke\n1;A;B\n", "no header says which is the item"),
        ("item,name,aisle\n1,Tea,A\n2,Ja", "it stops in the middle of its last line"),
        ("item,aisle\n", "no row has an item and a name or a level"),
        ('[{"item": 1, "aisle": "A"}, {"it', "truncated"),
    ],
)
def test_an_unclear_catalogue_is_refused_with_its_cause(tmp_path, text, words):
    with pytest.raises(InputError, match=f"cannot read the catalogue in .*products.csv: .*{words}"):
        read(tmp_path, text)


def test_an_unknown_level_says_what_there_is(tmp_path):
    text = "item,name,aisle,brand\n1,Tea,A,B\n"
    for catalog, words in [
        (Catalog(), "no catalogue is set"),
        (read(tmp_path, text, levels=False), "has only names"),
        (read(tmp_path, text), "has 'aisle', 'brand'"),
    ]:
        with pytest.raises(InputError, match=f"unknown level 'shelf': .*{words}"):
            at(catalog, "shelf", "1")


@pytest.mark.parametrize("exact", [None, True, False])
def test_a_display_name_stands_for_its_item_and_a_code_wins(exact):
    own = {"jam": "Old jam", "oat": "Oats", "x": "Mug", "y": "MUG"}
    baskets = Baskets.from_lists([["007", "jam", "oat"], ["007", "oat"], ["x", "y"]], labels=own)
    frame = pd.DataFrame({"sku": [7, "jam", "gone"], "name": ["Green Tea", "oat", "Unsold"]})
    window = LiveWindow(catalog=frame)
    window.update(baskets)

    def found(typed):
        return window.itemset([typed], exact=exact).items[0]

    typed = ["green\xa0 tea", "OATS", "oat", "OAT", "old jam", "unsold", "nothing"]
    assert list(map(found, typed)) == ["007", "oat", "oat", "jam", "jam", "gone", "nothing"]
    sets = window.itemsets(contains="Green Tea", exclude="Old jam", exact=exact).to_rows()
    assert [row["labels"] for row in sets] == [["Green Tea"], ["Green Tea", "Oats"]]
    [rule] = window.rules(
        antecedent="oats", consequent="green tea", max_size=2, exact=exact
    ).to_rows()
    assert (rule["antecedent"], rule["consequent"]) == (["oat"], ["007"])
    with pytest.raises(InputError, match="2 items are named 'mug'; use a code: 'x', 'y'"):
        found("mug")
