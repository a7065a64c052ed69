"""The one way from Kafka records, POSTs and JSON files to baskets."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from operator import attrgetter

import msgspec
import numpy as np

from fim_core.errors import InputError
from fim_core.io.formats.json import UNDECODABLE, refusal
from fim_core.io.merging import join_runs, with_attributes
from fim_core.io.messages.batch import TOO_MANY_SEGMENTS, WHOLESALE, Batch, Miss, whole_message
from fim_core.io.messages.events import LineEvents
from fim_core.io.messages.mapping import MARK, MessageMapping
from fim_core.io.messages.parsing import Messages, projection
from fim_core.io.messages.published import START, read_published, too_many_items
from fim_core.io.options import MessageOptions
from fim_core.io.segments import SegmentNames
from fim_core.limits import MAX_BASKET_ITEMS, MAX_PAGE_BASKETS, MAX_PAGE_BYTES
from fim_core.native.arrays import Int64s
from fim_core.parsing.paths import EACH, JsonPath, kind_of

_OF_ORDERS = ("times", "ids", "customers", "segments", "labels")


class Pages:
    """Cuts a message that holds several baskets, as a page of a shop's API does, into messages.

    A file is its user's own, so its pages need not be `limited`.

    >>> Pages("orders[]").split(b'{"orders": [["tea"], {"items": ["jam"]}], "next": null}')
    [b'["tea"]', b'{"items": ["jam"]}']
    """

    def __init__(self, text: str, limited: bool = True) -> None:
        path = JsonPath.parse(text, "baskets_path")
        self._path = path if path.lines else JsonPath.parse(f"{path.text}[]", "baskets_path")
        self._decode, self._limited = projection([MARK, self._path], msgspec.Raw), limited

    def split(self, raw: bytes) -> list[bytes] | None:
        """Return the page's messages, or None for a message of `fim publish`, which is no page."""
        if self._limited and len(raw) > MAX_PAGE_BYTES:
            raise InputError(f"the page has {len(raw):,} bytes; the limit is {MAX_PAGE_BYTES:,}")
        try:
            page, path = Messages([raw], [self._decode(raw)]), self._path
        except UNDECODABLE as error:
            raise InputError(refusal(error)) from None
        if bytes(page.values(MARK)[0] or b"") == b"1":
            return None
        found = page.find(path).cells
        if found and not any(found):
            whole = whole_message(raw)
            why = path.why_missing(whole) or f"it is {kind_of(path.first_in(whole))}"
            raise InputError(f"no baskets at {path}: {why}")
        if self._limited and len(found) > MAX_PAGE_BASKETS:
            raise InputError(
                f"the page has {len(found):,} baskets; the limit is {MAX_PAGE_BASKETS:,}"
            )
        return [bytes(each) for each in found if each]

    def page_of(self, message: bytes) -> bytes:
        """Return a page that holds this message alone."""
        for step in reversed(self._path.steps):
            name = msgspec.json.encode(step)
            message = b"[%b]" % message if step is EACH else b"{%b:%b}" % (name, message)
        return message


class Decoder:
    """Reads messages by `options`, but for `ignore` and `labels`, which apply to the baskets.

    >>> decoder = Decoder(MessageOptions(items_path="lines[].sku", where=("paid=true",)))
    >>> batch = decoder.decode([b'{"paid": true, "lines": [{"sku": "tea"}]}', b'{"paid": 0}'], 0)
    >>> batch.baskets.to_lists(), str(batch.misses[0])
    ([['tea']], 'left out by `where=` on paid: it is 0')
    """

    def __init__(self, options: MessageOptions, limit_pages: bool = True) -> None:
        self._options = options
        self.pages = Pages(options.baskets_path, limit_pages) if options.baskets_path else None
        self._events = LineEvents(options) if options.group_by else None
        self._mapping = self._events.mapping if self._events else MessageMapping(options)

    def decode(
        self, raws: Sequence[bytes], default_times: Int64s | int, segments: Iterable[str] = ()
    ) -> Batch:
        """A bad message is one miss, and costs no other. `segments` are the names so far."""
        times, names = np.full(len(raws), default_times, np.int64), SegmentNames(segments)
        batch = (self._decode_pages if self.pages else self._decode)(raws, times, names)
        if names.refused:
            batch.tally[TOO_MANY_SEGMENTS] += names.refused
        return batch

    def _decode_pages(self, raws: Sequence[bytes], times: Int64s, names: SegmentNames) -> Batch:
        assert self.pages
        ones: list[bytes] = []
        rows, numbers, bad_pages = list[int](), list[int](), []
        for row, raw in enumerate(raws):
            try:
                page = self.pages.split(raw)
            except InputError as error:
                bad_pages.append(Miss(row, raw, str(error)))
                continue
            numbers += [0] if page is None else range(1, len(page) + 1)
            ones += [raw] if page is None else page
            rows += [row] * (len(ones) - len(rows))
        batch = self._decode(ones, times[rows], names)
        misses = [
            it._replace(reason=f"basket {numbers[it.row]:,} of the page: {it.reason}")
            if it.is_rejected and numbers[it.row]
            else it
            for it in batch.misses
        ]
        batch = replace(batch, misses=misses).placed(np.array(rows, np.int64))
        return replace(batch, misses=sorted([*batch.misses, *bad_pages], key=attrgetter("row")))

    def _decode(self, raws: Sequence[bytes], times: Int64s, names: SegmentNames) -> Batch:
        if not raws:
            return Batch()
        if all(raw.startswith(START) for raw in raws):
            return read_published(raws, times, self._options, names)
        messages = self._mapping.parse(raws)
        marks = messages.values(MARK)
        published = messages.standing(np.array([it == 1 for it in marks])) if 1 in marks else []
        messages.stands[published] = False
        if self._events:
            batch = self._events.read(messages, times)
        else:
            batch = self._baskets(messages, times, names)
        if not published:
            return batch
        others = read_published(
            [raws[row] for row in published], times[published], self._options, names
        )
        return batch.merged(others.placed(np.array(published)))

    def _baskets(self, messages: Messages, times: Int64s, names: SegmentNames) -> Batch:
        lines, rows, starts, orders, values_seen = self._mapping.read(messages, times)
        baskets = join_runs(lines.items, starts[:-1], rows.kept)
        if baskets.values is not None and np.isnan(baskets.values).all():
            baskets = replace(baskets, values=None)
        if most := self._options.max_basket_items:
            messages.drop(baskets.sizes > most, WHOLESALE)
        if len(orders.codes):
            baskets = with_attributes(baskets, [orders.select()])
        for row in messages.standing(baskets.sizes > MAX_BASKET_ITEMS):
            messages.reject(row, too_many_items(baskets.sizes[row]))
        own = {name: getattr(orders, name) for name in _OF_ORDERS}
        batch = messages.batch(
            replace(baskets, **own),
            values_seen=values_seen,
            stand_ins=lines.stand_ins,
            currencies=rows.currencies,
        )
        segments = names.admit_all(batch.baskets.segments)
        return replace(batch, baskets=replace(batch.baskets, segments=segments))
