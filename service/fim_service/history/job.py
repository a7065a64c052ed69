"""A snapshot job, in another process, so that it can neither stall nor crash the worker.

That process takes the job on standard input, and prints the Snapshot.
"""

import pickle
import sys
from math import ceil

import msgspec

from fim_core.errors import InputError, TooLargeError
from fim_core.io.catalog import Catalog
from fim_core.parsing.units import parse_share
from fim_core.query.batch import mine
from fim_service.history.folder import Folder
from fim_service.history.snapshot_baskets import snapshot_baskets
from fim_service.history.snapshots import save_snapshot
from fim_service.runtime.children import run_child
from fim_service.runtime.outages import UnavailableError
from fim_service.runtime.startup import when_parent_ends
from fim_service.runtime.wording import with_flags
from fim_service.store.history import PassRecord, RotatedFile, Snapshot

# A share of a quiet hour can be one basket, at which a basket of 30 items is a billion sets.
_LEAST_COUNT = 5
# A snapshot is loaded whole, about 100 are kept, and a query may need all its rules at once.
_SETS_PER_SIZE = 250_000
_MOST_RULES = 10_000_000
# The interpreter, the libraries and the compiler, beside what the miner is given.
_OVERHEAD_BYTES = 768 << 20
_LOWEST_PRIORITY = 19


class SnapshotJob(msgspec.Struct, frozen=True):
    """What a snapshot's process is given."""

    snapshot: Snapshot
    history: str
    files: list[RotatedFile]
    memory: int
    dask: str | None
    catalog: bytes
    """Pickled, or empty if the job needs none."""


class JobError(Exception):
    """Why a job gave no snapshot."""


async def run_in_process(job: SnapshotJob, seconds: float) -> Snapshot:
    command, given = [sys.executable, "-P", "-m", __name__], msgspec.json.encode(job) + b"\n"
    left, memory = seconds - job.snapshot.seconds_running(), job.memory + _OVERHEAD_BYTES
    try:
        ended = await run_child(command, left, memory, given, _LOWEST_PRIORITY)
    except OSError as error:
        raise JobError(f"its process could not start: {error}") from error
    if ended.passed == "time":
        raise JobError(f"it passed --snapshot-timeout ({seconds:g} s)")
    if ended.passed == "memory":
        raise JobError(f"it passed --snapshot-memory ({job.memory:,} bytes)")
    if ended.status < 0:
        raise JobError(f"its process was ended by signal {-ended.status}")
    if ended.status:
        raise JobError(ended.errors.rpartition("\n")[2])
    return msgspec.json.decode(ended.output, type=Snapshot)


def run_job(job: SnapshotJob) -> Snapshot:
    snapshot, catalog = job.snapshot, pickle.loads(job.catalog) if job.catalog else Catalog()
    source = snapshot_baskets(snapshot, job.history, job.files, catalog)
    if not source.slicer.changes_items:
        # To count the baskets needs none of their items.
        times = snapshot_baskets(snapshot, job.history, job.files, catalog, ("times",))
        source = source.with_stats(times.stats)
    stats = source.stats
    least = (snapshot.custom and snapshot.custom.min_count) or _LEAST_COUNT
    min_count = max(least, ceil(parse_share(snapshot.min_support) * stats.baskets))
    found = mine(
        source,
        min_count=min_count,
        algorithm=snapshot.algorithm,
        max_size=snapshot.max_size,
        sets_per_size=min(_SETS_PER_SIZE, _MOST_RULES // sum(range(snapshot.max_size + 1))),
        memory=job.memory,
        dask=job.dask,
    )
    earliest, latest = stats.span or (None, None)
    assert found.report is not None
    snapshot = msgspec.structs.replace(
        snapshot,
        state="done",
        algorithm=found.report.algorithm,
        baskets=stats.baskets,
        earliest=earliest,
        latest=latest,
        min_count=min_count,
        min_counts=list(found.report.min_counts),
        itemsets=len(found),
        passes=[
            PassRecord(step.purpose, step.candidates, step.frequent) for step in found.report.passes
        ],
        notes=list(map(with_flags, found.report.notes)),
        exact=found.report.exact,
        duration_seconds=snapshot.seconds_running(),
    )
    save_snapshot(Folder(job.history), snapshot, found)
    return snapshot


def main() -> None:
    job = msgspec.json.decode(sys.stdin.buffer.readline(), type=SnapshotJob)
    when_parent_ends()
    try:
        sys.stdout.buffer.write(msgspec.json.encode(run_job(job)))
    except TooLargeError as error:
        shorter = "take a shorter period" if job.snapshot.custom else "shorten --snapshot-span"
        sys.exit(f"{error.cause}; raise --snapshot-memory, or {shorter}")
    except (InputError, UnavailableError) as error:
        sys.exit(with_flags(str(error)))


if __name__ == "__main__":
    main()
