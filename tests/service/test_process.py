"""What `fim serve` leaves on its machine: folders, files and processes."""

import signal
from contextlib import suppress

import psutil

from tests.servers import wait_until
from tests.service.talk import counts, post


def test_two_streams_that_start_together_share_a_data_dir(start_service, tmp_path):
    names = ("tea", "jam")
    services = [start_service("--stream", name, folder=tmp_path, wait=False) for name in names]
    for name, service in zip(names, services, strict=True):
        service.wait_until(service.is_ready, service.start_timeout)
        post(service, [[name]]).raise_for_status()
        assert counts(service) == {(name,): 1}
    assert len(list(tmp_path.glob("data/history*/_stream.json"))) == 2
    services[0].process.send_signal(signal.SIGINT)
    assert (services[0].wait_for_exit(), services[1].stop()) == (0, 0)
    assert "Traceback" not in services[0].log + services[1].log


def test_the_compiling_helper_ends_with_a_killed_service(start_service, tmp_path):
    service = start_service(env={"NUMBA_CACHE_DIR": str(tmp_path)}, wait=False)
    [helper] = service.wait_until(psutil.Process(service.process.pid).children)

    def has_ended():
        with suppress(psutil.NoSuchProcess):
            return helper.status() == psutil.STATUS_ZOMBIE
        return True

    service.kill()
    try:
        wait_until(has_ended)
    finally:
        with suppress(psutil.NoSuchProcess):
            helper.kill()
    # Left alone, it would have gone on to the miners.
    assert not list(tmp_path.glob("mining*/*.nbi"))
