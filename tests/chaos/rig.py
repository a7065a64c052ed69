"""The processes under test, and the servers around them."""

import asyncio
import io
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import httpx
from aiokafka.conn import create_conn
from aiokafka.protocol.admin import DescribeGroupsRequest
from aiokafka.protocol.group import JoinGroupRequest, LeaveGroupRequest
from aiokafka.protocol.types import String

from fim_service.ingest.election import SoleOwnerAssignor
from tests import brokers, servers
from tests.chaos.proxy import Proxy
from tests.forking import ForkedService

TOPIC = "baskets"
# So slow a decay that the first basket of a run still shows in the last counts.
COUNTER = {"decay": 1e-5, "max_size": 3}
# A rotation, a checkpoint and a job every few seconds, and a journal that an outage fills.
OPTIONS = (
    *("--decay", COUNTER["decay"], "--max-size", COUNTER["max_size"]),
    *("--rotate-baskets", 200, "--journal-limit", "32KiB"),
    *("--snapshot-span", "1s", "--snapshot-min-support", "10%"),
)
GAP_SECONDS = 2
GROUPING = (
    *("--group-by", "order", "--group-gap", f"{GAP_SECONDS}s"),
    *("--items-path", "sku", "--id-path", "line", "--value-path", "paid"),
)


class Layout(NamedTuple):
    has_redis: bool
    """With Redis there are two workers and a replica, and without it one process."""
    has_topic: bool


LAYOUTS = {
    "cluster": Layout(has_redis=True, has_topic=True),
    "lease": Layout(has_redis=True, has_topic=False),
    "embedded": Layout(has_redis=False, has_topic=False),
    "embedded-topic": Layout(has_redis=False, has_topic=True),
}


class Node(ForkedService):
    def start(self, wait=False):
        return super().start(wait)

    def status(self):
        """The status, or {} from a process that does not answer."""
        with suppress(httpx.TransportError):
            return self.http.get("/v1/status", timeout=1.5).raise_for_status().json()
        return {}

    def is_owner(self):
        return self.status().get("role") == "owner"


async def _undo_if_harmful(port, group, member):
    """Tansu 0.6 never replaces a leader that leaves mid-rebalance, but does one that times out.

    So the member leaves, and is put back to time out unless the group then seeks a leader.
    """
    connection = await create_conn(servers.HOST, port)
    try:
        await connection.send(LeaveGroupRequest(group, member))
        [(_, _, state, *_)] = (await connection.send(DescribeGroupsRequest([group]))).groups
        if state == "Unknown":  # Its word for a rebalance that has a leader.
            assignor = SoleOwnerAssignor()
            protocols = [(assignor.name, assignor.metadata([TOPIC]).encode())]
            await connection.send(
                JoinGroupRequest(group, 6000, 6000, member, None, "consumer", protocols)
            )
        return state == "Unknown"
    finally:
        await connection.close()


class _ProxiedTansu(brokers.Tansu):
    def __init__(self, folder):
        super().__init__(folder)
        self.proxy = Proxy(self.port, self._blocks)

    def _blocks(self, request):
        if int.from_bytes(request[:4]) != len(request) - 4 or request[4:6] != b"\x00\x0d":
            return False
        leave = io.BytesIO(request[12:])
        _, group, member = (String().decode(leave) for _ in range(3))
        return asyncio.run(_undo_if_harmful(self.port, group, member))

    def command(self):
        command = super().command()
        command[command.index("--advertised-listener-url") + 1] = f"tcp://{self.proxy.address}"
        return command


class Rig(ExitStack):
    def __init__(self, layout, folder, patch=None, with_replica=True, groups_lines=False):
        super().__init__()
        self.layout = LAYOUTS[layout]
        self.folder = Path(folder).resolve()
        self.volume = self.folder / "volume"
        """Where the history really is. The service reaches it through a link."""
        self.redis = self.redis_proxy = self.broker = self.replica = None
        self.groups_lines = groups_lines
        self.demoted = None
        """The Redis that was the primary before the last promotion."""
        self._patch = patch
        self._with_replica = with_replica

    def __enter__(self):
        with ExitStack() as unless_started:
            unless_started.push(self)
            self._start()
            unless_started.pop_all()
        return self

    def _start(self):
        self.volume.mkdir(parents=True)
        self.mount(self.volume)
        options = [*OPTIONS, "--history", self.folder / "history"]
        options += GROUPING if self.groups_lines else ()
        if self.layout.has_topic:
            tansu = _ProxiedTansu(self.folder / "broker")
            self.broker = self._closing(tansu.proxy)
            self.enter_context(tansu)
            brokers.create_topic(self.broker.address, TOPIC)
            options += ["--kafka", self.broker.address, "--topic", TOPIC]
        if self.layout.has_redis:
            self.redis = self.enter_context(servers.RedisServer(self.folder / "redis"))
            self.redis_proxy = self._closing(Proxy(self.redis.port))
            options += ["--redis", f"redis://{self.redis_proxy.address}"]
            self.workers = [self._node(name, *options, "--role", "worker") for name in "ab"]
            if self._with_replica:
                self.replica = self._node("replica", *options, "--role", "api")
        else:
            self.workers = [self._node("embedded", *options)]
        for node in self.nodes:
            node.wait_until(node.is_ready, node.start_timeout)

    def _node(self, name, *options):
        node = self._closing(Node(*options, folder=self.folder / name))
        node.name, node.patch = name, self._patch
        return node.start(wait=False)

    def _closing(self, thing):
        self.callback(thing.close)
        return thing

    @property
    def nodes(self):
        return [*self.workers, *filter(None, [self.replica])]

    def owner(self):
        """The one worker that says that it owns the stream, or None."""
        owners = [worker for worker in self.workers if worker.is_owner()]
        return owners[0] if len(owners) == 1 else None

    def other(self, worker):
        return next(each for each in self.workers if each is not worker)

    def mount(self, target=None):
        """Puts `target` at the history's path, or else an empty folder, as an unmount does."""
        link = self.folder / "link"
        link.symlink_to(target or tempfile.mkdtemp(prefix="unmounted-", dir=self.folder))
        link.replace(self.folder / "history")
