"""The view in the store: the owner publishes it, and every other process follows it."""

import asyncio
import time
from contextlib import suppress

import msgspec

from fim_core.errors import InputError
from fim_core.window.view import View
from fim_service.runtime.outages import UnavailableError
from fim_service.store.base import Write
from fim_service.store.claim import Claim
from fim_service.store.records import NO_OWNER, VIEW, Head, Report, ViewStamp
from fim_service.stream.state import State

_TOP_SETS = 100
_REQUESTS = "view-requests"
_ASKED_SECONDS, _CATCHING_UP_SECONDS, _UNASKED_SECONDS = 0.5, 5, 30
_TICK_SECONDS = 0.1


class ViewPublisher:
    """A view is megabytes, each synced to disk, so it is stored often only if someone asks."""

    def __init__(self, state: State, claim: Claim) -> None:
        self._state = state
        self._claim = claim
        self._published: ViewStamp | None = None
        self._published_at = float("-inf")

    async def run(self) -> None:
        requests_served, top_stamp = None, None
        while True:
            state, waited = self._state, time.monotonic() - self._published_at
            interval = _CATCHING_UP_SECONDS if state.stamp.catching_up else _ASKED_SECONDS
            if state.stamp != self._published and waited >= interval:
                requests = await self._claim.read(lambda store: store.get(_REQUESTS))
                if requests != requests_served or waited >= _UNASKED_SECONDS:
                    requests_served = requests
                    await self.publish()
                elif state.stamp != top_stamp:
                    top_stamp = state.stamp
                    await self._claim.write(Write(top=await asyncio.to_thread(_top, state.view)))
            await asyncio.sleep(_TICK_SECONDS)

    async def publish(self) -> None:
        view, stamp = self._state.view, self._state.stamp
        if stamp != self._published:
            self._published_at = time.monotonic()
            await self._claim.write(await asyncio.to_thread(_view_write, view, stamp))
            self._published = stamp


def _top(view: View) -> dict[str, float]:
    counts = view.itemsets.top(_TOP_SETS).to_dict()
    return {msgspec.json.encode(items).decode(): count for items, count in counts.items()}


def _view_write(view: View, stamp: ViewStamp) -> Write:
    return Write(put={VIEW: view.to_bytes(), **stamp.keyed()}, top=_top(view))


async def follow_store(state: State) -> None:
    """Keep `state` as the owner last stored it, whenever this process is not the owner."""
    while True:
        if state.owner is None:
            await state.outages.wait_out("stored view", lambda: _refresh_if_whole(state))
            is_behind = state.head and state.head.end != state.view.window.baskets
            if is_behind and not (state.report and NO_OWNER in state.report.waiting_for):
                with suppress(UnavailableError):
                    await state.store.increment(_REQUESTS)
        await asyncio.sleep(_TICK_SECONDS)


async def load_stored(state: State) -> None:
    """Show the view that the last owner stored, waiting for the store if need be."""
    with suppress(InputError):  # The new owner replaces a damaged one.
        await state.outages.wait_out("last view", lambda: _refresh(state))


async def _refresh_if_whole(state: State) -> None:
    try:
        await _refresh(state)
    except InputError as error:
        raise UnavailableError(str(error)) from error


async def _refresh(state: State) -> None:
    state.note_head(await Head.load(state.store))
    report = await Report.load(state.store)
    if (report or state.has_view) and not await state.store.has_pulse():
        report = Report(report.owner if report else "", waiting_for=[NO_OWNER])
    state.stored_report = report
    stamp = await ViewStamp.load(state.store)
    if _is_newer(stamp, state) and (data := await state.store.get(VIEW)):
        view = await asyncio.to_thread(View.from_bytes, data)
        if stamp and _is_newer(stamp, state):
            state.show(view, stamp)


def _is_newer(stamp: ViewStamp | None, state: State) -> bool:
    if stamp is None or state.owner is not None:
        return False
    return not state.has_view or stamp != state.stamp
