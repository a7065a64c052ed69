"""A Kafka topic that the service writes to. No other work ever waits for one."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from typing import Self

from faust.types import ProducerT

from fim_service.config.settings import Settings
from fim_service.kafka.producer import KafkaRecord, producer_app, send_all, started_producer
from fim_service.runtime.outages import Outages, UnavailableError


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
