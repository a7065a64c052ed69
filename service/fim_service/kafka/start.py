"""Where a new stream starts in its topic."""

from aiokafka import AIOKafkaConsumer

from fim_service.kafka.partitions import find_partitions
from fim_service.store.records import Offset


async def find_offsets(
    consumer: AIOKafkaConsumer, topic: str, start: str | int
) -> dict[int, Offset]:
    """Return each partition's offset for `earliest`, `latest`, or a time in epoch milliseconds."""
    partitions = await find_partitions(consumer, topic)
    find = consumer.beginning_offsets if start == "earliest" else consumer.end_offsets
    # The ends come first, so that a record which arrives between the two questions is not skipped.
    offsets = await find(partitions)
    if isinstance(start, int):
        found = await consumer.offsets_for_times(dict.fromkeys(partitions, start))
        offsets |= {partition: first.offset for partition, first in found.items() if first}
    return {partition.partition: Offset(at) for partition, at in offsets.items()}
