"""Kafka records to messages, for the service and for `fim preview`."""

from dataclasses import replace
from typing import Any, Self

from aiokafka import ConsumerRecord

from fim_core.errors import InputError
from fim_core.messages.decoding import Outcomes
from fim_core.messages.lines import TOMBSTONES
from fim_core.messages.options import MessageOptions
from fim_core.messages.streams import stream_decoder
from fim_service.config.kafka_access import TopicOptions
from fim_service.kafka.avro import SchemaRegistry, unframed
from fim_service.kafka.fetched import Records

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

    async def prepare(self, records: Records) -> None:
        """Fetch what `read` needs for these records, or raise UnavailableError."""
        if self._registry:
            await self._registry.fetch_schemas(records)

    def read(self, records: Records) -> Outcomes[Any]:
        """As `Decoder.read_all`. A tombstone gives nothing, and `why_rejected` words an error."""
        values: list[Any] = (
            list(map(self._as_json, records)) if self._registry else records.values()
        )
        if None not in values:
            return self.decoder.read_all(values, records.sent_at().tolist())
        rows = [row for row, value in enumerate(values) if value is not None]
        self.decoder.tally[TOMBSTONES] += len(values) - len(rows)
        read = self.decoder.read_all(
            [values[row] for row in rows], records.sent_at()[rows].tolist()
        )
        return read._replace(rows=[rows[row] for row in read.rows])

    def _as_json(self, record: ConsumerRecord) -> bytes | None:
        assert self._registry
        try:
            return None if record.value is None else self._registry.to_json(record)
        except InputError:
            return b""  # The decoder rejects this in the record's place.

    def why_rejected(self, record: ConsumerRecord, error: InputError) -> str:
        """Return the decoder's reason, unless the record failed before it was JSON."""
        if self._registry:
            try:
                self._registry.to_json(record)
            except InputError as earlier:
                return str(earlier)
        # With a JSON Schema that is named in a header, the value is plain JSON.
        elif record.value[:1] not in _JSON_STARTS and unframed(record)[0]:
            return "not JSON, but it looks like Avro: set --schema-registry"
        return str(error)

    def alone(self, record: ConsumerRecord, message: bytes) -> ConsumerRecord:
        """Return a record of this message alone, so that resending it repeats none of its page."""
        pages = self.decoder.pages
        if pages is None or self._registry or message is record.value:
            return record
        return replace(record, value=pages.page_of(message))
