"""`auto` against the faster of pyfim and rusket, from the file to the result, in a warm process.

python -m benchmarks.mining [public] [other] [weighted]
"""

import gc
import multiprocessing
import signal
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from benchmarks import peers
from benchmarks.common import print_table, public_path
from benchmarks.inputs import GENERATED, written
from fim_core import Baskets, read_baskets
from fim_core.mining.eclat import eclat
from fim_core.query.batch import mine, warm_up
from tests.public_data import data_folder

PEERS = {
    "pyfim eclat": lambda path, count: peers.pyfim(path, count, "eclat"),
    "pyfim fpgrowth": lambda path, count: peers.pyfim(path, count, "fpgrowth"),
    "rusket": peers.rusket,
}
# A peer is stopped once its first run has taken this many times the best so far, and a second more.
PATIENCE = 1.5


def best_time(job, *arguments, seconds=0.5, limit=0):
    """The shortest of the runs that fit in `seconds`, and the length of the result.

    There are at least two, since a peer's first can take over twice as long as its later ones.
    A first run that takes over `limit` seconds ends the process.
    """
    signal.setitimer(signal.ITIMER_REAL, limit)
    times = []
    while sum(times) < seconds or len(times) < 2:
        gc.disable()  # The collector would slow a peer that makes many Python objects.
        start = time.perf_counter()
        result = job(*arguments)
        times.append(time.perf_counter() - start)
        signal.setitimer(signal.ITIMER_REAL, 0)
        length = len(result)
        del result
        gc.enable()
    return min(times), length


def best_time_apart(job, small, path, min_count, limit=0):
    """`best_time` in a process of its own, or None if it took over `limit` seconds."""
    forking = multiprocessing.get_context("fork")
    answers = forking.SimpleQueue()

    def run():
        job(small, 2)  # A first call imports modules and starts threads.
        answers.put(best_time(job, path, min_count, limit=limit))

    process = forking.Process(target=run)
    process.start()
    process.join()
    if process.exitcode not in (0, -signal.SIGALRM):
        sys.exit(f"{path.name}: a miner ended with status {process.exitcode}")
    return None if process.exitcode else answers.get()


def ours(path, min_count):
    return mine(path, min_count=min_count)


def public_inputs(folder):
    for name, copies, min_count, _ in peers.ROWS:
        path = folder / (name if copies == 1 else f"{name} ×{copies}")
        path.write_bytes(public_path(name).read_bytes() * copies)
        yield path, min_count


def other_inputs(folder):
    for name, min_count in (("kosarak_25k.dat", 40), ("BMS1_spmf.txt", 36)):
        if data_folder():
            # Written again: the peers take neither SPMF's markers nor an item twice in a line.
            yield written(folder / name, read_baskets(public_path(name)).to_lists()), min_count
    for name, (draw, baskets, min_count) in GENERATED.items():
        yield written(folder / name, draw(baskets)), min_count


def compare(inputs, small):
    ratios = []
    for path, min_count in inputs:
        seconds, itemsets = best_time_apart(ours, small, path, min_count)
        theirs = {}
        for name, peer in PEERS.items():
            limit = PATIENCE * min(theirs.values())[0] + 1 if theirs else 0
            if finished := best_time_apart(peer, small, path, min_count, limit):
                theirs[name] = finished
        for name, (_, length) in theirs.items():
            if length != itemsets:
                sys.exit(f"{path.name}: {name} finds {length:,} itemsets, and we {itemsets:,}")
        fastest = min(theirs, key=theirs.get)
        ratios.append(theirs[fastest][0] / seconds)
        peer = f"{fastest} {theirs[fastest][0] * 1e3:,.0f} ms"
        label = f"{path.name}, {min_count}"
        times = f"{seconds * 1e3:,.1f} ms", peer
        yield label, f"{itemsets:,}", *times, f"{ratios[-1]:.1f}×", "≥ 5×"
    yield "Geometric mean", "", "", "", f"{geometric_mean(ratios):.1f}×", ""


def weighted():
    """The exact answer for a window that decays by 1e-4: 139,000 baskets, 0.2%, up to 4 items."""
    retail = read_baskets(public_path("retail.dat"))
    baskets = Baskets.concat([retail, retail])[-139_000:]
    weights = (1 - 1e-4) ** np.arange(len(baskets))[::-1]
    seconds, itemsets = best_time(
        lambda: eclat(baskets, 0.002 * weights.sum(), weights=weights, max_size=4)
    )
    row = "retail.dat", f"{itemsets:,}", f"{seconds * 1e3:.1f} ms"
    print_table(["Weighted Eclat", "Itemsets", "Time"], [row])


def main(parts):
    header = ["File, least count", "Itemsets", "`auto`", "Fastest peer", "Ratio", "Target"]
    with tempfile.TemporaryDirectory() as scratch:
        small = written(Path(scratch) / "small", GENERATED["very sparse"].draw(1000))
        warm_up()
        for part, inputs in (("public", public_inputs), ("other", other_inputs)):
            if part in parts:
                print_table(header, compare(inputs(Path(scratch)), small))
    if "weighted" in parts:
        weighted()


if __name__ == "__main__":
    main(sys.argv[1:] or ["public", "other", "weighted"])
