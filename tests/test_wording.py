"""The library names an option as Python does, and the commands and the service name its flag."""

import ast
import inspect
import json
import logging
import re
from dataclasses import fields
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

import fim_core
from fim_core import InputError, LiveWindow, mine, read_baskets, read_catalog
from fim_core.io.options import ReadingOptions
from fim_service.runtime.logs import JsonFormatter, TextFormatter
from fim_service.runtime.outages import Outages

LIBRARY = Path(fim_core.__file__).parent
UNCLEAR = pd.DataFrame({"order": [1, 1, 2], "Ware": list("aba"), "Sorte": list("ccd")})


def texts(folder):
    """Yields the place and the value of each string that is no docstring."""
    for path in sorted(folder.rglob("*.py")):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
            if is_text and node not in docstrings:
                yield f"{path.relative_to(LIBRARY)}:{node.lineno}", node.value


def test_the_library_names_no_flag():
    # A text that ends in two dashes is the start of an f-string's flag.
    flag = re.compile(r"(?<![\w-])--(?:[a-z]|$)")
    assert [place for place, text in texts(LIBRARY) if flag.search(text)] == []


def test_each_option_that_the_reader_names_exists():
    real = {option.name for option in fields(ReadingOptions)}
    for function in (mine, read_baskets, read_catalog, LiveWindow):
        real.update(inspect.signature(function).parameters)
    named = {name for _, text in texts(LIBRARY / "io") for name in re.findall(r"`(\w+)=", text)}
    assert len(named) > 5
    assert named - real == set()


def stop(source, **options):
    with pytest.raises(InputError) as stopped:
        read_baskets(source, **options)
    return stopped.value


@pytest.mark.parametrize("kind", ["frame", "csv", "parquet"])
def test_a_stop_lists_the_columns_that_would_settle_it(tmp_path, kind):
    source = UNCLEAR
    if kind != "frame":
        source = tmp_path / f"orders.{kind}"
        getattr(UNCLEAR, f"to_{kind}")(source, index=False)
    error = stop(source, basket_column="order")
    assert (error.option, error.choices) == ("item_column", ("order", "Ware", "Sorte"))
    assert stop(source, item_column="Waren").choices == ("order", "Ware", "Sorte")


@pytest.mark.parametrize(
    ("content", "option", "choices"),
    [
        (b"tea\nth\xe9\n", "encoding", ("cp1252", "cp1250", "cp1251")),
        (b"a b c\n" * 20 + b"d 1,5 e\n", "separator", ("space", "comma")),
        (b"order,item\n1,a|b\n2,a|c\n", "item_separator", ("pipe", "none")),
    ],
    ids=["encoding", "separator", "item_separator"],
)
def test_each_choice_of_a_stop_reads_the_file(tmp_path, content, option, choices):
    (path := tmp_path / "orders.txt").write_bytes(content)
    error = stop(path)
    assert (error.option, error.choices) == (option, choices)
    for choice in choices:
        assert len(read_baskets(path, **{option: choice})) > 1


def test_a_stop_lists_a_workbooks_sheets(tmp_path):
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet("April")):
        sheet.append(["tea", "jam"])
    book.save(tmp_path / "orders.xlsx")
    error = stop(tmp_path / "orders.xlsx")
    assert (error.option, error.choices) == ("sheet", ("Sheet", "April"))


def test_the_advice_stays_apart_from_the_cause_when_the_file_is_named(tmp_path):
    (path := tmp_path / "orders.txt").write_bytes(b"tea\n\x81\n")
    error = stop(path, encoding="cp1252")
    assert error.cause == f"cannot read {path}: line 2: it is not cp1252 text"
    assert error.advice.startswith("pass `encoding='cp1250'` in Central Europe, or")


def test_a_preview_names_flags_in_its_notes_and_rejections(fim, tmp_path):
    (path := tmp_path / "orders.csv").write_text("order,item,qty\n1,tea,1\n1,jam,-1\n2,oat,few\n")
    shown = fim("preview", path, "--ignore", "green tea").out
    assert "(see --keep-returns)" in shown
    assert "--ignore 'green tea' matches nothing" in shown
    assert "no quantity; pass --keep-returns to count every row" in shown


def test_logs_and_outages_name_flags():
    record = logging.makeLogRecord({"msg": "Failed: %s", "args": ("raise `memory=`",)})
    assert TextFormatter().format(record) == "Failed: raise --memory"
    assert json.loads(JsonFormatter().format(record))["message"] == "Failed: raise --memory"
    outages = Outages()
    outages.begin("topic", "no items (`items_path=`)")
    assert outages.reasons == {"topic": "no items (--items-path)"}
