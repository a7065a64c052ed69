"""What the benchmarks share: the public files, timing, peak memory, and the table they print."""

import re
import sys
import time
from pathlib import Path
from statistics import median

from tests.public_data import data_folder

STREAM_FILES = ["retail.dat", "T10I4D100K.dat"]
FIM = Path(sys.executable).with_name("fim")
MIB = 1 << 20


def public_path(name):
    folder = data_folder()
    if folder is None or not (folder / name).exists():
        sys.exit(f"{name} is absent: set FIM_TEST_DATA to the folder that holds it")
    return folder / name


def read_lists(path):
    """A file with a basket a line, as lists of items."""
    return [line.split() for line in path.read_text().splitlines()]


def read_public_baskets(name):
    return read_lists(public_path(name))


def timed(job, runs=1):
    """The median seconds, and the last result."""
    times = []
    for _ in range(runs):
        result = None  # Freeing the last one is no part of this run.
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    return median(times), result


def peak_resident(pid="self"):
    """A process's most bytes in memory, from Linux's /proc; 0 once it has ended."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return 1024 * int(found[1]) if found else 0


def reset_peak(pid="self"):
    """Starts the peak again from the bytes in memory now, and returns those."""
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    return peak_resident(pid)


def print_table(header, rows):
    """Prints a Markdown table, each row as soon as it is known."""
    print("|", " | ".join(header), "|")
    print("|---" * len(header) + "|", flush=True)
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print(flush=True)
