"""The memory and the time that remembered ids take, from the usual number to past the limit."""

import resource
import time

import numpy as np
import pyarrow as pa

from benchmarks.common import print_table
from fim_service.ingest.deduplicator import warm_up
from fim_service.ingest.recent_ids import IDS_KEPT, RecentIds

BATCH = 10_000


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10


def measure():
    warm_up()
    stores = np.zeros(BATCH, np.int64)
    pa.array(stores).cast(pa.string())
    ids, before, sent = RecentIds(), peak_bytes(), 0
    for total in (IDS_KEPT // 10, IDS_KEPT, 10 * IDS_KEPT):
        seconds = 0.0
        for start in range(sent, total, BATCH):
            batch = pa.array(np.arange(start, start + BATCH) + 10**9).cast(pa.string())
            started = time.process_time()
            assert ids.admit(batch, stores).all()
            ids.date(start)
            seconds += time.process_time() - started
        grown, each = peak_bytes() - before, 1e9 * seconds / (total - sent)
        memory = f"{grown / 2**20:.0f} MiB", f"{grown / len(ids):.1f}"
        yield f"{total:,}", f"{len(ids):,}", *memory, f"{each:.0f} ns"
        sent = total


if __name__ == "__main__":
    print_table(["Ids sent", "Remembered", "Peak memory", "Bytes each", "Time each"], measure())
