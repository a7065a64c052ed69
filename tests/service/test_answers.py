"""The service's plain answers: their source, their reasons, and the recent baskets behind them."""

import asyncio
import json
import threading

import pytest
import redis

from fim_core import read_baskets
from fim_core.query import engine
from fim_service.store.sqlite import SqliteStore
from tests.history.shop import BASKETS, ORDERS, post_in_files, true_counts
from tests.monitoring.scraping import scrape
from tests.public_data import public_file
from tests.service.inside import running

pytestmark = pytest.mark.usefixtures("without_jobs")


async def test_every_way_out_shows_the_pair_of_the_first_basket(tmp_path, redis_url):
    async with running(tmp_path, redis=redis_url) as service:
        await service.post([["milk", "bread"]])
        sources = [
            (await service.get("/v1/itemsets", **q))["source"] for q in ({}, {"exact": False})
        ]
        assert sources == ["recount", "counter"]
        assert await service.counts(min_size=2) == {("bread", "milk"): 1}
        assert (await service.get("/v1/itemset", item=["milk", "bread"]))["count"] == 1
        assert [rule["confidence"] for rule in (await service.get("/v1/rules"))["rules"]] == [1, 1]
        assert (await scrape(service)).by("fim_itemset_support", "itemset")["bread + milk"] == 1
        csv = await service.http.get("/v1/rules?format=csv")
        assert csv.headers["fim-source"] == "recount"
    with redis.Redis.from_url(redis_url) as client:
        [key] = client.keys("*top")
        assert client.zscore(key, json.dumps(["bread", "milk"], separators=(",", ":"))) == 1


async def test_a_real_shop_gets_its_true_sets_with_no_options(tmp_path):
    orders = read_baskets(public_file("online_retail_2011_h1.csv.gz")).to_lists()
    async with running(tmp_path) as service:
        await service.post(orders)
        for support, sets in [("2%", 384), ("1%", 1970)]:
            answer = await service.get("/v1/itemsets", min_support=support)
            assert (answer["total"], answer["complete"], answer["uncertain"]) == (sets, True, 0)


@pytest.mark.parametrize("settings", [{"decay": 0.02}, {"half_life": "1m"}])
async def test_a_replica_gives_the_owners_answers_also_after_a_failover(
    tmp_path, redis_url, settings
):
    options = {"redis": redis_url, "rotate_baskets": 300, "min_tracked_support": 0.5} | settings
    fading = 0.98 if "decay" in settings else 2 ** (-1 / 60)

    async def check(owner, end):
        await replica.until(lambda status: status["window"]["baskets"] == end)
        answers = [await it.get("/v1/itemsets", min_support="2%") for it in (owner, replica)]
        assert answers[0] | {"window": None} == answers[1] | {"window": None}
        assert answers[0]["source"] == "recount"
        true = true_counts(BASKETS[:end], fading)
        for row in answers[0]["itemsets"]:
            assert row["count"] == pytest.approx(true[tuple(row["items"])], abs=0.01)

    async with running(tmp_path, wait=False, role="api", **options) as replica:
        async with running(tmp_path, **options) as owner:
            await post_in_files(owner, ORDERS[:900], 300)
            await owner.post(ORDERS[900:950])
            await check(owner, 950)
        async with running(tmp_path, **options) as successor:
            await successor.until(lambda status: status["role"] == "owner")
            await successor.post(ORDERS[950:1000])
            await check(successor, 1000)


async def test_after_the_start_no_query_reads_the_journal(tmp_path, monkeypatch):
    async with running(tmp_path) as service:
        await service.post(ORDERS[:100])
    async with running(tmp_path) as service:
        await service.get("/v1/itemsets", exact=True)
        await service.post(ORDERS[100:200])
        monkeypatch.setattr(SqliteStore, "journal", None)
        true = true_counts(BASKETS[:200], 0.9999)
        assert await service.counts(exact=True) == pytest.approx(true)


async def test_equal_queries_share_a_recount_and_others_go_on_meanwhile(tmp_path, monkeypatch):
    recount, calls, go_on = engine.recount, [], threading.Event()

    def held_up(dataset, query):
        calls.append(query.limit)
        assert query.limit != 7 or go_on.wait(20)
        return recount(dataset, query)

    monkeypatch.setattr(engine, "recount", held_up)
    async with running(tmp_path) as service:
        await service.post(ORDERS[:100])
        waiting = asyncio.gather(*(service.get("/v1/itemsets", exact=True, limit=7) for _ in "abc"))
        while not calls:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        await service.get("/v1/itemsets", exact=True, limit=8)
        await service.get("/v1/itemsets", exact=False)
        await service.get("/readyz")
        go_on.set()
        assert [len(answer["itemsets"]) for answer in await waiting] == [7] * 3
    assert calls == [7, 8]


async def test_a_window_too_long_for_the_memory_gives_bounds_and_says_why(tmp_path):
    async with running(tmp_path, recent_memory="8KiB", rotate_baskets=1200) as service:
        await service.post(ORDERS)
        answer = await service.get("/v1/rules", min_size=4)
        assert (answer["source"], "raise --recent-memory" in answer["reason"]) == ("counter", True)
        rule = answer["rules"][0]
        assert rule["confidence_min"] < rule["confidence"] < rule["confidence_max"]
        assert (await service.http.get("/v1/rules?exact=true")).status_code == 422
        audit = await service.until(lambda status: status["audit"])
        assert (audit["recall"], audit["broken_bounds"]) == (None, None)
        assert audit["reason"].startswith("it could not run")
    async with running(tmp_path, recent_memory="1MiB") as service:
        assert (await service.get("/v1/rules", min_size=4))["source"] == "recount"


async def test_a_damaged_file_leaves_the_counter_to_answer_until_it_is_back(tmp_path):
    async with running(tmp_path, rotate_baskets=300) as service:
        await post_in_files(service, ORDERS[:600], 300)
    file = min(tmp_path.glob("history/baskets-*"))
    whole = file.read_bytes()
    file.write_bytes(whole[:100])
    async with running(tmp_path) as service:
        answer = await service.get("/v1/itemsets", min_size=4)
        assert (answer["source"], file.name in answer["reason"]) == ("counter", True)
        assert (await service.http.get("/v1/itemsets?exact=true")).status_code == 503
        file.write_bytes(whole)
        await service.until(lambda status: status["recent_baskets"] == 600)
        assert (await service.get("/v1/itemsets", min_size=4))["source"] == "recount"


async def test_an_ignored_item_is_said_to_be_ignored(tmp_path):
    async with running(tmp_path, ignore=("bag",)) as service:
        await service.post([["bag", "tea"]])
        for path, query in [
            ("itemsets", {"contains": "bag"}),
            ("itemsets", {"contains": "bag", "exact": False}),
            ("rules", {"antecedent": "bag"}),
            ("itemset", {"item": "bag"}),
            ("recommendations", {"item": "bag"}),
        ]:
            assert "--ignore" in (await service.get(f"/v1/{path}", **query))["reason"]


async def test_the_audit_gives_each_size_at_a_stated_threshold(tmp_path):
    async with running(tmp_path, rotate_baskets=1210, min_tracked_support=0.2) as service:
        await service.post([list(range(300))] * 10 + ORDERS)
        audit = await service.until(lambda status: status["audit"])
    thresholds = {size["size"]: size["min_count"] for size in audit["sizes"]}
    assert (thresholds[1], thresholds[2], thresholds[4]) == (5, 5, 10)
    assert (audit["recall"], audit["broken_bounds"]) == (None, 0)
    assert "higher thresholds" in audit["reason"]
    assert audit["sizes"][0]["recall"] == 1
    assert audit["sizes"][3]["recall"] < 0.5
