"""Stores the view, for the processes that are not the owner."""

import asyncio
import time

import msgspec

from fim_core.window.view import View
from fim_service.store.base import Write
from fim_service.store.claim import Claim
from fim_service.store.records import VIEW, VIEW_REQUESTS, ViewStamp
from fim_service.stream.live_view import LiveView

_TOP_SETS = 100
_ASKED_SECONDS, _CATCHING_UP_SECONDS, _UNASKED_SECONDS = 0.5, 5, 30
_TICK_SECONDS = 0.1


class ViewPublisher:
    """A view is megabytes, each synced to disk, so it is stored often only if someone asks."""

    def __init__(self, live: LiveView, claim: Claim) -> None:
        self._live = live
        self._claim = claim
        self._published: ViewStamp | None = None
        self._published_at = float("-inf")

    async def run(self) -> None:
        requests_served, top_stamp = None, None
        while True:
            live, waited = self._live, time.monotonic() - self._published_at
            interval = _CATCHING_UP_SECONDS if live.stamp.catching_up else _ASKED_SECONDS
            if live.stamp != self._published and waited >= interval:
                requests = await self._claim.read(lambda store: store.get(VIEW_REQUESTS))
                if requests != requests_served or waited >= _UNASKED_SECONDS:
                    requests_served = requests
                    await self.publish()
                elif live.stamp != top_stamp:
                    top_stamp = live.stamp
                    await self._claim.write(Write(top=await asyncio.to_thread(_top, live.view)))
            await asyncio.sleep(_TICK_SECONDS)

    async def publish(self) -> None:
        view, stamp = self._live.view, self._live.stamp
        if stamp != self._published:
            self._published_at = time.monotonic()
            await self._claim.write(await asyncio.to_thread(_view_write, view, stamp))
            self._published = stamp


def _top(view: View) -> dict[str, float]:
    counts = view.itemsets.top(_TOP_SETS).to_dict()
    return {msgspec.json.encode(items).decode(): count for items, count in counts.items()}


def _view_write(view: View, stamp: ViewStamp) -> Write:
    return Write(put={VIEW: view.to_bytes(), **stamp.keyed()}, top=_top(view))
