"""Kafka records to messages, for the service and for `fim preview`."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Self

from aiokafka import ConsumerRecord

from fim_core.errors import InputError
from fim_core.messages.groups import Line
from fim_core.messages.lines import TOMBSTONES
from fim_core.messages.messages import Message
from fim_core.messages.options import MessageOptions
from fim_core.messages.streams import stream_decoder
from fim_service.config.kafka_access import TopicOptions
from fim_service.kafka.avro import SchemaRegistry, unframed

_JSON_STARTS = (b"{", b"[")


class RecordReader:
    def __init__(self, options: MessageOptions, source: TopicOptions) -> None:
        self.decoder = stream_decoder(options)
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
            await self._registry.fetch_schemas(records)

    def read(
        self, record: ConsumerRecord
    ) -> Iterable[tuple[bytes, Message | list[Line] | InputError | None]]:
        """As `MessageDecoder.read`. A tombstone gives nothing."""
        value, stamp = record.value, record.timestamp
        if value is None:
            self.decoder.tally[TOMBSTONES] += 1
            return ()
        try:
            if self._registry:
                value = self._registry.to_json(record)
            # With a JSON Schema that is named in a header, the value is plain JSON.
            elif value[:1] not in _JSON_STARTS and unframed(record)[0]:
                raise InputError("not JSON, but it looks like Avro: set --schema-registry")
        except InputError as error:
            return [(value, error)]
        return self.decoder.read(value, stamp if stamp >= 0 else sent_at(record))

    def alone(self, record: ConsumerRecord, message: bytes) -> ConsumerRecord:
        """Return the record without the rest of its page, which must not count again with it."""
        pages = self.decoder.pages
        if pages is None or self._registry or message is record.value:
            return record
        return replace(record, value=pages.page_of(message))


def sent_at(record: ConsumerRecord) -> int:
    """Kafka's mark for a record without a timestamp is -1."""
    stamp: int = record.timestamp
    return stamp if stamp >= 0 else int(time.time() * 1000)
