import random

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fim_core import InputError, mine, read_baskets
from fim_core.io.api import as_baskets
from fim_core.io.options import ReadingOptions
from fim_core.mining.sources import FileSource
from tests.public_data import public_file

EXPECTED = [["jam", "tea"], ["oat"], ["tea"]]
ITEMS = ["tea", "oat", " jam", "tea", "tea", None]
FLAGS = {"tea": [1, 0, 1], "jam": [1, 0, 0], "oat": [0, 1, 0]}
TABLES = {
    "long": {"Order ID": [7, 3, 7, 5, 7, 3], "Item": ITEMS, "is_gift": [True] * 6},
    "text keys": {"invoice_no": ["a", "b", " a ", "c", "a", None], "sku": ITEMS},
    "a customer alone": {"user": [7, 3, 7, 5, 7, 3], "product": ITEMS},
    "one known name": {"tid": [7, 3, 7, 5, 7, 3], "thing": ITEMS, "qty": [1] * 6},
    "returns": {"order": [1, 2, 1, 3, 4, 2], "item": [*ITEMS[:5], "x"], "qty": [1, 2, 1, 1, -1, 0]},
    "0 and 1": FLAGS,
    "truth values": {name: [bool(f) or None for f in flags] for name, flags in FLAGS.items()},
    "floats": {name: [1.0 if f else np.nan for f in flags] for name, flags in FLAGS.items()},
    "flags with an index": {"Unnamed: 0": [0, 1, 2], **FLAGS},
    "dummies": {
        "order": [4, 5, 6, 4],
        "tea": [1, 0, 1, 0],
        "jam": [0, 0, 0, 1],
        "oat": [0, 1, 0, 0],
    },
    "lists": {"id": ["a", None, "a"], "items": EXPECTED, "tags": [["x"], [], []]},
    "padded": {"Item 1": ["tea", "oat", ""], "Item 2": ["jam", None, "tea"], "Item 3": [None] * 3},
}


@pytest.fixture(params=["pandas", "polars", "arrow", "parquet"])
def read(request, tmp_path):
    def read_columns(columns, **options):
        if request.param == "parquet":
            pq.write_table(pa.table(columns), tmp_path / "t.parquet", row_group_size=2)
            return read_baskets(tmp_path / "t.parquet", **options)
        make = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.table}[request.param]
        return as_baskets(make(columns), **options)

    return read_columns


@pytest.mark.parametrize("name", TABLES)
def test_every_shape_of_table_gives_the_same_baskets(read, name):
    assert read(TABLES[name]).to_lists() == EXPECTED


def test_a_one_hot_array_is_not_taken_for_baskets_of_the_items_0_and_1():
    with pytest.raises(InputError, match="one-hot array"):
        mine(np.array([[1, 0, 1], [1, 1, 0]]))
    assert mine(np.array([[1, 2], [1, 3]])).to_dict()["1",] == 2


def test_options_name_the_columns(read):
    table = {"who": [1, 1, 1, 2, 1, 1], "day": list("abaaab"), "what": ITEMS, "item": ["x"] * 6}
    assert read(table, basket_column=["who", "day"], item_column="what").to_lists() == EXPECTED
    assert read(TABLES["lists"], item_column="tags").to_lists() == [["x"], [], []]
    assert len(read(TABLES["returns"], keep_returns=True)) == 4


def test_an_item_code_is_labelled_with_its_most_frequent_name(read):
    names = ["lost", "Tea", "Tea ", None]
    baskets = read({"InvoiceNo": [1, 2, 3, 3], "StockCode": [7, 7, 7, 8], "Description": names})
    assert (baskets.to_lists(), baskets.labels) == ([["7"], ["7"], ["7", "8"]], {"7": "Tea"})


@pytest.mark.parametrize(
    ("table", "options", "complaint"),
    [
        ({"Member_number": [5], "Date": ["x"], "itemDescription": ["a"]}, {}, "`basket_column="),
        ({"order_id": [5], "session": [6], "item": ["a"]}, {}, "'order_id', 'session'.*basket_col"),
        ({"order_id": [5], "sku": ["a"], "product_id": [4]}, {}, "`item_column="),
        ({"a": [["x"]], "b": [["y"]]}, {}, "item_column="),
        ({"age": [25, 40], "jam": [1, 0], "oat": [0, 1]}, {}, "only 0 and 1"),
        ({"0": [5, 5], "1": ["a", "b"]}, {}, "`item_column="),
        ({"order": [5, None], "item": ["a", "b"]}, {}, "row 2: the column 'order' is blank"),
        ({"order": [5], "item": ["a"], "qty": ["two"]}, {}, "`keep_returns=True`"),
        ({"items": [["a"]], "count": [5], "support": [0.5]}, {}, "itemsets that were mined"),
        ({"order": [[5]], "item": ["a"]}, {}, "'order' holds .*list"),
        (
            {"order": [5], "item": ["a"], "tags": [["x"]]},
            {"where": "tags=x"},
            "'tags' holds .*list",
        ),
        (FLAGS, {"item_column": "sku"}, "no column 'sku', only 'tea'"),
    ],
)
def test_an_unclear_table_is_refused_with_the_way_out(read, table, options, complaint):
    with pytest.raises(InputError, match=complaint):
        read(table, **options)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(FLAGS).astype(pd.SparseDtype(bool, False)),
        pd.DataFrame(FLAGS).astype(pd.SparseDtype(int, 1)),
        pd.DataFrame(FLAGS).astype(pd.SparseDtype(float)).assign(order_id=list("xyz")),
        pd.DataFrame(TABLES["long"]).astype({"Item": "category", "Order ID": "category"}),
        pd.DataFrame(TABLES["long"]).set_index("Order ID"),
        pd.DataFrame({"InvoiceNo": [7, "C3", "7", 5.0, 7, "C3"], "item": ITEMS}),
        pd.DataFrame([["tea", "jam", np.nan], ["oat", None, None], ["tea", "", None]]),
        pd.DataFrame({"basket": list(map(frozenset, EXPECTED))}),
        pl.DataFrame(TABLES["long"]).cast({"Item": pl.Categorical}),
        pa.record_batch(TABLES["long"]),
    ],
    ids=lambda frame: type(frame).__name__,
)
def test_each_librarys_own_column_types_are_read(frame):
    assert as_baskets(frame).to_lists() == EXPECTED


def test_a_series_may_have_gaps_and_mixed_items():
    assert as_baskets(pd.Series([[7, "x"], np.nan, {"7"}])).to_lists() == [["7", "x"], [], ["7"]]


def test_an_empty_table_has_no_baskets(read):
    assert len(read({"order": [], "item": []})) == 0


def test_an_order_whose_rows_lie_in_several_files_is_one_basket(tmp_path):
    chance = random.Random(1)
    rows = [{"order": chance.randrange(50), "item": chance.choice("abcdef")} for _ in range(300)]
    expected = {}
    for row in rows:
        expected.setdefault(row["order"], set()).add(row["item"])
    for part in range(3):
        table = pa.Table.from_pylist(rows[100 * part : 100 * part + 100])
        pq.write_table(table, tmp_path / f"{part}.parquet")
    source = FileSource([tmp_path], ReadingOptions(merge_orders=True))
    chunks = [chunk.to_lists() for chunk in source.chunks(100)]
    assert len(chunks) > 3
    assert [basket for chunk in chunks for basket in chunk] == list(map(sorted, expected.values()))
    assert len(source.split(3)) == 1


def save_rotated(path, version="1"):
    table = pa.table({"seq": range(300), "id": [None] * 300, "items": EXPECTED * 100})
    footer = {"fim.format": version, "fim.labels": '{"tea": "Tea"}'}
    pq.write_table(table.replace_schema_metadata(footer), path, row_group_size=120)


def test_a_folder_of_rotated_files_is_streamed_with_its_labels(tmp_path):
    (tmp_path / "snapshots").mkdir()
    for name in ("a.parquet", "b.parquet", "_set-aside.parquet", "snapshots/c.parquet"):
        save_rotated(tmp_path / name)
    source = FileSource([tmp_path])
    assert max(map(len, source.chunks(1000))) < 120
    assert len(source.split(3)) == 2
    notes = []
    baskets = read_baskets(tmp_path, report=notes.append)
    assert (baskets.to_lists(), baskets.labels) == (EXPECTED * 200, {"tea": "Tea"})
    assert notes[0].endswith("and 1 more: 600 baskets; items in 'items', a basket a row")


def test_a_parquet_file_that_cannot_be_read_is_named(tmp_path):
    save_rotated(tmp_path / "new.parquet", version="9")
    (tmp_path / "cut.parquet").write_bytes((tmp_path / "new.parquet").read_bytes()[:-20])
    for name, complaint in [("new", "version 9"), ("cut", "magic"), ("absent", "No such file")]:
        with pytest.raises(InputError, match=f"{name}.parquet: .*{complaint}"):
            read_baskets(tmp_path / f"{name}.parquet")


@pytest.mark.parametrize(
    ("name", "options", "baskets", "items"),
    [
        ("BreadBasket_DMS.csv", {}, 9531, 95),
        ("basket_analysis_onehot.csv", {}, 999, 16),
        ("Groceries_dataset.csv", {"basket_column": ["Member_number", "Date"]}, 14_963, 167),
        ("online_retail", {}, 1629, 2805),
        ("online_retail", {"keep_returns": True}, 2025, 2822),
    ],
)
def test_public_tables_give_their_known_baskets(name, options, baskets, items):
    path = public_file(name)
    files = sorted(path.glob("*.csv")) if path.is_dir() else [path]
    lists = as_baskets(pd.concat(map(pd.read_csv, files)), **options).to_lists()
    assert (len(lists), len(set().union(*lists))) == (baskets, items)
