"""Recommendations through the service."""

import csv
import io
import json

import pyarrow.parquet as pq

from fim_core import Recommender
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
