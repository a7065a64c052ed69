"""What every Kafka client of the service has in common."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, NamedTuple

import faust
from aiokafka import AIOKafkaConsumer
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.errors import KafkaError, MessageSizeTooLargeError
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord
from faust.exceptions import ProducerSendError
from faust.types import ProducerT
from faust.types.auth import CredentialsT

from fim_service.config.kafka_access import KafkaAccess
from fim_service.config.settings import Settings
from fim_service.kafka.refusals import SCRAM_REFUSALS, start_client
from fim_service.runtime.outages import UnavailableError
from fim_service.runtime.tasks import mark_as_seen

_SEND_SECONDS = 10
_CLOSE_SECONDS = 10
# So that the broker's limit decides, and not the producer's own.
_REQUEST_BYTES = 64 << 20


class KafkaRecord(NamedTuple):
    key: bytes | None
    value: bytes
    headers: Sequence[tuple[str, bytes | None]] = ()
    if_too_large: Any = None
    """The KafkaRecord to send if the broker will not take this one."""

    @property
    def size(self) -> int:
        headers = sum(len(name) + len(value or b"") for name, value in self.headers)
        return len(self.key or b"") + len(self.value) + headers


def _contains_abort_marker(_: PartitionRecords, batch: Any) -> bool:
    marker = next(batch, None)
    return marker is not None and ControlRecord.parse(marker.key) == ABORT_MARKER


# Compaction can leave a marker's batch empty. aiokafka raises there, and would never get past it.
PartitionRecords._contains_abort_marker = _contains_abort_marker


def consumer_for(
    settings: Settings, **options: Any
) -> AbstractAsyncContextManager[AIOKafkaConsumer]:
    client_id = f"fim-{settings.stream}"
    return started_consumer(settings.kafka or "", settings, client_id=client_id, **options)


@asynccontextmanager
async def started_consumer(
    servers: str, access: KafkaAccess, **options: Any
) -> AsyncIterator[AIOKafkaConsumer]:
    """Yield a started consumer. Kafka's errors come out as UnavailableError."""
    consumer = AIOKafkaConsumer(
        bootstrap_servers=servers,
        enable_auto_commit=False,
        # With a reset policy, an offset out of range would silently skip or repeat records.
        auto_offset_reset="none",
        isolation_level="read_committed",
        metadata_max_age_ms=10_000,
        **access.client_options(),
        **options,
    )
    try:
        await start_client(consumer.start(), servers, access)
        yield consumer
    except (KafkaError, TimeoutError) as error:
        raise UnavailableError(f"Kafka: {str(error) or 'no answer in time'}") from error
    finally:
        await _see_out(_stop(consumer))


async def _stop(consumer: AIOKafkaConsumer) -> None:
    try:
        await consumer.stop()
    finally:  # `stop` does not get this far if a fetch is waiting to be tried again.
        await consumer._client.close()


async def _see_out(stop: Awaitable[None]) -> None:
    """Wait a while for a client to stop, but never interrupt it, and drop what it raises.

    Half stopped, a member would keep its place in the group and a producer would go on sending.
    With a broker away, aiokafka's `stop` can raise CancelledError, which would end the caller.
    """
    stopping = asyncio.ensure_future(stop)
    stopping.add_done_callback(mark_as_seen)
    await asyncio.wait([stopping], timeout=_CLOSE_SECONDS)


def producer_app(settings: Settings) -> faust.App:
    """Return an app that only holds a producer's settings. Started, it would exit in an outage."""
    return faust.App(
        f"fim-{settings.stream}",
        broker=[f"kafka://{server.strip()}" for server in (settings.kafka or "").split(",")],
        broker_client_id=f"fim-{settings.stream}",
        broker_credentials=_credentials(settings),
        producer_acks=-1,
        producer_max_request_size=_REQUEST_BYTES,
        producer_request_timeout=_SEND_SECONDS / 2,
        # Without a prefix, another program's BROKER_URL would win over these.
        env_prefix="FIM_FAUST_",
        loop=asyncio.get_running_loop(),
    )


def _credentials(access: KafkaAccess) -> CredentialsT | None:
    if access.kafka_username:
        return faust.SASLCredentials(
            username=access.kafka_username,
            password=access.kafka_password,
            ssl_context=access.tls_context,
            mechanism=access.kafka_sasl_mechanism,
        )
    return faust.SSLCredentials(access.tls_context) if access.tls_context else None


@asynccontextmanager
async def started_producer(app: faust.App) -> AsyncIterator[ProducerT]:
    """Yield a new producer. Leaving waits until what it holds is sent or has expired."""
    producer = app.transport.create_producer(loop=app.loop)
    try:
        async with _within_patience():
            try:
                await producer.start()
            except SCRAM_REFUSALS as error:
                raise KafkaError("the broker refused the user") from error
        yield producer
    finally:
        await _see_out(producer.stop())


async def send_all(producer: ProducerT, topic: str, records: Iterable[KafkaRecord]) -> None:
    """Return once the broker has acknowledged each record, or raise UnavailableError."""
    async with _within_patience(f"cannot write to the topic {topic}"):
        await asyncio.gather(*[await _send(producer, topic, record) for record in records])


async def _send(producer: ProducerT, topic: str, record: KafkaRecord) -> Awaitable[object]:
    """Hand the record to the producer, and return its receipt."""
    try:
        headers: Any = list(record.headers)
        receipt = await producer.send(topic, record.key, record.value, None, None, headers)
        if record.if_too_large:
            await receipt
    except (MessageSizeTooLargeError, ProducerSendError) as error:
        if record.if_too_large and isinstance(error.__cause__ or error, MessageSizeTooLargeError):
            return await _send(producer, topic, record.if_too_large)
        raise
    return receipt


@asynccontextmanager
async def _within_patience(failure: str = "cannot connect to write") -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(_SEND_SECONDS):
            yield
    except (KafkaError, ProducerSendError, TimeoutError) as error:
        raise UnavailableError(f"Kafka: {failure}: {str(error) or 'no answer in time'}") from error
