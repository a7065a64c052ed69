"""Kafka records to messages, for the service and for `fim preview`."""

import time
from collections.abc import Sequence
from typing import Self

from aiokafka import ConsumerRecord

from fim_core.errors import InputError
from fim_core.messages.messages import Message, MessageDecoder
from fim_core.messages.options import MessageOptions
from fim_service.config.kafka_access import TopicOptions
from fim_service.kafka.avro import SchemaRegistry, is_framed

TOMBSTONES = "tombstones"
"""The tally's key for records with no value. They delete a key, and are no baskets."""


class RecordReader:
    def __init__(self, options: MessageOptions, source: TopicOptions) -> None:
        self.decoder = MessageDecoder(options)
        url = source.schema_registry
        self._registry = SchemaRegistry(url, source.kafka_ca_file) if url else None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._registry:
            await self._registry.aclose()

    async def prepare(self, records: Sequence[ConsumerRecord]) -> None:
        """Fetch what `read` needs for these records, or raise UnavailableError."""
        if self._registry:
            await self._registry.fetch_schemas(record.value for record in records)

    def read(self, record: ConsumerRecord) -> Message | None:
        """Return None for a record that is left out. InputError says why to reject one."""
        value, stamp = record.value, record.timestamp
        if value is None:
            self.decoder.tally[TOMBSTONES] += 1
            return None
        if self._registry:
            value = self._registry.to_json(value)
        try:
            # Kafka's mark for a record without a timestamp is -1.
            return self.decoder.decode(value, stamp if stamp >= 0 else int(time.time() * 1000))
        except InputError:
            if is_framed(value) and not self._registry:
                raise InputError(
                    "not JSON, but it looks like Avro: set --schema-registry"
                ) from None
            raise

    def why_dropped(self, record: ConsumerRecord) -> str:
        """Say why `read` has just returned None for `record`."""
        if record.value is None:
            return "left out as a tombstone"
        value = self._registry.to_json(record.value) if self._registry else record.value
        return self.decoder.why_dropped(value)
