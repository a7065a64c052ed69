"""Slices over HTTP, beside DuckDB on the same rotated files.

The history is `retail.dat`'s baskets, drawn at random, evenly over a year. Each has one of four
stores, and each item one of 200 categories. No timed answer has been given before.
DuckDB has all cores, and its counts must agree. The memory is the rise of the service's peak.
"""

import argparse
import math
import subprocess
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

import duckdb
import numpy as np

from benchmarks.answers import get
from benchmarks.common import FIM, MIB, peak_resident, print_table, public_path, reset_peak, timed
from fim_core import Baskets, read_baskets
from fim_core.baskets.arrow import string_array
from fim_core.baskets.provenance import Provenance
from fim_core.baskets.segments import Segment
from fim_service.history.attach import write_marker
from fim_service.history.folder import Folder
from fim_service.history.rotated import ROW_GROUP_BASKETS, RotatedFileBuilder, Seal
from fim_service.store.chunk import Chunk
from fim_service.store.records import Head
from tests import servers
from tests.service.talk import post

START = int(datetime(2025, 1, 1, tzinfo=UTC).timestamp()) * 1000
YEAR = 365 * 86_400_000
FILE_BASKETS = 1_000_000
STORES = string_array(["Leeds", "York", "Hull", "Bath"])
CATEGORIES = 200
DECAY = 1e-4
HORIZON = math.ceil(math.log(0.01 * DECAY) / math.log(1 - DECAY))
PAIRS = "itemsets?min_size=2&max_size=2"
SET = "39", "48"

SELF_JOIN = """
WITH lines AS MATERIALIZED ({lines})
SELECT a.item, b.item, {count} AS count
FROM lines a JOIN lines b ON a.seq = b.seq AND a.item < b.item
GROUP BY ALL ORDER BY count DESC LIMIT 100
"""
SERIES = f"""
SELECT epoch_ms(time) // 86400000 AS day, count(*), count_if(list_has_all(items, {list(SET)}))
FROM baskets GROUP BY day ORDER BY day
"""


def write_history(data_dir, total):
    """Writes rotated files and a catalogue, and makes a store from the files."""
    drawn_from, rng = read_baskets(public_path("retail.dat")), np.random.default_rng(0)
    rows = (f"{item},c{rng.integers(CATEGORIES)}\n" for item in drawn_from.names.to_pylist())
    (data_dir / "history").mkdir(parents=True)
    (data_dir / "catalog.csv").write_text("sku,category\n" + "".join(rows))
    folder, nbytes = Folder(str(data_dir / "history")), 0
    write_marker(folder, "benchmark")
    for start in range(0, total, FILE_BASKETS):
        end, groups = min(start + FILE_BASKETS, total), []
        for first in range(start, end, ROW_GROUP_BASKETS):
            numbers = np.arange(first, min(first + ROW_GROUP_BASKETS, end))
            drawn = drawn_from.take(rng.integers(len(drawn_from), size=len(numbers)))
            stores = Segment(rng.integers(len(STORES), size=len(numbers), dtype=np.int32), STORES)
            times = START + numbers * (YEAR // total)
            groups.append(
                Baskets(drawn.offsets, drawn.codes, drawn.names, times, segments={"store": stores})
            )
            nbytes += len(groups[-1].to_bytes())
        about = {"end": end, "bytes_appended": nbytes, "clock": int(times[-1])}
        head, builder = (
            Head("benchmark", True, segments=["store"], **about),
            RotatedFileBuilder(["store"]),
        )
        for group in groups:
            numbers = np.arange(len(group)) + start + builder.baskets
            builder.add(Chunk(numbers, group, Provenance.of_marks(group.times)))
        file, data = builder.finish(Seal.new(start, head, {}), {})
        folder.write(file.name, data)
    subprocess.run([FIM, "restore", "--data-dir", data_dir], check=True, capture_output=True)


def on_a_new_view(service, path):
    """A basket of one item in March changes no pair's count, but retires the kept answers."""
    post(service, [{"items": ["filler"], "time": START + YEAR // 5}]).raise_for_status()
    time.sleep(0.1)  # For the recent baskets to follow.
    return get(service, path)


def compare(service, database, path, sql, runs, peer_runs):
    """Our seconds, DuckDB's, the memory that we took, and both answers."""
    before = reset_peak(service.process.pid)
    ours = [on_a_new_view(service, path) for _ in range(runs)]
    peak = peak_resident(service.process.pid) - before
    peer, rows = timed(lambda: database.sql(sql).fetchall(), peer_runs)
    return median(seconds for seconds, _ in ours), peer, peak, ours[0][1], rows


def cases(total):
    """What is measured, its request, its SQL, how often DuckDB runs it, and the target."""
    window = f"FROM baskets WHERE seq >= {total - HORIZON}"
    weighed = f"SELECT seq, pow({1 - DECAY}, {total - 1} - seq) AS weight, unnest(items) AS item"
    decayed, plain = "sum(a.weight)", "SELECT seq, unnest(items) AS item FROM baskets"
    sql = SELF_JOIN.format(lines=f"{weighed} {window} AND store = 'York'", count=decayed)
    yield "Top 100 pairs, one store of the window", f"{PAIRS}&where=store=York", sql, 7, 20
    lines = "SELECT DISTINCT seq, weight, category AS item"
    lines += f" FROM ({weighed} {window}) JOIN catalog ON item = sku"
    sql = SELF_JOIN.format(lines=lines, count=decayed)
    yield "Top 100 pairs of categories, the window", f"{PAIRS}&level=category", sql, 7, 20
    march = "time >= '2025-03-01 00:00Z' AND time < '2025-04-01 00:00Z'"
    sql = SELF_JOIN.format(lines=f"{plain} WHERE {march}", count="count(*)")
    yield "Top 100 pairs, one month", f"{PAIRS}&from=2025-03&to=2025-04", sql, 3, 10
    yield "A pair's series, by day", f"series?item={SET[0]}&item={SET[1]}", SERIES, 3, 1
    sql = SELF_JOIN.format(lines=plain, count="count(*)")
    yield "Top 100 pairs, all", f"{PAIRS}&from=2025", sql, 1, 10


def rows(folder, total):
    write_history(data_dir := folder / "data", total)
    catalog = data_dir / "catalog.csv"
    # The first snapshot job would mine the whole history meanwhile.
    options = "--catalog", catalog, "--snapshot-timeout", "1ms", "--rotate-every", "1d"
    with servers.Service(*options, folder=folder) as service, duckdb.connect() as database:
        database.sql(f"SET temp_directory = '{folder}/duckdb'; SET enable_progress_bar = false")
        database.read_parquet(f"{data_dir}/history/*.parquet").create_view("baskets")
        database.read_csv(catalog, all_varchar=True).create("catalog")
        for what, path, sql, peer_runs, target in cases(total):
            ours, peer, peak, answer, found = compare(
                service, database, path, sql, max(3, peer_runs), peer_runs
            )
            counts = [row["count"] for row in answer.get("itemsets") or answer["series"]]
            assert np.allclose(counts, [row[-1] for row in found], rtol=0.01), what
            times = (f"{1000 * seconds:,.1f} ms" for seconds in (ours, peer))
            yield what, *times, f"{peer / ours:.1f}×", f"≥ {target}×", f"{peak / MIB:.0f} MiB"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baskets", type=int, default=10_000_000)
    header = [f"Of {(total := parser.parse_args().baskets):,} baskets", "Ours", "DuckDB", "Ratio"]
    with tempfile.TemporaryDirectory() as folder:
        print_table([*header, "Target", "Memory taken"], rows(Path(folder), total))


if __name__ == "__main__":
    main()
