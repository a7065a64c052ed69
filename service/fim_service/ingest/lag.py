"""Measures the lag while the feed stands still, which is when it grows."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from aiokafka import AIOKafkaConsumer

from fim_service.config.settings import Settings
from fim_service.ingest.journal import Journal
from fim_service.ingest.partitions import GapError, find_offsets
from fim_service.ingest.topic import TopicFeed
from fim_service.kafka.consumer import consumer_for
from fim_service.runtime.outages import UnavailableError

_TICK_SECONDS = 1


async def watch_lag(
    settings: Settings, feed: TopicFeed, journal: Journal, is_held_up: Callable[[], bool]
) -> None:
    """The feed learns its lag from what it fetches, so ask the broker while it fetches nothing."""
    while True:
        await asyncio.sleep(_TICK_SECONDS)
        if is_held_up():
            with suppress(UnavailableError):
                async with consumer_for(settings, request_timeout_ms=10_000) as consumer:
                    while is_held_up():
                        feed.lag = await _measure(consumer, settings.topic, feed, journal)
                        await asyncio.sleep(_TICK_SECONDS)


async def _measure(
    consumer: AIOKafkaConsumer, topic: str, feed: TopicFeed, journal: Journal
) -> int:
    firsts = await find_offsets(consumer, topic, "earliest")
    ends = await find_offsets(consumer, topic, "latest")
    head = journal.head
    if head.topic is None:
        taken = head.start.offsets if head.start else {}
    else:  # After any other halt, the stored offsets are those of another topic.
        taken = head.offsets if isinstance(feed.halt, GapError | None) else {}
    return sum(
        max(0, ends[number].next - max(first.next, taken.get(number, first).next))
        for number, first in firsts.items()
    )
