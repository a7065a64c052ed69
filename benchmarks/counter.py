"""The counter beside `baseline_counter.py`, or what its guards hold its work and memory to.

python -m benchmarks.counter [FILE.dat ... | guards]
"""

import math
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks import baseline_counter
from benchmarks.common import (
    STREAM_FILES,
    peak_resident,
    print_table,
    public_path,
    read_lists,
    reset_peak,
    timed,
)
from fim_core import Baskets, DecayingCounter, read_baskets
from fim_core.parsing.units import parse_size
from fim_core.window import warm_up

BATCHES = [1, 50, 1000]
BUDGET_RUNS = [
    ("kosarak_25k.dat", {"memory": "1GiB", "max_work": None}),
    ("retail.dat", {"decay": 1e-5, "memory": "256MiB", "max_work": None}),
]
LARGE_ORDERS = ["online_retail_2011_h1.csv.gz", "kosarak_25k.dat"]
LARGE_ORDERS_MEMORY = 200 << 20


def new_processes(count):
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"))


def count_in_turn(batches, gate=0):
    counter = DecayingCounter(min_tracked_support=gate)
    for batch in batches:
        counter.update(batch)
    return counter


def run_baseline(path):
    return timed(partial(baseline_counter.count, read_lists(path), 1e-4, 4))


def speed_rows(path, baseline, expected, with_batches):
    lists = read_lists(path)
    coded = Baskets.from_lists(lists)
    yield f"{path.name}, baseline", f"{len(lists) / baseline:,.0f} baskets/s", "", ""

    for gate in (0, 0.0025):
        for form, baskets in (("`Baskets`", coded), ("lists", lists)):
            took, _ = timed(partial(count_in_turn, [baskets], gate), 5)
            what = f"{path.name}, {f'gate {gate}' if gate else 'default settings'}, from {form}"
            target = "≥ 100×" if not gate and form == "lists" else ""
            yield what, f"{len(lists) / took:,.0f} baskets/s", f"{baseline / took:,.0f}×", target

    for size in BATCHES if with_batches else ():
        batches = [Baskets.from_lists(lists[at : at + size]) for at in range(0, len(lists), size)]
        took, _ = timed(partial(count_in_turn, batches))
        yield (
            f"{path.name}, {size:,} at a time",
            f"{1e6 * took / len(lists):.1f} µs a basket",
            "",
            "",
        )

    counter = count_in_turn([coded])
    found = counter.itemsets().to_dict()
    if found.keys() != expected.keys() or not all(
        math.isclose(found[s], expected[s]) for s in found
    ):
        sys.exit(f"the counter and the baseline disagree on {path.name}")
    size = counter.window.memory_bytes / len(found)
    yield f"{path.name}, {len(found):,} sets", f"{size:.0f} bytes a set", "", "≤ 96 bytes"
    saved = counter.to_bytes()
    for name, work in (
        ("view", counter.view),
        ("save", counter.to_bytes),
        ("load", lambda: DecayingCounter.from_bytes(saved)),
    ):
        yield f"{path.name}, {name}", f"{1000 * timed(work, 5)[0]:.0f} ms", "", ""


def peak_memory(path, options):
    """How far a new process's memory rises as it counts, takes views and saves."""
    with new_processes(1) as pool:
        return pool.submit(_peak_memory, path, options).result()


def _peak_memory(path, options):
    warm_up()
    baskets, counter = read_baskets(path), DecayingCounter(**options)
    before = reset_peak()
    for start in range(0, len(baskets), 10_000):
        counter.update(baskets[start : start + 10_000])
        counter.view()
    for _ in counter.chunks():
        pass
    return peak_resident() - before


def budget_row(name, options):
    settings = ", ".join(f"{option}={value}" for option, value in options.items())
    peak, budget = peak_memory(public_path(name), options), parse_size(options["memory"])
    return f"{name}, `{settings}`, peak", f"{peak >> 20} MiB", "", f"≤ {budget >> 20} MiB"


def cost_a_basket(name):
    baskets = read_baskets(public_path(name))
    return timed(partial(count_in_turn, [baskets]), 5)[0] / len(baskets)


def large_order_rows(name):
    usual, cost = cost_a_basket("retail.dat"), cost_a_basket(name)
    what, ratio = f"{name}, default settings", f"{cost / usual:.1f}× retail.dat's"
    yield what, f"{1e6 * cost:.0f} µs a basket", ratio, "≤ 10×"
    peak = peak_memory(public_path(name), {})
    yield f"{what}, peak", f"{peak >> 20} MiB", "", f"≤ {LARGE_ORDERS_MEMORY >> 20} MiB"


def rows(named):
    paths = [Path(name) for name in named] or [public_path(name) for name in STREAM_FILES]
    with new_processes(2) as pool:  # The baselines take a minute, and have a core each.
        baselines = list(pool.map(run_baseline, paths))
    for path, baseline in zip(paths, baselines, strict=True):
        yield from speed_rows(path, *baseline, with_batches=path == paths[0])


def guard_rows():
    for name in LARGE_ORDERS:
        yield from large_order_rows(name)
    yield from (budget_row(*run) for run in BUDGET_RUNS)


if __name__ == "__main__":
    warm_up()
    chosen = guard_rows() if sys.argv[1:] == ["guards"] else rows(sys.argv[1:])
    print_table(["Counter", "Measured", "Ratio", "Target"], chosen)
