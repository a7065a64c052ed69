"""What any release has stored opens whole."""

import logging
import tarfile
from pathlib import Path

import pytest

from fim_core import DecayingCounter, mine, read_baskets
from tests.servers import RedisServer
from tests.service.inside import running
from tests.stored.stream import BASKETS, CHECKPOINTED, ORDERS, ROTATED

ARCHIVES = sorted(Path(__file__).parent.glob("format-*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def stored(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


async def assert_has_all(service, baskets):
    counter = DecayingCounter()
    counter.update(BASKETS[:baskets])
    assert await service.counted() == pytest.approx(counter.itemsets().to_dict())
    assert (await service.rows())["café",]["labels"] == ["Coffee"]
    snapshot = mine(BASKETS[:ROTATED], min_count=5, max_size=4).to_dict()
    assert await service.counts("/v1/snapshots/1/itemsets") == snapshot
    assert (await service.post(ORDERS))["duplicates"] == baskets


def test_there_is_an_archive():
    assert ARCHIVES


@pytest.mark.parametrize("store", ["sqlite", "redis"])
async def test_a_store_opens_with_its_checkpoint_and_journal(stored, store, start_server, caplog):
    settings = {}
    if store == "redis":
        server = start_server(RedisServer(stored / store, "appendonly no"))
        settings = {"redis": server.url, "volatile_redis": True}
        async with running(stored / store, role="api", **settings) as replica:
            assert (await replica.get("/v1/itemsets"))["window"]["baskets"] >= CHECKPOINTED
    with caplog.at_level(logging.INFO):
        async with running(stored / store, **settings) as service:
            await assert_has_all(service, len(BASKETS))
            [letter] = (await service.get("/v1/dead-letters"))["dead_letters"]
            assert letter["message"] == "not json"
    assert "rebuilding" not in caplog.text


async def test_a_history_is_read_and_restored(stored, restore):
    history = stored / "redis" / "history"
    assert read_baskets(history).to_lists() == [sorted(basket) for basket in BASKETS[:ROTATED]]
    await restore(history.parent)
    async with running(history.parent) as service:
        await assert_has_all(service, ROTATED)


@pytest.mark.usefixtures("without_jobs")
async def test_a_second_stream_joins_one_whose_store_is_redis(stored, start_server):
    server = start_server(RedisServer(stored / "redis", "appendonly no"))
    for stream, baskets in (("default", len(BASKETS)), ("second", 0)):
        async with running(stored / "redis", redis=server.url, stream=stream) as service:
            assert (await service.get("/v1/status"))["window"]["baskets"] == baskets
