"""SON on a Dask cluster of separate processes."""

import os
import signal
import socket
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from fim_core import InputError, mine
from fim_core.mining import cluster as on_dask
from fim_core.mining.sources import as_source
from tests.mining.test_mine import as_text, shop


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "shop.dat"
    path.write_bytes(as_text(shop(8000)))
    return path


@dataclass
class Fatal:
    """Logs who reads it, and kills the worker partway through its reading number `fatal`."""

    source: object
    log: Path
    fatal: int

    def chunks(self, chunk_bytes):
        with self.log.open("a") as log:
            print(os.getpid(), file=log)
        for chunk in self.source.chunks(1000):
            yield chunk
            if len(self.log.read_text().split()) == self.fatal:
                os.kill(os.getpid(), signal.SIGKILL)

    def split(self, parts):
        first, *others = self.source.split(parts)
        return [Fatal(first, self.log, self.fatal), *others]


def test_workers_give_the_same_result_from_files_and_from_memory(dask_address, path):
    expected = mine(path, min_count=100).to_dict()
    for source in (path, shop(8000)):
        found = mine(source, min_count=100, dask=dask_address)
        assert found.to_dict() == expected
        assert found.report.notes == ("ran on Dask, in 4 parts",)
    assert mine(path, dask=dask_address, top=9).to_dict() == mine(path, top=9).to_dict()


def test_parts_are_joined_where_the_threshold_is_low(dask_address, path):
    found = mine(path, min_count=4, dask=dask_address)
    assert found.to_dict() == mine(path, min_count=4).to_dict()
    assert found.report.notes == ("ran on Dask, in 1 part",)


def test_a_worker_s_complaint_reaches_the_user(dask_address, path):
    with pytest.raises(InputError, match=r"cannot read .*absent\.dat"):
        mine([path, path.with_name("absent.dat")], min_count=100, dask=dask_address)


def test_a_worker_killed_while_counting_changes_no_count(dask_address, path, tmp_path):
    log = tmp_path / "readers"
    found = mine(Fatal(as_source(path), log, fatal=3), min_count=100, dask=dask_address)
    assert found.to_dict() == mine(path, min_count=100).to_dict()
    readers = log.read_text().split()
    assert len(readers) == 4
    assert readers[3] != readers[2]
    assert str(os.getpid()) not in readers


def test_without_the_extra_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"pip install 'fim-stream\[dask\]'"):
        mine([["a"]], dask="tcp://127.0.0.1:1")


def test_a_scheduler_that_is_not_there_is_named(monkeypatch):
    monkeypatch.setattr(on_dask, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match=r"cannot reach a Dask scheduler at 127\.0\.0\.1"):
            mine([["a"]], dask=f"127.0.0.1:{unused.getsockname()[1]}")


@pytest.mark.parametrize("repeats", [0, 40])
def test_a_result_that_is_too_large_is_fitted_as_on_one_machine(dask_address, repeats):
    lists = [*shop(2000), *[[f"bulk-{n}" for n in range(200)]] * repeats]
    options = {"min_count": 20, "max_size": 4, "sets_per_size": 20_000 if repeats else 100}
    found, expected = mine(lists, dask=dask_address, **options), mine(lists, **options)
    assert found.report.min_counts == expected.report.min_counts
    assert found.report.min_counts[-1] > 20
    assert found.to_dict() == expected.to_dict()
