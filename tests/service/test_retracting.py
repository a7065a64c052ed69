"""After baskets are taken back, every answer is that of a stream which never had them."""

import io
import json

import duckdb
import pytest

from fim_core import mine
from tests.queries.shop import DAY, START, day, make_orders
from tests.service.inside import running
from tests.service.talk import post, status
from tests.service.test_slices import PATHS

ORDERS = make_orders(600)
QUERIES = [
    ("itemsets", {"exact": False}),
    ("itemsets", {"sort": "value"}),
    ("rules", {"exact": True, "min_count": 1}),
    ("itemsets", {"from": day(0), "where": "store!=Hull"}),
    ("itemsets", {"from": "5d"}),
    ("series", {"item": "tea", "step": "1w"}),
    ("segments", {}),
    ("baskets", {"item": "tea", "limit": 1000}),
]


async def answers(service):
    found = [await service.get(f"/v1/{path}", **query) for path, query in QUERIES]
    for answer in found:
        answer.pop("source", None)
        answer["window"] = {key: answer["window"][key] for key in ("baskets", "weight", "as_of")}
    # Recounts add the same weights, but not always in the same order.
    return json.loads(json.dumps(found), parse_float=lambda text: float(f"{float(text):.8g}"))


async def answers_of(orders, folder, **settings):
    async with running(folder / "never", **PATHS, **settings) as service:
        await service.post(orders)
        return await answers(service)


async def retract(service, **query):
    response = await service.http.delete("/v1/baskets", params={"wait": True} | query)
    assert response.status_code == 200, response.text
    return response.json()


@pytest.mark.usefixtures("without_jobs")
@pytest.mark.parametrize("settings", [{"decay": 1e-4}, {"half_life": "20d"}])
async def test_it_holds_on_a_replica_and_after_a_restart_and_a_restore(
    tmp_path, redis_server, settings, restore
):
    period = range(START + 10 * DAY, START + 45 * DAY)
    kept = [it for it in ORDERS[:-1] if not (it["time"] in period and it["store"] == "York")]
    true = await answers_of(kept, tmp_path, **settings)
    options = PATHS | settings | {"redis": redis_server.url, "rotate_baskets": 250}
    async with (
        running(tmp_path, **options) as owner,
        running(tmp_path, role="api", **options) as replica,
    ):
        for start in range(0, 600, 250):
            await owner.post(ORDERS[start : start + 250])
        query = {"from": day(10), "to": day(45), "where": "store=York"}
        await replica.until(lambda status: status["window"]["baskets"] == 600)
        assert (await retract(replica, dry_run=True, **query))["retracted"] == 599 - len(kept)
        assert (await replica.http.delete("/v1/baskets", params=query)).status_code == 409
        assert (await retract(owner, **query))["retracted"] == 599 - len(kept)
        assert (await retract(owner, id=["o-599", "o-nothing"]))["retracted"] == 1
        assert await answers(owner) == true
        await replica.until(lambda status: status["window"]["baskets"] == len(kept))
        assert await answers(replica) == true
    await restore(tmp_path)
    for store in (redis_server.url, None):
        async with running(tmp_path, **options | {"redis": store}) as service:
            assert await answers(service) == true
            found = await service.get("/v1/status")
            assert (found["retracted"], found["uncounted"]) == (600 - len(kept), 0)


@pytest.mark.usefixtures("without_jobs")
async def test_the_stream_goes_on_and_corrected_orders_count(tmp_path):
    corrected = [it | {"store": "Bath"} for it in ORDERS[100:200]]
    final = ORDERS[:100] + ORDERS[200:] + corrected
    async with running(tmp_path, decay=0.01, rotate_baskets=250, **PATHS) as service:
        await service.post(ORDERS[:400])
        await retract(service, id=[it["id"] for it in corrected], wait=False)
        assert (await service.post(ORDERS[200:]))["accepted"] == 200
        assert (await service.post(corrected))["accepted"] == 100
        found = await answers(service)
        await service.rotated()
    async with running(tmp_path, decay=0.01, **PATHS) as service:
        assert await answers(service) == found == await answers_of(final, tmp_path, decay=0.01)


@pytest.mark.usefixtures("without_jobs")
async def test_the_clock_goes_back_when_a_test_basket_is_taken_back(tmp_path):
    async with running(tmp_path, half_life="1d") as service:
        await service.post([{"items": ["tea"], "time": "2020-01-01"}, {"id": "t", "items": ["x"]}])
        assert await service.counts(min_count=0.1) == {("x",): 1}
        await retract(service, id="t")
        assert await service.counts() == {("tea",): 1}
        await retract(service, to="2021", force=True)
        assert (await service.get("/v1/itemsets"))["reason"] == "no baskets yet"


@pytest.mark.usefixtures("without_jobs")
async def test_a_request_that_names_nothing_is_refused_and_one_that_finds_nothing_says_why(
    tmp_path,
):
    async with running(tmp_path, **PATHS) as service:
        await service.post(ORDERS[:50])
        for query in ("", "wait=true", "id=", "where=", "from=", "ids=o-1", "where=shop!=York"):
            assert (await service.http.delete(f"/v1/baskets?{query}")).status_code == 422
        assert "store is 'Leeds'" in (await retract(service, where="store=Bath"))["reason"]
        assert "this id" in (await retract(service, id="o-50"))["reason"]
        found = await service.get("/v1/status")
        assert (found["window"]["baskets"], found["history"]["files"]) == (50, 0)


def test_the_command_asks_first_and_snapshots_and_files_honour_it(start_service, fim, monkeypatch):
    service = start_service()
    post(service, [{"id": n, "items": ["tea", "jam" if n < 10 else "oat"]} for n in range(16)])
    command = ["retract", "--url", service.url, *(f"--id={n}" for n in range(3))]
    for reply, baskets in (("\n", 16), ("y\n", 13)):
        terminal = io.StringIO(reply)
        terminal.isatty = lambda: True
        monkeypatch.setattr("sys.stdin", terminal)
        assert "Take back 3 baskets?" in fim(*command).err
        assert status(service)["window"]["baskets"] == baskets
    snapshot = service.http.post("/v1/snapshots?wait=true").json()
    rows = service.http.get("/v1/snapshots/latest/itemsets?max_size=1").json()["itemsets"]
    assert (snapshot["baskets"], [row["count"] for row in rows]) == (13, [13, 7, 6])
    history = service.data_dir / "history"
    assert mine(history, max_size=1).to_dict() == {("tea",): 13, ("jam",): 7, ("oat",): 6}
    assert duckdb.sql(f"SELECT count(*) FROM '{history}/*.parquet'").fetchall() == [(13,)]
