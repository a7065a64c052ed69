"""Snapshots of a slice, or with thresholds of their own."""

import asyncio
import random

import pytest
from msgspec.structs import replace

from fim_core.baskets.baskets import Baskets
from fim_core.io.catalog import Catalog
from fim_core.parsing.times import format_time
from fim_service.history.job import run_job
from fim_service.history.snapshot_baskets import snapshot_baskets
from fim_service.history.snapshots import thin
from fim_service.store.history import (
    CUSTOM_REQUESTS,
    MOST_CUSTOM,
    CustomRequest,
    FileIndex,
    Snapshot,
    Snapshots,
)
from fim_service.worker import snapshotting
from tests.queries.shop import CATALOG, by_brute_force, day, some_slice
from tests.service.inside import running
from tests.service.test_slices import ORDERS, PATHS, parameters, post_with_files
from tests.stored.test_format_2 import unpacked


@pytest.fixture
def jobs_in_threads(monkeypatch):
    """It spares each job the start of a process."""
    monkeypatch.setattr(
        snapshotting, "run_in_process", lambda job, _: asyncio.to_thread(run_job, job)
    )


async def take(service, **wanted):
    response = await service.http.post("/v1/snapshots", params=parameters(wanted) | {"wait": True})
    assert response.status_code == 200, response.text
    return response.json()


async def counts_of(service, snapshot):
    assert snapshot["state"] == "done", snapshot["error"]
    return await service.counts(f"/v1/snapshots/{snapshot['id']}/itemsets")


@pytest.mark.usefixtures("jobs_in_threads")
async def test_requests_at_once_to_owner_and_replica_each_get_their_slice(tmp_path, redis_url):
    (catalog := tmp_path / "catalog.csv").write_text(CATALOG)
    options, chance = {"redis": redis_url, "catalog": catalog, **PATHS}, random.Random(2)
    slices = [{"from_": day(0)} | some_slice(chance, days=100) for _ in range(10)]
    async with (
        running(tmp_path, rotate_baskets=300, **options) as owner,
        running(tmp_path, role="api", **options) as replica,
    ):
        await post_with_files(owner)
        await replica.until(lambda status: status["journalled"])
        regular, *taken = await asyncio.gather(
            take(replica),
            *(take((owner, replica)[n % 2], min_count=1, **it) for n, it in enumerate(slices)),
        )
        assert (regular["slice"], regular["end"]) == (None, len(ORDERS))
        for wanted, snapshot in zip(slices, taken, strict=True):
            counts, _, baskets = by_brute_force(ORDERS, **wanted)
            assert (await counts_of(replica, snapshot), snapshot["baskets"]) == (counts, baskets)
            times = [it["time"] for it in ORDERS if by_brute_force([it], **wanted)[2]]
            assert snapshot["earliest"] == format_time(min(times))
            assert snapshot["latest"] == format_time(max(times))
            assert snapshot["slice"]["where"] == wanted.get("where", [])
            assert snapshot["slice"]["from"][:10] == wanted["from_"]


@pytest.mark.usefixtures("jobs_in_threads")
async def test_a_custom_snapshot_is_not_the_latest_nor_a_baseline(tmp_path):
    async with running(tmp_path, **PATHS) as service:
        await service.post(ORDERS)
        first = await take(service)
        assert first["earliest"] == format_time(ORDERS[0]["time"])
        custom = await take(service, max_size=1, min_support="50%")
        assert custom["slice"]["from"] == format_time(max(it["time"] for it in ORDERS) - 86_400_000)
        assert set(map(len, await counts_of(service, custom))) == {1}
        assert (await service.get("/v1/snapshots/latest"))["id"] == first["id"]
        second = await take(service)
        assert (await service.get("/v1/snapshots/latest/changes"))["since"]["id"] == first["id"]
        assert second["slice"] is None


@pytest.mark.usefixtures("without_jobs")
async def test_custom_jobs_leave_the_unmined_baskets_to_the_regular_ones(tmp_path):
    async with running(tmp_path, **PATHS) as service:
        await service.post(ORDERS)
        for _ in range(3):
            await take(service, from_=day(0))
        stored = await Snapshots.load(service.stream.storage.store)
        assert (stored.mined_end, stored.failures, len(stored.jobs)) == (0, 1, 4)


async def test_a_request_outlives_its_worker_and_only_so_many_wait(tmp_path, monkeypatch):
    has_begun = asyncio.Event()

    async def hang_if_custom(job, _):
        if job.snapshot.custom:
            has_begun.set()
            await asyncio.Event().wait()
        return await asyncio.to_thread(run_job, job)

    monkeypatch.setattr(snapshotting, "run_in_process", hang_if_custom)
    async with running(tmp_path, **PATHS) as service:
        await service.post(ORDERS[:50])
        await service.stream.storage.store.enqueue(CUSTOM_REQUESTS, b"damaged")
        ticket = (await service.http.post("/v1/snapshots?where=store=York")).json()["ticket"]
        await asyncio.wait_for(has_begun.wait(), 20)
        more = [await service.http.post("/v1/snapshots?min_count=9") for _ in range(MOST_CUSTOM)]
        assert [it.status_code for it in more[-2:]] == [202, 429]
    seen = asyncio.Queue()

    async def tell(job, _):
        seen.put_nowait(job.snapshot.custom.ticket)
        await asyncio.Event().wait()

    monkeypatch.setattr(snapshotting, "run_in_process", tell)
    async with running(tmp_path, **PATHS) as service:
        assert await asyncio.wait_for(seen.get(), 20) == ticket
        jobs = (await service.get("/v1/snapshots"))["snapshots"]
        assert [(it["state"], it["ticket"]) for it in jobs[:2]] == [
            ("running", ticket),
            ("failed", None),
        ]


@pytest.mark.usefixtures("jobs_in_threads")
async def test_a_bad_request_is_refused_and_an_empty_slice_explained(tmp_path):
    async with running(tmp_path, **PATHS) as service:
        await service.post(ORDERS)
        for query, told in {
            "where=shop=York": "the segments are 'store'",
            "from=2027&to=2026": "is after",
            "level=aisle": "unknown level",
            "form=2026": "no such parameter",
            "max_size=999": "max_size",
        }.items():
            refusal = await service.http.post(f"/v1/snapshots?{query}")
            assert (refusal.status_code, told in refusal.text) == (422, True), refusal.text
        assert "'York'" in (await take(service, where="store=Yrok", from_=day(0)))["notes"][-1]
        empty = await take(service, to="2001")
        assert (empty["baskets"], empty["earliest"], await counts_of(service, empty)) == (
            0,
            None,
            {},
        )
        assert "no basket is in this period: they run from 2026-01-01" in empty["notes"][-1]


@pytest.mark.usefixtures("jobs_in_threads")
async def test_a_snapshot_says_what_retention_had_removed(tmp_path):
    async with running(
        tmp_path, rotate_baskets=300, decay=0.1, retention="1ms", **PATHS
    ) as service:
        await post_with_files(service)
        await take(service)
        await service.until(lambda status: status["history"]["start"] > 0)
        assert (await take(service, from_=day(97)))["missing"] is None
        snapshot = await take(service, from_=day(0))
        answer = await service.get(f"/v1/snapshots/{snapshot['id']}/itemsets")
        assert "--retention" in snapshot["missing"]
        assert (answer["complete"], answer["reason"]) == (False, snapshot["missing"])


@pytest.mark.usefixtures("jobs_in_threads")
async def test_a_snapshots_baskets_are_found_again_also_from_a_released_record(tmp_path):
    folder = unpacked("format-1", tmp_path) / "sqlite"
    async with running(folder, snapshot_span="10m") as service:
        await take(service)
        await service.post([{"items": ["late"], "time": 1_600_000_000}] * 7)
        await take(service)
        storage = service.stream.storage
        jobs, index = (
            (await Snapshots.load(storage.store)).jobs,
            await FileIndex.load(storage.store),
        )
    assert (jobs[0].unmined_start, jobs[0].baskets, jobs[-1].baskets) == (None, 50, 11 + 7)
    for job in (*jobs, replace(jobs[-1], unmined_start=None)):
        source = snapshot_baskets(job, storage.history.location, index.files, Catalog())
        lists = Baskets.concat(list(source.chunks(1 << 20))).to_lists()
        assert (len(lists), lists.count(["late"])) == (job.baskets, 7 * (job.id == jobs[-1].id))


def test_custom_snapshots_do_not_push_out_the_regular_ones():
    fields = dict.fromkeys(["started_at", "start", "end", "clock", "max_size", "span_seconds"], 0)
    fields |= {"name": "", "algorithm": "pcy", "min_support": 0.1, "state": "done"}
    jobs = []
    for number in range(1, 200):
        custom = CustomRequest(ticket="t", end=0) if number > 3 else None
        jobs = thin([*jobs, Snapshot(id=number, custom=custom, **fields)], expired_before=0)
    assert [job.id for job in jobs] == [1, 2, 3, *range(200 - MOST_CUSTOM, 200)]
