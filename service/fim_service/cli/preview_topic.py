"""`fim preview --kafka`. It joins no group, commits nothing and creates no topic."""

import asyncio
import logging
import time
from collections import Counter, defaultdict
from dataclasses import replace

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.names import labels_of
from fim_core.errors import InputError
from fim_core.io.messages.batch import MISSING, RETURNED_LINES, Batch
from fim_core.io.messages.groups import join_lines, to_baskets
from fim_core.io.options import MessageOptions
from fim_core.io.products import read_labels
from fim_core.io.segments import SegmentNames
from fim_core.io.stores import store_of
from fim_core.io.unmatched import UnmatchedFilters
from fim_core.parsing.units import some
from fim_service.cli.output import CommandError
from fim_service.config.kafka_access import TopicOptions, check_servers
from fim_service.ingest.deduplicator import Deduplicator
from fim_service.ingest.partitions import HaltedError, Partitions, find_offsets
from fim_service.kafka.connecting import started_consumer
from fim_service.kafka.fetched import Records
from fim_service.kafka.records import RecordReader
from fim_service.runtime.outages import UnavailableError
from fim_service.store.chunk import Chunk

_SAMPLE_RECORDS = 1000
_PATIENCE_SECONDS = 10
_REASONS_SHOWN = 10


def sample_topic(
    servers: str, topic: str, options: MessageOptions, source: TopicOptions, limit: int
) -> tuple[Baskets, list[str], list[str]]:
    """Read the first records as a new stream would. Return the baskets, notes and rejections."""
    check_servers(servers)
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # What it raises is told once, below.
    reader = RecordReader(options, source)
    labels = read_labels(options.labels, options.name_column) if options.labels else {}
    try:
        start, most = source.start_in(options.zone), max(limit, _SAMPLE_RECORDS)
        records = asyncio.run(_fetch(servers, topic, source, start, reader, most))
    except (UnavailableError, HaltedError) as error:
        raise CommandError(str(error)) from error
    batch, known = reader.read(records), Deduplicator()
    baskets = batch.baskets.take(known.admit(Chunk.of(batch.baskets, batch.provenance)))
    dropped = Counter(str(miss) for miss in batch.misses if not miss.is_rejected)
    dropped["left out as a tombstone"] += records.values().count(None)
    dropped["left out as a repeat of an earlier id"] += len(batch.baskets) - len(baskets)
    notes = [f"Read {some(len(records), 'record')} of {topic}, from {source.kafka_start}."]
    notes += [f"{some(n, 'record')}: {why}" for why, n in dropped.most_common(_REASONS_SHOWN) if n]
    if lines := batch.tally[RETURNED_LINES]:
        notes.append(f"{some(lines, 'line')}: left out as a return (see --keep-returns)")
    for key, count in batch.tally.items():
        if key.startswith(MISSING):
            notes.append(f"{some(count, 'record')}: nothing at {key.removeprefix(MISSING)}")
    baskets = Baskets.concat([baskets, _grouped(batch)])
    misses = UnmatchedFilters(options, options.ignore)
    misses.see_items(baskets.names)
    for field, values in batch.values_seen.items():
        misses.see_values(field, values)
    notes += misses.notes(baskets.labels, " in these records") + known.shared_ids.notes
    baskets = baskets.without(options.ignore)
    return (
        replace(baskets, labels={**baskets.labels, **labels_of(baskets.names, labels)}),
        notes,
        _rejections(batch, records, reader),
    )


async def _fetch(
    servers: str,
    topic: str,
    source: TopicOptions,
    start: str | int,
    reader: RecordReader,
    most: int,
) -> Records:
    options = {"client_id": "fim-preview", "fetch_max_wait_ms": 100, "request_timeout_ms": 10_000}
    async with reader, started_consumer(servers, source, **options) as consumer:
        # Asking for it by name would create it, where the broker allows that.
        if topic not in (topics := await consumer.topics()):
            known = ", ".join(sorted(topics)[:20]) or "none"
            raise InputError(f"there is no topic {topic!r} at {servers}; it has {known}")
        offsets = await find_offsets(consumer, topic, start)
        partitions = await Partitions.open(consumer, topic, offsets)
        records = Records.of(topic)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while len(records) < most and time.monotonic() < deadline:
            records = Records.concat([records, await partitions.poll()])
            if partitions.lag == 0 and (records or start != "latest"):
                break
        await reader.prepare(records[:most])
    return records[:most]


def _grouped(batch: Batch) -> Baskets:
    groups = defaultdict(list)
    for line in batch.lines:
        groups[line.group, store_of(line.segments)].append(line)
    return to_baskets(list(filter(None, map(join_lines, groups.values()))), SegmentNames())


def _rejections(batch: Batch, records: Records, reader: RecordReader) -> list[str]:
    rejected = defaultdict(list)
    for miss in batch.misses:
        if miss.is_rejected:
            record = records.at(miss.row)
            rejected[reader.why_rejected(record, miss)].append(record)
    commonest = sorted(rejected.items(), key=lambda pair: -len(pair[1]))
    lines = []
    for reason, (first, *others) in commonest[:_REASONS_SHOWN]:
        more = f" and {len(others):,} more" if others else ""
        lines.append(f"partition {first.partition}, offset {first.offset}{more}: {reason}")
    if rest := sum(len(records) for _, records in commonest[_REASONS_SHOWN:]):
        lines.append(f"{some(rest, 'more record')}, for other reasons")
    return lines
