"""Segments and values are stored, and baskets of format 1 lie beside them with neither."""

import re
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow.parquet as pq
import pytest
import redis

from fim_core import Baskets, InputError, mine, read_baskets
from fim_core.limits import MAX_SEGMENTS
from fim_service.history.chunks import read_chunks
from fim_service.store.history import FileIndex
from tests.servers import RedisServer
from tests.service.inside import running
from tests.stored.stream import BASKETS, ORDERS, ROTATED, STORES, TIMES, VALUES

pytestmark = pytest.mark.usefixtures("without_jobs")

HERE = Path(__file__).parent
LATER = [
    {"segments": {"Country": "France"}, "values": [2.5, 4]},
    {"segments": {"country": "Spain", "store": "7"}, "values": [None, 1]},
    {},
]
OLD = len(BASKETS)


def unpacked(name, folder):
    with tarfile.open(HERE / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


async def add_and_rotate(folder, later, **settings):
    async with running(folder, **settings) as service:
        order = {"fim": 1, "items": ["tea", "jam"], "time": TIMES[-1] + 1}
        await service.post([order | details for details in later])
    async with running(folder, rotate_baskets=1, **settings) as service:
        await service.rotated()
        return await service.get("/v1/status")


async def stored_baskets(folder, **settings):
    async with running(folder, **settings) as service:
        storage = service.stream.storage
        files = (await FileIndex.load(storage.store)).files
        return Baskets.concat([chunk.baskets for chunk in read_chunks(storage.history, files)])


def assert_is_the_mix(baskets):
    old = [sorted(items) for items in BASKETS]
    assert baskets.to_lists() == [*old, *[["jam", "tea"]] * 3]
    assert {name: each.to_list() for name, each in baskets.segments.items()} == {
        "Country": [None] * OLD + ["France", "Spain", None],
        "store": [None] * OLD + [None, "7", None],
    }
    unknown = [[None] * len(items) for items in old]
    assert baskets.value_lists() == [*unknown, [4, 2.5], [1, None], [None, None]]


@pytest.fixture(params=["sqlite", "redis"])
def opened(request, tmp_path, start_server):
    def open_archive(name):
        folder = unpacked(name, tmp_path) / request.param
        if request.param == "sqlite":
            return folder, {}
        server = start_server(RedisServer(folder, "appendonly no"))
        return folder, {"redis": server.url, "volatile_redis": True}

    return open_archive


@pytest.fixture
async def mixed(tmp_path):
    """A history with a file of format 1, and two later ones that differ in their segments."""
    folder = unpacked("format-1", tmp_path) / "sqlite"
    await add_and_rotate(folder, LATER[:1])
    await add_and_rotate(folder, LATER[1:])
    return folder / "history"


async def test_a_store_of_format_1_goes_on_in_the_latest_format(opened):
    folder, settings = opened("format-1")
    await add_and_rotate(folder, LATER, **settings)
    assert_is_the_mix(await stored_baskets(folder, **settings))
    # By these marks, release 0.1.0 refuses what it would misread.
    if settings:
        with redis.Redis.from_url(settings["redis"]) as client:
            assert client.hget("fim:default:fence", "format") == b"3"
    else:
        with closing(sqlite3.connect(folder / "default.sqlite")) as database:
            assert database.execute("PRAGMA user_version").fetchall() == [(3,)]
    files = sorted(folder.glob("history/*.parquet"))
    first, *later = (pq.read_metadata(file).metadata[b"fim.format"] for file in files)
    assert (first, set(later)) == (b"1", {b"3"})  # The old journal may be rotated on its own.


async def test_a_store_of_format_2_has_its_segments_and_values(opened):
    folder, settings = opened("format-2")
    assert read_baskets(folder / "history").segments["store"].to_list() == STORES[:ROTATED]
    await add_and_rotate(folder, [{}], **settings)
    baskets = (await stored_baskets(folder, **settings))[:OLD]
    assert baskets.segments["store"].to_list() == STORES
    assert list(map(dict, map(zip, baskets.to_lists(), baskets.value_lists()))) == VALUES


async def test_a_mixed_history_is_restored_with_its_segments(mixed, restore):
    for file in mixed.parent.glob("*.sqlite*"):
        file.unlink()
    await restore(mixed.parent)
    async with running(mixed.parent) as service:
        assert (await service.post(ORDERS))["duplicates"] == OLD
    await add_and_rotate(mixed.parent, [{"segments": {"STORE": "8"}}])
    baskets = await stored_baskets(mixed.parent)
    assert_is_the_mix(baskets[:-1])
    assert baskets.segments["store"].to_list()[-1] == "8"


def test_a_mixed_history_is_read_and_mined_by_segment(mixed):
    assert_is_the_mix(read_baskets(mixed))
    assert mine(mixed, where="country=france", min_count=1).to_dict()["jam", "tea"] == 1
    assert len(read_baskets(mixed, where="store!=7")) == OLD + 2
    with pytest.raises(InputError, match="no segment 'shop', only 'Country', 'store'"):
        read_baskets(mixed, where="shop=7")


def test_duckdb_and_pandas_read_a_mixed_history_as_the_manual_says(mixed):
    manual = (HERE.parents[1] / "docs" / "history.md").read_text()
    queries = re.findall(r'duckdb -c "([^"]+)"', manual)
    by_item, by_country = (
        dict(duckdb.sql(query.replace("fim-data/history", str(mixed))).fetchall())
        for query in queries
    )
    assert (by_item["café"], by_item["tea"]) == (OLD, 3)
    assert by_country == {None: None, "France": 6.5, "Spain": 1}
    assert len(duckdb.read_parquet(f"{mixed}/*.parquet").fetchall()) == OLD + 3
    assert len(pd.read_parquet(mixed)) == OLD + 3
    frame = pd.concat(map(pd.read_parquet, sorted(mixed.glob("*.parquet"))))
    assert frame[frame.Country == "France"].line_values.item().tolist() == [4, 2.5]


async def test_a_stream_keeps_no_more_segments_than_the_limit(tmp_path):
    # The reader must not take these for the items, the quantities or the times.
    names = ["sku", "qty", "order_date", *(f"s{n}" for n in range(100))]
    await add_and_rotate(tmp_path, [{"segments": {name: "0"}} for name in names[:40]])
    status = await add_and_rotate(tmp_path, [{"segments": {name: "0"}} for name in names[40:]])
    baskets = read_baskets(tmp_path / "history")
    assert baskets.to_lists() == [["jam", "tea"]] * len(names)
    assert list(baskets.segments) == names[:MAX_SEGMENTS]
    assert status["filtered"] == {"segments_past_limit": len(names) - MAX_SEGMENTS}
