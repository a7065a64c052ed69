"""Records in the Schema Registry's wire format, turned into JSON for the one mapping."""

import io
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote
from uuid import UUID

import httpx
import msgspec
from aiokafka import ConsumerRecord

from fim_core.errors import InputError
from fim_service.config.trust import trusting
from fim_service.runtime.outages import UnavailableError

# A mark names a schema: 0 and a number in four bytes, or 1 and a GUID. Neither starts any JSON.
_MARK_BYTES = {b"\0": 5, b"\1": 17}
_MARK_HEADER = "__value_schema_id"
_NO_SUCH_SCHEMA = 40403
_SCHEMAS_KEPT = 1000
# A replica of the registry may learn of a new schema a little late.
_UNKNOWN_SECONDS = 10
_PATIENCE_SECONDS = 5


class _Reference(msgspec.Struct):
    subject: str
    version: int


class _RegistryResponse(msgspec.Struct, rename={"schema_type": "schemaType"}):
    schema: str | None = None
    subject: str | None = None
    schema_type: str = "AVRO"
    references: list[_Reference] = []
    error_code: int | None = None


def unframed(record: ConsumerRecord) -> tuple[bytes | None, bytes]:
    """Return the mark of a record's schema, from a header or the value's start, and the rest."""
    for name, header in record.headers:
        if name == _MARK_HEADER and (mark := _mark_of(header or b"")):
            return mark, record.value
    mark = _mark_of(record.value)
    return mark, record.value[len(mark) :] if mark else record.value


def _mark_of(data: bytes) -> bytes | None:
    size = _MARK_BYTES.get(data[:1])
    return data[:size] if size and len(data) >= size else None


def _name_of(mark: bytes) -> int | UUID:
    return UUID(bytes=mark[1:]) if mark[0] else int.from_bytes(mark)


class SchemaRegistry:
    def __init__(self, url: str, ca_file: Path | None = None) -> None:
        # A user and password in the URL become basic authentication, and are never shown.
        address = httpx.URL(url)
        self._address = address.copy_with(username=None, password=None)
        trusted = trusting()
        if ca_file:
            trusted.load_verify_locations(ca_file)
        self._http = httpx.AsyncClient(
            base_url=self._address,
            auth=(address.username, address.password) if address.username else None,
            timeout=_PATIENCE_SECONDS,
            verify=trusted,
        )
        self._readers: dict[bytes, Callable[[bytes], bytes]] = {}
        self._unknown_since: dict[bytes, float] = {}

    async def aclose(self) -> None:
        await self._http.aclose()

    async def fetch_schemas(self, records: Iterable[ConsumerRecord]) -> None:
        """Get ready for `to_json` on these records, or raise UnavailableError."""
        with_values = (record for record in records if record.value is not None)
        topics = {mark: each.topic for each in with_values if (mark := unframed(each)[0])}
        if len(self._readers) > _SCHEMAS_KEPT:
            self._readers = {key: read for key, read in self._readers.items() if key in topics}
            self._unknown_since = {k: at for k, at in self._unknown_since.items() if k in topics}
        for mark, topic in topics.items():
            now = time.monotonic()
            is_due = now - self._unknown_since.get(mark, now) > _UNKNOWN_SECONDS
            if mark not in self._readers or is_due:
                name = _name_of(mark)
                try:
                    self._readers[mark] = await self._reader(name, topic)
                    self._unknown_since.pop(mark, None)
                except InputError as error:
                    self._readers[mark] = partial(_refuse, f"schema {name}: {error}")
                    self._unknown_since[mark] = now

    def to_json(self, record: ConsumerRecord) -> bytes:
        """Return the value as JSON if it has a schema, and otherwise as it is."""
        mark, body = unframed(record)
        return self._readers[mark](body) if mark else body

    async def _reader(self, name: int | UUID, topic: str) -> Callable[[bytes], bytes]:
        from fastavro import schemaless_reader

        if isinstance(name, UUID):
            answer = await self._get(f"schemas/guids/{name}")
        else:  # Each context numbers its own schemas, and the subject tells which is meant.
            answer = await self._get(f"schemas/ids/{name}", subject=f"{topic}-value")
        if answer.schema_type == "JSON":
            return bytes
        if answer.schema_type != "AVRO":
            raise InputError(f"it is {answer.schema_type[:20]}; only Avro and JSON are read")
        named: dict[str, Any] = {}
        schema = await self._parse(answer, named, set())
        # A record of nine bytes could declare a longer array of these than any memory holds.
        if _has_zero_byte_elements([schema, *named.values()], named):
            raise InputError("it has an array of values that take no bytes")

        def read(body: bytes) -> bytes:
            try:
                return msgspec.json.encode(schemaless_reader(io.BytesIO(body), schema, None))
            # Damaged bytes can make fastavro raise nearly anything.
            except Exception as error:
                reason = str(error)[:100] or "it ends too soon"
                raise InputError(f"not Avro of schema {name}: {reason}") from None

        return read

    async def _parse(self, answer: _RegistryResponse, named: dict[str, Any], seen: set[str]) -> Any:
        """Parse a schema after those that it refers to, which leave their types in `named`."""
        from fastavro import parse_schema

        for reference in answer.references:
            subject = _in_context_of(answer.subject or "", reference.subject)
            path = f"subjects/{quote(subject, safe='')}/versions/{reference.version}"
            if path not in seen:
                seen.add(path)
                await self._parse(await self._get(path), named, seen)
        try:
            return parse_schema(msgspec.json.decode(answer.schema or ""), named)
        except Exception as error:
            raise InputError(f"it is not valid Avro ({str(error)[:100]})") from None

    async def _get(self, path: str, **hints: str) -> _RegistryResponse:
        place = f"The schema registry at {self._address}"
        try:
            response = await self._http.get(path, params={"deleted": "true", **hints})
        except httpx.HTTPError as error:
            raise UnavailableError(f"{place} does not answer: {error!r}") from None
        # The producer may name its subjects otherwise.
        if hints and response.status_code in (403, 404):
            return await self._get(path)
        try:
            answer = msgspec.json.decode(response.content, type=_RegistryResponse)
        except (msgspec.DecodeError, UnicodeDecodeError):
            answer = _RegistryResponse()
        if answer.error_code == _NO_SUCH_SCHEMA:
            raise InputError("the registry does not have it")
        # Any other 404 comes of a wrong URL, which is no fault of the record.
        if not response.is_success or answer.schema is None:
            raise UnavailableError(
                f"{place} answered {response.status_code} and no schema for /{path}: "
                "check the URL, user and password in --schema-registry"
            )
        return answer


def _in_context_of(parent: str, subject: str) -> str:
    """A subject outside the default context is written `:.CONTEXT:NAME`."""
    if parent.startswith(":.") and not subject.startswith(":."):
        return f":{parent.split(':')[1]}:{subject}"
    return subject


def _has_zero_byte_elements(schema: Any, named: dict[str, Any]) -> bool:
    if isinstance(schema, list):
        return any(_has_zero_byte_elements(each, named) for each in schema)
    if not isinstance(schema, dict):
        return False
    if "items" in schema and _takes_no_bytes(schema["items"], named):
        return True
    inner = [schema.get(key) for key in ("type", "fields", "items", "values")]
    return _has_zero_byte_elements(inner, named)


def _takes_no_bytes(schema: Any, named: dict[str, Any]) -> bool:
    if isinstance(schema, str) and schema in named:
        return _takes_no_bytes(named[schema], {n: s for n, s in named.items() if n != schema})
    if not isinstance(schema, dict):
        return bool(schema == "null")
    if "fields" in schema:
        return all(_takes_no_bytes(field["type"], named) for field in schema["fields"])
    return bool(schema["type"] == "null" or schema.get("size") == 0)


def _refuse(reason: str, body: bytes) -> bytes:
    raise InputError(reason)
