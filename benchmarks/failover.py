"""How long a stream has no owner, and how long a restart takes.

Failover is timed from the signal to the owner until the standby acknowledges a POST. A restart is
timed from the start of the process until /readyz answers 200, with a million sets in the counter.
Before a kill, as many baskets are counted as can be without a checkpoint: the longest replay.
"""

import argparse
import json
import subprocess
import sys
import time
from contextlib import ExitStack

from benchmarks.common import print_table, read_public_baskets
from tests import brokers, servers
from tests.service.talk import post, status

ELECTIONS = ["lease", "file-lock", "tansu", "mock"]
STORES = ["sqlite", "redis"]
TOPIC = "baskets"


def start_pair(stack, election):
    """The owner and the standby."""
    options = []
    if election != "file-lock":
        options += ["--redis", stack.enter_context(servers.RedisServer()).url]
    if election in ("tansu", "mock"):
        broker = stack.enter_context(
            brokers.Tansu() if election == "tansu" else brokers.MockKafka()
        )
        broker.create_topic(TOPIC)
        options += ["--kafka", broker.address]
    owner = stack.enter_context(servers.Service(*options))
    return owner, stack.enter_context(servers.Service(*options, folder=owner.folder))


def time_takeover(end_owner, standby):
    started = time.monotonic()
    end_owner()
    standby.wait_until(lambda: post(standby, [["tea"]], wait=False).is_success)
    return time.monotonic() - started


def time_failover(election):
    with ExitStack() as stack:
        first, second = start_pair(stack, election)
        post(first, [["jam"]]).raise_for_status()
        after_stop = time_takeover(first.process.terminate, second)
        first.wait_for_exit()
        first.start()
        after_kill = time_takeover(second.kill, first)
    return election, f"{after_stop:.1f}", f"{after_kill:.1f}"


def time_start(service):
    started = time.monotonic()
    service.start()
    return time.monotonic() - started


def count_until_checkpoint(service, batches):
    """Returns how many batches it took for a checkpoint to be due."""

    def checkpoints():
        lines = service.http.get("/metrics").text.splitlines()
        return [line for line in lines if "_count{" in line and '"checkpoint"' in line]

    before = checkpoints()
    for taken, batch in enumerate(batches, 1):
        post(service, batch).raise_for_status()
        if checkpoints() != before:
            return taken
    raise AssertionError("no checkpoint was taken")


def batches_of(baskets, size=5000):
    """The baskets over and over, each time with new ids."""
    items = [json.dumps(basket).encode() for basket in baskets]
    for start in range(0, sys.maxsize, size):
        numbers = range(start, start + size)
        yield [b'{"id":"o-%d","items":%b}' % (n, items[n % len(items)]) for n in numbers]


def time_restart(store):
    batches = batches_of(read_public_baskets("retail.dat"))
    with ExitStack() as stack:
        options = ["--rotate-baskets", 10**9]
        if store == "redis":
            options += ["--redis", stack.enter_context(servers.RedisServer()).url]
        service = stack.enter_context(servers.Service(*options))
        between_checkpoints = count_until_checkpoint(service, batches)
        while status(service)["window"]["tracked"] < 1_000_000:
            post(service, next(batches)).raise_for_status()
        sets = status(service)["window"]["tracked"]
        service.stop()
        after_stop = time_start(service)
        before = service.baskets()
        for _ in range(between_checkpoints * 8 // 10):
            post(service, next(batches)).raise_for_status()
        replayed = service.baskets() - before
        service.kill()
        after_kill = time_start(service)
    return store, f"{sets:,}", f"{after_stop:.1f}", f"{after_kill:.1f}", f"{replayed:,}"


def time_imports():
    started = time.monotonic()
    subprocess.run([sys.executable, "-c", "import fim_service.process.host"], check=True)
    return time.monotonic() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"some of {', '.join(ELECTIONS + STORES)}")
    cases = parser.parse_args().cases or ELECTIONS + STORES
    if elections := [case for case in cases if case in ELECTIONS]:
        header = ["Election", "After a stop, s (target 5)", "After a kill, s (target 15)"]
        print_table(header, map(time_failover, elections))
    if stores := [case for case in cases if case in STORES]:
        header = ["Store", "Sets", "After a stop, s (target 5)", "After a kill, s", "Replayed"]
        print_table(header, map(time_restart, stores))
        print(f"Of each start, imports take {time_imports():.1f} s.")


if __name__ == "__main__":
    main()
