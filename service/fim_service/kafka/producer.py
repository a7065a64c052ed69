"""A Kafka topic that the service writes to, through faust's producer.

No other work ever waits for one. Each attempt gives up on a broker that is away.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, NamedTuple, Self

import faust
from aiokafka.errors import KafkaError, MessageSizeTooLargeError
from faust.exceptions import ProducerSendError
from faust.types import ProducerT

from fim_service.config.settings import Settings
from fim_service.kafka.connecting import SCRAM_REFUSALS, credentials, stop_client
from fim_service.runtime.outages import Outages, UnavailableError
from fim_service.runtime.tasks import mark_as_seen

_CONNECT_SECONDS = 10
# A request may take half of this. Event Hubs can take 20 s to answer one.
SEND_SECONDS = 60
# So that the broker's limit decides, and not the producer's own.
REQUEST_BYTES = 64 << 20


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


def producer_app(settings: Settings) -> faust.App:
    """Return an app that only holds a producer's settings. Started, it would exit in an outage."""
    return faust.App(
        f"fim-{settings.stream}",
        broker=[f"kafka://{server.strip()}" for server in (settings.kafka or "").split(",")],
        broker_client_id=f"fim-{settings.stream}",
        broker_credentials=credentials(settings),
        producer_acks=-1,
        producer_max_request_size=REQUEST_BYTES,
        producer_request_timeout=SEND_SECONDS / 2,
        # Without a prefix, another program's BROKER_URL would win over these.
        env_prefix="FIM_FAUST_",
        loop=asyncio.get_running_loop(),
    )


@asynccontextmanager
async def started_producer(app: faust.App) -> AsyncIterator[ProducerT]:
    """Yield a new producer. Leaving waits until what it holds is sent or has expired."""
    producer = app.transport.create_producer(loop=app.loop)
    try:
        async with _within(_CONNECT_SECONDS, "cannot connect to write"):
            try:
                await producer.start()
            except SCRAM_REFUSALS as error:
                raise KafkaError("the broker refused the user") from error
        yield producer
    finally:
        task = asyncio.current_task()
        # After a cancellation no later records follow, so none can be overtaken.
        is_cancelled = task is not None and task.cancelling() > 0
        await stop_client(producer.stop(), 0 if is_cancelled else SEND_SECONDS / 2)


async def send_all(producer: ProducerT, topic: str, records: Iterable[KafkaRecord]) -> None:
    """Return once the broker has acknowledged each record, or raise UnavailableError."""
    async with _within(SEND_SECONDS, f"cannot write to the topic {topic}"):
        await asyncio.gather(*[await _send(producer, topic, record) for record in records])


async def _send(producer: ProducerT, topic: str, record: KafkaRecord) -> Awaitable[object]:
    """Hand the record to the producer, and return its receipt."""
    try:
        headers: Any = list(record.headers)
        sent = await producer.send(topic, record.key, record.value, None, None, headers)
        receipt = asyncio.ensure_future(sent)
        receipt.add_done_callback(mark_as_seen)
        if record.if_too_large:
            await receipt
    except (MessageSizeTooLargeError, ProducerSendError) as error:
        if record.if_too_large and isinstance(error.__cause__ or error, MessageSizeTooLargeError):
            return await _send(producer, topic, record.if_too_large)
        raise
    return receipt


@asynccontextmanager
async def _within(seconds: float, failure: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except (KafkaError, ProducerSendError, TimeoutError) as error:
        raise UnavailableError(f"Kafka: {failure}: {str(error) or 'no answer in time'}") from error


class OutputTopic:
    """Delivers at least once. It has no queue: what is still to be sent stays with the caller."""

    def __init__(self, settings: Settings, topic: str) -> None:
        self._topic = topic
        self._app = producer_app(settings)
        self._producer: ProducerT | None = None
        self._connection = AsyncExitStack()
        # Apart from the service's outages, so that a failing output topic leaves it ready.
        self._outages = Outages()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._disconnect()

    async def deliver(self, records: Sequence[KafkaRecord]) -> None:
        """Return once the broker has all of `records`, however long it is away."""
        await self._outages.wait_out(f"topic {self._topic}", lambda: self._attempt(records))

    async def _attempt(self, records: Sequence[KafkaRecord]) -> None:
        try:
            self._producer = self._producer or await self._connection.enter_async_context(
                started_producer(self._app)
            )
            await send_all(self._producer, self._topic, records)
        except UnavailableError:
            # Otherwise the old producer might send its copies after later records.
            await self._disconnect()
            raise

    async def _disconnect(self) -> None:
        self._producer = None
        await self._connection.aclose()
