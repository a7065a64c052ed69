"""`python -m tests.chaos LAYOUT…`: a long run on each layout, side by side."""

import argparse
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

from tests.chaos.harness import plan, run
from tests.chaos.rig import LAYOUTS


def run_and_report(layout, seed, faults, groups_lines):
    def say(line):
        print(f"{time.strftime('%X')} {layout}: {line}", flush=True)

    folder = tempfile.mkdtemp(prefix=f"fim-chaos-{layout}-")
    say(f"seed {seed}; logs and data are in {folder}, which is kept if the run fails")
    outcome = run(
        layout, seed, plan(layout, seed, faults), folder, say, groups_lines, ends_with_snapshot=True
    )
    for figures in (dict(outcome.faults.most_common()), outcome.facts):
        say(", ".join(f"{name} {value:,}" for name, value in figures.items()))
    for problem, cases in outcome.problems.items():
        say(f"FAILED: {problem}: {cases}")
    if not outcome.problems:
        say(f"passed {outcome.faults.total()} faults with seed {seed}")
        shutil.rmtree(folder, ignore_errors=True)
    return not outcome.problems


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("layouts", nargs="+", choices=LAYOUTS)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--whole", action="store_true", help="serve without --group-by")
    options = parser.parse_args()
    with ThreadPoolExecutor(len(options.layouts)) as threads:
        runs = [
            threads.submit(run_and_report, layout, options.seed, options.faults, not options.whole)
            for layout in options.layouts
        ]
    return 0 if all(each.result() for each in runs) else 1


if __name__ == "__main__":
    sys.exit(main())
