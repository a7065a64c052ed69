"""Short ways to look into a topic."""

import time

import confluent_kafka

from tests.brokers import PARTITIONS


def consume(config, topic, count):
    """The topic's first `count` records. `config` is an address, or librdkafka's settings."""
    config = {"bootstrap.servers": config} if isinstance(config, str) else config
    consumer = confluent_kafka.Consumer(config | {"group.id": "test", "enable.auto.commit": False})
    consumer.assign([confluent_kafka.TopicPartition(topic, n, 0) for n in range(PARTITIONS)])
    records, deadline = [], time.monotonic() + 20
    while len(records) < count and time.monotonic() < deadline:
        records += [each for each in consumer.consume(1, 0.1) if not each.error()]
    consumer.close()
    assert len(records) == count
    return records
