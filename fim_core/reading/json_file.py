"""Files of JSON messages: a basket each, a page of baskets each, or a line of a basket each."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fim_core.errors import InputError
from fim_core.messages import lines, mapping
from fim_core.messages.batches import to_baskets
from fim_core.messages.decoding import Decoder
from fim_core.messages.fields import MISSING, named_field
from fim_core.messages.groups import Line
from fim_core.messages.messages import Message, MessageDecoder
from fim_core.native.arrays import Int64s
from fim_core.reading import identity
from fim_core.reading.account import WHOLESALE, Remark
from fim_core.reading.base import MESSAGE_IDS, Context, File
from fim_core.reading.dates import BLANK
from fim_core.reading.json_table import JsonTable, is_table
from fim_core.reading.json_text import JsonText
from fim_core.reading.parts import Part
from fim_core.reading.text import Text

_REMARKS = {
    mapping.WHERE: Remark("`where=` left out {}", "message"),
    mapping.RETURNS: Remark("dropped {} with only returns", "message"),
    mapping.RETURNED_LINES: Remark("dropped {} with a quantity of 0 or less", "line"),
    mapping.WHOLESALE: WHOLESALE,
    lines.REMOVALS: Remark("applied {}", "delete"),
    lines.TOMBSTONES: Remark("skipped {}", "tombstone"),
    lines.OTHER_EVENTS: Remark("skipped {} about no row", "event"),
}


def open_json(text: Text, context: Context) -> File:
    messages = JsonText(text, context.options)
    if is_table(messages, context.options):
        return JsonTable(messages, context)
    return (_LinesFile if context.options.group_by else _BasketsFile)(messages, context)


def part_of(messages: Sequence[Message], places: Int64s, context: Context, name: str) -> Part:
    """Turn messages into columns. `name` says in an error where they are from."""
    census, times = context.census, None
    baskets = to_baskets(messages, census.names)
    if context.is_in_order:
        asked = [named_field(text, "segment_path")[0] for text in context.options.segment_path]
        baskets = census.admit(baskets, name, asked)
    else:
        baskets = replace(baskets, segments={}, values=None)
    if context.is_in_order and baskets.times is not None:
        times = np.column_stack([baskets.times] * 2)
    return Part(replace(baskets, times=None), places, times)


class _JsonFile(File):
    def __init__(self, text: JsonText, context: Context) -> None:
        super().__init__(text.name, context)
        self.refuse("_column pivot fill_down", "_path", "JSON messages")
        self._text, options = text, self.options
        how = f", from JSON messages with items at {options.items_path or 'items'}"
        how += f" in each of {options.baskets_path}" * bool(options.baskets_path)
        self.account.how = how + f", grouped by {' and '.join(options.group_by)}" * bool(
            options.group_by
        )
        self.account.selection = identity.of_messages(options)

    def _take_tally(self, decoder: Decoder[Any]) -> None:
        for field, values in decoder.values_seen.items():
            self.context.misses.see_values(field, sorted(values))
        for key, count in decoder.take_tally().items():
            missing = Remark(f"{{}} lacked {key.removeprefix(MISSING)}", "message")
            self.account.tally[_REMARKS.get(key, missing)] += count


class _BasketsFile(_JsonFile):
    def __init__(self, text: JsonText, context: Context) -> None:
        super().__init__(text, context)
        self.key = MESSAGE_IDS
        self._decoder = MessageDecoder(self.options, limit_pages=False)

    def parts(self) -> Iterator[Part]:
        messages: list[Message] = []
        held = before = 0
        for line, raw in self._text:
            for one, outcome in self._decoder.read(raw, BLANK):
                if type(outcome) is Message:
                    messages.append(outcome)
                elif outcome:
                    self.account.reject(f"line {line:,}", outcome)
                if (held := held + len(one)) > self.context.chunk_bytes // 4:
                    yield self._part(messages, before)
                    messages, held, before = [], 0, before + len(messages)
        yield self._part(messages, before)

    def _part(self, messages: list[Message], before: int) -> Part:
        self._take_tally(self._decoder)
        places = np.arange(len(messages)) + before
        return part_of(messages, places, self.context, self.account.name)


class _LinesFile(_JsonFile):
    def __init__(self, text: JsonText, context: Context) -> None:
        super().__init__(text, context)
        self._decoder = lines.LineDecoder(self.options, limit_pages=False)

    def parts(self) -> Iterator[Part]:
        found: list[Line] = []
        held = before = 0
        for line, raw in self._text:
            for one, outcome in self._decoder.read(raw, BLANK):
                if isinstance(outcome, InputError):
                    self.account.reject(f"line {line:,}", outcome)
                else:
                    found += outcome
                if (held := held + len(one)) > self.context.chunk_bytes // 4:
                    yield self._part(found, before)
                    found, held, before = [], 0, before + len(found)
        yield self._part(found, before)

    def _part(self, found: list[Line], before: int) -> Part:
        self._take_tally(self._decoder)
        for line in found if self.options.separate_files else ():
            line.group = f"{self.account.name.encode(errors='replace').decode()}|{line.group}"
        return Part(to_baskets([]), np.arange(len(found)) + before, lines=found)
