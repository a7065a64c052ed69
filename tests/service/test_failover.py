"""Who owns the stream, what the others say meanwhile, and a store that loses its data."""

import asyncio
import json
import socket
from contextlib import AsyncExitStack

import pytest
import redis
from prometheus_client.parser import text_string_to_metric_families

from fim_service.history.folder import Folder
from fim_service.worker import term
from tests.history.shop import BASKETS, ORDERS, post_in_files, true_counts
from tests.history.test_rotation import counted, ids_in_files
from tests.servers import HOST
from tests.service.inside import running
from tests.service.talk import counts, post, status

pytestmark = pytest.mark.usefixtures("without_jobs")


def back_up(url):
    with redis.Redis.from_url(url) as client:
        return {key: data for key in client.scan_iter() if (data := client.dump(key))}


def put_back(url, backup):
    with redis.Redis.from_url(url) as client, client.pipeline() as at_once:
        at_once.flushall()
        for key, data in backup.items():
            if not key.endswith((b":lease", b":pulse")):
                at_once.restore(key, 0, data)
        at_once.execute()


async def metric(service, name, **labels):
    families = text_string_to_metric_families((await service.http.get("/metrics")).text)
    samples = [sample for family in families for sample in family.samples]
    return next(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


async def shows(service, baskets):
    await service.until(lambda status: status["ready"] and status["window"]["baskets"] == baskets)


async def test_every_role_serves_probes_and_a_replica_knows_when_the_owner_is_gone(
    tmp_path, redis_url, monkeypatch
):
    monkeypatch.setattr(term, "_PULSE_SECONDS", 1)
    async with running(tmp_path, wait=False, redis=redis_url, role="api") as replica:
        async with (
            running(tmp_path, redis=redis_url, role="worker") as owner,
            running(tmp_path, redis=redis_url, role="worker") as standby,
        ):
            await owner.post(ORDERS)
            for service, role in ((owner, "owner"), (standby, "standby"), (replica, "api")):
                await shows(service, 1200)
                assert await service.get("/healthz")
                assert await service.get("/readyz")
                assert await metric(service, "fim_role", role=role) == 1
                assert await metric(service, "fim_baskets_total") == 1200
            await asyncio.sleep(1.1)  # An idle owner is not a dead one.
            await replica.until(lambda status: not status["window"]["stale"])
        await replica.until(lambda status: status["window"]["stale"])
        assert "No worker" in (await replica.get("/v1/status"))["waiting_for"][0]
        assert await replica.get("/readyz")
        assert (await replica.http.post("/v1/baskets", json=["a"])).status_code == 503
        assert await replica.counted() == counted()
        async with running(tmp_path, redis=redis_url):
            await replica.until(lambda status: not status["window"]["stale"])


async def test_a_standby_names_the_owner_by_its_advertised_host(tmp_path, redis_url):
    async with (
        running(tmp_path, redis=redis_url, advertised_host="fd00::7"),
        running(tmp_path, redis=redis_url) as standby,
    ):
        refusal = await standby.http.post("/v1/baskets", json=["a"])
    assert refusal.json()["owner"] == "http://[fd00::7]:8000"


def test_of_two_embedded_processes_one_owns_the_folder(start_service):
    first = start_service()
    second = start_service(folder=first.folder)
    assert post(first, ORDERS[:500]).status_code == 200
    assert (status(second)["role"], status(second)["window"]["stale"]) == ("standby", False)
    assert post(second, ORDERS).json()["owner"] == first.url
    first.kill()
    second.wait_until(lambda: status(second)["role"] == "owner")
    assert post(second, ORDERS).json()["accepted"] == 700
    assert counts(second) == counted()


def test_a_post_that_outlasts_a_stop_gets_a_503(start_service, redis_server):
    service = start_service("--redis", redis_server.url)
    with redis.Redis.from_url(redis_server.url) as client:
        client.client_pause(60_000, all=False)
        with socket.create_connection((HOST, service.port)) as poster:
            poster.sendall(
                b"POST /v1/baskets HTTP/1.1\r\nHost: localhost\r\n"
                b'Content-Type: application/json\r\nContent-Length: 5\r\n\r\n["a"]'
            )
            service.http.get("/healthz")  # By now the POST has been read too.
            service.process.terminate()
            answer = poster.makefile("rb").read()
        client.client_unpause()
    assert answer.startswith(b"HTTP/1.1 503")
    assert b"is stopping" in answer
    assert service.wait_for_exit() == 0
    assert "Traceback" not in service.log


async def test_the_owner_stays_while_other_workers_join_and_leave(
    tmp_path, redis_url, broker, topic, produce
):
    settings = {"redis": redis_url, "kafka": broker, "topic": topic, "stream": topic}
    async with running(tmp_path, **settings) as owner, AsyncExitStack() as stack:
        token, _ = await owner.stream.storage.store.fence()
        leaver, stayer = [
            await stack.enter_async_context(running(tmp_path, wait=False, **settings))
            for _ in range(2)
        ]
        for other in (leaver, stayer):
            await other.until(lambda status: status["ready"] and status["role"] == "standby")
        leaver.stopping.set()
        await leaver.worker
        # A newcomer is ready only after a rebalance, and that one is without the leaver.
        async with running(tmp_path, **settings):
            produce(['["a"]'])
            await shows(stayer, 1)
            assert (await owner.stream.storage.store.fence())[0] == token


@pytest.mark.parametrize("comes_back", ["empty", "older"])
async def test_a_redis_that_loses_data_costs_the_topic_nothing(
    tmp_path, redis_url, kafka, topic, produce, comes_back
):
    settings = {"redis": redis_url, "kafka": kafka, "topic": topic, "stream": topic}
    async with running(tmp_path, rotate_baskets=500, **settings) as service:
        backup = {}
        for start, stop in ((0, 100), (100, 700), (700, 800)):
            produce(map(json.dumps, BASKETS[start:stop]))
            await shows(service, stop)
            if stop == 100 and comes_back == "older":
                backup = back_up(redis_url)
            if stop == 700:
                await service.until(lambda status: status["history"]["files"])
        put_back(redis_url, backup)
        produce(map(json.dumps, BASKETS[800:]))
        await shows(service, 1200)
        assert await service.counted() == counted()


async def test_an_empty_redis_does_not_move_a_start_at_the_latest_record(
    tmp_path, redis_url, kafka, topic, produce
):
    produce(['["before"]'])
    settings = {"redis": redis_url, "kafka": kafka, "topic": topic, "stream": topic}
    async with running(tmp_path, kafka_start="latest", **settings) as service:
        await service.until(lambda status: status["lag"] == 0)
        produce(['["a"]'])
        await shows(service, 1)
        put_back(redis_url, {})
        produce(['["b"]'])
        await shows(service, 2)
        assert set(await service.counted()) == {("a",), ("b",)}


async def test_a_restore_before_the_first_rotation_does_not_move_that_start_either(
    tmp_path, redis_url, kafka, topic, produce, restore
):
    produce(['["before"]'])
    settings = {"redis": redis_url, "kafka": kafka, "topic": topic, "stream": topic}
    async with running(tmp_path, kafka_start="latest", **settings) as service:
        await service.until(lambda _: (tmp_path / "history" / "_topic-start").exists())
        produce(['["a"]'])
        await shows(service, 1)
    put_back(redis_url, {})
    await restore(tmp_path, "--redis", redis_url, "--stream", topic)
    async with running(tmp_path, kafka_start="latest", **settings) as service:
        await shows(service, 1)
        assert set(await service.counted()) == {("a",)}


@pytest.mark.parametrize("backed_up", [100, 400, 1000])
async def test_a_redis_from_before_files_expired_catches_up(tmp_path, redis_url, backed_up):
    settings = {"redis": redis_url, "decay": 0.02, "rotate_baskets": 200}
    async with running(tmp_path, **settings) as service:
        await post_in_files(service, ORDERS[: backed_up // 200 * 200], 200)
        await service.post(ORDERS[:backed_up])
    backup = back_up(redis_url)
    async with running(tmp_path, retention="0.01s", **settings) as service:
        await post_in_files(service, ORDERS[backed_up:], 275)
        await service.until(lambda status: status["history"]["start"] >= 600)
    put_back(redis_url, backup)
    async with running(tmp_path, retention="0.01s", **settings) as service:
        await shows(service, 1200)
        assert (await service.post(ORDERS[-200:]))["accepted"] == 0
        for items, true in true_counts(BASKETS, 0.98, 1).items():
            row = await service.get("/v1/itemset", item=items)
            assert row["count"] - 1e-9 <= true <= row["count_max"] + 1e-9


async def test_an_idle_owner_says_that_redis_is_full(tmp_path, redis_url):
    async with running(tmp_path, redis=redis_url) as service:
        await asyncio.sleep(0.7)  # Its first report is written by then.
        with redis.Redis.from_url(redis_url) as client:
            client.config_set("maxmemory", 1)
            await service.until(lambda status: "maxmemory" in "".join(status["waiting_for"]))
            client.config_set("maxmemory", 0)
        await service.until(lambda status: status["ready"])


async def test_a_standby_can_take_over_an_empty_redis(tmp_path, redis_url):
    async with AsyncExitStack() as stack:
        owner = await stack.enter_async_context(
            running(tmp_path, redis=redis_url, rotate_baskets=400)
        )
        standby = await stack.enter_async_context(running(tmp_path, redis=redis_url))
        await post_in_files(owner, ORDERS, 400)
        put_back(redis_url, {})
        owner.stopping.set()
        await standby.until(lambda status: status["role"] == "owner")
        assert await standby.counted() == counted()


async def test_a_store_from_an_abandoned_line_gives_way_to_the_history(tmp_path, redis_url):
    """Redis fails over to a copy that lags, and later back to the first server."""
    async with running(tmp_path, redis=redis_url) as service:
        await service.post(ORDERS[:100])
        lagging = back_up(redis_url)
        for _ in range(3):
            await service.post([["abandoned"]] * 150)
    abandoned = back_up(redis_url)
    put_back(redis_url, lagging)
    async with running(tmp_path, redis=redis_url, rotate_baskets=300) as service:
        await post_in_files(service, ORDERS[100:300], 200)
    put_back(redis_url, abandoned)
    async with running(tmp_path, redis=redis_url) as service:
        assert await service.counted() == counted(BASKETS[:300])
        assert (await service.post(ORDERS))["accepted"] == 900
        assert await service.counted() == counted()


@pytest.mark.parametrize("moment", ["write", "names"])
async def test_a_volume_that_goes_in_the_middle_of_a_step_loses_nothing(
    tmp_path, monkeypatch, moment
):
    """It goes just after the marker was seen: as a file is written, or as a new owner looks."""
    history, volume, mount_point = (tmp_path / name for name in ("history", "volume", "bare"))
    async with running(tmp_path, rotate_baskets=400) as service:
        await post_in_files(service, ORDERS[:400], 400)
    step = getattr(Folder, moment)

    def unmount_and_step(*arguments):
        if not (volume.exists() or mount_point.exists()):
            history.rename(volume)
            history.mkdir()
        return step(*arguments)

    monkeypatch.setattr(Folder, moment, unmount_and_step)
    async with running(tmp_path, wait=moment == "write", rotate_baskets=400) as service:
        if moment == "write":
            await service.post(ORDERS[400:800])
        await service.until(lambda status: "History" in "".join(status["waiting_for"]))
        history.rename(mount_point)
        volume.rename(history)
        await service.until(lambda status: status["ready"])
        await post_in_files(service, ORDERS, 1200)
    assert ids_in_files(tmp_path) == [order["id"] for order in ORDERS]


async def test_the_lag_is_reported_while_ingest_is_paused(tmp_path, kafka, topic, produce):
    settings = {"kafka": kafka, "topic": topic, "stream": topic, "journal_limit": "10kB"}
    async with running(tmp_path, **settings) as service:
        (tmp_path / "history").rename(tmp_path / "unmounted")
        produce(map(json.dumps, BASKETS))
        await service.until(lambda status: status["history"]["journal_bytes"] > 10_000)
        await asyncio.sleep(0.5)  # The poll that was under way ends.
        produce(['["a"]'] * 7)
        await service.until(lambda status: status["lag"] == 1207 - status["journalled"] >= 7)


async def test_the_lag_is_reported_after_a_halt(tmp_path, kafka, topic, produce):
    produce(['{"products": ["a"]}'] * 1000)
    async with running(tmp_path, wait=False, kafka=kafka, topic=topic, stream=topic) as service:
        await service.until(lambda status: "has stopped;" in "".join(status["waiting_for"]))
        produce(['["a"]'] * 7)
        await service.until(lambda status: status["lag"] == 1007)
        assert await metric(service, "fim_consumer_lag_messages") == 1007
