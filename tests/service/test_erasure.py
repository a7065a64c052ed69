"""A customer is stored as a keyed hash, and what is taken back leaves no byte behind."""

import asyncio
import io
import json
import re

import duckdb
import pyarrow.parquet as pq
import pytest

from fim_core import read_baskets
from fim_service.history.folder import Folder
from fim_service.runtime.outages import first_leaf
from fim_service.worker import revising
from tests.servers import S3Server
from tests.service.inside import running
from tests.service.talk import get, post, status

ANN, BO = "ann@example.com", "bo@example.com"
LINES = {"items_path": "sku", "customer_path": "who", "group_by": ("order",)}


def order(n, customer=BO, **more):
    items = ["tea", f"only-for-{n}-x" if customer == ANN else "jam"]
    name = "secret-order" if customer == ANN else "order"
    return {"id": f"{name}-{n}", "customer": customer, "items": items, **more}


ORDERS = [order(n, ANN if n % 5 == 0 else BO) for n in range(60)]
TRACES = [b"only-for", b"secret-order", ANN.encode()]


def files_with(words, *folders):
    """Looks at the bytes on disk, and into the compressed columns of Parquet files."""
    found = []
    for path in (it for folder in folders for it in folder.rglob("*") if it.is_file()):
        data = path.read_bytes()
        if data[:4] == b"PAR1":
            data += str(pq.read_table(io.BytesIO(data)).to_pydict()).encode()
        found += [path.name for word in words if word in data]
    return found


async def erase(service, **query):
    response = await service.http.delete("/v1/baskets", params={"wait": True} | query)
    assert response.status_code == 200, response.text
    return response.json()["retracted"]


async def refusal(service, **query):
    response = await service.http.delete("/v1/baskets", params=query)
    assert response.status_code == 422, response.text
    return response.json()["detail"]


@pytest.mark.parametrize("store", ["sqlite", "redis"])
def test_an_erased_customer_is_in_no_file_log_or_answer(start_service, fim, request, store):
    redis = request.getfixturevalue("redis_server") if store == "redis" else None
    service = start_service(*(["--redis", redis.url] if redis else []))
    folders = [service.data_dir, *([redis.folder] if redis else [])]
    post(service, ORDERS[:40])
    service.http.post("/v1/snapshots?min_count=1&wait=true").raise_for_status()
    service.restart()
    post(service, ORDERS[40:])
    assert not files_with([ANN.encode(), BO.encode()], *folders)
    post(service, [["tea"], {"customer": ANN, "items": 7}])
    assert all(files_with([word], *folders) for word in TRACES)

    done = fim("retract", "--customer", ANN, "--url", service.url)
    assert done.out == "Took back 12 baskets\n"
    assert files_with(TRACES, *folders) == []
    assert ANN not in service.log
    assert get(service, "/v1/dead-letters")["dead_letters"] == []
    files = f"{service.data_dir}/history/*.parquet"
    counted = f"SELECT count(*), count(DISTINCT basket_customer) FROM '{files}'"
    assert duckdb.sql(counted).fetchall() == [(49, 1)]


@pytest.mark.usefixtures("without_jobs")
async def test_the_secret_outlives_the_store_and_is_in_no_rotated_file(tmp_path, restore):
    async with running(tmp_path, rotate_baskets=60) as service:
        await service.post(ORDERS)
        await service.rotated()
    secret = (kept := tmp_path / "history" / "_customer-secret").read_bytes()
    assert files_with([secret], tmp_path / "history") == [kept.name]
    for file in tmp_path.glob("*.sqlite*"):
        file.unlink()
    await restore(tmp_path)
    async with running(tmp_path) as service:
        await service.post([order(100, ANN)])
        assert await erase(service, customer=ANN) == 13


def test_a_restore_without_the_secret_says_what_to_do(start_service, fim):
    service = start_service()
    post(service, ORDERS)
    service.http.post("/v1/snapshots?wait=true").raise_for_status()
    service.stop()
    for file in (
        *service.data_dir.glob("*.sqlite*"),
        kept := service.data_dir / "history" / "_customer-secret",
    ):
        file.unlink()
    assert "lacks _customer-secret" in fim("restore", "--data-dir", service.data_dir).err
    kept.write_text("another\n")
    assert "Restored 60 baskets" in fim("restore", "--data-dir", service.data_dir).err


def test_a_customer_who_is_part_of_an_orders_key_is_hashed_there_too(start_service, fim, tmp_path):
    service, export = start_service(), tmp_path / "visits.csv"
    rows = [f"{who},2026-03-0{day},{item}" for who in (ANN, BO) for day in "123" for item in "ab"]
    export.write_text("\n".join(["member_number,date,item", *rows]))
    keys = "--basket-column=member_number", "--basket-column=date"
    command = "publish", export, *keys, "--url", service.url
    assert "6 new" in fim(*command).out
    assert "@" not in str(get(service, "/v1/baskets"))
    assert "Took back 3 " in fim("retract", "--customer", ANN, "--url", service.url).out
    assert "0 new, 3 known, 0 changed; left out 3" in fim(*command).out
    assert not files_with([ANN.encode(), BO.encode()], service.data_dir)


def test_quantities_are_stored(start_service, fim, tmp_path):
    service, export = start_service(), tmp_path / "lines.csv"
    export.write_text("order_id,sku,quantity\n1,tea,2\n1,jam,1\n1,tea,3\n")
    fim("publish", export, "--url", service.url)
    service.http.post("/v1/snapshots?wait=true").raise_for_status()
    query = f"SELECT items, line_quantities FROM '{service.data_dir}/history/*.parquet'"
    assert duckdb.sql(query).fetchall() == [(["jam", "tea"], [1, 5])]


@pytest.mark.usefixtures("without_jobs")
@pytest.mark.parametrize(
    "step", ["check_staged", "show_revised", "remove_strays", "remove_unrecorded", "remove_copies"]
)
@pytest.mark.parametrize("loses_store", [False, True])
async def test_a_crash_at_any_step_leaves_all_or_nothing(
    tmp_path, monkeypatch, restore, step, loses_store
):
    def crash(*_):
        raise ZeroDivisionError

    async with running(tmp_path, rotate_baskets=20) as service:
        for start in range(0, 60, 20):
            await service.post(ORDERS[start : start + 20])
            await service.rotated()
        with monkeypatch.context() as patch:
            patch.setattr(revising, step, crash)
            asking = asyncio.create_task(erase(service, customer=ANN))
            await asyncio.wait([service.worker])
            assert not asking.done()
            asking.cancel()
        assert isinstance(first_leaf(service.worker.exception()), ZeroDivisionError)

    if loses_store:
        for file in tmp_path.glob("*.sqlite*"):
            file.unlink()
        await restore(tmp_path)
    is_undone = loses_store and step in ("check_staged", "show_revised")
    async with running(tmp_path) as service:
        assert (await service.get("/v1/status"))["window"]["baskets"] == (60 if is_undone else 48)
        assert await erase(service, customer=ANN) == (12 if is_undone else 0)
    assert files_with(TRACES, tmp_path) == []
    assert len(read_baskets(tmp_path / "history")) == 48


def test_the_bytes_go_from_s3_too(start_server, start_service, monkeypatch):
    for name, value in S3Server.keys.items():
        monkeypatch.setenv(name, value)
    s3 = start_server(S3Server())
    service = start_service("--history", s3.url, "--rotate-baskets", 30, env=S3Server.keys)
    for part in (ORDERS[:30], ORDERS[30:]):
        post(service, part)
        service.wait_until(lambda: not status(service)["history"]["journal_bytes"])
    assert service.http.delete("/v1/baskets", params={"customer": ANN}).json()["retracted"] == 12
    folder = Folder(s3.url)
    tables = [
        pq.read_table(io.BytesIO(folder.read(it))) for it in folder.names() if "baskets-" in it
    ]
    ids = [id for table in tables for id in table["id"].to_pylist()]
    assert ids == [it["id"] for it in ORDERS if it["customer"] == BO]


def test_no_snapshot_keeps_what_was_taken_back_and_none_fails_for_it(start_service):
    service = start_service("--segment-path", "store")
    post(service, [order(n, store="Bath" if n < 30 else "York") for n in range(60)])
    for query in ("", "&where=store=Bath", "&where=store=York"):
        service.http.post(f"/v1/snapshots?wait=true{query}").raise_for_status()
    for n in range(55, 60):  # Each cuts short the job that follows the one before.
        service.http.delete(f"/v1/baskets?id=order-{n}&wait=true").raise_for_status()

    def jobs():
        return [(it["state"], it["baskets"]) for it in get(service, "/v1/snapshots")["snapshots"]]

    service.wait_until(lambda: sorted(jobs()) == [("done", 30), ("done", 55)])


@pytest.mark.usefixtures("without_jobs")
async def test_a_slip_takes_nothing_back(tmp_path):
    hourly = [order(n, time=f"2026-07-01T{n:02}:00Z", store="Bath") for n in range(20)]
    async with running(tmp_path, segment_path=("store",)) as service:
        await service.post([*hourly, order(3, store="York", time="2026-07-01T19:30Z")])
        for query in ({"where": "store!="}, {"where": " "}, {"customer": ""}, {"from": "202607"}):
            await refusal(service, **query)
        for query in ({"from": "2026-07"}, {"where": "store=Bath"}):
            assert "force=true" in await refusal(service, **query)
        by_store = await refusal(service, id="order-3")
        by_time = await refusal(service, **{"from": "2h"})
        assert (await service.get("/v1/status"))["window"]["baskets"] == 21

        assert await erase(service, id="order-3", where=re.search("where=(\\S+)", by_store)[1]) == 1
        moment = re.search("from=(\\S+Z)", by_time)[1]
        assert [await erase(service, **{"from": moment}) for _ in range(2)] == [3, 0]
        assert await erase(service, where="store=Bath", force=True) == 17


@pytest.mark.usefixtures("without_jobs")
@pytest.mark.parametrize("query", [{"id": "secret-order"}, {"customer": ANN}])
async def test_an_order_whose_group_is_open_can_be_taken_back(tmp_path, query):
    lines = [{"order": "secret-order", "sku": "only-for", "who": ANN}, {"order": 2, "sku": "tea"}]
    async with running(tmp_path, **LINES) as service:
        await service.post(lines, wait=False)
        assert await erase(service, **query) == 1
        assert files_with(TRACES, tmp_path) == []
    async with running(tmp_path, group_gap="0.1s", **LINES) as service:
        await service.until(lambda status: status["window"]["baskets"])
        assert await service.counts() == {("tea",): 1}


def test_thousands_of_ids_come_from_a_file(start_service, fim, tmp_path):
    service, path = start_service(), tmp_path / "ids.txt"
    post(service, [order(n) for n in range(30_000)])
    path.write_text("\ufeff" + "".join(f"order-{n}\r\n\r\n" for n in range(20_000)))
    assert (
        fim("retract", "--id-file", path, "--url", service.url).out == "Took back 20,000 baskets\n"
    )
    for data in (b"", b"\xff\xfe"):
        path.write_bytes(data)
        assert fim("retract", "--id-file", path, "--url", service.url).status == 2


@pytest.mark.usefixtures("without_jobs")
async def test_the_read_token_sees_no_order_id(tmp_path):
    tokens = {"api_token": "full-secret", "read_token": "read-secret"}
    async with running(tmp_path, wait=False, **tokens) as service:
        service.http.headers["Authorization"] = "Bearer full-secret"
        await service.until(lambda status: status["ready"])
        await service.post([{"id": "secret-order", "items": [n]} for n in range(5)])
        assert "secret-order" in (await service.get("/v1/status"))["shared_ids"]
        service.http.headers["Authorization"] = "Bearer read-secret"
        assert "secret-order" not in json.dumps(await service.get("/v1/status"))
