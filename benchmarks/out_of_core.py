"""The out-of-core miners, from a file to the result.

python -m benchmarks.out_of_core peers        A-Priori and PCY beside pyfim's apriori
python -m benchmarks.out_of_core algorithms   passes, candidates, time and memory of each
python -m benchmarks.out_of_core scale        time and memory as the file grows, under 256MiB
"""

import gc
import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from benchmarks.common import MIB, peak_resident, print_table, public_path, timed
from fim_core import mine
from fim_core.choices import ALGORITHMS
from fim_core.query.batch import warm_up


@contextmanager
def repeated(name, copies):
    """The path of a file that is a public one so many times over."""
    text = public_path(name).read_bytes()
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / name
        with path.open("wb") as file:
            for _ in range(copies):
                file.write(text)
        yield path


def best_time(runs, function, *arguments, **options):
    """The least time of some runs, and the number of sets found."""
    times = []
    for _ in range(runs):
        gc.disable()  # The collector would slow a peer that returns many Python objects.
        start = time.perf_counter()
        found = function(*arguments, **options)
        times.append(time.perf_counter() - start)
        gc.enable()
        sets = len(found)
        del found
    return min(times), sets


def _measure(path, options):
    warm_up()
    seconds, found = timed(lambda: mine(path, **options))
    return found.report, len(found), seconds, peak_resident()


def in_new_process(path, **options):
    """The report, the sets found, the seconds, and the peak bytes of the whole process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_measure, path, options).result()


def peers():
    from benchmarks.peers import ROWS, pyfim

    def rows():
        for name, copies, min_count, itemsets in ROWS:
            with repeated(name, copies) as path:
                runs = 5 if copies == 1 else 1
                theirs, sets = best_time(min(runs, 2), pyfim, path, min_count, "apriori")
                row = [f"{name} ×{copies}, {min_count}", f"{theirs:.3f}"]
                for algorithm in ("apriori", "pcy"):
                    ours, found = best_time(
                        runs, mine, path, min_count=min_count, algorithm=algorithm
                    )
                    assert found == sets == itemsets
                    row += [f"{ours:.3f}", f"{theirs / ours:.1f}×"]
            yield [*row, "≥ 2×"]

    warm_up()
    header = ["File, least count", "pyfim apriori, s", "apriori, s", "Ratio", "pcy, s", "Ratio"]
    print_table([*header, "Target"], rows())


def algorithms():
    def rows(path):
        for algorithm in ALGORITHMS[1:]:
            report, sets, seconds, peak = in_new_process(path, min_count=1760, algorithm=algorithm)
            assert report.algorithm == algorithm
            pairs = sum(step.candidates for step in report.passes if step.purpose == "pairs")
            candidates = 0 if algorithm == "eclat" else report.candidates
            counts = [f"{n:,}" if n else "" for n in (pairs, candidates, sets)]
            yield [f"`{algorithm}`", len(report.passes), *counts, f"{seconds:.2f}", peak // MIB]

    header = [
        "Algorithm",
        "Passes",
        "Candidate pairs",
        "All candidates",
        "Sets",
        "Seconds",
        "Peak MiB",
    ]
    with repeated("retail.dat", 20) as path:
        print_table(header, rows(path))


def scale(*sizes):
    def rows():
        for copies in map(int, sizes or (50, 100, 200)):
            with repeated("retail.dat", copies) as path:
                megabytes = path.stat().st_size / 1e6
                for algorithm in ("pcy", "son"):
                    options = {"min_count": 88 * copies, "algorithm": algorithm, "memory": "256MiB"}
                    report, sets, seconds, peak = in_new_process(path, **options)
                    assert (sets, report.algorithm) == (7_712, algorithm)
                    speed = f"{megabytes / seconds:.0f}"
                    yield [
                        f"{megabytes:.0f}",
                        algorithm,
                        f"{seconds:.1f}",
                        speed,
                        peak // MIB,
                        "≤ 512 MiB",
                    ]

    print_table(["File, MB", "Algorithm", "s", "MB/s", "Peak MiB", "Target"], rows())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (peers, algorithms, scale)}
    for name in sys.argv[1:2] or parts:
        parts[name](*sys.argv[2:])
