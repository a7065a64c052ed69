"""The walk-throughs' commands run in turn, and print what they show."""

import re
import shlex
import time

import pytest

from tests.docs.pages import code_blocks, shell_lines

PAGE = "docs/tutorial.md"


@pytest.fixture
def in_utc(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


def follow(page, fim, before=lambda _: None):
    steps = re.split(r"^\$ fim ", "".join(code_blocks(page, "console")), flags=re.MULTILINE)[1:]
    assert len(steps) > 4
    for command, *shown in map(str.splitlines, steps):
        before(command)
        done = fim(*shlex.split(command))
        assert done.status == 0, done.err
        printed = [line.split() for line in done.out.splitlines()]
        assert [line for line in shown if line.split() not in printed] == [], done.out


@pytest.mark.usefixtures("in_utc")
def test_each_command_prints_what_the_tutorial_shows(fim, start_service, tmp_path, monkeypatch):
    def serve_in_time(command):
        if command.startswith("publish"):
            [[_, *options]] = [line for line in shell_lines(PAGE, "fim") if line[0] == "serve"]
            monkeypatch.setenv("FIM_URL", start_service(*options, folder=tmp_path).url)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    follow(PAGE, fim, serve_in_time)
    assert code_blocks(PAGE, "")[0] in (tmp_path / "orders.csv").read_text()
    assert "exists already" in fim("example").err


def test_each_command_prints_what_the_page_of_findings_shows(fim, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    follow("docs/findings.md", fim)
