"""Decodes and journals the messages of POSTs. Those that wait for a write share the next."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fim_core.io.messages.batch import Batch
from fim_core.io.messages.decoder import Decoder
from fim_core.io.options import MessageOptions
from fim_service.ingest.arrivals import Arrival, LineFates
from fim_service.ingest.journal import Journal
from fim_service.ingest.published_orders import UNCLEAR, Fate
from fim_service.runtime.wording import with_flags
from fim_service.store.records import DeadLetter

_MOST_AT_ONCE = 10_000


class Piece(NamedTuple):
    """Some messages of one request."""

    raws: list[bytes]
    line_numbers: list[int]


@dataclass
class Outcome:
    """What became of a request's messages so far."""

    accepted: int = 0
    duplicates: int = 0
    rejected: list[dict[str, Any]] = field(default_factory=list)
    filtered: int = 0
    late: int = 0
    changed: int = 0
    retracted: int = 0
    groups: set[str] = field(default_factory=set)
    end: int = 0
    revision: int = 0
    """A view of `end` baskets and this revision shows them all."""

    def count(self, fate: int, line: int) -> None:
        if fate == Fate.KNOWN:
            self.duplicates += 1
        elif fate == Fate.RETRACTED:
            self.retracted += 1
        elif fate == Fate.UNCLEAR:
            self.rejected.append({"line": line, "reason": f"the file is unclear: {UNCLEAR}"})
        else:
            self.accepted += 1
            self.changed += fate == Fate.CHANGED

    @property
    def has_valid(self) -> bool:
        return bool(self.accepted + self.duplicates + self.filtered + self.late + self.retracted)

    def answer(self) -> dict[str, Any]:
        told = {"accepted": self.accepted, "duplicates": self.duplicates, "rejected": self.rejected}
        rare = {"filtered": self.filtered, "late": self.late}
        rare |= {"changed": self.changed, "retracted": self.retracted}
        return told | {name: count for name, count in rare.items() if count}


class _Waiting(NamedTuple):
    piece: Piece
    outcome: Outcome
    done: asyncio.Future[None]


class PostQueue:
    def __init__(self, options: MessageOptions, journal: Callable[[], Awaitable[Journal]]) -> None:
        self.decoder, self._journal = Decoder(options), journal
        self._waiting: deque[_Waiting] = deque()
        self._writer: asyncio.Task[None] | None = None

    async def append(self, piece: Piece, outcome: Outcome) -> None:
        """Return once the piece is durable, having added to `outcome`."""
        self._waiting.append(waiting := _Waiting(piece, outcome, asyncio.Future()))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write_all())
        await waiting.done

    async def _write_all(self) -> None:
        while self._waiting:
            taken, room = [], _MOST_AT_ONCE
            while self._waiting and room > 0:
                if not (waiting := self._waiting.popleft()).done.cancelled():
                    taken.append(waiting)
                    room -= len(waiting.piece.raws)
            error = None
            try:
                await self._write(taken)
            except Exception as failure:  # Each request gets it.
                error = failure
            for done in (each.done for each in taken if not each.done.cancelled()):
                if error:
                    done.set_exception(error)
                else:
                    done.set_result(None)

    async def _write(self, taken: list[_Waiting]) -> None:
        journal, now = await self._journal(), time.time()
        raws = [raw for each in taken for raw in each.piece.raws]
        numbers = [number for each in taken for number in each.piece.line_numbers]
        outcomes = [each.outcome for each in taken for _ in each.piece.raws]
        batch = self.decoder.decode(raws, stamp := int(now * 1000), journal.head.segments)
        rejected = [miss for miss in batch.misses if miss.is_rejected]
        letters = [
            DeadLetter(
                with_flags(it.reason), "http", now, DeadLetter.excerpt(it.raw), line=numbers[it.row]
            )
            for it in rejected
        ]
        receipt = await journal.append(Arrival(batch, [stamp] * len(batch.lines), letters))
        for each in taken:
            each.outcome.end = receipt.end
            each.outcome.revision = max(each.outcome.revision, receipt.revision)
        for row, fate in zip(batch.rows.tolist(), receipt.fates.tolist(), strict=True):
            outcomes[row].count(fate, numbers[row])
        _count_lines(batch, receipt.lines, outcomes)
        for miss in batch.misses:
            outcomes[miss.row].filtered += not miss.is_rejected
        for miss, letter in zip(rejected, letters, strict=True):
            outcomes[miss.row].rejected.append({"line": letter.line, "reason": letter.reason})


def _count_lines(batch: Batch, fates: LineFates, outcomes: list[Outcome]) -> None:
    late, orphans = set(fates.late), set(fates.orphans)
    for at, (row, line) in enumerate(zip(batch.line_rows.tolist(), batch.lines, strict=True)):
        if line.is_replaced:
            continue
        if at in late:
            outcomes[row].late += 1
        elif at in orphans:
            outcomes[row].filtered += 1
        else:
            outcomes[row].accepted += 1
            outcomes[row].groups.add(fates.keys.get(at, line.group))
