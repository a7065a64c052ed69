"""Delivering an outbox, in order, to the service or to a topic."""

import asyncio
import logging
import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from fim_core.errors import InputError
from fim_core.limits import MAX_MESSAGE_BYTES
from fim_service.cli.client import Client
from fim_service.cli.outbox import Outbox, Parcel
from fim_service.cli.output import CommandError, note
from fim_service.cli.preflight import Preflight
from fim_service.cli.progress import progress_bar
from fim_service.config.kafka_access import KafkaAccess, check_servers
from fim_service.runtime.outages import UnavailableError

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
    changed: int = 0
    """Those of the accepted that replace stored ones."""
    retracted: int = 0

    def add(self, receipt: Mapping[str, Any]) -> None:
        for name in ("accepted", "duplicates", "filtered", "changed", "retracted"):
            setattr(self, name, getattr(self, name) + receipt.get(name, 0))

    def __str__(self) -> str:
        duplicates = "" if self.duplicates is None else f", {self.duplicates:,} duplicates"
        counts = f"{self.accepted:,} accepted{duplicates}, {self.rejected:,} rejected"
        if self.filtered:
            counts += f", {self.filtered:,} filtered"
        if self.weightless:
            counts += f"; of the accepted, {self.weightless:,} too old to weigh anything live"
        return f"Published to {self.destination}: {counts}"

    @property
    def orders(self) -> str:
        """What the service made of them."""
        new, known = self.accepted - self.changed, self.duplicates or 0
        counts = f"{new:,} new, {known:,} known, {self.changed:,} changed"
        if not self.retracted:
            return counts
        return (
            f"{counts}; left out {self.retracted:,} that had been taken back, which "
            "--allow-retracted brings back"
        )

    def reject(self, parcel: Parcel, index: int, reason: str) -> None:
        self.rejected += 1
        if self.rejected <= _REJECTIONS_SHOWN:
            note(f"{parcel.origin(index)}: {reason}")

    def raise_if_rejected(self) -> None:
        if self.rejected:
            raise InputError(f"{self.rejected:,} of the baskets were rejected")


def parcel_baskets(rate: float | None) -> int:
    return sys.maxsize if rate is None else math.ceil(rate / _PARCELS_A_SECOND)


def foresee(outbox: Outbox, preflight: Preflight) -> Published:
    outcome = Published("the service", duplicates=0, filtered=outbox.skipped)
    for forecast in preflight.forecasts:
        outcome.add(_as_receipt(forecast))
    return outcome


def _as_receipt(forecast: Mapping[str, Any]) -> dict[str, Any]:
    accepted = forecast["new"] + forecast["changed"]
    return {**forecast, "accepted": accepted, "duplicates": forecast["known"], "rejected": []}


def send_to_service(
    outbox: Outbox, client: Client, preflight: Preflight, rate: float | None = None
) -> Published:
    """POST every basket that may count, and return once queries show them."""
    outcome, sent = Published("the service", duplicates=0, filtered=outbox.skipped), 0
    forecasts = iter(preflight.forecasts)
    with progress_bar("Publishing", outbox.total) as advance:
        for delay, parcel in _paced(preflight.parcels(), rate):
            time.sleep(delay)
            sent += len(parcel.lines)
            forecast, is_last = next(forecasts, None), sent == outbox.total
            if forecast and forecast["known"] == len(parcel.lines) and not is_last:
                receipt = _as_receipt(forecast)
            else:
                receipt = client.post_baskets(parcel.body, wait=is_last, has_ids=True)
            outcome.add(receipt)
            if sent <= preflight.weightless:
                outcome.weightless = outcome.accepted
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
        for delay, parcel in _paced(outbox.parcels(_BATCH_BYTES, parcel_baskets(rate)), rate):
            await asyncio.sleep(delay)
            batch, now = producer.create_batch(), time.time_ns() // 1_000_000
            for index, value in enumerate(parcel.body.splitlines()):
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


def _paced(parcels: Iterable[Parcel], rate: float | None) -> Iterator[tuple[float, Parcel]]:
    """Yield each parcel, with the seconds to wait before sending it."""
    due = time.monotonic()
    for parcel in parcels:
        now = time.monotonic()
        yield max(0.0, due - now), parcel
        if rate is not None:
            # A stall is made up for only briefly, or a flood would follow it.
            due = max(due, now - 1) + len(parcel.lines) / rate
