"""Decides what becomes of each basket and line that arrives, and puts that into a commit.

Memory runs ahead of the store here. That is safe: the write succeeds or the term ends.
"""

import time
from collections.abc import Sequence
from functools import partial

import numpy as np

from fim_core.baskets.provenance import Provenance, Rule
from fim_core.io.messages.batch import ORPHAN_CHANGES, Batch, Line
from fim_core.io.messages.groups import to_baskets
from fim_core.io.segments import SegmentNames
from fim_core.native.arrays import Bools, Int64s
from fim_core.parsing.units import some
from fim_service.config.settings import StreamSettings
from fim_service.ingest.arrivals import Arrival, Forecast, LineFates
from fim_service.ingest.commit import Commit
from fim_service.ingest.customers import CustomerHasher
from fim_service.ingest.deduplicator import Deduplicator
from fim_service.ingest.grouping import Grouping
from fim_service.ingest.late_lines import correct, keys_of_lines, with_source_lines
from fim_service.ingest.published_orders import UNCLEAR, Fate, Judgement, PublishedOrders, in_turns
from fim_service.ingest.stored_orders import StoredOrders
from fim_service.runtime.outages import Outages
from fim_service.store.chunk import NO_CHUNK, Chunk
from fim_service.store.groups import POSTS, TOPIC
from fim_service.store.records import DeadLetter, Head

_PART = "stored orders"


class Intake:
    def __init__(
        self,
        settings: StreamSettings,
        deduplicator: Deduplicator,
        grouping: Grouping,
        stored: StoredOrders,
        hasher: CustomerHasher,
        outages: Outages,
    ) -> None:
        self.deduplicator = deduplicator
        self.grouping = grouping
        self._settings = settings
        self._stored = stored
        self._hasher = hasher
        self._outages = outages
        self._published = PublishedOrders(stored, deduplicator, settings.zone)

    def turns(self, batch: Batch) -> list[Chunk]:
        """Cut the baskets into runs, each to be stored before the next is judged."""
        sent = Chunk.of(batch.baskets, batch.provenance)
        is_judged = sent.provenance.has(Rule.MATCHED)
        if not is_judged.any():
            return [sent]
        judged = sent.take(is_judged)
        *earlier, last = (judged.numbers[rows] for rows in in_turns(judged))
        is_last = ~is_judged
        is_last[last] = True
        return [*map(sent.take, earlier), sent.take(is_last)]

    async def forecast(self, batch: Batch, head: Head) -> Forecast:
        sent = Chunk.of(batch.baskets, batch.provenance)
        orders, is_judged = self._hasher.in_chunk(sent), sent.provenance.has(Rule.MATCHED)
        fates = np.full(len(sent), Fate.KNOWN)
        fates[~is_judged] = _fates(self.deduplicator.are_new(orders.take(~is_judged)))
        judgement = await self._judge(orders, sent, is_judged, head)
        fates[is_judged] = judgement.fates
        forgotten = self._published.may_be_forgotten(orders.take(fates == Fate.NEW))
        return Forecast(fates, int(forgotten.sum()), judgement.verdicts)

    async def take_baskets(self, sent: Chunk, origin: str, commit: Commit) -> Int64s:
        """Return the fate of each."""
        orders, is_judged = self._hasher.in_chunk(sent), sent.provenance.has(Rule.MATCHED)
        if is_judged.any():
            judge = partial(self._judge, orders, sent, is_judged, commit.head)
            judgement = await self._outages.wait_out(_PART, judge)
            self._follow(judgement, orders.take(is_judged), origin, commit)
            fates = np.full(len(sent), Fate.KNOWN)
            fates[is_judged] = judgement.fates
            fates[~is_judged] = _fates(self.deduplicator.admit(orders.take(~is_judged)))
        else:
            fates = _fates(self.deduplicator.admit(orders))
        commit.count(duplicates=int(np.count_nonzero(fates == Fate.KNOWN)))
        self._add(orders.take(fates == Fate.NEW), commit)
        return fates

    async def _judge(self, orders: Chunk, sent: Chunk, rows: Bools, head: Head) -> Judgement:
        if not rows.any():
            return Judgement(NO_CHUNK.numbers)
        orders = orders.take(rows)
        spelled = SegmentNames(head.segments).admit_all(orders.baskets.segments)
        sent_ids = sent.take(rows).baskets.ids
        return await self._published.judge(
            orders.with_columns(segments=spelled), sent_ids, head.end
        )

    def _follow(self, judgement: Judgement, orders: Chunk, origin: str, commit: Commit) -> None:
        self.deduplicator.remember(orders.take(judgement.fates == Fate.NEW))
        if len(judgement.versions):
            self.deduplicator.remember(judgement.versions)  # One may have gained its id.
            self._stored.amend(commit.correct(judgement.versions, judgement.moved))
            commit.count(corrected=len(judgement.versions))
        unclear = orders.provenance[judgement.fates == Fate.UNCLEAR]
        for file, count in unclear.baskets_by_file().items():
            reason = f"{some(count, 'order')} of a published file did not count: {UNCLEAR}"
            name = unclear.names.get(file, file)
            commit.dead_letters.append(DeadLetter(reason, origin, time.time(), name))

    def _add(self, new: Chunk, commit: Commit) -> None:
        if not len(new):
            return
        # A window that decays by time gives an older order its right weight wherever it comes.
        if self._settings.half_life is None and len(new.provenance.files.values):
            is_older = self._published.are_older(new, commit.head.clock)
            if is_older.any():
                self._stored.amend(commit.add_older(new.take(is_older)))
                new = new.take(~is_older)
        commit.append(new)
        if len(commit.appended):
            self.deduplicator.ids.date(int(commit.appended.times.max()))

    async def take_lines(self, arrival: Arrival, commit: Commit) -> LineFates:
        """Add the lines to their groups, and the groups that are due to the commit."""
        lines, source = arrival.batch.lines, TOPIC if arrival.position else POSTS
        self._hasher.in_lines(lines, self._settings.groups_by_customer)
        grouped = self.grouping.take(lines, arrival.stamps, source, self.deduplicator.has_ids)
        commit.dead_letters += grouped.dead_letters
        commit.tally.update(grouped.tally)
        if orders := grouped.baskets:
            baskets = with_source_lines(to_baskets(orders, commit.names), orders)
            closed = Chunk.of(baskets, Provenance.of_marks(np.array([it.time for it in orders])))
            new = closed.take(self.deduplicator.admit(closed))
            commit.count(duplicates=len(closed) - len(new))
            self._add(new, commit)

        unplaced = await self._correct(lines, grouped.late, commit)
        late = [at for at in unplaced if not lines[at].is_change]
        orphans = [at for at in unplaced if lines[at].is_change]
        commit.tally[ORPHAN_CHANGES] += sum(not lines[at].is_replaced for at in orphans)
        commit.count(late_lines=len(late), groups_closed_early=grouped.closed_early)
        self.grouping.warn_once(len(late), grouped.closed_early)
        return LineFates(late, orphans, grouped.keys)

    async def _correct(self, lines: Sequence[Line], late: list[int], commit: Commit) -> list[int]:
        """Apply the late lines to their stored orders, and return those that none takes."""
        places = [at for at in late if lines[at].can_correct]
        if not places:
            return late
        events, written_end = [lines[at] for at in places], commit.head.end - len(commit.appended)
        find = partial(self._stored.find, *keys_of_lines(events), written_end, commit.appended)
        found = await self._outages.wait_out(_PART, find)
        corrections = correct(events, found, self._settings.groups_are_visits, commit.names)
        if len(corrections.versions):
            self._stored.amend(commit.correct(corrections.versions))
            commit.count(corrected=corrections.changed)
        placed = set(places).difference(places[row] for row in corrections.unplaced)
        return [at for at in late if at not in placed]


def _fates(is_new: Bools) -> Int64s:
    return np.where(is_new, Fate.NEW.value, Fate.KNOWN.value)
