"""Fixtures that start real servers. A failed test's report ends with their logs."""

import asyncio
import gc
import os
import uuid
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from fim_service.cli import main
from fim_service.history import job
from fim_service.history.job import JobError
from fim_service.worker import snapshotting
from tests import brokers, servers
from tests.forking import ForkedService

# No deadline: the first example of a kernel's test pays for its compilation.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

# At the lowest priority, a job would wait until the other tests leave a core idle.
job._LOWEST_PRIORITY = 0

APACHE_KAFKA = os.environ.get("FIM_TEST_KAFKA")
STARTED_SERVERS = pytest.StashKey[list]()


def pytest_configure(config):
    config.addinivalue_line("markers", "servers: starts a server; set by the fixtures it uses")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"start_server", "kafka", "mock_kafka"} & set(getattr(item, "fixturenames", ())):
            item.add_marker("servers")
    gc.freeze()  # Each collection would otherwise go over all tests and libraries.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    return (yield from skip_if_a_server_is_missing())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    return (yield from skip_if_a_server_is_missing())


def skip_if_a_server_is_missing():
    try:
        return (yield)
    except servers.MissingServerError as error:
        if os.environ.get("CI") == "true":
            raise
        pytest.skip(str(error))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        for server in item.stash.get(STARTED_SERVERS, []):
            if server.folder.exists():
                report.sections.append((f"Log of {server.name}", server.log[-8000:]))
    return report


@pytest.fixture
def start_server(request):
    """`start_server(server)` starts any `servers.Server`, and ends it after the test."""
    with ExitStack() as cleanup:

        def start(server, wait=True):
            request.node.stash.setdefault(STARTED_SERVERS, []).append(server)
            cleanup.callback(server.close)
            return server.start(wait)

        yield start


@pytest.fixture
def start_service(start_server):
    """`start_service(*options, env=None, folder=None, port=None, wait=True)` runs `fim serve`."""

    def start(*options, wait=True, **keywords):
        return start_server(ForkedService(*options, **keywords), wait)

    return start


@pytest.fixture
def redis_server(start_server):
    """An empty, durable Redis."""
    return start_server(servers.RedisServer())


@pytest.fixture
def redis_url(redis_server):
    return redis_server.url


@pytest.fixture
def topic():
    """A name that no other test uses. `kafka` and `broker` create it, with 4 partitions."""
    return f"baskets-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def mock_kafka(topic):
    """The mock cluster itself, whatever FIM_TEST_KAFKA says, for tests that take it down."""
    with brokers.MockKafka() as cluster:
        cluster.create_topic(topic)
        yield cluster


@pytest.fixture
def kafka(request):
    """The bootstrap address of the mock cluster, or FIM_TEST_KAFKA."""
    if APACHE_KAFKA:
        return request.getfixturevalue("broker")
    return request.getfixturevalue("mock_kafka").address


@pytest.fixture
def broker(start_server, topic):
    """The bootstrap address of Tansu, or FIM_TEST_KAFKA: for large topics and killed members."""
    address = APACHE_KAFKA or start_server(brokers.Tansu()).address
    brokers.create_topic(address, topic)
    return address


@pytest.fixture
def produce(request, topic):
    """`produce(records)` sends raw records to `topic`, on the test's `broker` or else `kafka`.

    A record is a value (bytes, text or None), or a tuple (value, partition[, timestamp_ms]).
    """
    name = next((n for n in ("broker", "mock_kafka") if n in request.fixturenames), "kafka")
    cluster = request.getfixturevalue(name)
    address = cluster.address if name == "mock_kafka" else cluster

    def send(records, compression="none"):
        brokers.produce(address, topic, records, compression)

    return send


@pytest.fixture
def fim(capsys, monkeypatch):
    """Runs a command in this process."""
    monkeypatch.delenv("FIM_URL", raising=False)

    def run(*arguments):
        with pytest.raises(SystemExit) as exit_:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=exit_.value.code, out=out, err=err)

    return run


@pytest.fixture
def restore(fim):
    """`await restore(data_dir, *flags, status=0)` runs `fim restore`, and returns what it says."""

    async def run(data_dir, *flags, status=0):
        done = await asyncio.to_thread(fim, "restore", "--data-dir", data_dir, *flags)
        assert done.status == status, done.err
        return done.err

    return run


@pytest.fixture(scope="module")
def dask_address(tmp_path_factory):
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=str(tmp_path_factory.mktemp("dask")),
    ) as cluster:
        yield cluster.scheduler_address


@pytest.fixture
def without_jobs(monkeypatch):
    """Snapshot jobs fail at once, which spares a test that is not about them their processes."""

    async def fail(*_):
        raise JobError("not run")

    monkeypatch.setattr(snapshotting, "run_in_process", fail)
