"""Decimals and dates, as Kafka Connect and Debezium write them by default."""

import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from functools import lru_cache
from typing import Any

import msgspec

from fim_core.io.messages.parsing import Messages, parse_messages, projection
from fim_core.parsing.paths import JsonPath, Step

_SCHEMA = JsonPath.parse("schema")
ENCODED_DECIMAL = (
    "is a decimal in base64, whose scale the message does not have. Set the connector's "
    "decimal.handling.mode to string or double, or value.converter.schemas.enable to true"
)
_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_BASE64 = re.compile(r"(?:[A-Za-z\d+/]{4})*(?:[A-Za-z\d+/]{4}|[A-Za-z\d+/]{3}=|[A-Za-z\d+/]{2}==)")
# A number or a word, such as 1299, 1e10 or Free, has the form of base64 too.
_NUMBER_OR_WORD = re.compile(r"\+?\d+(?:[eE]\+?\d)?|[A-Z]?[a-z]+|NULL|NONE|FREE")
_MOST_DIGITS = 64
# From 1997 to 2052. Above that, a number is a spreadsheet's day.
_DAYS = range(10_000, 30_000)
_decode_schema = projection([_SCHEMA], msgspec.Raw)


def read_decimals(messages: Messages, paths: list[JsonPath], amounts: list[JsonPath]) -> None:
    """Turn the decimals at these paths into numbers, and reject `amounts` that lack a scale."""
    scales: list[dict[tuple[Step, ...], int]] = []
    if any(path.steps[0] == "payload" for path in paths):
        schemas = parse_messages(messages.raws, _decode_schema).values(_SCHEMA)
        scales = [_scales(bytes(schema or b"null")) for schema in schemas]
    for path in paths:
        cells = messages.values(path)
        types = set(map(type, cells))
        if dict not in types and not (str in types and (scales or path in amounts)):
            continue
        for row, cell in enumerate(cells):
            if type(cell) is dict:  # The column has no fixed scale, so each value has its own.
                cells[row] = _decimal(cell.get("value"), cell.get("scale"), otherwise=cell)
            elif scales and path.steps in scales[row]:
                cells[row] = _decimal(cell, scales[row][path.steps], otherwise=cell)
            elif path in amounts and type(cell) is str and _looks_encoded(cell):
                messages.reject(row, f"{cell[:40]!r} at {path} {ENCODED_DECIMAL}")


def read_days(messages: Messages, path: JsonPath) -> None:
    """Turn the days since 1970 at this path into dates."""
    cells = messages.values(path)
    for row, cell in enumerate(cells):
        if type(cell) is int and cell in _DAYS:
            cells[row] = str(date(1970, 1, 1) + timedelta(cell))


def _looks_encoded(text: str) -> bool:
    return bool(_BASE64.fullmatch(text)) and not _NUMBER_OR_WORD.fullmatch(text)


def _decimal(encoded: Any, scale: Any, otherwise: Any) -> Any:
    """The bytes are the number without its point, big-endian and in two's complement."""
    if type(encoded) is not str or type(scale) is not int:
        return otherwise
    if max(len(encoded), abs(scale)) > _MOST_DIGITS or not _BASE64.fullmatch(encoded):
        return otherwise
    digits = int.from_bytes(b64decode(encoded), signed=True)
    return digits / 10**scale if scale > 0 else digits * 10**-scale


class _Field(msgspec.Struct):
    field: str = "payload"
    name: str | None = None
    parameters: dict[str, Any] | None = None
    fields: list["_Field"] = []


@lru_cache(maxsize=16)
def _scales(schema: bytes) -> dict[tuple[Step, ...], int]:
    """Return the scale of each decimal that the JSON converter's schema has, by its path."""

    def decimals(field: _Field, above: tuple[Step, ...]) -> Iterator[tuple[tuple[Step, ...], int]]:
        steps = (*above, field.field)
        if field.name == _DECIMAL and field.parameters:
            yield steps, int(field.parameters["scale"])
        for each in field.fields:
            yield from decimals(each, steps)

    with suppress(msgspec.DecodeError, KeyError, TypeError, ValueError):
        return dict(decimals(msgspec.json.decode(schema, type=_Field), ()))
    return {}
