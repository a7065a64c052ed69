"""The small stream behind the stored fixtures. `python -m tests.stored.stream NAME` stores it anew.

A release that changes a stored format adds an archive. The old ones are never made again: later
versions must open them, and so the stream here must not change either.
"""

import shutil
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

import redis

from fim_core.baskets.provenance import Rule
from tests.servers import RedisServer, Service
from tests.service.talk import post

BASKETS = [[f"item {k}" for k in (2, 3, 5, 7) if n % k == 0] + ["café"] for n in range(90)]
TIMES = [1_700_000_000_000 + 60_000 * n for n in range(90)]
ORDERS = [
    {"fim": 1, "items": items, "time": time, "labels": {"café": "Coffee"}}
    | ({"id": f"o-{n}"} if n % 2 else {"file": "f" * 32, "n": n // 2})
    for n, (items, time) in enumerate(zip(BASKETS, TIMES, strict=True))
]
ROTATED, CHECKPOINTED = 50, 70
# From format 2 on, the orders are stored with these.
STORES = [(None, "Leeds", "Zürich")[n % 3] for n in range(90)]
VALUES = [
    {item: None if item == "item 5" else n + at / 4 for at, item in enumerate(items)}
    for n, items in enumerate(BASKETS)
]
DETAILED_ORDERS = [
    order | {"segments": {"store": store}, "values": list(values.values())}
    for order, store, values in zip(ORDERS, STORES, VALUES, strict=True)
]
# From format 3 on, they have these too. An order is taken back, and another waits to be corrected.
CUSTOMERS = [f"customer-{n % 9}" for n in range(90)]
WHOLE_ORDERS = [
    order | {"customer": customer, "quantities": [2] * len(order["items"])}
    for order, customer in zip(DETAILED_ORDERS, CUSTOMERS, strict=True)
]
TAKEN_BACK = {"fim": 1, "id": "gone", "items": ["x"], "time": TIMES[0], "file": "e" * 32}
TAKEN_BACK["by_mark"] = True


def fill(service):
    """Leaves baskets in a rotated file, under a checkpoint, and in the journal alone."""
    post(service, [TAKEN_BACK, *WHOLE_ORDERS[:ROTATED], b"not json"])
    service.http.delete("/v1/baskets?id=gone&wait=true").raise_for_status()
    service.wait_until(lambda: service.http.get("/v1/snapshots/1/itemsets").is_success)
    post(service, WHOLE_ORDERS[ROTATED:CHECKPOINTED])
    service.restart()
    post(service, WHOLE_ORDERS[CHECKPOINTED:-1])
    last = WHOLE_ORDERS[-1]
    post(service, [last | {"items": ["wrong"] * len(last["items"])}])
    post(service, [last | {"file": "d" * 32, "rules": int(Rule.UNIQUE_NUMBER)}], wait=False)
    service.kill()


def store_in(folder):
    with Service("--history", folder / "sqlite" / "history") as service:
        fill(service)
        with closing(sqlite3.connect(service.data_dir / "default.sqlite")) as database:
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        shutil.copy(service.data_dir / "default.sqlite", folder / "sqlite")
    with RedisServer() as server, redis.Redis.from_url(server.url) as client:
        with Service("--redis", server.url, "--history", folder / "redis" / "history") as service:
            fill(service)
        client.save()
        shutil.copy(server.folder / "dump.rdb", folder / "redis")


def main(name):
    with (
        tempfile.TemporaryDirectory() as folder,
        tarfile.open(Path(__file__).with_name(f"{name}.tar.xz"), "x:xz") as archive,
    ):
        store_in(Path(folder))
        archive.add(folder, ".", filter=lambda info: info.replace(uname="", gname="", deep=False))


if __name__ == "__main__":
    main(sys.argv[1])
