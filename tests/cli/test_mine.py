import csv
import io
import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fim_core import mine
from fim_core.itemsets import export
from fim_service.cli import results


def test_a_jsonl_line_has_the_items_the_count_and_the_support(fim, orders):
    run = fim("mine", orders, "--min-size", 2, "--format", "jsonl")
    assert json.loads(run.out) == {"items": ["jam", "tea"], "count": 7, "support": 0.7}
    assert "10 baskets, one a line" in run.err


def test_the_table_states_the_threshold_and_the_cap(fim, orders):
    assert fim("mine", orders, "--min-support", "50%", "--max-size", 2).out.splitlines() == [
        "3 itemsets of up to 2 items in at least 5 of 10 baskets (50%)",
        "",
        "Support  Count  Items",
        " 70.00%      7  jam",
        " 70.00%      7  tea",
        " 70.00%      7  jam + tea",
    ]


def test_a_rule_option_lists_rules(fim, orders):
    lines = fim("mine", orders, "--consequent", "tea", "--sort", "conviction").out.splitlines()
    assert lines[0].startswith("1 rule, from 1 itemset of 2 items or more")
    assert lines[3].split() == ["100.0%", "1.43", "70.00%", "7", "inf", "jam", "→", "tea"]


def test_the_passes_are_reported_beside_the_result(fim, orders):
    run = fim("mine", orders, "--min-count", 5, "--algorithm", "apriori", "--format", "csv")
    assert "pass 1, items: 3 candidates, 2 frequent" in run.err
    assert run.out.splitlines()[0] == '"items","count","support"'


READERS = {
    "json": lambda path, key: json.loads(path.read_text())[key],
    "jsonl": lambda path, _: list(map(json.loads, path.read_text().splitlines())),
    "parquet": lambda path, _: pq.read_table(path).to_pylist(),
    "csv": lambda path, _: [
        {name: json.loads(cell or "null") for name, cell in row.items()}
        for row in csv.DictReader(io.StringIO(path.read_text()))
    ],
}


@pytest.mark.parametrize("ending", READERS)
@pytest.mark.parametrize("key", ["itemsets", "rules"])
@pytest.mark.parametrize("min_count", [1, 99])
def test_every_format_holds_the_librarys_rows(fim, tmp_path, monkeypatch, ending, key, min_count):
    monkeypatch.setattr(results, "_BATCH_ROWS", 3)
    source, output = tmp_path / "in.csv", tmp_path / f"out.{ending}"
    source.write_text('=1+1,thé,"a ""b"""\n=1+1,thé\n007,thé\n')
    run = fim(
        "mine", source, "--min-count", min_count, "-o", output, *["--rules"][: key == "rules"]
    )
    assert (run.status, run.out) == (0, "")
    found = mine(source, min_count=min_count)
    expected = found.rules(adjusted=True) if key == "rules" else found
    expected = expected.to_arrow().drop_columns("count_max")
    assert READERS[ending](output, key) == expected.to_pylist()


def test_a_failed_write_leaves_the_old_file_and_no_other(fim, orders, monkeypatch):
    def fill_the_disk(_):
        raise OSError(28, "No space left on device")

    output = orders.with_name("out.json")
    output.write_text("old")
    monkeypatch.setattr(export, "to_jsonl", fill_the_disk)
    run = fim("mine", orders, "--output", output)
    assert (run.status, output.read_text()) == (1, "old")
    assert "No space left" in run.err
    assert set(orders.parent.iterdir()) == {orders, output}


def test_a_replaced_file_keeps_its_permissions(fim, orders):
    output = orders.with_name("out.csv")
    output.touch(0o600)
    assert fim("mine", orders, "--output", output).status == 0
    assert (output.stat().st_mode & 0o777, "jam" in output.read_text()) == (0o600, True)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("", "name a file"),
        ("absent.csv", "cannot read absent.csv"),
        ("orders.csv --min-support 5", "--min-support must be a share"),
        ("orders.csv --min-confidence 50", "--min-confidence must be a share"),
        ("orders.csv --top 0", "--top"),
        ("orders.csv --min-lift nan", "lift"),
        ("orders.csv --memory lots", "memory must be a size"),
        ("orders.csv --algorithm fpgrowth", "--algorithm"),
        ("orders.csv --item-column sku", "no column 'sku'"),
        ("orders.csv --output orders.csv", "it is an input"),
        ("orders.csv --output out.xlsx", "pass --format"),
        ("orders.csv --output absent/out.csv", "its folder does not exist"),
    ],
)
def test_bad_usage_exits_2_with_one_line(fim, orders, monkeypatch, arguments, complaint):
    monkeypatch.chdir(orders.parent)
    run = fim("mine", *arguments.split())
    assert (run.status, run.out, run.err.count("\n")) == (2, "", 1)
    assert complaint in run.err


@pytest.mark.parametrize("algorithm", ["auto", "son"])
def test_a_table_is_mined_alike_from_parquet_and_from_a_frame(fim, tmp_path, algorithm):
    table = {"who": [5, 6, 5], "sku": [1, 1, 2], "description": ["Tea", "Tea", "Jam"]}
    pq.write_table(pa.table(table), tmp_path / "lines.parquet")
    assert "--basket-column" in fim("mine", tmp_path).err
    run = fim("mine", tmp_path, "--basket-column", "who", "--algorithm", algorithm, "--format=json")
    found = mine(pd.DataFrame(table), basket_column="who", algorithm=algorithm)
    rows = json.loads(run.out)["itemsets"]
    assert rows == found.to_arrow().drop_columns("count_max").to_pylist()
    assert rows[2] == {"items": ["1", "2"], "labels": ["Tea", "Jam"], "count": 1, "support": 0.5}


def test_an_item_cannot_command_the_terminal_or_pass_for_two(fim, tmp_path):
    (tmp_path / "in.csv").write_text("\x1b[2J,a + b\n")
    assert fim("mine", tmp_path / "in.csv").out.splitlines()[-1].endswith('\\x1b[2J + "a + b"')


def test_a_pipe_is_mined_with_progress_on_a_terminal_and_the_result_apart():
    arguments = "mine - --kind maximal --min-count 1 --rules --algorithm pcy --format jsonl"
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-m", "fim_service", *arguments.split()],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
    ) as process:
        os.close(terminal)
        process.stdin.write(b"tea,jam\ntea\n")
        process.stdin.close()
        shown = b""
        with suppress(OSError):  # How Linux says that the other end has closed.
            while piece := os.read(screen, 1 << 16):
                shown += piece
        os.close(screen)
        assert [json.loads(line)["confidence"] for line in process.stdout] == [1, 0.5]
    assert b"Pass " in shown
