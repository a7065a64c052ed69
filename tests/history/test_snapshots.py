"""Snapshot jobs, in their real processes."""

import asyncio
import json
import logging
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from fim_core import mine, read_baskets
from fim_service.history.folder import Folder
from fim_service.history.snapshots import find_snapshots, new_name, save_snapshot, thin
from fim_service.store.history import Snapshot, Snapshots
from fim_service.worker import snapshotting
from tests.hardening.fuzzing import flip_bit
from tests.history.shop import BASKETS, ORDERS, START
from tests.public_data import public_file
from tests.servers import S3Server
from tests.service import talk
from tests.service.inside import running

pytestmark = pytest.mark.servers

LATEST = "/v1/snapshots/latest/itemsets"


async def take_snapshot(service):
    response = await service.http.post("/v1/snapshots?wait=true")
    assert response.status_code == 200, response.text
    return response.json()


def fim(*arguments, **options):
    command = [sys.executable, "-m", "fim_service", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True, **options)


async def test_a_snapshot_is_fim_mine_and_the_next_shows_the_changes(tmp_path):
    async with running(tmp_path, snapshot_span="1h", snapshot_min_support="1%") as service:
        assert (await service.get("/v1/snapshots"))["snapshots"] == []
        assert "no snapshot yet" in (await service.get(LATEST))["reason"]
        await service.post(ORDERS)
        first = await take_snapshot(service)
        assert (first["state"], first["algorithm"], first["min_count"]) == ("done", "pcy", 12)
        assert (first["start"], first["end"], first["baskets"]) == (0, 1200, 1200)
        assert first["passes"][0]["frequent"] == 8
        options = ["--min-count", 12, "--max-size", 4, "--format", "jsonl"]
        rows = map(json.loads, fim("mine", tmp_path / "history", *options).stdout.splitlines())
        assert await service.counts(LATEST) == {tuple(row["items"]): row["count"] for row in rows}
        rules = await service.get("/v1/snapshots/1/rules", min_confidence=0.38, sort="confidence")
        assert (
            rules["rules"] == mine(BASKETS, min_count=12, max_size=4).rules(0.38).top(100).to_rows()
        )
        assert not (await service.get(LATEST, min_count=3))["complete"]

        # The span now holds the last 100 of those. The very old basket has not been mined yet.
        later = [{"time": START + 1100 + 3600, "items": ["a", "new"]}] * 100
        await service.post([*later, {"time": 1, "items": ["a"]}])
        assert (await take_snapshot(service))["baskets"] == 201
        changes = await service.get("/v1/snapshots/2/changes", since=1)
        assert [row["items"] for row in changes["appeared"]] == [["new"], ["a", "new"]]
        assert changes["rose"][0]["items"] == ["a"]
        assert changes["rose"][0]["support_before"] == sum("a" in b for b in BASKETS) / 1200
        for name in changes["totals"]:
            for row in changes[name]:
                wanted = set(row["items"]).issubset
                now = [*BASKETS[1100:], *[["a", "new"]] * 100, ["a"]]
                counts = sum(map(wanted, BASKETS)), sum(map(wanted, now))
                assert (row["count_before"], row["count_after"]) == counts
                assert (name == "vanished") == (row["support_after"] == 0)
        assert any(row["count_after"] < 5 for row in changes["fell"])
        assert changes["fell"][0]["change"] < changes["fell"][-1]["change"] < 0
        assert sum(changes["totals"].values()) + changes["uncertain"] == first["itemsets"] + 2
        assert (await service.http.get("/v1/snapshots/9")).status_code == 404


async def test_a_damaged_snapshot_is_an_error_and_never_other_counts(tmp_path):
    async with running(tmp_path) as service:
        await service.post(ORDERS)
        await take_snapshot(service)
    [path] = (tmp_path / "history").rglob("*.itemsets")
    path.write_bytes(flip_bit(path.read_bytes(), -40))
    async with running(tmp_path) as service:
        response = await service.http.get(LATEST)
        assert (response.status_code, "checksum" in response.text) == (503, True)


async def test_a_job_whose_result_missed_the_history_is_not_done(tmp_path, monkeypatch):
    async def write_elsewhere(job, _):
        return replace(job.snapshot, state="done", itemsets=1)

    async with running(tmp_path) as service:
        await service.post(ORDERS)
        with monkeypatch.context() as patched:
            patched.setattr(snapshotting, "run_in_process", write_elsewhere)
            lost = await take_snapshot(service)
        assert (lost["state"], "history was away" in lost["error"]) == ("failed", True)
        assert (await take_snapshot(service))["baskets"] == len(ORDERS)


async def test_three_baskets_one_of_them_long_take_their_snapshot(tmp_path):
    async with running(tmp_path) as service:
        await service.post([list(range(30)), [1], [2]])
        snapshot = await take_snapshot(service)
        assert (snapshot["state"], snapshot["min_count"], snapshot["itemsets"]) == ("done", 5, 0)


async def test_a_failed_job_says_why_and_ingest_goes_on(tmp_path):
    async with running(tmp_path, snapshot_timeout="0.05s") as service:
        await service.post(ORDERS)
        snapshot = await take_snapshot(service)
        assert (snapshot["state"], snapshot["min_counts"]) == ("failed", [])
        why = "snapshot 1 failed: it passed --snapshot-timeout (0.05 s)"
        assert (await service.get(LATEST))["reason"] == why
        assert why in (await service.http.get("/v1/snapshots/latest")).text
        assert (await service.http.get("/v1/snapshots/1/itemsets")).status_code == 409
        assert (await service.post([["a"]]))["accepted"] == 1


async def test_a_job_with_too_many_items_names_the_services_own_setting(tmp_path):
    async with running(tmp_path, snapshot_memory="16MiB", max_size=1) as service:
        for start in (0, 60_000):
            await service.post([list(range(n, n + 100)) for n in range(start, start + 60_000, 100)])
            error = (await take_snapshot(service))["error"]
        assert "different items" in error
        assert re.findall("--[a-z-]+", error) == ["--snapshot-memory", "--snapshot-span"]


async def test_the_first_job_is_said_to_be_running(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshotting, "run_in_process", lambda *_: asyncio.Event().wait())
    async with running(tmp_path) as service:
        await service.post(ORDERS)
        await service.http.post("/v1/snapshots")
        await service.until(lambda status: status["snapshot"])
        assert (await service.get(LATEST))["reason"] == "snapshot 1 is still running"


async def test_a_large_order_raises_only_the_larger_sizes_thresholds(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    async with running(tmp_path) as service:
        await service.post([*BASKETS, *[["p", "q", "r"]] * 5, *[["x", "y", "z"]] * 6])
        assert (await take_snapshot(service))["min_counts"] == [5, 5, 5, 5]
        await service.post([list(range(200))] * 5)
        snapshot = await take_snapshot(service)
        assert (snapshot["min_count"], snapshot["min_counts"]) == (5, [5, 5, 6, 6])
        assert "raised to 6 for sets of 3, 6 for sets of 4" in caplog.text

        pairs = await service.get(LATEST, min_count=5, min_size=2, max_size=2)
        assert (pairs["total"], pairs["complete"]) == (28 + 3 + 3 + 19_900, True)
        assert not (await service.get(LATEST, min_count=5))["complete"]
        assert (await service.get(LATEST, min_count=6))["complete"]

        # p + q + r is in 5 baskets of both snapshots, and only the first lists it.
        for path, since in (("2/changes", 1), ("1/changes", 2)):
            for kind in ("all", "maximal"):
                changes = await service.get(
                    f"/v1/snapshots/{path}", since=since, contains="p", kind=kind
                )
                assert (changes["appeared"], changes["vanished"]) == ([], [])
                [row] = [it for it in changes["rose"] + changes["fell"] if len(it["items"]) == 3]
                assert (row["count_before"], row["count_after"], changes["uncertain"]) == (5, 5, 0)


async def test_a_small_memory_gives_a_smaller_snapshot(tmp_path):
    async with running(tmp_path, snapshot_memory="32MiB", max_size=8) as service:
        await service.post([list(range(300))] * 5)
        snapshot = await take_snapshot(service)
        assert (snapshot["min_counts"], snapshot["itemsets"]) == ([5] + [6] * 7, 300)


@pytest.mark.parametrize(
    ("name", "more", "min_counts"),
    [
        ("online_retail", [], [5, 5, 15, 19]),
        ("retail.dat", [[f"bulk-{n}" for n in range(200)]] * 5, [5, 5, 6, 6]),
    ],
)
async def test_a_real_shop_takes_its_snapshot_by_default(tmp_path, name, more, min_counts):
    baskets = read_baskets(public_file(name)).to_lists()[:3000] + more
    async with running(tmp_path) as service:
        await service.post(baskets)
        assert (await take_snapshot(service))["min_counts"] == min_counts
        for size, count in enumerate(min_counts, 1):
            asked = {"min_count": count, "min_size": size, "max_size": size}
            answer, exact = await service.get(LATEST, **asked), mine(baskets, **asked)
            assert (answer["total"], answer["complete"]) == (len(exact), True)
            assert answer["itemsets"] == exact.top(100).to_rows()
        assert (await service.get("/v1/snapshots/latest/rules"))["rules"]


def test_a_record_with_one_threshold_has_it_for_every_size():
    fields = dict.fromkeys(["id", "started_at", "start", "end", "clock", "span_seconds"], 0)
    fields |= {"name": "", "algorithm": "pcy", "min_support": 0.1, "max_size": 2, "baskets": 90}
    snapshot = Snapshot(min_count=9, **fields)
    assert [snapshot.unlisted_max(size) for size in (1, 2, 3)] == [8, 8, 90]
    assert replace(snapshot, exact=False).unlisted_max(1) == 90


def test_old_snapshots_thin_out_and_the_latest_result_outlasts_retention():
    same = {"name": "", "start": 0, "end": 0, "clock": 0, "algorithm": "pcy", "min_support": 0}
    jobs = []
    for number in range(1, 3000):
        job = Snapshot(
            id=number, state="done", started_at=number, max_size=4, span_seconds=1, **same
        )
        jobs = thin([*jobs, job], expired_before=0)
    ids = [job.id for job in jobs]
    assert len(ids) <= 100
    assert ids[-24:] == list(range(2976, 3000))
    assert ids[0] <= 1024
    assert [job.id for job in thin(jobs, expired_before=9999)] == [2999]


def test_snapshots_that_an_older_store_lists_and_that_are_gone_are_forgotten(tmp_path):
    fields = dict.fromkeys(["started_at", "start", "end", "clock", "max_size", "span_seconds"], 0)
    fields |= {"algorithm": "pcy", "min_support": 0.1, "state": "done"}
    jobs = [Snapshot(id=n, name=new_name(n), **fields) for n in (1, 2, 3)]
    for job in jobs[1:]:
        save_snapshot(Folder(str(tmp_path)), job, mine([["a"]], min_count=1))
    assert find_snapshots(Folder(str(tmp_path)), Snapshots(jobs[:2])).jobs == jobs[1:]


def test_an_s3_that_hangs_is_named_and_stops_no_live_query(start_server, start_service):
    s3 = start_server(S3Server())
    service = start_service("--history", s3.url, env=s3.keys)
    talk.post(service, ORDERS)
    service.http.post("/v1/snapshots?wait=true").raise_for_status()
    s3.pause()
    with ThreadPoolExecutor() as threads:
        waiting = [threads.submit(service.http.get, LATEST) for _ in range(3)]
        for _ in range(20):
            assert service.baskets() == len(ORDERS)
        assert not any(answer.done() for answer in waiting)
        talk.wait_for_reason(service, "History")
        s3.resume()
    service.wait_until(service.is_ready)


def test_a_stream_on_s3_is_restored_and_resumes_its_topic(
    start_server, start_service, kafka, topic, produce, redis_server
):
    s3 = start_server(S3Server())
    options = ["--redis", redis_server.url, "--history", s3.url, "--stream", topic]
    service = start_service(*options, "--kafka", kafka, "--topic", topic, env=s3.keys)
    produce((json.dumps(basket), 1) for basket in BASKETS[:700])
    service.wait_for_baskets(700)
    assert service.http.post("/v1/snapshots?wait=true").json()["state"] == "done"
    produce((json.dumps(basket), 1) for basket in BASKETS[700:])
    service.wait_for_baskets(1200)
    before = talk.counts(service), talk.counts(service, LATEST), talk.counts(service, exact=True)
    service.stop()

    options[1] = redis_server.url.replace("/0", "/1")
    assert "700 baskets" in fim("restore", *options, env=service.environment).stderr
    service = start_service(*options, "--kafka", kafka, "--topic", topic, env=s3.keys)
    assert service.wait_for_baskets(1200) == 1200
    after = talk.counts(service), talk.counts(service, LATEST), talk.counts(service, exact=True)
    assert after == before
