import os
import subprocess
import sys
from importlib.metadata import version

import numba
import pytest

from fim_service.cli.output import COMPILING, explain_compiling


def test_version(fim):
    assert fim("--version").out.strip() == version("fim-stream")


@pytest.mark.parametrize("command", [[], ["publish"], ["top"], ["demo"]], ids=str)
def test_help_loads_neither_numba_nor_arrow(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "fim_service", *command, "--help"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "Usage: fim" in done.stdout
    assert imported & {"cyclopts", "numba", "pyarrow"} == {"cyclopts"}


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["publsh"], "publsh"),
        (["publish"], "name a file"),
        (["publish", "no\nsuch\x1b.csv", "--timezone", "UTC"], "No such file"),
        (["publish", "x", "--rate", "0"], "--rate"),
        (["publish", "x", "--ids", "all"], "--ids"),
        (["publish", "x", "--topic", "t"], "--kafka"),
        (["publish", "x", "--url", "127.0.0.1:1", "--kafka", "127.0.0.1:1"], "not both"),
        (["top", "--limit", "many"], "--limit"),
        (["top", "--url", "ftp://127.0.0.1"], "--url"),
        (["top", "--watch", "--format", "csv"], "--watch"),
        (["demo", "nowhere.csv"], "nowhere.csv"),
    ],
)
def test_bad_usage_exits_2_with_one_line(fim, arguments, named):
    done = fim(*arguments)
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert named in done.err
    assert "\x1b" not in done.err


def test_a_closed_pipe_is_not_reported(scripted):
    scripted.script.append((200, {}))
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "fim_service", "top", "--url", scripted.url, "--format=json"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_compiling_is_explained_once_and_only_when_it_happens(capsys):
    first, second = numba.njit(lambda: 1), numba.njit(lambda: 2)
    for expected in (COMPILING + "\n", ""):
        with explain_compiling():
            first(), second()
        assert capsys.readouterr().err == expected
