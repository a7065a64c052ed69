"""A result's rows as Arrow tables, and those as files."""

from collections.abc import Iterable, Iterator, Sized
from functools import cache
from types import UnionType
from typing import Any, Protocol, TypeAlias, get_args, get_origin, get_type_hints, is_typeddict

import msgspec
import pyarrow as pa

from fim_core.choices import Format
from fim_core.errors import TooLargeError
from fim_core.itemsets.export import in_pieces
from fim_core.limits import MAX_RESULT_BYTES

# Python's objects are quicker for a few rows, but hold up every other thread while they are made.
_FEW_ROWS = 500
_BATCH_ROWS = 1 << 13
_SCALARS = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
# Only the counter gives these, and a file's columns must not depend on the source.
_RULE_BOUNDS = {"confidence_min", "confidence_max", "lift_min", "lift_max"}


class Batches(Protocol):
    def batches(self, size: int) -> Iterator[pa.Table]: ...


Rows: TypeAlias = list[Any] | Batches | pa.Table


def batches_of(rows: Rows, row_type: type, size: int = _BATCH_ROWS) -> Iterator[pa.Table]:
    """Yield at least one table."""
    if isinstance(rows, list):
        rows = _table_of(rows, row_type)
    if isinstance(rows, pa.Table):
        return (rows.slice(start, size) for start in range(0, len(rows) or 1, size))
    return rows.batches(size)


def json_array(rows: Rows, row_type: type) -> bytes:
    if isinstance(rows, list):
        return msgspec.json.encode(rows)
    tables = batches_of(rows, row_type)
    if isinstance(rows, Sized) and len(rows) <= _FEW_ROWS:
        return msgspec.json.encode([row for table in tables for row in table.to_pylist()])
    return joined_pieces(in_pieces(tables, "json"))


def file_pieces(tables: Iterable[pa.Table], format: Format) -> Iterator[bytes]:
    if format in ("csv", "parquet"):
        tables = (it.drop_columns(_RULE_BOUNDS.intersection(it.column_names)) for it in tables)
    return in_pieces(tables, format)


def joined_pieces(pieces: Iterable[bytes]) -> bytes:
    whole = bytearray()
    for piece in pieces:
        whole += piece
        if len(whole) > MAX_RESULT_BYTES:
            raise TooLargeError(f"the page would pass {MAX_RESULT_BYTES:,} bytes", "lower `limit=`")
    return bytes(whole)


def _table_of(rows: list[dict[str, Any]], row_type: Any) -> pa.Table:
    """An optional field is a column if any row has it. An absent truth value is false."""
    columns = {}
    for name, kind in _arrow_fields(row_type).items():
        if name in row_type.__required_keys__ or any(name in row for row in rows):
            absent = False if kind == pa.bool_() else None
            columns[name] = pa.array([row.get(name, absent) for row in rows], kind)
    return pa.table(columns)


@cache
def _arrow_fields(row_type: type) -> dict[str, pa.DataType]:
    return {name: _arrow_type(hint) for name, hint in get_type_hints(row_type).items()}


def _arrow_type(hint: Any) -> pa.DataType:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is UnionType:  # With None.
        return _arrow_type(arguments[0])
    if origin is list:
        return pa.list_(_arrow_type(arguments[0]))
    if origin is dict:
        return pa.map_(*map(_arrow_type, arguments))
    return pa.struct(_arrow_fields(hint)) if is_typeddict(hint) else _SCALARS[hint]
