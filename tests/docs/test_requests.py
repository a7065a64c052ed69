import argparse
import re
from urllib.parse import parse_qs, urlsplit

import pytest

from fim_service.cli import main
from tests import servers
from tests.docs.pages import PAGES, code_spans, shell_lines, tokens

pytestmark = pytest.mark.servers

CURL = argparse.ArgumentParser("curl")
CURL.add_argument("url")
CURL.add_argument("-H", dest="headers", action="append", default=[])
CURL.add_argument("-d", dest="body")
CURL.add_argument("-X", dest="method")


@pytest.fixture(scope="module")
def service():
    server = servers.Service()
    try:
        server.start(True)
        for store, day in (("Bath", "2026-03-02"), ("York", "2026-03-03")):
            order = {"fim": 1, "items": ["pasta", "basil"], "time": f"{day}T10:00:00Z"}
            order["segments"] = {"store": store}
            server.http.post("/v1/baskets?wait=true", json=order).raise_for_status()
        yield server
    finally:
        server.close()


@pytest.fixture(scope="module")
def operations(service):
    """The names of the parameters, by method and path."""
    return {
        (method.upper(), path): {each["name"] for each in operation.get("parameters", ())}
        for path, methods in service.http.get("/openapi.json").json()["paths"].items()
        for method, operation in methods.items()
    }


@pytest.mark.parametrize("line", [c for p in PAGES for c in shell_lines(p, "curl")], ids=" ".join)
def test_every_curl_example_is_answered(service, line):
    curl = CURL.parse_args(line)
    answer = service.http.request(
        curl.method or ("POST" if curl.body else "GET"),
        curl.url.partition(":8000")[2],
        content=curl.body,
        headers=[header.split(": ") for header in curl.headers],
    )
    assert answer.is_success, answer.text


def test_the_readmes_commands_run_in_turn(service, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FIM_URL", service.url)
    (tmp_path / "orders.csv").write_text("tea,jam\n" * 7 + "oat\n" * 3)
    for line in shell_lines("README.md", "fim"):
        if line[0] in ("publish", "top") and "--kafka" not in line:
            with pytest.raises(SystemExit) as exit_:
                main(line)
            assert exit_.value.code == 0
    assert "jam + tea" in capsys.readouterr().out


def test_every_route_that_the_text_names_exists_with_its_parameters(operations):
    def exists(method, url):
        path, query = urlsplit(url).path.rstrip("…"), parse_qs(urlsplit(url).query)
        return any(
            method in (None, its_method)
            and re.fullmatch(re.sub(r"{.*?}", "[^/]+", its_path), path)
            and set(query) <= parameters
            for (its_method, its_path), parameters in operations.items()
        )

    spans = (span.replace("…/{", "/v1/snapshots/{") for page in PAGES for span in code_spans(page))
    named = [m.groups() for s in spans if (m := re.fullmatch(r"(?:(GET|POST) )?(/v1/\S+)", s))]
    assert named
    assert [route for route in named if not exists(*route)] == []


def test_every_parameter_in_a_table_exists(operations):
    named = set()
    for page in PAGES:
        parts = tokens(page)
        for at, token in enumerate(parts):
            first_cell = parts[at + 2].content if token.type == "tr_open" else ""
            if token.type == "tr_open" and parts[at + 1].type == "th_open":
                lists_parameters = first_cell == "Parameter"
            elif first_cell and lists_parameters:
                named.update(re.findall(r"`(\w+)[^`]*`", first_cell))
    assert named
    assert named - set().union(*operations.values()) == set()
