"""Periods of the history: on Dask, over both formats, and read no more than need be."""

import random

import pytest
from distributed import Client

from fim_core.query import engine
from fim_service.history import chunks
from fim_service.stream import past_results
from fim_service.worker import rotation
from tests.history.test_custom_snapshots import counts_of, take
from tests.queries.shop import CATALOG, DAY, START, by_brute_force, day, make_orders, some_slice
from tests.service.inside import running
from tests.service.test_slices import ORDERS, PATHS, parameters, post_with_files
from tests.stored.stream import BASKETS, TIMES
from tests.stored.test_format_2 import unpacked

SHORT_WINDOW = {"decay": 0.1, "recent_memory": "16KiB", "rotate_baskets": 300, **PATHS}


@pytest.fixture
def recounts(monkeypatch):
    """The queries that were recounted."""
    asked, recount = [], engine.recount

    def noting(dataset, query):
        asked.extend([query] * query.has_period)
        return recount(dataset, query)

    monkeypatch.setattr(engine, "recount", noting)
    return asked


@pytest.mark.servers
async def test_a_period_is_mined_on_dask_by_a_query_and_by_a_job(tmp_path, dask_address):
    wanted = {"where": ["store!=York"], "from_": day(10), "to": day(95)}
    counts, _, baskets = by_brute_force(ORDERS, **wanted)
    with Client(dask_address, set_as_default=False) as client:

        def tasks_done():
            return client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)

        async with running(tmp_path, **SHORT_WINDOW) as service:
            await service.post(ORDERS[:900])
            snapshot = await take(service)
            assert snapshot["state"] == "done"
        async with running(
            tmp_path, dask=dask_address, snapshot_memory="128KiB", **SHORT_WINDOW
        ) as service:
            await service.post(ORDERS[900:])
            assert tasks_done() == 0
            assert await service.counts(min_count=1, **parameters(wanted)) == counts
            top = await service.get("/v1/itemsets", min_size=2, limit=5, **parameters(wanted))
            ranked = sorted((-n, len(s), list(s)) for s, n in counts.items() if len(s) > 1)
            assert [row["items"] for row in top["itemsets"]] == [it[2] for it in ranked[:5]]
            assert (top["source"], top["slice"]["baskets"]) == ("history", baskets)
            assert tasks_done() > 0

            snapshot = await take(service, min_count=1, **wanted)
            assert await counts_of(service, snapshot) == counts
            assert "ran on Dask" in snapshot["notes"][0]


@pytest.mark.usefixtures("without_jobs")
async def test_random_slices_equal_brute_force_over_both_formats_and_the_journal(tmp_path):
    folder, chance = unpacked("format-1", tmp_path) / "sqlite", random.Random(3)
    (catalog := tmp_path / "catalog.csv").write_text(CATALOG)
    released = [
        {"time": time, "store": None, "lines": [{"sku": item, "paid": 0} for item in items]}
        for items, time in zip(BASKETS, TIMES, strict=True)
    ]
    # The shop's orders begin ten days before the released ones, so that the formats overlap.
    shift = (START - TIMES[0]) // DAY + 10
    orders = [it | {"time": it["time"] - shift * DAY, "id": None} for it in make_orders(700)]
    async with running(
        folder, catalog=catalog, **SHORT_WINDOW | {"recent_memory": "2KiB"}
    ) as service:
        for start in (0, 300):
            await service.post(orders[start : start + 300])
            await service.rotated()
        await service.post(orders[600:])
        assert (await service.get("/v1/status"))["history"]["journal_bytes"]
        has_released = set()
        for _ in range(25):
            first, last = sorted(chance.sample(range(-shift - 20, 75 - shift), 2))
            wanted = some_slice(chance, 1) | {"from_": day(first), "to": day(last)}
            counts, _, baskets = by_brute_force(released + orders, **wanted)
            answer = await service.get("/v1/itemsets", min_count=1, limit=999, **parameters(wanted))
            assert {tuple(row["items"]): row["count"] for row in answer["itemsets"]} == counts
            assert (answer["slice"]["baskets"], answer["source"]) == (baskets, "history")
            has_released.add(("café",) in counts)
    assert has_released == {True, False}


@pytest.mark.usefixtures("without_jobs")
async def test_only_the_files_and_row_groups_that_can_hold_a_period_are_read(tmp_path, monkeypatch):
    monkeypatch.setattr(rotation, "ROW_GROUP_BASKETS", 100)
    in_order = [order | {"time": START + n * DAY // 10} for n, order in enumerate(ORDERS)]
    in_order[850]["time"] = START + 45 * DAY
    async with running(tmp_path, **SHORT_WINDOW) as service:
        for start in range(0, 900, 100):
            await service.post(in_order[start : start + 100])
            if start % 300 == 200:
                await service.rotated()
        await service.counts(exact=True)
        opened, groups = set(), []
        open_file, read_group = chunks.Folder.open, chunks.pq.ParquetFile.read_row_group

        def noting_file(folder, name):
            opened.update(name.split("-")[1:2] if name.endswith(".parquet") else ())
            return open_file(folder, name)

        def noting_group(file, number, *arguments, **options):
            groups.append(file.metadata.row_group(number).column(0).statistics.min)
            return read_group(file, number, *arguments, **options)

        monkeypatch.setattr(chunks.Folder, "open", noting_file)
        monkeypatch.setattr(chunks.pq.ParquetFile, "read_row_group", noting_group)
        answer = await service.get("/v1/itemsets", **{"from": day(42), "to": day(48)})
    assert (answer["slice"]["baskets"], answer["source"]) == (61, "history")
    assert (set(map(int, opened)), sorted(groups)) == ({300, 600}, [400, 800])


@pytest.mark.usefixtures("without_jobs")
@pytest.mark.parametrize("route", ["itemsets", "rules"])
async def test_a_past_period_is_recounted_only_when_its_baskets_change(tmp_path, recounts, route):
    period = {"from": day(10), "to": day(20), "min_size": 2}
    async with running(tmp_path, **SHORT_WINDOW) as service:
        await post_with_files(service)
        first = await service.get(f"/v1/{route}", **period)
        for n, (days, more, times) in enumerate([(100, 0, 1), (20, 0, 1), (19.9, 1, 2), (9, 1, 2)]):
            await service.post([ORDERS[0] | {"id": f"new-{n}", "time": START + int(days * DAY)}])
            answer = await service.get(f"/v1/{route}", **period)
            assert answer["slice"]["baskets"] == first["slice"]["baskets"] + more
            assert (answer["window"]["baskets"], len(recounts)) == (len(ORDERS) + n + 1, times)
            assert more or answer[route] == first[route]
        (await service.http.delete("/v1/baskets?id=new-2&wait=true")).raise_for_status()
        await service.post([ORDERS[-1] | {"id": "as many as before"}])
        assert (await service.get(f"/v1/{route}", **period))[route] == first[route]


@pytest.mark.usefixtures("without_jobs")
async def test_the_past_answers_asked_for_longest_ago_make_room(tmp_path, recounts, monkeypatch):
    monkeypatch.setattr(past_results, "_MEMORY", 200_000)
    async with running(tmp_path, **PATHS) as service:
        await service.post(ORDERS)
        for n, days in enumerate([1, 2, 1, 3, 1, 2]):
            await service.post([ORDERS[-1] | {"id": f"new-{n}"}])
            await service.get("/v1/itemsets", to=day(days), limit=5)
    assert [query.to for query in recounts] == [day(1), day(2), day(3), day(2)]
