"""Requests made from the OpenAPI document get no 5xx, and answers that the document describes."""

import os
import subprocess
import sys

import pytest

from tests.service.talk import post

EXAMPLES = os.environ.get("FIM_TEST_EXAMPLES", "10")
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
    "unsupported_method",
]
# Requests for snapshots would each wait for a job, so the service has its two beforehand.
CONFIG = """
[[operations]]
include-name = "POST /v1/snapshots"
parameters = { "query.wait" = false }

[[operations]]
include-name = "DELETE /v1/baskets"
parameters = { "query.dry_run" = true }
"""


def fill(service):
    labels = {"0": "Zero", "tea": "Green tea"}
    for extra, repeats in ((["0"], 3000), (["a", "b"], 300)):
        baskets = [["tea", "jam", *extra], ["tea"], ["0", "1"]] * repeats
        post(service, [{"fim": 1, "items": items, "labels": labels} for items in baskets] + [b"x"])
        assert service.http.post("/v1/snapshots?wait=true").json()["state"] == "done"


@pytest.mark.parametrize("is_filled", [False, True], ids=["empty", "filled"])
def test_schemathesis_finds_nothing(start_service, is_filled):
    service = start_service("--decay", "0.0003", env={"FIM_API_TOKEN": "t"} if is_filled else {})
    service.http.headers["authorization"] = "Bearer t"
    if is_filled:
        fill(service)
    (service.folder / "schemathesis.toml").write_text(CONFIG)
    options = [
        *("--checks", ",".join(CHECKS), "--max-examples", EXAMPLES, "--seed", "1"),
        *("--generation-database", "none", "--suppress-health-check", "all"),
        *("--header", "Authorization: Bearer t", "--no-color"),
        # Each upload starts a process.
        *("--exclude-name", "POST /v1/imports"),
        *("--phases", "coverage,fuzzing" if is_filled else "fuzzing"),
        *(() if is_filled else ("--exclude-path", "/v1/baskets")),
    ]
    done = subprocess.run(
        [sys.executable, "-m", "schemathesis.cli", "run", f"{service.url}/openapi.json", *options],
        cwd=service.folder,
        env=os.environ | {"NO_PROXY": "*"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert bool(service.baskets()) == is_filled
    assert "Traceback" not in service.log
