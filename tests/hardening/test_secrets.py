"""Who gets in on every route, and that no secret comes out anywhere."""

import json
import logging
import os
import signal
import subprocess
import sys

import psutil
import pytest
import trustme
from redis import Redis

from fim_service import cli
from fim_service.runtime import logs
from fim_service.store.redis import RedisStore
from tests.servers import HOST, RedisServer, S3Server, Service, free_port
from tests.service.talk import get, post, wait_for_reason

pytestmark = pytest.mark.servers

MARK = "hush"
"""Every secret here holds this."""
TOKENS = {"FIM_API_TOKEN": "full-hush", "FIM_READ_TOKEN": "read-hush"}
FULL, READ = ({"authorization": f"Bearer {token}"} for token in TOKENS.values())


def fim(*arguments, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("FIM_")}
    command = [sys.executable, "-m", "fim_service", *map(str, arguments)]
    done = subprocess.run(
        command, env=inherited | variables, capture_output=True, text=True, timeout=120
    )
    assert MARK not in done.stdout + done.stderr
    return done


def assert_keeps_secrets(service):
    paths = ["/readyz", "/v1/status", "/metrics", "/v1/snapshots", "/v1/dead-letters"]
    told = [service.http.get(path, headers=FULL).text for path in (*paths, "/openapi.json")]
    service.stop()
    assert MARK not in "".join(told) + service.log
    assert all(json.loads(line)["level"] for line in service.log.splitlines() if line[:1] == "{")


@pytest.fixture(scope="module")
def guarded():
    with Service("--stream", "demo", env=TOKENS) as service:
        yield service


def routes(service):
    for path, methods in get(service, "/openapi.json")["paths"].items():
        if path not in ("/healthz", "/readyz"):
            yield from ((method, path.replace("{id}", "latest")) for method in methods)


def test_every_route_needs_a_token_and_the_read_token_only_reads(guarded):
    found = list(routes(guarded))
    assert len(found) > 15
    for method, path in found:
        for headers in ({}, {"authorization": "Bearer"}, {"authorization": "Basic full-hush"}):
            assert guarded.http.request(method, path, headers=headers).status_code == 401
        is_refused = guarded.http.request(method, path, headers=READ).status_code == 403
        assert is_refused == (method != "get" or path in ("/v1/dead-letters", "/v1/baskets")), path


@pytest.mark.parametrize(
    "path", ["/static/%2e%2e/access.py", "/static/%2e%2e/v1/status", "/v1/dead%2Dletters"]
)
def test_another_spelling_of_a_path_opens_nothing(guarded, path):
    assert guarded.http.get(path).status_code in (401, 404)
    assert guarded.http.get(path, headers=READ).status_code in (403, 404)


def test_without_tokens_another_site_reads_no_route_and_no_reason(start_service):
    service = start_service("--redis", f"redis://{HOST}:{free_port()}", wait=False)
    wait_for_reason(service, "Redis")
    for headers in ({"host": "other.example"}, {"origin": "https://other.example"}):
        for method, path in routes(service):
            assert service.http.request(method, path, headers=headers).status_code == 403
        probe = service.http.get("/readyz", headers=headers)
        assert probe.status_code == 503
        assert "Redis" not in probe.text


def test_the_commands_send_their_token(guarded, tmp_path):
    (file := tmp_path / "baskets.txt").write_text("tea jam\n")
    place = {"FIM_URL": guarded.url}
    assert "--token" in fim("top", **place).stderr
    assert "cannot write" in fim("publish", file, "--token", "read-hush", **place).stderr
    assert fim("publish", file, FIM_TOKEN="full-hush", **place).returncode == 0
    assert "jam" in fim("top", "--token", "read-hush", **place).stdout
    assert fim("simulate", "--seconds", 0, FIM_TOKEN="full-hush", **place).returncode == 0


def test_a_stray_signal_does_not_stop_the_service(guarded):
    guarded.process.send_signal(signal.SIGUSR2)
    assert guarded.is_ready()
    assert guarded.is_ready()
    assert "debugger" not in guarded.log


@pytest.mark.parametrize("command", ["serve", "top"])
def test_help_shows_no_secret(command):
    urls = {"FIM_REDIS": f"redis://:hush@{HOST}", "FIM_URL": f"http://me:hush@{HOST}"}
    done = fim(command, "--help", FIM_TOKEN="hush", FIM_KAFKA_PASSWORD="hush", **TOKENS, **urls)
    assert "token" in done.stdout


@pytest.mark.parametrize(
    "arguments",
    [
        f"serve --redis redis://:hush/x@{HOST}:1",
        f"serve --redis redis://me:hush#x@{HOST}:1",
        f"serve --redis redis://me:[hush]@{HOST}:1",
        "serve --redis redis://:hush",
        f"restore --redis redis://:hush@{HOST}:1?pasword=hush",
        f"restore --redis redis://:hush@{HOST}:1?db=hush",
        f"restore --redis redis://:hush@{HOST}:99999",
        f"restore --history nowhere://me:hush@{HOST}/history",
        f"restore --history s3://key:/hush@shop/h?endpoint_override={HOST}:1&region=us-east-1",
        f"serve --kafka me:hush@{HOST}:1",
        f"serve --schema-registry me:hush@{HOST}:1",
        "serve --api-token hush --read-token hush",
        "serve --api-token hush --api-token hush2",
        "serve --api-tokn=hush",
        "serve --api-tokn hush",
        "top --url http://me:hush@",
        f"top --url http://me:hush/x@{HOST}:1",
        f"top --url {HOST}:1 --token hush\nx",
    ],
)
def test_a_mistake_is_told_in_one_line_without_the_secret(arguments, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="2"):
        cli.main(arguments.split(" "))
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith("fim: ")
    assert MARK not in line


def test_refused_passwords_stay_secret(start_server, start_service):
    redis = start_server(RedisServer(None, "requirepass other"))
    variables = {
        "FIM_REDIS": f"redis://:hush@{redis.address}",
        "FIM_KAFKA": f"{HOST}:{free_port()}",
        "FIM_KAFKA_USERNAME": "me",
        "FIM_KAFKA_PASSWORD": "hush",
        "FIM_SCHEMA_REGISTRY": f"http://me:hush@{HOST}:{free_port()}",
    }
    service = start_service(env=TOKENS | variables, wait=False)
    wait_for_reason(service, "password")
    with Redis(HOST, redis.port, password="other") as client:
        client.config_set("requirepass", "hush")
    wait_for_reason(service, "Kafka")
    assert_keeps_secrets(service)


def test_the_historys_keys_are_not_on_a_jobs_command_line_in_its_record_or_in_the_stacks(
    start_server, start_service
):
    s3 = start_server(S3Server())
    history = s3.url.replace("s3://", "s3://key:hush@")
    service = start_service(env=TOKENS | s3.keys | {"FIM_HISTORY": history})
    service.http.headers.update(FULL)
    post(service, [["tea", "jam"]] * 5)
    service.http.post("/v1/snapshots")

    def job_commands():
        children = psutil.Process(service.process.pid).children()
        return [line for child in children if "history.job" in (line := " ".join(child.cmdline()))]

    assert MARK not in service.wait_until(job_commands)[0]
    service.process.send_signal(signal.SIGUSR1)
    service.wait_until(lambda: "snapshotting.py" in service.log)
    assert_keeps_secrets(service)


@pytest.fixture
def tls_redis(start_server, tmp_path):
    """The port of a Redis whose certificate is for localhost, and the file of its authority."""
    authority, port = trustme.CA(), free_port()
    authority.cert_pem.write_to_path(trusted := tmp_path / "ca.pem")
    own = tmp_path / "redis.pem"
    authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(own)
    lines = [f"tls-port {port}", f"tls-cert-file {own}", f"tls-key-file {own}"]
    start_server(RedisServer(None, *lines, "tls-auth-clients no", "requirepass hush"))
    return port, trusted


def test_redis_over_tls_keeps_baskets(tls_redis, start_service):
    port, trusted = tls_redis
    url = f"rediss://:hush@localhost:{port}/0?ssl_ca_certs={trusted}"
    service = start_service(env={"FIM_REDIS": url})
    assert post(service, [["tea"]]).json()["accepted"] == 1
    assert get(service, "/v1/status")["store"] == "redis"
    assert_keeps_secrets(service)


@pytest.mark.parametrize(
    "place", ["localhost:{port}", HOST + ":{port}?ssl_ca_certs={trusted}"], ids=["issuer", "name"]
)
def test_redis_with_a_wrong_certificate_is_not_trusted(tls_redis, start_service, place):
    url = "rediss://:hush@" + place.format(port=tls_redis[0], trusted=tls_redis[1])
    service = start_service(env={"FIM_REDIS": url}, wait=False)
    wait_for_reason(service, "certificate verify failed")
    assert_keeps_secrets(service)


async def test_redis_that_skips_syncs_during_a_rewrite_is_not_durable(start_server):
    store = RedisStore(start_server(RedisServer(None, "no-appendfsync-on-rewrite yes")).url, "s")
    await store.check()
    await store.aclose()
    assert "no-appendfsync-on-rewrite" in store.volatile_reason


@pytest.mark.parametrize("formatter", [logs.JsonFormatter(), logs.TextFormatter()])
def test_quoted_text_stays_on_its_line_of_the_log(formatter):
    line = formatter.format(logging.makeLogRecord({"msg": "tea\n\x1b[2J\x9b\ud800"}))
    assert "tea" in line
    assert line.isprintable()
