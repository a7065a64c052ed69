"""Tells `trend_topic` of each set that starts or stops trending."""

import asyncio
from collections.abc import Iterator
from typing import Any

from msgspec import json

from fim_core.change.trends import Trends
from fim_core.parsing.times import format_time
from fim_core.window.view import View
from fim_service.config.settings import Settings
from fim_service.kafka.producer import KafkaRecord, OutputTopic
from fim_service.store.base import Write
from fim_service.store.claim import Claim
from fim_service.store.records import Record
from fim_service.stream.live_view import LiveView

_TICK_SECONDS = 0.1
_KEPT_WHEN_STOPPED = ("items", "labels", "since", "since_basket")


class Announced(Record, frozen=True):
    """The trends as the topic's readers know them."""

    key = "announced-trends"

    topic: str
    trends: Trends


async def announce_trends(settings: Settings, live: LiveView, claim: Claim, topic: str) -> None:
    """Keep sending the difference between what was announced and the view.

    So an outage or a crash leaves no backlog, and the topic still ends up true.
    """
    stored = await claim.read(Announced.load)
    announced = stored.trends if stored and stored.topic == topic else Trends()
    async with OutputTopic(settings, topic) as output:
        while True:
            view = live.view
            if records := list(_events(settings.stream, announced, view)):
                await output.deliver(records)
                announced = view.trends
                await claim.write(Write(put=Announced(topic, announced).keyed()))
            await asyncio.sleep(_TICK_SECONDS)


def _events(stream: str, announced: Trends, view: View) -> Iterator[KafkaRecord]:
    clock = view.window.clock_ms
    about = {
        "version": 1,
        "stream": stream,
        "at": None if clock is None else format_time(clock),
        "baskets": view.window.baskets,
    }

    def record(event: str, direction: str, row: dict[str, Any]) -> KafkaRecord:
        value = {"event": event, "direction": direction} | row | about
        return KafkaRecord(json.encode(row["items"]), json.encode(value))

    for direction, trend in announced.missing_from(view.trends):
        row = announced.row(trend)
        yield record("stopped", direction, {k: row[k] for k in _KEPT_WHEN_STOPPED if k in row})
    for direction, trend in view.trends.missing_from(announced):
        yield record("started", direction, view.trends.row(trend))
