"""Recommendations through the service."""

import asyncio
import csv
import io
import json
from contextlib import suppress
from types import SimpleNamespace

import pyarrow.parquet as pq

from fim_core import Recommender
from fim_service.runtime import shedding
from fim_service.runtime.threads import BusyError
from fim_service.stream.answers import NoRecountError
from tests.recommend.test_model import about, shop
from tests.service.inside import running

PATH = "/v1/recommendations"
LISTS = shop(1500)


async def test_the_service_gives_the_librarys_rows_from_each_basket_as_it_comes(tmp_path):
    async with running(tmp_path) as service:
        for end in (1000, 1500):
            await service.post(LISTS[end // 1500 * 1000 : end])
            library = Recommender(LISTS[:end], decay=1e-4)
            for options in ({}, {"sort": "likely", "fill": True, "exclude": ["p1", "p2"]}):
                answer = await service.get(PATH, item=["p10", "p51"], **options)
                true = library.recommend(["p10", "p51"], **options)
                assert (answer["source"], answer["window"]["baskets"]) == ("recount", end)
                assert answer["recommendations"] == list(map(about, true))
        for query in ("sort=best", "fill=maybe", "limt=3", "limit=-1"):
            refusal = await service.http.get(f"{PATH}?item=p1&{query}")
            assert (refusal.status_code, refusal.json()["parameter"]) == (422, query.split("=")[0])


async def test_the_whole_catalogue_is_the_same_in_each_format(tmp_path):
    async with running(tmp_path) as service:
        assert (await service.http.get(f"{PATH}/all")).text.startswith('"for_item","rank","item"')
        await service.post(LISTS)
        table, lines, parquet = [
            await service.http.get(f"{PATH}/all", params={"format": kind, "limit": 100})
            for kind in ("csv", "jsonl", "parquet")
        ]
        assert (await service.http.get(f"{PATH}/all?level=category")).status_code == 422
    rows = pq.read_table(io.BytesIO(parquet.content)).to_pylist()
    assert len({row["for_item"] for row in rows}) > 190
    assert [json.loads(line) for line in lines.text.splitlines()] == rows
    cells = [(row["for_item"], row["item"]) for row in csv.DictReader(io.StringIO(table.text))]
    assert cells == [(row["for_item"], row["item"]) for row in rows]


async def test_a_segment_and_a_period_have_their_own_partners(tmp_path):
    def orders(store, day, *lists):
        return [{"items": items, "store": store, "time": f"2026-01-{day}"} for items in lists * 4]

    async with running(tmp_path, segment_path=("store",)) as service:
        await service.post(orders("Leeds", 10, ["tea", "jam"], ["milk"]))
        await service.post(orders("York", 20, ["tea", "oat"], ["milk"]))
        for wanted, item in [({"where": "store=York"}, "oat"), ({"to": "2026-01-15"}, "jam")]:
            answer = await service.get(PATH, item="tea", **wanted)
            [row] = answer["recommendations"]
            assert (row["item"], row["confidence"], answer["slice"]["baskets"]) == (item, 1, 8)


async def test_a_window_too_large_for_the_memory_says_so_and_still_answers(tmp_path):
    async with running(tmp_path, recent_memory=1 << 20, decay=1e-6) as service:
        await service.post([["tea", "jam", *"abcdefgh"], ["milk"]] * 15_000)
        answer = await service.get(PATH, item="tea")
    assert len(answer["recommendations"]) == 9
    assert "latest baskets only" in answer["reason"]
    assert "--recent-memory" in answer["reason"]


async def test_the_counter_answers_while_the_recent_baskets_cannot_be_had(tmp_path, monkeypatch):
    async def refuse(*_):
        raise NoRecountError("the recent baskets are still being read")

    async with running(tmp_path) as service:
        await service.post([["tea", "jam"], ["milk"]] * 10)
        monkeypatch.setattr(service.stream.answers, "_recount", refuse)
        answer = await service.get(PATH, item="tea")
        assert (await service.http.get(f"{PATH}/all")).status_code == 503
    assert (answer["source"], answer["recommendations"][0]["item"]) == ("counter", "jam")
    assert "still being read" in answer["reason"]


async def test_a_customers_order_counts_at_once_and_not_after_an_erasure(tmp_path):
    def orders(customer, *lists):
        return [{"items": it, "customer": customer, "store": "York"} for it in lists]

    async def bought(**wanted):
        answer = await service.get(PATH, customer="ann@example.org", **wanted)
        assert "ann@" not in json.dumps(answer)
        return {row["item"]: row.get("bought") for row in answer["recommendations"]}

    async with running(tmp_path, segment_path=("store",)) as service:
        await service.post(orders("bob", *[["tea", "jam"], ["milk"]] * 4))
        assert await bought(item="tea") == {"jam": None}
        await service.post(orders("ann@example.org", ["oat"], ["oat", "milk"]))
        for wanted in ({}, {"where": "store=York"}, {"from": "2000"}):
            assert await bought(**wanted) == {"oat": 2, "milk": 1}
        await service.http.delete("/v1/baskets?customer=ann@example.org&wait=true")
        answer = await service.get(PATH, customer="ann@example.org")
    assert answer["recommendations"] == []
    assert "no order of this customer" in answer["reason"]


async def test_a_customer_is_known_from_the_rotated_files_after_a_restart(tmp_path):
    async with running(tmp_path) as service:
        await service.post([{"items": ["oat"], "customer": "ann"}, {"items": ["tea"]}])
        await service.http.post("/v1/snapshots")
        await service.rotated()
    async with running(tmp_path) as service:
        (row,) = (await service.get(PATH, customer="ann"))["recommendations"]
    assert (row["item"], row["bought"]) == ("oat", 1)


async def test_a_customer_needs_the_api_token(tmp_path):
    async with running(tmp_path, wait=False, api_token="write", read_token="read") as service:
        service.http.headers["Authorization"] = "Bearer write"
        await service.until(lambda status: status["ready"])
        for token, query, status in [
            ("read", "item=tea", 200),
            ("read", "item=tea&customer=", 200),
            ("read", "item=tea&customer=7", 403),
            ("write", "customer=7", 200),
        ]:
            headers = {"Authorization": f"Bearer {token}"}
            assert (
                await service.http.get(f"{PATH}?{query}", headers=headers)
            ).status_code == status


async def test_what_is_never_offered_follows_the_catalogues_file(tmp_path):
    catalog = tmp_path / "products.csv"
    catalog.write_text("item,in_stock\ntea,true\njam,false\noat,true\n")

    async def offered():
        return [row["item"] for row in (await service.get(PATH, item="tea"))["recommendations"]]

    async with running(tmp_path, catalog=catalog, never_offer=("in_stock=false",)) as service:
        await service.post([["tea", "jam", "oat"], ["milk"]] * 4)
        assert await offered() == ["oat"]
        catalog.write_text("item,in_stock\ntea,true\njam,true\noat,false\n")
        async with asyncio.timeout(30):
            while await offered() != ["jam"]:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
            catalog.write_text("item,colour\ntea,red\n")
            while not service.stream.catalog_file.problem:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
        assert await offered() == ["jam"]


async def test_carts_beyond_what_the_loop_can_answer_in_time_are_refused(monkeypatch):
    clock, shedder = SimpleNamespace(now=100.0), shedding.LoadShedder()
    monkeypatch.setattr(shedding, "time", SimpleNamespace(monotonic=lambda: clock.now))

    async def served_of(requests):
        served = 0
        for _ in range(requests):
            with suppress(BusyError):
                shedder.admit()
                served, clock.now = served + 1, clock.now + 0.0004
        await asyncio.sleep(0)
        return served

    assert await served_of(80) == 80
    assert await served_of(500) == 32  # They have waited for the last turn.
    clock.now += 1
    assert await served_of(500) == 88
    assert [await served_of(20) for _ in range(3)] == [20] * 3
