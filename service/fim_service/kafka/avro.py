"""Records in the Schema Registry's wire format, turned into JSON for the one mapping."""

import io
import ssl
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx
import msgspec

from fim_core.errors import InputError
from fim_service.runtime.outages import UnavailableError

# A zero byte, which starts no JSON, and the schema's id in four more.
_MAGIC, _HEADER_BYTES = b"\0", 5
_NO_SUCH_SCHEMA = 40403
_SCHEMAS_KEPT = 1000
# A replica of the registry may learn of a new schema a little late.
_UNKNOWN_SECONDS = 10
_PATIENCE_SECONDS = 5


class _Reference(msgspec.Struct):
    subject: str
    version: int


class _Answer(msgspec.Struct, rename={"schema_type": "schemaType"}):
    schema: str | None = None
    schema_type: str = "AVRO"
    references: list[_Reference] = []
    error_code: int | None = None


def is_framed(value: bytes | None) -> bool:
    return value is not None and value[:1] == _MAGIC and len(value) >= _HEADER_BYTES


class SchemaRegistry:
    def __init__(self, url: str, ca_file: Path | None = None) -> None:
        # A user and password in the URL become basic authentication, and are never shown.
        address = httpx.URL(url)
        self._address = address.copy_with(username=None, password=None)
        trusted = ssl.create_default_context()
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

    async def fetch_schemas(self, values: Iterable[bytes]) -> None:
        """Get ready for `to_json` on these values, or raise UnavailableError."""
        headers = {value[:_HEADER_BYTES] for value in values if is_framed(value)}
        if len(self._readers) > _SCHEMAS_KEPT:
            self._readers = {key: read for key, read in self._readers.items() if key in headers}
            self._unknown_since = {k: at for k, at in self._unknown_since.items() if k in headers}
        for header in headers:
            now = time.monotonic()
            is_due = now - self._unknown_since.get(header, now) > _UNKNOWN_SECONDS
            if header not in self._readers or is_due:
                number = int.from_bytes(header)
                try:
                    self._readers[header] = await self._reader(number)
                    self._unknown_since.pop(header, None)
                except InputError as error:
                    self._readers[header] = partial(_refuse, f"schema {number}: {error}")
                    self._unknown_since[header] = now

    def to_json(self, value: bytes) -> bytes:
        """Return a framed value as JSON, and any other as it is."""
        read = self._readers.get(value[:_HEADER_BYTES])
        return read(value[_HEADER_BYTES:]) if read else value

    async def _reader(self, number: int) -> Callable[[bytes], bytes]:
        from fastavro import schemaless_reader

        answer = await self._get(f"schemas/ids/{number}")
        if answer.schema_type == "JSON":
            return bytes
        if answer.schema_type != "AVRO":
            raise InputError(f"it is {answer.schema_type[:20]}; only Avro and JSON are read")
        named: dict[str, Any] = {}
        schema = await self._parse(answer, named, set())
        # Nine bytes could ask for more of them than any memory holds.
        if _has_free_elements([schema, *named.values()], named):
            raise InputError("it has an array of values that take no bytes")

        def read(body: bytes) -> bytes:
            try:
                return msgspec.json.encode(schemaless_reader(io.BytesIO(body), schema, None))
            # Damaged bytes can make fastavro raise nearly anything.
            except Exception as error:
                reason = str(error)[:100] or "it ends too soon"
                raise InputError(f"not Avro of schema {number}: {reason}") from None

        return read

    async def _parse(self, answer: _Answer, named: dict[str, Any], seen: set[str]) -> Any:
        """Parse a schema after those that it refers to, which leave their types in `named`."""
        from fastavro import parse_schema

        for reference in answer.references:
            path = f"subjects/{quote(reference.subject, safe='')}/versions/{reference.version}"
            if path not in seen:
                seen.add(path)
                await self._parse(await self._get(path), named, seen)
        try:
            return parse_schema(msgspec.json.decode(answer.schema or ""), named)
        except Exception as error:
            raise InputError(f"it is not valid Avro ({str(error)[:100]})") from None

    async def _get(self, path: str) -> _Answer:
        place = f"The schema registry at {self._address}"
        try:
            response = await self._http.get(path, params={"deleted": "true"})
        except httpx.HTTPError as error:
            raise UnavailableError(f"{place} does not answer: {error!r}") from None
        try:
            answer = msgspec.json.decode(response.content, type=_Answer)
        except (msgspec.DecodeError, UnicodeDecodeError):
            answer = _Answer()
        if answer.error_code == _NO_SUCH_SCHEMA:
            raise InputError("the registry does not have it")
        # Any other 404 comes of a wrong URL, which is no fault of the record.
        if not response.is_success or answer.schema is None:
            raise UnavailableError(
                f"{place} answered {response.status_code} and no schema for /{path}: "
                "check the URL, user and password in --schema-registry"
            )
        return answer


def _has_free_elements(schema: Any, named: dict[str, Any]) -> bool:
    if isinstance(schema, list):
        return any(_has_free_elements(each, named) for each in schema)
    if not isinstance(schema, dict):
        return False
    if "items" in schema and _takes_no_bytes(schema["items"], named):
        return True
    inner = [schema.get(key) for key in ("type", "fields", "items", "values")]
    return _has_free_elements(inner, named)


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
