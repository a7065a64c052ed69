"""Picks the one worker that owns a stream. It only avoids contention: fencing keeps data safe."""

import asyncio
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition
from aiokafka.coordinator.protocol import (
    ConsumerProtocolMemberAssignment,
    ConsumerProtocolMemberMetadata,
)
from aiokafka.errors import KafkaError

from fim_service.config.settings import Settings
from fim_service.kafka.connecting import consumer_for
from fim_service.runtime.outages import Outages, UnavailableError
from fim_service.store.base import Store
from fim_service.store.records import Offset

# How long a killed owner keeps the stream. By default, brokers allow no shorter session.
_SESSION_SECONDS = 6
# Longer than several rebalances.
PATIENCE_SECONDS = 30
_LEASE_SECONDS = 3
_TICK_SECONDS = 0.5


class Election(ABC):
    """One candidacy. It is won at most once; a worker that then loses starts a new one."""

    def __init__(self, outages: Outages) -> None:
        self.won = asyncio.Event()
        self.lost = asyncio.Event()
        self.has_living_rival = False
        self.offsets: Mapping[int, Offset] = {}
        """The owner's offsets, to show to Kafka's lag tools."""
        self._outages = outages

    @abstractmethod
    async def run(self) -> None:
        """Take part in the election until cancelled, and then resign."""

    def _decide(self, is_owner: bool) -> None:
        if is_owner:
            self.won.set()
        elif self.won.is_set():
            self.lost.set()


class LeaseElection(Election):
    def __init__(self, outages: Outages, store: Store) -> None:
        super().__init__(outages)
        self._store = store

    async def run(self) -> None:
        holder = secrets.token_hex(16)
        last_mark = None
        try:
            while True:
                mark = await self._outages.wait_out(
                    "lease", lambda: self._store.lease(holder, _LEASE_SECONDS)
                )
                self._decide(mark is None)
                if None not in (mark, last_mark) and mark != last_mark:
                    self.has_living_rival = True
                last_mark = mark
                await asyncio.sleep(_TICK_SECONDS)
        finally:
            with suppress(UnavailableError, TimeoutError):
                await asyncio.wait_for(self._store.release(holder), 1)


class SoleOwnerAssignor:
    """Gives every partition to one member, and keeps them there while it lives.

    A counter for each share of the partitions would lose the sets that are rare in each share.
    """

    name = "fim-sole-owner"

    def __init__(self) -> None:
        self._owned_at = 0

    def metadata(self, topics: Iterable[str]) -> ConsumerProtocolMemberMetadata:
        return ConsumerProtocolMemberMetadata(0, list(topics), self._owned_at.to_bytes(8))

    def assign(self, cluster: Any, members: Mapping[str, Any]) -> dict[str, Any]:
        # An owner that stalled and was replaced still claims the stream, with an older number.
        owner = max(members, key=lambda member: (members[member].user_data, member))
        number = max(int.from_bytes(members[owner].user_data) + 1, time.time_ns())
        partitions = [
            (topic, sorted(cluster.partitions_for_topic(topic) or ()))
            for topic in members[owner].subscription
        ]
        assignments = dict.fromkeys(members, ConsumerProtocolMemberAssignment(0, [], bytes(8)))
        assignments[owner] = ConsumerProtocolMemberAssignment(0, partitions, number.to_bytes(8))
        return assignments

    def on_assignment(self, assignment: ConsumerProtocolMemberAssignment) -> None:
        self._owned_at = int.from_bytes(assignment.user_data)

    @property
    def is_owner(self) -> bool:
        return self._owned_at > 0


class GroupElection(Election, ConsumerRebalanceListener):  # type: ignore[misc]
    """A member of the consumer group that never fetches, so a rebalance cannot disturb reading."""

    def __init__(self, outages: Outages, settings: Settings) -> None:
        super().__init__(outages)
        self._settings = settings
        self._assignor = SoleOwnerAssignor()
        self._member: AIOKafkaConsumer = None
        self._is_rebalancing = False

    async def run(self) -> None:
        await self._outages.wait_out("consumer group", self._stand)

    async def _stand(self) -> None:
        async with consumer_for(
            self._settings,
            group_id=f"fim-{self._settings.stream}",
            partition_assignment_strategy=[self._assignor],
            session_timeout_ms=_SESSION_SECONDS * 1000,
            heartbeat_interval_ms=int(_TICK_SECONDS * 1000),
            request_timeout_ms=PATIENCE_SECONDS * 1000 // 2,
            max_poll_interval_ms=2**31 - 1,
        ) as self._member:
            self._member.subscribe([self._settings.topic], listener=self)
            committed: Mapping[int, Offset] = {}
            while True:
                # A member that has lost the brokers says nothing, and never bootstraps again.
                async with asyncio.timeout(PATIENCE_SECONDS):
                    # Nothing is fetched, but this is where the group's errors are raised.
                    await self._member.getmany(timeout_ms=1000)
                    # A commit that crosses a rebalance is refused, and sets off another.
                    if self.offsets != committed and not self._is_rebalancing:
                        committed = await self._commit()
                    with suppress(KafkaError):  # Any answer shows that the coordinator is there.
                        await self._member.committed(TopicPartition(self._settings.topic, 0))

    async def _commit(self) -> Mapping[int, Offset]:
        offsets = self.offsets
        positions = {TopicPartition(self._settings.topic, p): at.next for p, at in offsets.items()}
        with suppress(KafkaError):
            await self._member.commit(positions)
            return offsets
        return {}

    def on_partitions_revoked(self, revoked: object) -> None:
        """The owner goes on through a rebalance, which normally changes nothing."""
        self._is_rebalancing = True

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        for partition in assigned:
            self._member.pause(partition)
            self._member.seek(partition, 0)
        self._is_rebalancing = False
        self._outages.end("consumer group")
        self.has_living_rival = not self._assignor.is_owner
        self._decide(self._assignor.is_owner)
