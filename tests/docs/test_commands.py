import re

import pytest
import trustme

from fim_service.cli import build_app, main
from tests.docs.pages import PAGES, code_spans, shell_lines

LINES = [line for page in PAGES for line in shell_lines(page, "fim")]
NOT_OURS = {"--help", "--profile", "--version"}


def test_the_examples_are_found():
    assert {"mine", "preview", "publish", "serve", "top"} <= {line[0] for line in LINES}


@pytest.mark.parametrize("line", LINES, ids=" ".join)
def test_every_command_line_parses(line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trustme.CA().cert_pem.write_to_path("ca.pem")
    command, *_ = build_app(line[:1]).parse_args(line, print_error=False, exit_on_error=False)
    assert command.__name__ == line[0]


@pytest.mark.parametrize(
    "line",
    [
        line
        for line in LINES
        if line[0] in ("mine", "preview") and line[1].endswith(".csv") and "--join" not in line
    ],
    ids=" ".join,
)
def test_the_commands_that_need_only_a_file_run(line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / line[1]).write_text("tea,jam\n" * 7 + "oat\n" * 3)
    with pytest.raises(SystemExit) as exit_:
        main(line)
    assert exit_.value.code == 0


def test_every_flag_that_the_text_names_exists():
    app, flags = build_app([]), set(NOT_OURS)
    for name in (name for name in app if not name.startswith("-")):
        for argument in app[name].assemble_argument_collection():
            flags.update(argument.names)
    named = {
        (page, flag)
        for page in PAGES
        for span in code_spans(page)
        if span.startswith(("--", "fim "))
        for flag in re.findall(r"--[a-z][a-z-]*", span)
    }
    assert named
    assert {(page, flag) for page, flag in named if flag not in flags} == set()
