"""A snapshot job's process: it takes the job on standard input, and prints the Snapshot."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil

import msgspec
import numpy as np

from fim_core.data.baskets import Baskets
from fim_core.errors import InputError, TooLargeError
from fim_core.mining.api import mine
from fim_core.units import parse_share
from fim_service.history.chunks import TO_COUNT, read_range
from fim_service.history.folder import Folder
from fim_service.history.snapshots import save_snapshot
from fim_service.runtime.outages import UnavailableError
from fim_service.runtime.parent import when_parent_ends
from fim_service.store.history import Pass, RotatedFile, Snapshot, SnapshotJob

# A share of a quiet hour can be one basket, at which a basket of 30 items is a billion sets.
_LEAST_COUNT = 5
# A snapshot is loaded whole, about 100 are kept, and a query may need all its rules at once.
_SETS_PER_SIZE = 250_000
_MOST_RULES = 10_000_000


@dataclass(frozen=True)
class JobBaskets:
    """The baskets within a job's span and those that no job has mined, as a source for miners."""

    job: SnapshotJob
    files: list[RotatedFile]

    @property
    def nbytes(self) -> int:
        """An estimate: baskets take about as much in memory as they did in the journal."""
        last = self.job.files[-1]
        return last.journal_bytes * sum(file.end - file.start for file in self.files) // last.end

    def chunks(self, chunk_bytes: int) -> Iterator[Baskets]:
        snapshot = self.job.snapshot
        earliest = snapshot.clock - snapshot.span_seconds * 1000
        for file in self.files:
            start = file.start
            for baskets in read_range(
                Folder(self.job.history), [file], file.start, file.end, TO_COUNT
            ):
                assert baskets.times is not None
                is_unmined = np.arange(start, start + len(baskets)) >= self.job.mined_end
                start += len(baskets)
                wanted = is_unmined | (baskets.times >= earliest)
                yield (baskets if wanted.all() else baskets.take(wanted)).without(snapshot.ignore)

    def split(self, parts: int) -> list["JobBaskets"]:
        return [replace(self, files=[file]) for file in self.files]


def run_job(job: SnapshotJob) -> Snapshot:
    snapshot, source = job.snapshot, JobBaskets(job, job.files)
    baskets = sum(
        file.end - file.start
        if file.start >= job.mined_end
        else sum(map(len, JobBaskets(job, [file]).chunks(0)))
        for file in job.files
    )
    min_count = max(_LEAST_COUNT, ceil(parse_share(snapshot.min_support) * baskets))
    found = mine(
        source,
        min_count=min_count,
        algorithm=snapshot.algorithm,
        max_size=snapshot.max_size,
        sets_per_size=min(_SETS_PER_SIZE, _MOST_RULES // sum(range(snapshot.max_size + 1))),
        memory=job.memory,
        dask=job.dask,
    )
    assert found.report is not None
    snapshot = msgspec.structs.replace(
        snapshot,
        state="done",
        algorithm=found.report.algorithm,
        baskets=baskets,
        min_count=min_count,
        min_counts=list(found.report.min_counts),
        itemsets=len(found),
        passes=[Pass(step.purpose, step.candidates, step.frequent) for step in found.report.passes],
        notes=list(found.report.notes),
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
        sys.exit(f"{error.problem}; raise --snapshot-memory, or shorten --snapshot-span")
    except (InputError, UnavailableError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
