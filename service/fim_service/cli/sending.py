"""Delivering an outbox, in order, to the service or to a topic."""

import asyncio
import logging
import math
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from fim_core.errors import InputError
from fim_core.itemsets import export
from fim_core.limits import MAX_MESSAGE_BYTES
from fim_service.cli.client import Client
from fim_service.cli.outbox import Outbox, Parcel
from fim_service.cli.output import CommandError, note
from fim_service.cli.progress import progress_bar
from fim_service.config.kafka_access import KafkaAccess, check_servers
from fim_service.runtime.outages import UnavailableError

_REQUEST_BYTES = 1 << 20
# With the few bytes that each record adds, a batch stays under a broker's default limit of 1 MiB.
_BATCH_BYTES = 1 << 19
_BROKER_TIMEOUT_MS = 30_000
# Long enough for a broker that creates a topic on first use.
_TOPIC_SECONDS = 8.0
_PARCELS_A_SECOND = 20
_REJECTIONS_SHOWN = 10


@dataclass
class Published:
    destination: str
    accepted: int = 0
    duplicates: int | None = None
    """Only the service knows."""
    rejected: int = 0
    filtered: int = 0
    """By --from, or by the service's settings."""
    weightless: int = 0
    """Those of the accepted that are too old to weigh anything."""

    def __str__(self) -> str:
        duplicates = "" if self.duplicates is None else f", {self.duplicates:,} duplicates"
        counts = f"{self.accepted:,} accepted{duplicates}, {self.rejected:,} rejected"
        if self.filtered:
            counts += f", {self.filtered:,} filtered"
        if self.weightless:
            counts += f"; of the accepted, {self.weightless:,} too old to weigh anything live"
        return f"Published to {self.destination}: {counts}"

    def reject(self, parcel: Parcel, index: int, reason: str) -> None:
        self.rejected += 1
        if self.rejected <= _REJECTIONS_SHOWN:
            note(f"{parcel.origin(index)}: {reason}")

    def raise_if_rejected(self) -> None:
        if self.rejected:
            raise InputError(f"{self.rejected:,} of the baskets were rejected")


def send_to_service(
    outbox: Outbox, client: Client, rate: float | None = None, weightless: int = 0
) -> Published:
    """POST every basket, and return once queries show them. The first `weightless` are too old."""
    outcome, sent = Published("the service", duplicates=0, filtered=outbox.skipped), 0
    with progress_bar("Publishing", outbox.total) as advance:
        for delay, parcel in _paced(outbox, _REQUEST_BYTES, rate, weightless):
            time.sleep(delay)
            sent += len(parcel.lines)
            body = bytes(export.text_of(parcel.lines))
            receipt = client.post_baskets(body, wait=sent == outbox.total, has_ids=True)
            outcome.accepted += receipt.get("accepted", 0)
            if sent <= weightless:
                outcome.weightless = outcome.accepted
            outcome.filtered += receipt.get("filtered", 0)
            outcome.duplicates += receipt.get("duplicates", 0)
            for rejection in receipt["rejected"]:
                outcome.reject(parcel, rejection["line"] - 1, rejection["reason"])
            advance(len(parcel.lines))
    return outcome


def send_to_kafka(
    outbox: Outbox, servers: str, access: KafkaAccess, topic: str, rate: float | None = None
) -> Published:
    """Send a record for every basket to one partition, and return once the brokers hold them."""
    from aiokafka.errors import KafkaConnectionError, KafkaError

    check_servers(servers)
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # What it raises is told once, below.
    try:
        with progress_bar("Publishing", outbox.total) as advance:
            return asyncio.run(_produce(outbox, servers, access, topic, rate, advance))
    except KafkaConnectionError as error:
        raise CommandError(f"cannot reach Kafka at {servers}") from error
    except UnavailableError as error:
        raise CommandError(str(error)) from error
    except KafkaError as error:
        raise CommandError(f"Kafka at {servers} did not take every basket: {error}") from error


async def _produce(
    outbox: Outbox,
    servers: str,
    access: KafkaAccess,
    topic: str,
    rate: float | None,
    advance: Callable[[int], None],
) -> Published:
    from aiokafka import AIOKafkaProducer
    from aiokafka.errors import InvalidTopicError, MessageSizeTooLargeError

    from fim_service.kafka.connecting import client_options, start_client

    producer = AIOKafkaProducer(
        bootstrap_servers=servers,
        client_id="fim-publish",
        acks="all",
        max_batch_size=2 * MAX_MESSAGE_BYTES,  # Parcels decide the size.
        request_timeout_ms=_BROKER_TIMEOUT_MS,
        **client_options(access),
    )
    try:
        await start_client(producer.start(), servers, access)
        try:
            partitions = sorted(
                await asyncio.wait_for(producer.partitions_for(topic), _TOPIC_SECONDS)
            )
        except (TimeoutError, InvalidTopicError):
            raise InputError(f"there is no topic {topic!r} at {servers}") from None
        partition = partitions[outbox.pick(len(partitions))]
        outcome = Published(f"topic {topic}, partition {partition}", filtered=outbox.skipped)
        for delay, parcel in _paced(outbox, _BATCH_BYTES, rate):
            await asyncio.sleep(delay)
            batch, now = producer.create_batch(), time.time_ns() // 1_000_000
            for index, value in enumerate(bytes(export.text_of(parcel.lines)).splitlines()):
                if len(value) > MAX_MESSAGE_BYTES:
                    outcome.reject(parcel, index, f"over the limit of {MAX_MESSAGE_BYTES:,} bytes")
                elif batch.append(key=None, value=value, timestamp=now) is None:
                    raise AssertionError("a parcel must fit in a batch")
            # One at a time: a batch that fails is never overtaken by the next.
            try:
                if batch.record_count():
                    await (await producer.send_batch(batch, topic, partition=partition))
                outcome.accepted += batch.record_count()
            except MessageSizeTooLargeError:
                if len(parcel.lines) > 1:
                    raise
                # A broker counts the batch's own bytes too, so its limit is just under ours.
                outcome.reject(parcel, 0, "too large for the topic's max.message.bytes")
            advance(len(parcel.lines))
    finally:
        await producer.stop()
    return outcome


def _paced(
    outbox: Outbox, max_bytes: int, rate: float | None, split_at: int = 0
) -> Iterator[tuple[float, Parcel]]:
    """Yield each parcel, with the seconds to wait before sending it."""
    most = sys.maxsize if rate is None else math.ceil(rate / _PARCELS_A_SECOND)
    due = time.monotonic()
    for parcel in outbox.parcels(max_bytes, most, split_at):
        now = time.monotonic()
        yield max(0.0, due - now), parcel
        if rate is not None:
            # A stall is made up for only briefly, or a flood would follow it.
            due = max(due, now - 1) + len(parcel.lines) / rate
