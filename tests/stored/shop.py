"""The made-up shop behind `shop-0.1.0.tar.xz`, and how release 0.1.0 was made to store it.

That archive is never made again, so the orders here must not change. A later release adds its own
with `python -m tests.stored.shop shop-VERSION`.
"""

import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from fim_core import Baskets, DecayingCounter
from tests.brokers import MockKafka, produce
from tests.servers import Service

# One name in Unicode's two spellings. Some orders hold both.
COMPOSED, DECOMPOSED = "caf\u00e9", "cafe\u0301"
EVERY = {"tea": 1, "jam": 2, COMPOSED: 3, DECOMPOSED: 5}
BASKETS = [[item for item, k in EVERY.items() if n % k == 0] for n in range(60)]
TIMES = [1_700_000_040_000 + 60_000 * n for n in range(60)]
RECORDS = [(json.dumps(items), n % 2, TIMES[n]) for n, items in enumerate(BASKETS)]
HALF_LIFE_SECONDS, DECAY = 7200, 0.01
ROTATED, CONSUMED = 30, 45
"""Of the topic's records, so many are in a rotated file, and so many were read in all."""


def write_export(path):
    rows = ["order_id,sku,description,time"]
    for n, (items, time) in enumerate(zip(BASKETS, TIMES, strict=True)):
        at = datetime.fromtimestamp(time / 1000, UTC)
        rows += [f"A{n:03},{item},Best {item},{at:%Y-%m-%dT%H:%M:%SZ}" for item in items]
    path.write_text("\n".join(rows) + "\n", encoding="utf-8")


def save_counters(folder):
    for name, setting in (("decay", DECAY), ("half_life", HALF_LIFE_SECONDS)):
        counter = DecayingCounter(**{name: setting})
        counter.update(Baskets.from_lists(BASKETS, TIMES))
        (folder / f"{name}.counter").write_bytes(counter.to_bytes())
        (folder / f"{name}.view").write_bytes(counter.view().to_bytes())


def publish(export, service, ids):
    command = [sys.executable, "-m", "fim_service", "publish", "--url", service.url, "--ids", ids]
    done = subprocess.run([*command, export], cwd=export.parent, check=True, capture_output=True)
    return done.stdout.decode()


def store_published(export, ids):
    """A stream with a name and a half-life, stopped once all is rotated."""
    with Service("--stream", "shop", "--half-life", f"{HALF_LIFE_SECONDS}s") as service:
        publish(export, service, ids)
        service.http.post("/v1/snapshots?wait=true").raise_for_status()
        service.stop()
        shutil.copytree(service.data_dir, export.with_name(f"{ids}-ids"))


def store_consumed(folder):
    """A stream that was killed, so its last offsets are in SQLite's write-ahead log."""
    with MockKafka() as kafka:
        kafka.create_topic("baskets")
        produce(kafka.address, "baskets", RECORDS[:ROTATED])
        with Service("--kafka", kafka.address, "--decay", DECAY) as service:
            service.wait_for_baskets(ROTATED)
            service.http.post("/v1/snapshots?wait=true").raise_for_status()
            service.restart()
            produce(kafka.address, "baskets", RECORDS[ROTATED:CONSUMED])
            service.wait_for_baskets(CONSUMED)
            service.kill()
            shutil.copytree(service.data_dir, folder / "topic")


def main(name):
    with tempfile.TemporaryDirectory() as place:
        folder = Path(place)
        write_export(export := folder / "orders.csv")
        save_counters(folder)
        store_published(export, "file")
        store_published(export, "column")
        store_consumed(folder)
        with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz"), "x:xz") as archive:
            archive.add(folder, ".", filter=lambda it: it.replace(uname="", gname="", deep=False))


if __name__ == "__main__":
    main(sys.argv[1])
