"""The faults. Each strikes one part, lasts a while, and puts the part back."""

import resource
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from random import Random
from typing import NamedTuple

import redis

from fim_service.store.history import FileIndex
from tests.chaos.findings import from_store, rows_in_files
from tests.chaos.proxy import Proxy
from tests.chaos.publishing import Publisher
from tests.chaos.retracting import retract_some
from tests.chaos.rig import Node, Rig
from tests.servers import HOST, RedisServer, wait_until

EVERYTHING = "everything"
"""The part of a fault that must come alone."""


class Scene(NamedTuple):
    rig: Rig
    publisher: Publisher
    owner: Node
    chance: Random

    def linger(self, longest=3):
        time.sleep(self.chance.uniform(0.1, longest))


class Fault(NamedTuple):
    strike: Callable[[Scene], None]
    part: str
    needs: str | None
    weight: float


FAULTS = {}


def fault(part, needs=None, weight=1):
    """`needs` names a field of the layout. Faults of different parts can overlap."""

    def register(strike):
        FAULTS[strike.__name__] = Fault(strike, part, needs, weight)
        return strike

    return register


def _kill(scene, node):
    node.kill()
    scene.linger(1)
    node.start(wait=False)


def _stop(node):
    code = node.stop()
    assert code == 0, f"{node.name} exited with {code} on SIGTERM"
    node.start(wait=False)


@fault("owner", weight=2)
def kill_owner(scene):
    _kill(scene, scene.owner)


@fault("owner")
def stop_owner(scene):
    _stop(scene.owner)


@fault("owner")
def pause_owner(scene):
    scene.owner.pause()
    scene.linger()
    scene.owner.resume()


@fault("owner", needs="has_redis", weight=1.5)
def wake_zombie(scene):
    """The owner sleeps until it is replaced, and wakes with requests and records in hand."""
    scene.owner.pause()
    wait_until(scene.rig.other(scene.owner).is_owner, 240)
    scene.linger(2)
    scene.owner.resume()


@fault("bystander", needs="has_redis", weight=0.5)
def kill_replica(scene):
    _kill(scene, scene.rig.replica)


@fault("bystander", needs="has_redis", weight=0.5)
def kill_standby(scene):
    _kill(scene, scene.rig.other(scene.owner))


@fault("redis", needs="has_redis")
def kill_redis(scene):
    scene.rig.redis.kill()
    scene.linger(6)
    scene.rig.redis.start()


@fault("redis", needs="has_redis")
def restart_redis(scene):
    scene.rig.redis.restart()


@fault("redis", needs="has_redis")
def fill_redis(scene):
    with redis.Redis.from_url(scene.rig.redis.url) as client:
        client.config_set("maxmemory", 1)
        scene.linger()
        client.config_set("maxmemory", 0)


@fault("network", needs="has_redis", weight=2)
def drop_replies(scene):
    proxy = scene.rig.redis_proxy
    proxy.hangs_up = scene.chance.random() < 0.8
    proxy.replies_to_drop = scene.chance.randint(1, 8) if proxy.hangs_up else 1
    # What is left over strikes once there are writes again.
    with suppress(TimeoutError):
        wait_until(lambda: proxy.replies_to_drop <= 0, 3)


@fault("broker", needs="has_topic", weight=1.5)
def take_broker_away(scene):
    with scene.publisher.topic_turn:
        scene.rig.broker.down()
        scene.linger(scene.chance.choice([2, 9]))
        scene.rig.broker.up()


@fault("history", weight=1.5)
def take_history_away(scene):
    scene.rig.mount()
    scene.linger(scene.chance.choice([1, 6]))
    scene.rig.mount(scene.rig.volume)


@fault("history")
def roll_history_back(scene):
    """A copy without the latest files stands in, until the operator finds the right volume."""
    copy = Path(tempfile.mkdtemp(prefix="older-", dir=scene.rig.folder))
    files = sorted(scene.rig.volume.glob("*.parquet"))
    # Until a file is recorded, nothing could tell a copy from the volume.
    for path in [scene.rig.volume / "_stream.json", *files[:-3]] if files[3:] else ():
        with suppress(FileNotFoundError):
            shutil.copy(path, copy)
    scene.rig.mount(copy)
    scene.linger(scene.chance.choice([1, 6]))
    scene.rig.mount(scene.rig.volume)


if hasattr(resource, "prlimit"):  # Only Linux can limit another process.

    @fault("disk", weight=1.5)
    def fill_disk(scene):
        """No file can be written past a size, so writes to SQLite and the history fail midway."""
        process, unlimited = scene.owner.process, resource.RLIM_INFINITY
        for size in (scene.chance.choice([0, 1000] if scene.rig.redis else [0, 1000, 99_000]), -1):
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, unlimited))
            if size >= 0:
                scene.linger(4)


@fault("baskets", weight=2)
def retract(scene):
    time.sleep(scene.chance.choice([0, 1]) * scene.chance.random())
    retract_some(scene.owner, scene.publisher.ledger, scene.chance)


def _acknowledged(scene):
    return {n for n, sent in scene.publisher.ledger.copy().items() if sent.is_acknowledged}


@fault(EVERYTHING, needs="has_redis", weight=1.5)
def promote_replica(scene):
    """Replication is asynchronous, so the new primary may lack the last writes, or a retraction."""
    rig, old = scene.rig, scene.rig.redis
    if rig.demoted:
        rig.demoted.close()
    new = rig.enter_context(RedisServer(tempfile.mkdtemp(prefix="redis-", dir=rig.folder)))
    with (
        closing(Proxy(old.port)) as link,
        redis.Redis.from_url(old.url) as primary,
        redis.Redis.from_url(new.url) as replica,
    ):
        safe = _acknowledged(scene)
        primary.config_set("repl-diskless-sync-delay", 0)
        replica.replicaof(*link.address.split(":"))
        wait_until(lambda: _has_synced(replica.info()))
        if scene.chance.random() < 0.7:
            link.down()
            if scene.chance.random() < 0.5:
                retract(scene)
            scene.linger(2)
        if scene.chance.random() < 0.4:
            old.kill()
        else:  # It keeps its connections, and refuses their writes.
            primary.replicaof(HOST, new.port)
        _lose_posts(scene, safe)
        replica.replicaof("NO", "ONE")
    rig.redis, rig.demoted, rig.redis_proxy.target_port = new, old, new.port


def _has_synced(info):
    is_rewriting = info["aof_rewrite_in_progress"] or info["aof_rewrite_scheduled"]
    return info["master_link_status"] == "up" and not is_rewriting


@fault(EVERYTHING, needs="has_redis", weight=0.7)
def roll_redis_back(scene):
    server, backup = scene.rig.redis, scene.rig.folder / "backup"
    safe = _acknowledged(scene)
    server.kill()
    shutil.copytree(server.folder / "appendonlydir", backup)
    server.start()
    scene.linger(6)
    _replace_data(scene, backup, safe)


@fault(EVERYTHING, needs="has_redis", weight=0.7)
def empty_redis(scene):
    rotated = None
    while rotated is None:
        with suppress(FileNotFoundError):  # A revision has replaced it.
            rotated = rows_in_files(scene.rig, from_store(scene.rig, FileIndex.load))
    _replace_data(scene, None, {row.number for row in rotated})


def _replace_data(scene, backup, safe):
    server = scene.rig.redis
    server.kill()
    shutil.rmtree(server.folder / "appendonlydir")
    if backup:
        backup.rename(server.folder / "appendonlydir")
    _lose_posts(scene, safe)
    server.start()


def _lose_posts(scene, safe):
    """Posted baskets that are not `safe` may go with the data. Those of the topic must not."""
    for number, sent in scene.publisher.ledger.copy().items():
        sent.may_be_lost |= sent.lane.startswith("POST") and number not in safe
        sent.may_be_outdated |= sent.lane.startswith("POST")
