"""Reads what a run left behind, and what its processes answer."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow.parquet as pq

from fim_core import DecayingCounter
from fim_core.baskets import line_values
from fim_core.baskets.baskets import Baskets
from fim_service.history.folder import Folder
from fim_service.history.snapshot_baskets import load_itemsets
from fim_service.store.checkpoint import Checkpoint
from fim_service.store.history import FileIndex, Snapshot, Snapshots
from fim_service.store.records import Entry, Head
from fim_service.store.redis import RedisStore
from fim_service.store.sqlite import SqliteStore
from tests.chaos.ledger import FIRST_TIME_MS
from tests.chaos.rig import COUNTER

LEAST_SUPPORT = 0.0001
_ALL = 2**40


class Row(NamedTuple):
    seq: int
    number: int
    items: list[str]
    paid: float = 0


class Counts(NamedTuple):
    baskets: int
    itemsets: dict


class Recounts(NamedTuple):
    live: dict
    whole: dict
    """With every basket weighing 1."""


class Stored(NamedTuple):
    rows: list[Row]
    """The recorded files, and then the journal up to its head."""
    end: int
    checkpoint: Counts
    snapshots: Sequence[tuple[Snapshot, dict]] = ()
    """Those that are done, each with its counts."""
    retracted: int = 0
    on_disk: frozenset[int] = frozenset()
    """The numbers of the baskets in any file of the history, recorded or not."""


def counts_of(counter):
    return Counts(counter.baskets, counter.itemsets().to_dict())


def _ask(node, query):
    answer = node.http.get(f"/v1/itemsets?limit=100000&{query}").raise_for_status().json()
    itemsets = {tuple(row["items"]): row["count"] for row in answer["itemsets"]}
    return Counts(answer["window"]["baskets"], itemsets)


def served_by(node):
    return _ask(node, "exact=false")


def recounted_by(node):
    exact = f"exact=true&min_support={LEAST_SUPPORT}&max_size={COUNTER['max_size']}"
    return Recounts(_ask(node, exact).itemsets, _ask(node, f"{exact}&from=2020-01-01").itemsets)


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
    return [row for file in catalog.files for row in _rows_in_file(rig.volume / file.name)]


def _rows_in_file(path):
    table = pq.ParquetFile(path).read()
    numbers = [time - FIRST_TIME_MS for time in table["time"].cast("int64").to_pylist()]
    paid = [sum(filter(None, values or ())) for values in table["line_values"].to_pylist()]
    return map(Row, table["seq"].to_pylist(), numbers, table["items"].to_pylist(), paid)


def _rows_in(entry):
    baskets = Baskets.from_bytes(entry.baskets)
    numbers = (baskets.times - FIRST_TIME_MS).tolist()
    paid = [0] * len(baskets)
    if baskets.values is not None:
        lists = line_values.as_lists(baskets.offsets, baskets.values).to_pylist()
        paid = [sum(filter(None, values or ())) for values in lists]
    return map(Row, range(entry.start, entry.end), numbers, baskets.to_lists(), paid)


def read_stored(rig):
    """Call it once no worker runs."""

    async def read(store):
        head, catalog = await Head.load(store), await FileIndex.load(store)
        rows = rows_in_files(rig, catalog)
        for entry in map(Entry.from_bytes, await store.journal(catalog.end, head.end)):
            if entry.start < head.end:
                rows += _rows_in(entry)
        counter = DecayingCounter(**COUNTER)
        if checkpoint := await Checkpoint.load(store):
            chunks = await store.get_list(f"checkpoint:{checkpoint.slot}:counter", 0, _ALL)
            counter = DecayingCounter.from_chunks(iter(chunks))
        jobs, folder = (await Snapshots.load(store)).jobs, Folder(str(rig.volume))
        snapshots = [
            (job, load_itemsets(folder, job).to_dict()) for job in jobs if job.state == "done"
        ]
        files = (it for it in rig.volume.glob("*baskets-*") if "open-groups" not in it.name)
        on_disk = frozenset(row.number for file in files for row in _rows_in_file(file))
        return Stored(rows, head.end, counts_of(counter), snapshots, head.retracted, on_disk)

    return from_store(rig, read)
