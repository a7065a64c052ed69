"""Closes the private `_client` of an aiokafka consumer.

Fault: without it, a consumer that stops while its broker is away leaves its client's metadata task
running.
"""

from aiokafka import AIOKafkaConsumer


async def stop_consumer(consumer: AIOKafkaConsumer) -> None:
    try:
        await consumer.stop()
    finally:  # `stop` does not get this far if a fetch is waiting to be tried again.
        await consumer._client.close()
