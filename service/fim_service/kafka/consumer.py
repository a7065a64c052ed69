"""A Kafka consumer that reads only what is committed, and never moves by itself."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer
from aiokafka.errors import KafkaError

from fim_service.config.kafka_access import KafkaAccess
from fim_service.config.settings import Settings
from fim_service.kafka.connecting import client_options, start_client, stop_client
from fim_service.patches.aiokafka_fetch import IN_RUNS
from fim_service.patches.aiokafka_stop import stop_consumer
from fim_service.runtime.outages import UnavailableError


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
        **IN_RUNS,
        **client_options(access),
        **options,
    )
    try:
        await start_client(consumer.start(), servers, access)
        yield consumer
    except (KafkaError, TimeoutError) as error:
        raise UnavailableError(f"Kafka: {str(error) or 'no answer in time'}") from error
    finally:
        await stop_client(stop_consumer(consumer))
