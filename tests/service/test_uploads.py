"""A file over HTTP is read and published as by the commands."""

import pytest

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
    ["other.csv", "--labels other.csv", "--url x", "--kafka x", "--sheet", "'", "--sheet \0"],
)
def test_options_can_name_no_other_file_or_server(service, options):
    refusal = upload(service, options=options)
    assert (refusal.status_code, refusal.json()["parameter"]) == (422, "options")
