"""Slices over HTTP, wherever their baskets are: in memory, in the journal or in files."""

import json
import random
import time

import pytest

from tests.public_data import public_file
from tests.queries.shop import CATALOG, by_brute_force, day, make_orders, some_slice
from tests.queries.test_slices import REAL_SHOP
from tests.service.inside import running
from tests.service.talk import get

pytestmark = pytest.mark.usefixtures("without_jobs")

ORDERS = make_orders(1000)
PATHS = {
    "items_path": "lines[].sku",
    "id_path": "id",
    "time_path": "time",
    "segment_path": ("store",),
    "value_path": "lines[].paid",
}


def parameters(wanted):
    return {name.rstrip("_"): value for name, value in wanted.items()}


async def post_with_files(service):
    for start in (0, 300, 600):
        await service.post(ORDERS[start : start + 300])
        await service.rotated()
    await service.post(ORDERS[900:])


@pytest.mark.parametrize(
    "settings",
    [
        {"decay": 0.03, "recent_memory": "40KiB"},
        {"decay": 0.03, "recent_memory": "2KiB", "snapshot_memory": "64KiB"},
    ],
)
async def test_random_slices_equal_a_count_by_brute_force(tmp_path, settings):
    (catalog := tmp_path / "catalog.csv").write_text(CATALOG)
    chance, sources = random.Random(1), set()
    async with running(
        tmp_path, rotate_baskets=300, catalog=catalog, **PATHS, **settings
    ) as service:
        await post_with_files(service)
        slices = [some_slice(chance, days=100) for _ in range(25)]
        for wanted in [*slices, {"from_": day(99)}]:
            if "recent_memory" in settings and not wanted.keys() & {"from_", "to"}:
                continue
            counts, values, weight = by_brute_force(ORDERS, settings["decay"], **wanted)
            query = parameters(wanted) | {"sort": "value", "min_count": 1}
            answer = await service.get("/v1/itemsets", **query)
            rows = {tuple(row["items"]): row for row in answer["itemsets"]}
            frequent = {items: count for items, count in counts.items() if count >= 1}
            assert {s: row["count"] for s, row in rows.items()} == pytest.approx(frequent, abs=0.01)
            assert all(row["value"] == pytest.approx(values[s], abs=0.3) for s, row in rows.items())
            assert answer["window"]["weight"] == pytest.approx(weight, abs=0.01)
            sources.add(answer["source"])
    assert "history" in sources
    assert "recount" in sources or "recent_memory" in settings


async def test_series_segments_items_and_orders_take_a_slice(tmp_path):
    wanted = {"where": ["store=York"], "from_": day(20), "to": day(95)}
    counts, values, baskets = by_brute_force(ORDERS, **wanted)
    query, pair = parameters(wanted), ["jam", "tea"]
    async with running(tmp_path, rotate_baskets=300, decay=0.03, **PATHS) as service:
        await post_with_files(service)
        series = (await service.get("/v1/series", item=pair, **query))["series"]
        assert [it["start"][:10] for it in series] == list(map(day, range(20, 95)))
        sums = [sum(it[name] for it in series) for name in ("baskets", "count", "value")]
        assert sums == pytest.approx([baskets, counts["jam", "tea"], values["jam", "tea"]])
        [store] = (await service.get("/v1/segments", **query))["segments"]
        assert store["values"] == [{"value": "York", "baskets": baskets, "weight": baskets}]
        [tea] = (await service.get("/v1/items", q="te", **query))["items"]
        assert (tea["count"], tea["support"]) == (counts["tea",], counts["tea",] / baskets)
        one = await service.get("/v1/itemset", item=pair, **query)
        assert (one["count"], one["slice"]["baskets"]) == (counts["jam", "tea"], baskets)

        orders = (await service.get("/v1/baskets", item=pair, limit=1000, **query))["baskets"]
        true = [it for it in ORDERS[::-1] if by_brute_force([it], **wanted)[0]["jam", "tea"]]
        assert [it["id"] for it in orders] == [it["id"] for it in true]
        paid = {line["sku"]: line["paid"] for line in true[0]["lines"]}
        assert dict(zip(orders[0]["items"], orders[0]["values"], strict=True)) == paid
        assert orders[0]["segments"] == {"store": "York"}


async def test_a_new_stream_answers_every_slice_with_an_empty_list(tmp_path):
    async with running(tmp_path) as service:
        for name in ("itemsets", "rules", "items", "segments", "series", "baskets"):
            for wanted in ({"where": "store=York"}, {"from": "30d"}):
                answer = await service.get(f"/v1/{name}", **wanted)
                assert (answer[name], answer["reason"]) == ([], "no baskets yet")


async def test_a_period_says_what_retention_has_removed(tmp_path):
    async with running(
        tmp_path, rotate_baskets=300, decay=0.1, retention="1ms", **PATHS
    ) as service:
        await post_with_files(service)
        await service.http.post("/v1/snapshots?wait=true")
        await service.until(lambda status: status["history"]["start"] > 0)
        answer = await service.get("/v1/itemsets", **{"from": day(0)})
        assert (answer["complete"], "--retention" in answer["reason"]) == (False, True)
        assert "reason" not in await service.get("/v1/itemsets", **{"from": day(95)})


async def test_memory_forgets_exactly_what_retention_has_removed(tmp_path):
    async with running(
        tmp_path, rotate_baskets=300, decay=0.1, retention="1ms", **PATHS
    ) as service:
        await post_with_files(service)
        await service.http.post("/v1/snapshots?wait=true")
        await service.until(lambda status: status["history"]["start"] == 900)
        answer = await service.get("/v1/itemsets", **{"from": day(0)})
        assert answer["slice"]["baskets"] == len(ORDERS) - 900


async def test_a_restart_takes_older_baskets_back_into_memory(tmp_path, monkeypatch):
    for module in ("history.rotated", "stream.recent"):
        monkeypatch.setattr(f"fim_service.{module}.ROW_GROUP_BASKETS", 70)
    settings = {"rotate_baskets": 300, "decay": 0.1, **PATHS}
    query = {"from": day(0), "min_count": 1}
    async with running(tmp_path, **settings) as service:
        await post_with_files(service)
        before = await service.rows(**query)
    async with running(tmp_path, **settings) as service:
        await service.until(lambda _: service.stream.recent.held[0] == len(ORDERS))
        assert (await service.get("/v1/itemsets", **query))["source"] == "recount"
        assert await service.rows(**query) == before


async def test_a_damaged_old_file_does_not_stop_recounts_of_the_window(tmp_path):
    settings = {"rotate_baskets": 300, "decay": 0.1, **PATHS}
    async with running(tmp_path, **settings) as service:
        await post_with_files(service)
        before = await service.counts(exact=True)
    min((tmp_path / "history").glob("baskets*")).write_bytes(b"damaged")
    async with running(tmp_path, **settings) as service:
        assert await service.counts(exact=True) == pytest.approx(before)


@pytest.mark.parametrize("memory", ["16KiB", "1GiB"])
async def test_a_slow_period_is_refused_with_a_way_on(tmp_path, monkeypatch, memory):
    async with running(
        tmp_path, rotate_baskets=300, decay=0.1, query_timeout=5, recent_memory=memory, **PATHS
    ) as service:
        await post_with_files(service)
        clock = iter(range(int(time.time()), 2**40, 10))
        monkeypatch.setattr(
            "fim_core.query.sliced_source.time", type("Later", (), {"time": clock.__next__})
        )
        refusal = await service.http.get("/v1/itemsets?from=2026")
    assert (refusal.status_code, "POST /v1/snapshots" in refusal.text) == (422, True)


async def test_only_the_api_token_sees_orders(tmp_path):
    async with running(tmp_path, wait=False, api_token="write", read_token="read") as service:
        service.http.headers["authorization"] = "Bearer read"
        await service.until(lambda status: status["ready"])
        for token, status in (("read", 403), ("write", 200)):
            service.http.headers["authorization"] = f"Bearer {token}"
            assert (await service.http.get("/v1/baskets")).status_code == status


def test_a_real_shop_over_time_through_http_and_the_commands(start_service, fim):
    path = public_file("online_retail_2011_h1.csv.gz")
    service = start_service()
    assert fim("publish", path, "--url", service.url).status == 0
    for wanted, orders, pair, count in REAL_SHOP:
        flags = [f"--{name}={value}" for name, value in parameters(wanted).items()]
        answers = [
            get(service, "/v1/itemsets", min_size=2, limit=1, **parameters(wanted)),
            json.loads(
                fim("top", "--url", service.url, "--min-size=2", "--format=json", *flags).out
            ),
            json.loads(fim("mine", path, "--min-size=2", "--format=json", *flags).out),
        ]
        for answer in answers:
            first = answer["itemsets"][0]
            assert (first["items"], first["count"], first["support"]) == (
                pair,
                count,
                count / orders,
            )
    cups = {"item": ["22697", "22699"]}
    one = get(service, "/v1/itemset", **cups, to="2012")
    assert (one["count"], one["value"]) == (388, 18_442.91)
    by_month = get(service, "/v1/series", **cups, step="1mo")["series"]
    assert [it["count"] for it in by_month] == [38, 69, 70, 69, 86, 56]
