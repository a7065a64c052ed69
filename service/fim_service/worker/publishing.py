"""Stores the view for the processes that are not the owner, and the top sets for people."""

import asyncio
import time

import msgspec

from fim_core.query.dataset import WindowDataset
from fim_core.query.engine import QueryEngine
from fim_service.store.base import Write
from fim_service.store.claim import Claim
from fim_service.store.records import VIEW, VIEW_REQUESTS, ViewStamp
from fim_service.stream.live_view import LiveView
from fim_service.stream.recent import Recent

_ASKED_SECONDS, _CATCHING_UP_SECONDS, _UNASKED_SECONDS = 0.5, 5, 30
_TICK_SECONDS = 0.1
_TOP_SETS = 100
# The top sets may need a recount, which then gets at most a thirtieth of the time.
_TOP_COST_RATIO = 30


def _interval(stamp: ViewStamp) -> float:
    return _CATCHING_UP_SECONDS if stamp.catching_up else _ASKED_SECONDS


class ViewPublisher:
    """A view is megabytes, each synced to disk, so it is stored often only if someone asks."""

    def __init__(self, live: LiveView, claim: Claim) -> None:
        self._live = live
        self._claim = claim
        self._published: ViewStamp | None = None
        self._published_at = float("-inf")

    async def run(self) -> None:
        requests_served = None
        while True:
            stamp, waited = self._live.stamp, time.monotonic() - self._published_at
            if stamp != self._published and waited >= _interval(stamp):
                requests = await self._claim.read(lambda store: store.get(VIEW_REQUESTS))
                if requests != requests_served or waited >= _UNASKED_SECONDS:
                    requests_served = requests
                    await self.publish()
            await asyncio.sleep(_TICK_SECONDS)

    async def publish(self) -> None:
        view, stamp = self._live.view, self._live.stamp
        if stamp != self._published:
            self._published_at = time.monotonic()
            data = await asyncio.to_thread(view.to_bytes)
            await self._claim.write(Write(put={VIEW: data, **stamp.keyed()}))
            self._published = stamp


class TopPublisher:
    def __init__(self, live: LiveView, recent: Recent, claim: Claim) -> None:
        self._live = live
        self._recent = recent
        self._claim = claim
        self._published = 0

    async def run(self) -> None:
        while True:
            published = await self._live.published_after(self._published)
            seconds = await self.publish()
            await asyncio.sleep(max(_interval(published.stamp), _TOP_COST_RATIO * seconds))

    async def publish(self) -> float:
        """Return the seconds that finding the sets took."""
        published = await self._recent.backed_view()
        top, seconds = await asyncio.to_thread(_top, published.dataset)
        await self._claim.write(Write(top=top))
        self._published = published.number
        return seconds


def _top(dataset: WindowDataset) -> tuple[dict[str, float], float]:
    started = time.thread_time()
    rows = QueryEngine(dataset).itemsets(limit=_TOP_SETS).to_rows()
    top = {msgspec.json.encode(row["items"]).decode(): row["count"] for row in rows}
    return top, time.thread_time() - started
