"""A file over HTTP is read and published as by the commands."""

import asyncio
import gzip
import io
import sys
import zipfile
from types import SimpleNamespace

import psutil
import pytest

from fim_core.limits import MAX_UNPACKED_UPLOAD_BYTES
from fim_service.api.imports import while_connected
from fim_service.api.problems import ProblemError
from fim_service.runtime.children import run_child
from tests.forking import ForkedService
from tests.service.talk import counts

pytestmark = pytest.mark.servers

EXPORT = "order;item\n1;Crème\n1;Tea\n2;Tea\n".encode("cp1252")


@pytest.fixture(scope="module")
def service():
    with ForkedService(env={"FIM_API_TOKEN": "secret"}) as service:
        service.http.headers["authorization"] = "Bearer secret"
        yield service


def upload(service, name="../-März.csv", **query):
    return service.http.post("/v1/imports", content=EXPORT, params={"name": name} | query)


def test_the_advice_for_a_refused_file_works_and_a_dry_run_sends_nothing(service):
    refusal = upload(service)
    assert (refusal.status_code, "--encoding" in refusal.json()["detail"]) == (422, True)
    seen = upload(service, options="--encoding cp1252", dry_run=True).json()
    assert seen["notes"][0].startswith("_März.csv: 2 baskets")
    assert "Crème + Tea" in seen["report"]
    assert counts(service) == {}
    assert "2 accepted" in upload(service, options="--encoding=cp1252").json()["report"]
    assert set(counts(service, max_size=1)) == {("Tea",), ("Crème",)}


@pytest.mark.parametrize(
    "options",
    [
        "other.csv",
        "--labels other.csv",
        "--join other.csv",
        "--url x",
        "--kafka x",
        "--sheet",
        "'",
        "--sheet \0",
    ],
)
def test_options_can_name_no_other_file_or_server(service, options):
    refusal = upload(service, options=options)
    assert (refusal.status_code, refusal.json()["parameter"]) == (422, "options")


@pytest.mark.parametrize("name", ["orders.json.gz", "orders.zip"])
def test_a_small_file_that_unpacks_to_too_much_is_refused(service, name):
    packed, blanks = io.BytesIO(), bytes(MAX_UNPACKED_UPLOAD_BYTES + 1)
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("orders.json", blanks)
    content = packed.getvalue() if name.endswith("zip") else gzip.compress(blanks, 1)
    refusal = service.http.post("/v1/imports", content=content, params={"name": name})
    assert (refusal.status_code, "bytes unpacked" in refusal.json()["detail"]) == (413, True)


def test_a_file_that_takes_too_much_memory_is_refused(service):
    heavy = gzip.compress(b"[" + b'["a"],' * 30_000_000 + b'["a"]]', 1)
    refusal = service.http.post(
        "/v1/imports", content=heavy, params={"name": "a.json.gz"}, timeout=100
    )
    assert (refusal.status_code, "GiB of memory" in refusal.json()["detail"]) == (413, True)


async def test_the_reading_stops_when_its_client_goes(tmp_path):
    pid = tmp_path / "pid"
    forever = f"import os, time; open({str(pid)!r}, 'w').write(str(os.getpid())); time.sleep(600)"

    async def leave():
        while not (pid.exists() and pid.read_text()):  # noqa: ASYNC110
            await asyncio.sleep(0.01)

    reading = run_child([sys.executable, "-c", forever], 600, 1 << 30)
    with pytest.raises(ProblemError, match="The client left"):
        await while_connected(SimpleNamespace(receive=leave), reading)
    assert not psutil.pid_exists(int(pid.read_text()))
