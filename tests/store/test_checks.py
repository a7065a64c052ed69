"""What each store refuses."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import redis

from fim_service.runtime.outages import Outages, UnavailableError
from fim_service.store.base import FencedError, RefusedError, Write
from fim_service.store.claim import Claim
from fim_service.store.redis import RedisStore
from fim_service.store.sqlite import SqliteStore
from tests.servers import RedisServer, free_port
from tests.service.inside import running


@pytest.fixture
async def redis_with(start_server):
    stores = []

    def start(*config):
        server = start_server(RedisServer(None, *config))
        stores.append(RedisStore(server.url, "shop"))
        return server, stores[-1]

    yield start
    for store in stores:
        await store.aclose()


@pytest.mark.parametrize(
    ("config", "is_volatile"),
    [
        ([], False),
        (["appendonly no"], True),
        (["appendfsync everysec"], True),
        (['rename-command CONFIG ""'], False),
        (['rename-command CONFIG ""', "appendonly no"], True),
    ],
)
async def test_a_redis_that_could_lose_writes_is_recognised(redis_with, config, is_volatile):
    _, store = redis_with(*config)
    await store.check()
    assert ("appendfsync always" in (store.volatile_reason or "")) == is_volatile


async def test_a_redis_that_can_evict_is_refused(redis_with):
    _, store = redis_with("maxmemory-policy allkeys-lru", 'rename-command CONFIG ""')
    with pytest.raises(RefusedError, match="maxmemory-policy noeviction"):
        await store.check()


async def test_a_redis_that_evicts_only_what_expires_keeps_the_stream(redis_with):
    server, store = redis_with("maxmemory-policy volatile-lru")
    await store.check()
    await store.claim("one")
    await store.pulse(60)
    assert await store.apply("one", 1, Write(append={0: b"a"}, put={"head": b"h"}))
    with redis.Redis.from_url(server.url) as client:
        client.config_set("maxmemory", 1)
    assert not await store.has_pulse()
    assert (await store.journal(0, 9), await store.get("head")) == ([b"a"], b"h")
    assert await store.fence() == ("one", 1)


async def test_a_redis_in_cluster_mode_is_refused(redis_with):
    _, store = redis_with("cluster-enabled yes", f"cluster-port {free_port()}")
    with pytest.raises(RefusedError, match="cluster mode"):
        await store.check()


async def test_a_user_who_lacks_a_right_makes_no_part_of_a_write(redis_with):
    server, store = redis_with("user default on nopass ~* +@all -rpush")
    await store.claim("one")
    write = Write(append={0: b"a"}, push={"letters": [b"l"]})
    with pytest.raises(UnavailableError, match="may not run RPUSH"):
        await store.apply("one", 1, write)
    assert (await store.journal(0, 9), await store.fence()) == ([], ("one", 0))
    with redis.Redis.from_url(server.url) as client:
        client.execute_command("ACL SETUSER default +rpush")
    assert await store.apply("one", 1, write)


async def test_the_rights_that_the_manual_lists_are_enough(start_server, tmp_path):
    manual = (Path(__file__).parents[2] / "docs/operations.md").read_text()
    [rights] = re.findall(r"`(~fim:STREAM.*?)`", manual)
    user = f"user fim on >made-up {rights.replace('STREAM', 'default')}"
    server = start_server(RedisServer(None, user))
    url = f"redis://fim:made-up@{server.address}"
    for baskets in (1, 2):
        async with running(tmp_path, redis=url, rotate_baskets=1) as service:
            await service.post([["a"], 7])
            await service.rotated()
            assert (await service.get("/v1/status"))["window"]["baskets"] == baskets


async def test_a_full_redis_takes_no_part_of_a_write(redis_with):
    server, store = redis_with()
    await store.claim("one")
    write = Write(append={0: b"a"}, put={"head": b"h"})
    with redis.Redis.from_url(server.url) as client:
        client.config_set("maxmemory", 1)
        with pytest.raises(UnavailableError, match="maxmemory"):
            await store.apply("one", 1, write)
        assert (await store.journal(0, 9), await store.fence()) == ([], ("one", 0))
        client.config_set("maxmemory", 0)
    assert await store.apply("one", 1, write)


async def test_a_redis_that_went_back_in_time_fences_its_owner(redis_with):
    server, store = redis_with("appendonly no")
    async with Claim(store, Outages()) as claim:
        await claim.write(Write(append={0: b"a"}))
        with redis.Redis.from_url(server.url) as client:
            client.save()
        await claim.write(Write(append={1: b"b"}))
        server.kill()
        server.start()
        with pytest.raises(FencedError):
            await claim.verify()
        with pytest.raises(FencedError):
            await claim.write(Write(append={2: b"c"}))
    assert await store.journal(0, 9) == [b"a"]


async def test_an_unknown_redis_format_is_refused_by_name(redis_with):
    server, store = redis_with()
    with redis.Redis.from_url(server.url) as client:
        client.hset("fim:shop:fence", "format", 99)
    with pytest.raises(RefusedError, match="format 99"):
        await store.check()


async def test_an_unknown_sqlite_format_is_refused_and_left_untouched(tmp_path):
    path = tmp_path / "shop.sqlite"
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")
    before, store = path.read_bytes(), SqliteStore(path)
    with pytest.raises(RefusedError, match="format 99"):
        await store.check()
    await store.aclose()
    assert path.read_bytes() == before
