"""Decodes and journals the messages of POSTs. Those that wait for a write share the next."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fim_core.io.messages.decoder import Decoder
from fim_core.io.options import MessageOptions
from fim_service.ingest.journal import Arrival, Journal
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
    groups: set[str] = field(default_factory=set)
    end: int = 0
    """A view of this many baskets shows them all."""

    def answer(self) -> dict[str, Any]:
        told = {"accepted": self.accepted, "duplicates": self.duplicates, "rejected": self.rejected}
        rare = {"filtered": self.filtered, "late": self.late}
        return told | {name: count for name, count in rare.items() if count}


class _Waiting(NamedTuple):
    piece: Piece
    outcome: Outcome
    done: asyncio.Future[None]


class PostQueue:
    def __init__(self, options: MessageOptions, journal: Callable[[], Journal]) -> None:
        self._decoder, self._journal = Decoder(options), journal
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
        journal, now = self._journal(), time.time()
        raws = [raw for each in taken for raw in each.piece.raws]
        numbers = [number for each in taken for number in each.piece.line_numbers]
        outcomes = [each.outcome for each in taken for _ in each.piece.raws]
        batch = self._decoder.decode(raws, stamp := int(now * 1000), journal.head.segments)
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
        for row, is_new in zip(batch.rows.tolist(), receipt.is_new.tolist(), strict=True):
            outcomes[row].accepted += is_new
            outcomes[row].duplicates += not is_new
        for row, line in zip(batch.line_rows.tolist(), batch.lines, strict=True):
            outcomes[row].accepted += 1
            outcomes[row].groups.add(line.group)
        for row in batch.line_rows[receipt.late].tolist():
            outcomes[row].accepted -= 1
            outcomes[row].late += 1
        for miss in batch.misses:
            outcomes[miss.row].filtered += not miss.is_rejected
        for miss, letter in zip(rejected, letters, strict=True):
            outcomes[miss.row].rejected.append({"line": letter.line, "reason": letter.reason})
