"""The exports behind `exports-*.tar.xz`, and how each release was made to publish them.

Those archives are never made again, so the exports here must not change. A release adds its own
with `python -m tests.stored.exports exports-VERSION`.
"""

import random
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from tests.servers import Service

STORED, GROWN = 40, 48
TAKEN_BACK = ["A003", "A017"]


def items_of(kind, n):
    return sorted(random.Random(f"{kind} {n}").sample([f"{kind}{k}" for k in range(30)], 3))


def write_exports(folder, count, seconds=True):
    """Returns an export with numbers and times, one with numbers, and one with times."""
    lines = {"timed": ["order_id,order_date,sku"], "untimed": ["order_id,sku"], "bare": []}
    for n in range(count):
        at = f"2026-03-02 10:{n:02}" + (":17" if seconds else "")
        lines["timed"] += [f"A{n:03},{at},{item}" for item in items_of("t", n)]
        lines["untimed"] += [f"B{n:03},{item}" for item in items_of("u", n)]
        listed = ", ".join(f'"{item}"' for item in items_of("b", n))
        lines["bare"].append(f'{{"time": "{at}", "items": [{listed}]}}')
    paths = [folder / name for name in ("timed.csv", "bare.jsonl", "untimed.csv")]
    for path in paths:
        path.write_text("\n".join(lines[path.stem]) + "\n")
    return paths


def main(name):
    with tempfile.TemporaryDirectory() as place, Service() as service:
        for export in write_exports(Path(place), STORED):
            command = [sys.executable, "-m", "fim_service", "publish", "--url", service.url]
            subprocess.run([*command, export], check=True)
        service.http.post("/v1/snapshots?wait=true").raise_for_status()
        # Release 0.1.0 cannot take baskets back.
        if service.http.delete("/v1/baskets", params={"id": TAKEN_BACK, "wait": True}).is_success:
            time.sleep(1)
            service.http.post("/v1/snapshots?wait=true").raise_for_status()
        service.stop()
        shutil.copytree(service.data_dir, folder := Path(place, "data"))
        with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz"), "x:xz") as archive:
            archive.add(folder, ".", filter=lambda it: it.replace(uname="", gname="", deep=False))


if __name__ == "__main__":
    main(sys.argv[1])
