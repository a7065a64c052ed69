"""Kafka records to messages, for the service and for `fim preview`."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from aiokafka import ConsumerRecord

from fim_core.errors import InputError
from fim_core.io.messages.batch import TOMBSTONES, Batch, Miss
from fim_core.io.messages.decoder import Decoder
from fim_core.io.options import MessageOptions
from fim_service.config.kafka_access import TopicOptions
from fim_service.kafka.avro import SchemaRegistry, unframed
from fim_service.kafka.fetched import Records

_JSON_STARTS = (b"{", b"[")


class RecordReader:
    def __init__(self, options: MessageOptions, source: TopicOptions) -> None:
        self.decoder = Decoder(options)
        url = source.schema_registry
        self._registry = SchemaRegistry(url, source.kafka_ca_file) if url else None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._registry:
            await self._registry.aclose()

    async def prepare(self, records: Records) -> None:
        """Fetch what `read` needs for these records, or raise UnavailableError."""
        if self._registry:
            await self._registry.fetch_schemas(records)

    def read(self, records: Records, segments: Iterable[str] = ()) -> Batch:
        """As `Decoder.decode`. A tombstone gives nothing, and `why_rejected` words a miss."""
        values: list[Any] = (
            list(map(self._as_json, records)) if self._registry else records.values()
        )
        if None not in values:
            return self.decoder.decode(values, records.sent_at(), segments)
        rows = np.flatnonzero([value is not None for value in values])
        batch = self.decoder.decode(
            [values[row] for row in rows], records.sent_at()[rows], segments
        )
        batch.tally[TOMBSTONES] += len(values) - len(rows)
        return batch.placed(rows)

    def _as_json(self, record: ConsumerRecord) -> bytes | None:
        assert self._registry
        try:
            return None if record.value is None else self._registry.to_json(record)
        except InputError:
            return b""  # The decoder rejects this in the record's place.

    def why_rejected(self, record: ConsumerRecord, miss: Miss) -> str:
        """Return the decoder's reason, unless the record failed before it was JSON."""
        if self._registry:
            try:
                self._registry.to_json(record)
            except InputError as earlier:
                return str(earlier)
        # With a JSON Schema that is named in a header, the value is plain JSON.
        elif record.value[:1] not in _JSON_STARTS and unframed(record)[0]:
            return "not JSON, but it looks like Avro: set --schema-registry"
        return miss.reason

    def alone(self, record: ConsumerRecord, message: bytes) -> ConsumerRecord:
        """Return a record of this message alone, so that resending it repeats none of its page."""
        pages = self.decoder.pages
        if pages is None or self._registry or message is record.value:
            return record
        return replace(record, value=pages.page_of(message))
