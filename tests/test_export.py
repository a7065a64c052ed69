import csv
import io
import json

import pyarrow as pa
import pytest

from fim_core.itemsets import export

AWKWARD = ["=1+1", 'a "b", c', "line\nbreak", "back\\slash", "é☕", "\x1b[31m", "-2", "@x"]
ROWS = [
    {"items": AWKWARD[:size], "item": item, "count": size, "lift": size / 3, "new": size > 2}
    for size, item in enumerate(AWKWARD)
]


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(export, "_BATCH_ROWS", 3)


def read_csv(table):
    return list(csv.DictReader(io.StringIO(export.to_csv(table).decode(), newline="")))


def to_json(table):
    return b"".join(export.in_pieces([table], "json"))


def test_json_and_json_lines_read_back_as_the_rows():
    table = pa.Table.from_pylist(ROWS)
    assert json.loads(to_json(table)) == ROWS
    assert [json.loads(line) for line in export.to_jsonl(table).splitlines()] == ROWS


def test_numbers_that_json_lacks_become_null():
    table = pa.table({"conviction": [float("inf"), float("nan"), None, 1e-9]})
    assert [row["conviction"] for row in json.loads(to_json(table))] == [*[None] * 3, 1e-9]


def test_a_set_is_one_csv_cell_that_reads_back_exactly():
    rows = read_csv(pa.Table.from_pylist(ROWS))
    assert [json.loads(row["items"]) for row in rows] == [row["items"] for row in ROWS]
    assert [float(row["lift"]) for row in rows] == [row["lift"] for row in ROWS]


def test_no_text_in_a_csv_becomes_a_formula():
    rows = read_csv(pa.table({"item": ["=1+1", " +1", "-2", "@x", "a=b"], "z": [-1.5] * 5}))
    assert [row["item"] for row in rows] == ["'=1+1", "' +1", "'-2", "'@x", "a=b"]
    assert rows[0]["z"] == "-1.5"


def test_an_empty_table_keeps_its_header():
    empty = pa.Table.from_pylist(ROWS)[:0]
    assert export.to_csv(empty) == b'"items","item","count","lift","new"\n'
    assert (to_json(empty), export.to_jsonl(empty)) == (b"[]\n", b"")
