"""Short ways to talk to a running service."""

import json

from tests.servers import Server

NDJSON = {"content-type": "application/x-ndjson"}


def post(service, messages, wait=True):
    lines = [each if isinstance(each, bytes) else json.dumps(each).encode() for each in messages]
    return service.http.post(
        "/v1/baskets", content=b"\n".join(lines), headers=NDJSON, params={"wait": wait}
    )


def get(service, path, **parameters):
    response = service.http.get(path, params=parameters)
    assert response.status_code == 200, response.text
    return response.json()


def status(service):
    return get(service, "/v1/status")


def counts(service, path="/v1/itemsets", **parameters):
    """Of the live window, these are the counter's own unless `exact` is given."""
    parameters = {"exact": False} | parameters if path == "/v1/itemsets" else parameters
    rows = get(service, path, limit=100_000, **parameters)["itemsets"]
    return {tuple(row["items"]): row["count"] for row in rows}


def wait_for_reason(service, words):
    """Waits until /readyz says that the service is waiting because of `words`."""

    def says_so():
        return Server.is_ready(service) and words in service.http.get("/readyz").text

    service.wait_until(says_so)
    assert service.http.get("/readyz").status_code == 503
