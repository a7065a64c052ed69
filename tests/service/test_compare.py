"""Comparisons, and trends that need the baskets, over HTTP."""

import asyncio
import csv
import io

import pytest

from tests.queries.shop import day
from tests.queries.test_compare import DECAY, LATE, orders, window
from tests.queries.test_trending import A_DAY, BEFORE, WINDOW, day_of, launch_and_spike, shop
from tests.service.inside import running
from tests.service.test_slices import PATHS, parameters

pytestmark = pytest.mark.usefixtures("without_jobs")


@pytest.mark.parametrize(("memory", "source"), [("1MiB", "recount"), ("2KiB", "history")])
async def test_a_period_has_the_librarys_changes_and_trends(tmp_path, memory, source):
    settings = {"decay": DECAY, "recent_memory": memory, "rotate_baskets": 1_200}
    async with running(tmp_path, **PATHS, **settings) as service:
        await service.post(orders()[:1_200])
        await service.rotated()
        await service.post(orders()[1_200:])
        answer = await service.get("/v1/compare", **parameters(LATE))
        assert (answer["source"], answer["changes"]) == (source, window().compare(**LATE).rows)
        assert answer["base"]["to"] == answer["slice"]["from"] == f"{day(100)}T00:00:00Z"
        text = (
            await service.http.get("/v1/compare", params=parameters(LATE) | {"format": "csv"})
        ).text
        [cells] = csv.DictReader(io.StringIO(text))
        assert (cells["ratio"], cells["base_count"], cells["new"]) == ("", "0", "true")
        answer = await service.get("/v1/trending", to=day(110))
        assert (answer["source"], answer["trending"]) == (
            source,
            window().trending(to=day(110)).rows,
        )
        assert answer["trending"]
        assert (await service.http.get("/v1/compare")).status_code == 422


async def test_after_a_backfill_trends_have_their_beginning_also_in_metrics(tmp_path):
    baskets = shop(launch_and_spike)
    messages = [
        {"items": items, "time": time}
        for items, time in zip(baskets.to_lists(), baskets.times.tolist(), strict=True)
        if items
    ]
    async with running(tmp_path, **WINDOW) as service:
        await service.post(messages)
        answer = await service.get("/v1/trending")
        rows = answer["trending"]
        assert [(row["items"], row["new"]) for row in rows] == [(["fresh"], True), (["i40"], False)]
        assert [day_of(row) for row in rows] == pytest.approx([BEFORE / A_DAY] * 2, abs=0.5)
        metrics = (await service.http.get("/metrics")).text
        assert 'fim_trending_new{itemset="fresh",names="fresh",stream="default"} 1.0' in metrics
    # Another window is counted afresh from the journal, before the recent baskets are read.
    async with running(tmp_path, decay=WINDOW["decay"] / 2) as service, asyncio.timeout(20):
        while (later := (await service.get("/v1/trending"))["trending"]) in ([], rows):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        assert [row["since"] for row in later] == [row["since"] for row in rows]
