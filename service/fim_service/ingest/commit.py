"""One write of the journal, as it is put together: new baskets, amendments and the next head."""

import dataclasses
import logging
import time
from collections import Counter
from typing import Any

import numpy as np
from msgspec.structs import replace

from fim_core.io.messages.batch import TOO_MANY_SEGMENTS
from fim_core.io.segments import SegmentNames
from fim_core.limits import MAX_SEGMENTS
from fim_core.native.arrays import Int64s
from fim_service.ingest.clock import is_absurd, replace_future_times
from fim_service.store.amendments import AMENDMENTS, UNNUMBERED, Amendment
from fim_service.store.base import Write
from fim_service.store.chunk import NO_CHUNK, Chunk
from fim_service.store.records import (
    DEAD_LETTERS,
    DEAD_LETTERS_KEPT,
    DeadLetter,
    Entry,
    Head,
    Pending,
)

log = logging.getLogger(__name__)


class Commit:
    def __init__(self, head: Head) -> None:
        self.head = head
        self.names = SegmentNames(head.segments)
        self.appended = NO_CHUNK
        self.amendments: list[Amendment] = []
        self.dead_letters: list[DeadLetter] = []
        self.tally = Counter[str]()
        self._now = time.time()

    def count(self, **more: int) -> None:
        """Add to totals of the head."""
        self.set(**{name: getattr(self.head, name) + count for name, count in more.items()})

    def set(self, **fields: Any) -> None:
        self.head = replace(self.head, **fields)

    def append(self, chunk: Chunk) -> None:
        """Add new baskets to the end of the stream."""
        if not len(chunk):
            return
        chunk, head, now = self._admitted(chunk, self.head.end), self.head, int(self._now * 1000)
        absurd_at = now if is_absurd(int(chunk.times[-1]), now) else None
        future_times = replace_future_times(chunk.times, head.clock, now, head.absurd_at)
        clock = max(head.clock or 0, int(chunk.times.max()))
        self.set(clock=clock, appended_at=self._now, absurd_at=absurd_at)
        self.count(end=len(chunk), future_times=future_times)
        self.appended = Chunk.concat([self.appended, chunk])

    def add_older(self, chunk: Chunk) -> Chunk:
        """Add new baskets where their times belong. Return them as they are numbered for now."""
        pending = self.head.pending or Pending(self._now)
        chunk = self._admitted(chunk, UNNUMBERED + pending.added)
        self.set(pending=replace(pending, added=pending.added + len(chunk)), appended_at=self._now)
        numbers = chunk.numbers.tolist()
        self.amend(Amendment(Entry.of(0, chunk, self._now), numbers, placed=numbers))
        return chunk

    def correct(self, versions: Chunk, moved: Int64s = NO_CHUNK.numbers) -> Chunk:
        """Replace the stored baskets with these numbers. Return the versions as they are kept."""
        versions = dataclasses.replace(self._admitted(versions, 0), numbers=versions.numbers)
        # Its import has counted it already.
        entry = replace(Entry.of(0, versions, self._now), imports={})
        emptied = versions.numbers[versions.baskets.sizes == 0]
        self.amend(Amendment(entry, versions.numbers.tolist(), moved.tolist(), emptied.tolist()))
        return versions

    def amend(self, amendment: Amendment) -> None:
        self.amendments.append(amendment)
        self.set(pending=self.head.pending or Pending(self._now))

    def _admitted(self, chunk: Chunk, first_number: int) -> Chunk:
        if chunk.baskets.customers is not None:
            self.set(has_customers=True)
        baskets = chunk.with_columns(segments=self.names.admit_all(chunk.baskets.segments)).baskets
        return Chunk(np.arange(len(chunk)) + first_number, baskets, chunk.provenance)

    def finish(self, others: Write) -> Write:
        """Complete the head, and return the write, which also deletes and pushes as `others`."""
        entries = {}
        if len(self.appended):
            start = self.head.end - len(self.appended)
            entries[start] = Entry.of(start, self.appended, self._now).to_bytes()
        amendments = [amendment.to_bytes() for amendment in self.amendments]
        letters = [letter.to_bytes() for letter in self.dead_letters[-DEAD_LETTERS_KEPT:]]
        self.count(
            bytes_appended=sum(map(len, [*entries.values(), *amendments])),
            dead_letters=len(self.dead_letters),
        )
        self.set(segments=self.names.names, tally=self._whole_tally())
        return Write(
            append=entries,
            delete=others.delete,
            put=self.head.keyed(),
            push={DEAD_LETTERS: letters, AMENDMENTS: amendments, **others.push},
            keep_last={DEAD_LETTERS: DEAD_LETTERS_KEPT} if letters else {},
        )

    def _whole_tally(self) -> dict[str, int]:
        tally = Counter(self.head.tally) + self.tally
        tally += Counter({TOO_MANY_SEGMENTS: self.names.refused})
        if TOO_MANY_SEGMENTS in tally.keys() - self.head.tally.keys():
            log.warning(
                "The stream has %d segments, which is the limit: baskets lose any other",
                MAX_SEGMENTS,
            )
        return dict(tally)
