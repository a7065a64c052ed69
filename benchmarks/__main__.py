"""Runs the benchmarks. Those with a place in docs/performance.md are written there as they end."""

import argparse
import subprocess
import sys
import time
from typing import NamedTuple

from benchmarks import chart, page
from fim_service.process.warm_up import warm_up
from tests.public_data import data_folder


class Part(NamedTuple):
    command: str
    """A module of this package, and its arguments."""
    needs_public_files: bool = True
    only_by_name: bool = False


PARTS = {
    "machine": Part("machine", needs_public_files=False),
    "counter": Part("counter"),
    "counter-guards": Part("counter guards"),
    "service": Part("service"),
    "mining": Part("mining public weighted"),
    "mining-other": Part("mining other", needs_public_files=False),
    "details": Part("details"),
    "grouping": Part("grouping"),
    "posts": Part("posts"),
    "ids": Part("ids", needs_public_files=False),
    "answers": Part("answers"),
    "grocer": Part("grocer"),
    "publishing": Part("publishing"),
    "slices": Part("slices", only_by_name=True),
    "queries": Part("queries"),
    "recommendations": Part("recommendations"),
    "carts": Part("carts"),
    "findings": Part("findings"),
    "rules": Part("rules"),
    "apriori": Part("out_of_core peers"),
    "algorithms": Part("out_of_core algorithms"),
    "messages": Part("messages"),
    "reading": Part("reading --forms sorted shuffled", needs_public_files=False),
    "startup": Part("startup", needs_public_files=False),
    "matrix": Part("matrix", needs_public_files=False),
    "history": Part("history job"),
    "failover": Part("failover"),
    "scale": Part("out_of_core scale", only_by_name=True),
    "store-size": Part("history redis sqlite", only_by_name=True),
    "soak": Part("soak", needs_public_files=False, only_by_name=True),
}


def output_of(part):
    """Runs a part in a process of its own, and shows what it prints. None if it fails."""
    module, *arguments = part.command.split()
    command = [sys.executable, "-u", "-m", f"benchmarks.{module}", *arguments]
    lines = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        for line in process.stdout:
            print(line, end="", flush=True)
            lines.append(line)
    return None if process.returncode else "".join(lines)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(PARTS)}")
    names = parser.parse_args().parts or [n for n, part in PARTS.items() if not part.only_by_name]
    if unknown := [name for name in names if name not in PARTS]:
        parser.error(f"there is no part {unknown[0]}; choose from {', '.join(PARTS)}")
    warm_up()
    failed = []
    for name in names:
        if PARTS[name].needs_public_files and data_folder() is None:
            print(f"{name}: skipped, since FIM_TEST_DATA names no folder of public files")
            continue
        start = time.monotonic()
        if (output := output_of(PARTS[name])) is None:
            failed.append(name)
        elif page.has_part(name):
            page.write_part(name, output)
        outcome = "failed" if output is None else "done"
        print(f"{name}: {outcome} after {time.monotonic() - start:.0f} s\n", flush=True)
        chart.draw()
    if failed:
        sys.exit(f"These failed, and their tables are as they were: {' '.join(failed)}")


if __name__ == "__main__":
    main()
