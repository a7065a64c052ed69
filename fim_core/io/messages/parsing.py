"""A batch of JSON to columns. msgspec decodes only what lies on the paths, and skips the rest."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from fim_core.baskets import ragged
from fim_core.baskets.baskets import Baskets
from fim_core.baskets.provenance import Provenance
from fim_core.io.cells import mask
from fim_core.io.formats.json import TOO_DEEP, UNDECODABLE, refusal
from fim_core.io.messages.batch import MISSING, Batch, Miss
from fim_core.limits import MAX_JSON_DEPTH, MAX_MESSAGE_BYTES
from fim_core.native.arrays import Bools, Bytes, Int64s
from fim_core.native.intrinsics import bytes_equal, count_bits, lean_kernel, lowest_bit
from fim_core.native.pointers import pointer
from fim_core.parsing.paths import EACH, JsonPath, Step

_QUOTE, _BACKSLASH, _OPEN, _CLOSE, _OPEN_LIST, _CLOSE_LIST = b'"\\{}[]'
_NULL = type(None)


@dataclass(frozen=True)
class Found:
    """What the messages have at a path, end to end. One that has nothing there has a None."""

    cells: list[Any]
    sizes: Int64s
    is_list: Bools

    @cached_property
    def owners(self) -> Int64s:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def have(self, cells: Bools) -> Bools:
        """Tell which messages have any of these cells."""
        return np.bincount(self.owners[cells], minlength=len(self.sizes)) > 0


def projection(paths: Iterable[JsonPath], leaf: Any = Any) -> Callable[[bytes], Any]:
    """Return a decoder that takes any JSON, so that a path which does not fit is only missing."""

    def type_of(ends: list[tuple[Step, ...]]) -> Any:
        steps = dict.fromkeys(end[0] for end in ends if end)
        below = {step: type_of([end[1:] for end in ends if end[:1] == (step,)]) for step in steps}
        if not below:
            return leaf
        element = below.pop(EACH, leaf)
        names = {attribute_of(name): name for name in map(str, below)}
        fields = [(key, below[name], None) for key, name in names.items()]
        record: Any = msgspec.defstruct("Record", fields, rename=names, gc=False)
        return record | list[element] | str | int | float | bool | None  # type: ignore[valid-type]

    return msgspec.json.Decoder(type_of([path.steps for path in paths])).decode


def attribute_of(name: str) -> str:
    return f"field{name.encode(errors='replace').hex()}"


class Messages:
    """Parsed messages, and which of them still stand."""

    def __init__(self, raws: Sequence[bytes], records: list[Any]) -> None:
        self.raws, self.records = raws, records
        self.stands = np.ones(len(raws), np.bool_)
        self.tally: Counter[str] = Counter()
        self.misses: dict[int, Miss] = {}
        self._found = {(): Found(records, np.ones(len(raws), np.int64), ~self.stands)}

    def reject(self, row: int, reason: str) -> None:
        if self.stands[row]:
            self.stands[row], self.misses[row] = False, Miss(row, self.raws[row], reason)

    def standing(self, among: Bools) -> list[int]:
        return list(np.flatnonzero(among & self.stands).tolist())

    def drop(self, unwanted: Bools, key: str, condition: JsonPath | None = None) -> None:
        for row in self.standing(unwanted):
            self.misses[row] = Miss(row, self.raws[row], key, False, condition)
            self.tally[key] += 1
        self.stands &= ~unwanted

    def count_missing(self, path: JsonPath, column: pa.Array, owners: Int64s | None = None) -> None:
        if column.null_count:
            rows = np.flatnonzero(mask(column.is_null()))
            rows = rows if owners is None else np.unique(owners[rows])
            self.tally += Counter({MISSING + path.text: int(self.stands[rows].sum())})

    def values(self, path: JsonPath) -> list[Any]:
        """Return each message's value at a path without []."""
        return self._walk(path.steps).cells

    def find(self, path: JsonPath) -> Found:
        """A path that leads to a list need not end in []."""
        found = self._walk(path.steps)
        return found if path.lines else _flattened(found, is_outermost=True, keeps_others=True)

    def _walk(self, steps: Any) -> Found:
        if steps not in self._found:
            before = self._walk(steps[:-1])
            if steps[-1] is EACH:
                self._found[steps] = _flattened(before, EACH not in steps[:-1], keeps_others=False)
            else:
                self._found[steps] = replace(before, cells=_fields(before.cells, steps[-1]))
        return self._found[steps]

    def batch(self, baskets: Baskets, provenance: Provenance | None = None, **more: Any) -> Batch:
        """Return the batch of those that stand, given a basket for each message."""
        assert baskets.times is not None
        rows = np.flatnonzero(self.stands)
        provenance = provenance or Provenance.of_marks(baskets.times.copy())
        if len(rows) < len(baskets):
            baskets, provenance = baskets.take(rows), provenance[rows]
        return Batch(baskets, provenance, rows, misses=self.in_order(), tally=self.tally, **more)

    def in_order(self) -> list[Miss]:
        return [self.misses[row] for row in sorted(self.misses)]


def parse_messages(raws: Sequence[bytes], decode: Callable[[bytes], Any]) -> Messages:
    """A message that is no JSON, or is past a limit, is rejected, and its record is None."""
    sizes = np.fromiter(map(len, raws), np.int64, len(raws))
    fitting, faults = list(raws), {}
    for row in np.flatnonzero(sizes > MAX_MESSAGE_BYTES).tolist():
        faults[row] = f"the message has {sizes[row]:,} bytes; the limit is {MAX_MESSAGE_BYTES:,}"
        fitting[row], sizes[row] = b"", 0
    records: list[Any] = []
    rest = map(decode, fitting)
    while len(records) < len(raws):
        try:
            records += rest
        except UNDECODABLE as error:  # The list keeps what came before it.
            faults.setdefault(len(records), refusal(error))
            records.append(None)
    text = np.frombuffer(b"".join([*fitting, bytes(64)]), np.uint8)
    is_too_deep = np.empty(len(raws), np.bool_)
    _find_too_deep(text, ragged.offsets_of(sizes), is_too_deep)
    messages = Messages(raws, records)
    for row, reason in (
        dict.fromkeys(np.flatnonzero(is_too_deep).tolist(), TOO_DEEP) | faults
    ).items():
        messages.reject(row, reason)
        records[row] = None
    return messages


def as_items(cells: list[Any]) -> tuple[pa.Array, bool]:
    """Return the column, and whether each value is text, a whole number or null."""
    with suppress(pa.ArrowTypeError):
        return pa.array(cells, pa.string(), from_pandas=False), True
    return as_column(cells), set(map(type, cells)) <= {str, int, _NULL}


def as_column(cells: list[Any], is_number: bool = False, odd: str | None = "…") -> pa.Array:
    """Return JSON's values as Arrow's. A list or an object becomes `odd`."""
    with suppress(pa.ArrowTypeError):
        return pa.array(cells, pa.string(), from_pandas=False)
    types = set(map(type, cells)) - {_NULL}
    with suppress(pa.ArrowInvalid, OverflowError):
        if types == {int} or (is_number and types <= {int, float}):
            return pa.array(cells, pa.int64() if types == {int} else pa.float64())
    return pa.array([_text(cell, is_number, odd) for cell in cells], pa.string())


def _text(cell: Any, is_number: bool, odd: str | None) -> str | None:
    if cell is None or type(cell) is str:
        return cell
    if type(cell) is float and cell.is_integer():
        return str(int(cell))
    if is_number and type(cell) is float and str(cell)[-4:-3] == "." and "e" not in str(cell):
        return f"{cell}0"  # Its point must not pass for one between thousands.
    return str(cell).lower() if isinstance(cell, int | float) else odd


def _fields(records: list[Any], name: str) -> list[Any]:
    attribute = attribute_of(name)
    try:
        return list(map(attrgetter(attribute), records))
    except AttributeError:
        return [getattr(record, attribute, None) for record in records]


def _flattened(found: Found, is_outermost: bool, keeps_others: bool) -> Found:
    lists, types = found.cells, set(map(type, found.cells))
    if keeps_others and list not in types:
        return found
    is_list = np.ones(len(lists), np.bool_)
    if types != {list}:
        is_list = np.array([type(cell) is list for cell in lists], np.bool_)
        lists = [it if type(it) is list else [it if keeps_others else None] for it in lists]
    cells = list(chain.from_iterable(lists))
    sizes = np.fromiter(map(len, lists), np.int64, len(lists))
    if is_outermost:
        return Found(cells, sizes, is_list)
    ends = ragged.offsets_of(sizes).take(ragged.offsets_of(found.sizes))
    return Found(cells, np.diff(ends), found.is_list)


@lean_kernel
def _find_too_deep(data: Bytes, bounds: Int64s, is_too_deep: Bools) -> None:
    """Judge valid JSON, 64 bytes at a time. `data` must have that many to spare."""
    text = pointer(data)
    for row in range(len(is_too_deep)):
        depth = deepest = in_text = 0
        escaped = -1
        for block in range(bounds[row], bounds[row + 1], 64):
            own = ~(-2 << min(63, bounds[row + 1] - block - 1))
            quotes, slashes = bytes_equal(text, block, _QUOTE), bytes_equal(text, block, _BACKSLASH)
            if escaped == block:
                quotes, slashes = quotes & -2, slashes & -2
            while slashes:
                at = lowest_bit(slashes)
                escaped = block + at + 1
                quotes, slashes = quotes & ~(2 << at), slashes & ~(3 << at)
            for shift in (1, 2, 4, 8, 16, 32):  # Each bit becomes the parity of the quotes so far.
                quotes ^= quotes << shift
            outside, in_text = ~(quotes ^ in_text) & own, (quotes ^ in_text) >> 63
            opens = (
                bytes_equal(text, block, _OPEN) | bytes_equal(text, block, _OPEN_LIST)
            ) & outside
            closes = (
                bytes_equal(text, block, _CLOSE) | bytes_equal(text, block, _CLOSE_LIST)
            ) & outside
            marks = opens if depth + count_bits(opens) > MAX_JSON_DEPTH else 0
            while marks:
                so_far = marks ^ marks - 1
                deepest = max(
                    deepest, depth + count_bits(opens & so_far) - count_bits(closes & so_far)
                )
                marks &= marks - 1
            depth += count_bits(opens) - count_bits(closes)
        is_too_deep[row] = deepest > MAX_JSON_DEPTH
