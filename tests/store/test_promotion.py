"""A Redis failover as hosted services make it: the address moves, and connections stay open."""

import asyncio
from contextlib import closing

import pytest
import redis

from fim_service.store.base import Write
from fim_service.store.redis import RedisStore
from tests.chaos.proxy import Proxy
from tests.servers import HOST, RedisServer, wait_until
from tests.service.inside import running


class Pair:
    """A primary and its replica, behind one address."""

    def __init__(self, start_server):
        self._old = start_server(RedisServer(None, "repl-diskless-sync-delay 0"))
        self._new = start_server(RedisServer(None, f"replicaof {HOST} {self._old.port}"))
        self._proxy = Proxy(self._old.port)
        self.url = f"redis://{self._proxy.address}"
        with redis.Redis.from_url(self._new.url) as new:
            wait_until(lambda: new.info()["master_link_status"] == "up")

    def promote(self):
        with redis.Redis.from_url(self._old.url) as old, redis.Redis.from_url(self._new.url) as new:
            written = old.info()["master_repl_offset"]
            wait_until(lambda: new.info()["master_repl_offset"] >= written)
            new.replicaof("NO", "ONE")

    def move_address(self):
        self._proxy.target_port = self._new.port

    def demote(self):
        """The old primary fails to follow the new one, so whoever stays with it is left behind."""
        with redis.Redis.from_url(self._old.url) as old:
            old.config_set("masterauth", "made-up")
            old.config_set("masteruser", "nobody")
            old.replicaof(HOST, self._new.port)

    def close(self):
        self._proxy.close()


@pytest.fixture
def pair(start_server):
    with closing(Pair(start_server)) as started:
        yield started


@pytest.mark.usefixtures("without_jobs")
async def test_the_owner_and_a_replica_go_on_with_a_promoted_redis(pair, tmp_path):
    async with (
        running(tmp_path, redis=pair.url, role="worker") as owner,
        running(tmp_path, redis=pair.url, role="api") as replica,
    ):
        await owner.post([["tea"]] * 3)
        pair.promote()
        pair.demote()
        await owner.until(lambda status: "read only" in str(status["waiting_for"]))
        pair.move_address()
        await owner.until(lambda status: status["ready"] and status["role"] == "owner")
        await owner.post([["tea"]] * 2)
        for service in (owner, replica):
            await service.until(lambda status: status["window"]["baskets"] == 5)


@pytest.mark.parametrize("step", ["check", "claim"])
async def test_no_connection_reads_from_the_old_primary(pair, step):
    store, other = RedisStore(pair.url, "shop"), RedisStore(pair.url, "shop")
    await asyncio.gather(*(store.get("head") for _ in range(8)))
    pair.promote()
    pair.move_address()
    await other.claim("one")
    await other.apply("one", 1, Write(put={"head": b"new"}))
    if step == "check":
        pair.demote()
        await store.check()
    else:
        await store.claim("two")
    assert await asyncio.gather(*(store.get("head") for _ in range(8))) == [b"new"] * 8
    await store.aclose()
    await other.aclose()
