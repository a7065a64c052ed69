"""Compares what a run left behind with the ledger of what was published."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import pyarrow.parquet as pq

from fim_core import DecayingCounter
from fim_core.data.baskets import Baskets
from fim_service.history.folder import Folder
from fim_service.history.snapshot_results import load_itemsets
from fim_service.store.checkpoint import Checkpoint
from fim_service.store.history import FileIndex, Snapshot, Snapshots
from fim_service.store.records import Entry, Head
from fim_service.store.redis import RedisStore
from fim_service.store.sqlite import SqliteStore
from tests.chaos.publishing import FIRST_TIME_MS, WITH_IDS
from tests.chaos.rig import COUNTER

_ALL = 2**40


class Row(NamedTuple):
    seq: int
    number: int
    items: list[str]


class Counts(NamedTuple):
    baskets: int
    itemsets: dict


class Stored(NamedTuple):
    rows: list[Row]
    """The recorded files, and then the journal up to its head."""
    end: int
    checkpoint: Counts
    snapshots: Sequence[tuple[Snapshot, dict]] = ()
    """Those that are done, each with its counts."""


def served_by(node):
    answer = node.http.get("/v1/itemsets?exact=false&limit=100000").raise_for_status().json()
    itemsets = {tuple(row["items"]): row["count"] for row in answer["itemsets"]}
    return Counts(answer["window"]["baskets"], itemsets)


def from_store(rig, read):
    async def run():
        if rig.redis:
            store = RedisStore(rig.redis.url, "default")
        else:
            store = SqliteStore(rig.workers[0].data_dir / "default.sqlite")
        try:
            return await read(store)
        finally:
            await store.aclose()

    return asyncio.run(run())


def rows_in_files(rig, catalog):
    rows = []
    for file in catalog.files:
        table = pq.ParquetFile(rig.volume / file.name).read()
        numbers = [time - FIRST_TIME_MS for time in table["time"].cast("int64").to_pylist()]
        rows += map(Row, table["seq"].to_pylist(), numbers, table["items"].to_pylist())
    return rows


def read_stored(rig):
    """Call it once no worker runs."""

    async def read(store):
        head, catalog = await Head.load(store), await FileIndex.load(store)
        rows = rows_in_files(rig, catalog)
        for entry in map(Entry.from_bytes, await store.journal(catalog.end, head.end)):
            if entry.start < head.end:
                baskets = Baskets.from_bytes(entry.baskets)
                numbers = (baskets.times - FIRST_TIME_MS).tolist()
                rows += map(Row, range(entry.start, entry.end), numbers, baskets.to_lists())
        counter = DecayingCounter(**COUNTER)
        if checkpoint := await Checkpoint.load(store):
            chunks = await store.get_list(f"checkpoint:{checkpoint.slot}:counter", 0, _ALL)
            counter = DecayingCounter.from_chunks(iter(chunks))
        jobs, folder = (await Snapshots.load(store)).jobs, Folder(str(rig.volume))
        snapshots = [
            (job, load_itemsets(folder, job).to_dict()) for job in jobs if job.state == "done"
        ]
        return Stored(rows, head.end, _counts(counter), snapshots)

    return from_store(rig, read)


def replay(rows):
    counter = DecayingCounter(**COUNTER)
    counter.update([row.items for row in rows])
    return _counts(counter)


def recount(snapshot, rows):
    """A job takes the baskets within its span, and those not yet mined, which are the latest."""
    earliest = snapshot.clock - snapshot.span_seconds * 1000 - FIRST_TIME_MS
    latest_first = reversed(rows[snapshot.start : snapshot.end])
    taken = sorted(latest_first, key=lambda row: row.number < earliest)[: snapshot.baskets]
    counts = Counter(
        items
        for row in taken
        for size in range(1, snapshot.max_size + 1)
        for items in combinations(sorted(row.items), size)
    )
    return {items: count for items, count in counts.items() if count >= snapshot.min_count}


def _counts(counter):
    return Counts(counter.baskets, counter.itemsets().to_dict())


def check(ledger, stored, views):
    """Returns what is wrong, each with its first cases. `views` has each process's Counts."""
    rows = stored.rows
    found = Counter(row.number for row in rows)
    promised = [n for n, sent in ledger.items() if sent.is_acknowledged and not sent.may_be_lost]
    known = [(row, ledger[row.number]) for row in rows if row.number in ledger]
    replayed = replay(rows)
    cases = {
        "acknowledged, but missing": [number for number in promised if not found[number]],
        "stored more than once": [number for number, times in found.items() if times > 1],
        "refused, but stored": [row.number for row, sent in known if sent.is_refused],
        "never published": [number for number in found if number not in ledger],
        "stored with other items": [r.number for r, sent in known if sorted(r.items) != sent.items],
        "out of order": _out_of_order(sent for _, sent in known),
        "sequence numbers are broken": [at for at, row in enumerate(rows) if row.seq != at]
        or list(range(*sorted([len(rows), stored.end]))),
        "counts differ from a replay": [
            name
            for name, counts in ({"checkpoint": stored.checkpoint} | views).items()
            if counts != replayed
        ],
        "snapshots differ from a recount": [
            snapshot.id
            for snapshot, counts in stored.snapshots
            if counts != recount(snapshot, rows)
        ],
    }
    return {problem: f"{len(some)}, such as {some[:8]}" for problem, some in cases.items() if some}


def _out_of_order(stored):
    """A POST that had no answer may land late, and so may one that is sent again."""
    latest, late = defaultdict(int), []
    for sent in stored:
        if sent.is_acknowledged and not (sent.lane == WITH_IDS and sent.may_be_lost):
            if sent.number < latest[sent.lane]:
                late.append(sent.number)
            latest[sent.lane] = sent.number
    return late
