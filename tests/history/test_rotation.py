"""Every basket is in exactly one rotated file, or else in the journal."""

import asyncio
import json
import shutil
from contextlib import AsyncExitStack
from itertools import count

import duckdb
import pandas as pd
import pyarrow.parquet as pq
import pytest

from fim_core import DecayingCounter, read_baskets
from fim_service.history import folder as folder_module
from fim_service.history.folder import Folder
from fim_service.store.history import FileIndex
from fim_service.store.records import Entry, baskets_of
from fim_service.store.sqlite import SqliteStore
from tests.hardening.fuzzing import flip_bit
from tests.history.shop import BASKETS, ORDERS, START, post_in_files, true_counts
from tests.servers import RedisServer
from tests.service.inside import running
from tests.service.talk import NDJSON

pytestmark = pytest.mark.usefixtures("without_jobs")


def counted(baskets=BASKETS, **options):
    counter = DecayingCounter(**options)
    counter.update(baskets)
    return counter.itemsets().to_dict()


def ids_in_files(folder):
    return pd.read_parquet(folder / "history").sort_values("seq")["id"].tolist()


async def test_other_tools_read_the_files_as_they_are(tmp_path):
    async with running(tmp_path, rotate_baskets=400) as service:
        await post_in_files(service, ORDERS, 400)
        assert await service.stream.storage.store.journal(0, 9999) == []
    files = sorted((tmp_path / "history").glob("*.parquet"))
    assert len(files) == 3
    query = f"SELECT seq, epoch(time), id, items FROM '{tmp_path}/history/*.parquet' ORDER BY seq"
    assert duckdb.sql(query).fetchall() == [
        (n, START + n, f"o-{n}", b) for n, b in enumerate(BASKETS)
    ]
    assert ids_in_files(tmp_path) == [order["id"] for order in ORDERS]
    assert (
        read_baskets(files).to_lists() == read_baskets(tmp_path / "history").to_lists() == BASKETS
    )


async def test_age_rotates_across_a_restart_and_an_empty_journal_seals_nothing(tmp_path):
    async with running(tmp_path) as service:
        await service.post(ORDERS[:3])
    async with running(tmp_path, rotate_every="0.1s") as service:
        await service.rotated()
        await asyncio.sleep(0.5)
        assert (await service.get("/v1/status"))["history"]["files"] == 1


class Crash(Exception):
    pass


async def test_a_crash_at_any_step_of_a_rotation_loses_and_repeats_nothing(tmp_path, monkeypatch):
    """A step is a write to the store or a sync of the history, and the crash comes just after."""
    apply, fsync = SqliteStore.apply, folder_module.os.fsync
    steps_left, is_dead, has_synced = None, False, False

    def step():
        nonlocal steps_left, is_dead
        if steps_left is not None:
            steps_left -= 1
            is_dead = steps_left < 0
        if is_dead:
            raise Crash

    async def apply_and_step(*arguments):
        if is_dead:
            raise Crash
        applied = await apply(*arguments)
        write = arguments[-1]
        if has_synced and (write.push or write.put.keys() & {"catalog", "checkpoint"}):
            step()
        return applied

    def fsync_and_step(descriptor):
        nonlocal has_synced
        fsync(descriptor)
        has_synced = True
        # A killed process cleans nothing up, so leave what it would.
        (folder / "history" / "_partial-left").write_bytes(b"PAR1 half")
        step()

    async with running(tmp_path / "before", rotate_baskets=500) as service:
        await post_in_files(service, ORDERS[:500], 500)
    monkeypatch.setattr(SqliteStore, "apply", apply_and_step)
    monkeypatch.setattr(folder_module.os, "fsync", fsync_and_step)
    states_seen = set()
    for crash_at in count():
        folder = shutil.copytree(tmp_path / "before", tmp_path / str(crash_at))
        async with running(folder, rotate_baskets=500) as service:
            await service.post(ORDERS[500:900])
            steps_left, has_synced = crash_at, False
            await service.http.post("/v1/snapshots")
            with pytest.raises(ExceptionGroup) as crash:
                await service.worker
            assert crash.group_contains(Crash)
        steps_left, is_dead = None, False

        store = SqliteStore(folder / "default.sqlite")
        catalog = await FileIndex.load(store)
        entries = [Entry.from_bytes(data) for data in await store.journal(catalog.end, 9999)]
        await store.aclose()
        recorded = read_baskets([folder / "history" / file.name for file in catalog.files])
        assert recorded.to_lists() + baskets_of(entries).to_lists() == BASKETS[:900]
        files = len(list((folder / "history").glob("*.parquet")))
        states_seen.add((files, catalog.end, catalog.journal_start))

        async with running(folder, rotate_baskets=1) as service:
            assert (await service.post(ORDERS))["accepted"] == 300
            await service.rotated()
            assert await service.counted() == counted()
        assert ids_in_files(folder) == [order["id"] for order in ORDERS]
        if catalog.journal_start == 900:
            break
    assert states_seen == {(1, 500, 500), (2, 500, 500), (2, 900, 500), (2, 900, 900)}


async def test_a_stray_file_is_hidden_from_other_readers(tmp_path):
    async with running(tmp_path, rotate_baskets=400) as service:
        await post_in_files(service, ORDERS[:400], 400)
        [first] = (tmp_path / "history").glob("*.parquet")
        shutil.copy(first, first.with_name(first.name[:-16] + "0.parquet"))
        await post_in_files(service, ORDERS[400:], 800)
    assert ids_in_files(tmp_path) == [order["id"] for order in ORDERS]


async def test_with_the_history_away_the_journal_fills_and_then_refuses(tmp_path):
    async with running(tmp_path, journal_limit="10kB") as service:
        (tmp_path / "history").rename(tmp_path / "unmounted")
        await service.post(ORDERS[:600])
        await service.until(lambda status: "_stream.json" in "".join(status["waiting_for"]))
        assert (await service.http.post("/v1/baskets", json=["a"])).status_code == 429
        (tmp_path / "unmounted").rename(tmp_path / "history")
        await service.rotated()
        await service.post(ORDERS[600:])
        assert await service.counted() == counted()


async def test_the_journal_does_not_fill_a_small_redis(tmp_path, start_server):
    server = start_server(RedisServer(None, "maxmemory 6mb"))
    async with running(tmp_path, redis=server.url) as service, asyncio.timeout(60):
        for batch in range(80):
            orders = [{"id": f"{batch:500}-{n:0500}", "items": ["a"]} for n in range(200)]
            body = "\n".join(map(json.dumps, orders))
            await service.until(lambda _: not service.stream.ownership.owner.why_full())
            await service.http.post("/v1/baskets", content=body, headers=NDJSON)
        await service.until(lambda status: status["window"]["baskets"] == 80 * 200)


async def test_a_worker_that_cannot_see_the_marker_does_not_claim_the_stream(tmp_path):
    async with running(tmp_path) as service:
        fence = await service.stream.storage.store.fence()
    async with running(tmp_path, wait=False, history=str(tmp_path / "other")) as service:
        await service.until(lambda status: "must share" in "".join(status["waiting_for"]))
        assert (await service.stream.storage.store.fence())[0] == fence[0]


@pytest.mark.parametrize("is_restarted", [False, True])
async def test_an_older_history_is_waited_out_and_gets_no_hole(tmp_path, is_restarted):
    history, backup, current = (tmp_path / name for name in ("history", "backup", "current"))
    async with AsyncExitStack() as services:
        service = await services.enter_async_context(running(tmp_path, rotate_baskets=400))
        await post_in_files(service, ORDERS[:400], 400)
        shutil.copytree(history, backup)
        await post_in_files(service, ORDERS[400:800], 400)
        history.rename(current)
        shutil.copytree(backup, history)
        await service.post(ORDERS[800:])
        if is_restarted:
            await services.aclose()
            again = running(tmp_path, wait=False, rotate_baskets=400)
            service = await services.enter_async_context(again)
        await service.until(lambda status: "older than the store" in str(status["waiting_for"]))
        assert "older than the store" in (await service.http.get("/readyz")).text
        await service.until(lambda status: status["window"]["baskets"] == len(ORDERS))
        assert (await service.get("/v1/itemsets"))["window"]["stale"]
        assert len(list(history.glob("*.parquet"))) == 1
        history.rename(tmp_path / "old")
        current.rename(history)
        await service.until(lambda status: status["ready"])
        await service.rotated()
    assert ids_in_files(tmp_path) == [order["id"] for order in ORDERS]


async def test_a_file_that_went_to_a_stand_in_for_the_volume_is_written_again(
    tmp_path, monkeypatch
):
    async with running(tmp_path, rotate_baskets=400) as service:
        writes = iter([lambda *_: None, Folder.write])
        monkeypatch.setattr(Folder, "write", lambda *arguments: next(writes)(*arguments))
        await post_in_files(service, ORDERS[:400], 400)
    assert ids_in_files(tmp_path) == [order["id"] for order in ORDERS[:400]]


async def test_a_missing_file_is_an_error_and_never_a_shorter_input(tmp_path):
    async with running(tmp_path, rotate_baskets=400, recent_memory="2KiB") as service:
        await post_in_files(service, ORDERS, 400)
        min((tmp_path / "history").glob("*.parquet")).unlink()
        await service.post([["a"]])
        response = await service.http.get("/v1/itemsets?from=2020")
        assert (response.status_code, "is missing" in response.text) == (503, True)


async def test_another_decay_gives_the_answers_of_a_service_that_always_had_it(tmp_path):
    async with running(tmp_path, rotate_baskets=500) as service:
        await post_in_files(service, ORDERS[:1000], 500)
        await service.post(ORDERS[1000:])
    async with running(tmp_path, decay=0.002) as service:
        assert await service.counted() == counted(decay=0.002)
    async with running(tmp_path, decay=0.002, ignore=("a",)) as service:
        without = [[item for item in basket if item != "a"] for basket in BASKETS]
        assert await service.counted() == counted(without, decay=0.002)
        assert ("a",) not in await service.counts(exact=True)


@pytest.mark.parametrize(
    ("settings", "fading"),
    [
        ({"decay": 0.05}, 0.95),
        ({"half_life": "20s"}, 2 ** (-1 / 20)),
        ({"decay": 0.001}, 0.999),
        ({"half_life": "10m"}, 2 ** (-1 / 600)),
    ],
)
async def test_beyond_the_horizon_or_the_files_kept_the_bounds_hold(tmp_path, settings, fading):
    async with running(tmp_path, decay=0.02, rotate_baskets=200, retention="0.01s") as service:
        await post_in_files(service, ORDERS, 200)
        # The window reaches back 422 baskets, so the last three files stay.
        await service.until(lambda status: status["history"]["start"] == 600)
    assert len(list((tmp_path / "history").glob("*.parquet"))) == 3
    async with running(tmp_path, **settings) as service:
        assert (await service.get("/v1/status"))["window"]["baskets"] == 1200
        for items, true in list(true_counts(BASKETS, fading, 4).items())[::4]:
            for exact in (False, True):
                row = await service.get("/v1/itemset", item=items, exact=exact)
                assert row["count"] - 1e-9 <= true <= row["count_max"] + 1e-9


async def test_restore_brings_a_lost_store_back(tmp_path, restore):
    from_file = [{"fim": 1, "file": "f", "n": n, "items": ["x"]} for n in range(5)]
    async with running(tmp_path, rotate_baskets=5) as service:
        await post_in_files(service, ORDERS[:800] + from_file, 400)
        assert "already holds" in await restore(tmp_path, status=2)
    for path in tmp_path.glob("default.sqlite*"):
        path.unlink()
    async with running(tmp_path, wait=False) as service:
        await service.until(lambda status: "fim restore" in "".join(status["waiting_for"]))
        assert "805 baskets" in await restore(tmp_path)
        await service.until(lambda status: status["ready"])
        assert (await service.post(from_file + ORDERS))["accepted"] == 400
        assert await service.counted() == counted(BASKETS[:800] + [["x"]] * 5 + BASKETS[800:])


async def test_a_damaged_footer_stops_a_restore(tmp_path, restore):
    path = await lose_the_store(tmp_path)
    path.write_bytes(path.read_bytes().replace(b'"duplicates":0', b'"duplicates":1'))
    assert "is damaged" in await restore(tmp_path, status=1)


async def test_damaged_ids_are_named_once_and_waited_out(tmp_path, caplog, restore):
    path = await lose_the_store(tmp_path)
    await restore(tmp_path)
    whole, ids = path.read_bytes(), pq.read_metadata(path).row_group(0).column(2)
    at = ids.data_page_offset + ids.total_compressed_size - 20
    path.write_bytes(flip_bit(whole, at))
    async with running(tmp_path, wait=False) as service:
        await service.until(lambda status: path.name in "".join(status["waiting_for"]))
        await asyncio.sleep(1.5)
        path.write_bytes(whole)
        await service.until(lambda status: status["ready"])
        assert (await service.post(ORDERS[:400]))["accepted"] == 0
    assert caplog.text.count("checksum") == 1


async def test_a_damaged_record_of_a_snapshot_does_not_stop_a_restore(tmp_path, restore):
    await lose_the_store(tmp_path)
    Folder(str(tmp_path / "history")).write("_snapshots/00000001-0.json", b"")
    assert "400 baskets" in await restore(tmp_path)


async def lose_the_store(folder):
    """Returns the one rotated file that is left."""
    async with running(folder, rotate_baskets=400) as service:
        await post_in_files(service, ORDERS[:400], 400)
    for path in folder.glob("default.sqlite*"):
        path.unlink()
    [path] = (folder / "history").glob("*.parquet")
    return path


async def test_a_store_from_a_backup_catches_up_from_the_history(tmp_path):
    async with running(tmp_path) as service:
        await service.post(ORDERS[:300])
    backup = (tmp_path / "default.sqlite").read_bytes()
    async with running(tmp_path, rotate_baskets=400) as service:
        await post_in_files(service, ORDERS[300:], 450)
    (tmp_path / "default.sqlite").write_bytes(backup)
    async with running(tmp_path) as service:
        assert (await service.post(ORDERS))["accepted"] == 0
        assert await service.counted() == counted()


def test_a_location_is_shown_without_its_keys():
    assert str(Folder("s3://key:se/cret@shop/history?region=x")) == "s3://shop/history"
