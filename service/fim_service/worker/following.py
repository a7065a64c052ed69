"""Follows the view that the owner stores, in every process that is not the owner."""

import asyncio
from contextlib import suppress

from fim_core.errors import InputError
from fim_core.window.view import View
from fim_service.runtime.outages import Outages, UnavailableError
from fim_service.store.base import Store
from fim_service.store.records import NO_OWNER, VIEW, VIEW_REQUESTS, Head, Report, ViewStamp
from fim_service.stream.live_view import LiveView
from fim_service.stream.ownership import Ownership

_TICK_SECONDS = 0.1


class Following:
    def __init__(
        self, store: Store, live: LiveView, ownership: Ownership, outages: Outages
    ) -> None:
        self._store = store
        self._live = live
        self._ownership = ownership
        self._outages = outages

    async def run(self) -> None:
        while True:
            if self._ownership.owner is None:
                await self._outages.wait_out("stored view", self._refresh_if_whole)
                if self._needs_newer_view():
                    with suppress(UnavailableError):
                        await self._store.increment(VIEW_REQUESTS)
            await asyncio.sleep(_TICK_SECONDS)

    def _needs_newer_view(self) -> bool:
        head, report, shown = self._ownership.head, self._ownership.report, self._live.published
        if head is None or (report and NO_OWNER in report.waiting_for):
            return False
        return (head.end, head.revision) != (shown.end, shown.stamp.revision)

    async def load_last(self) -> None:
        """Show the view that the last owner stored, waiting for the store if need be."""
        with suppress(InputError):  # The new owner replaces a damaged one.
            await self._outages.wait_out("last view", self._refresh)

    async def _refresh_if_whole(self) -> None:
        try:
            await self._refresh()
        except InputError as error:
            raise UnavailableError(str(error)) from error

    async def _refresh(self) -> None:
        store = self._store
        self._ownership.note_head(await Head.load(store))
        report = await Report.load(store)
        if (report or self._live.has_view) and not await store.has_pulse():
            report = Report(report.owner if report else "", waiting_for=[NO_OWNER])
        self._ownership.stored_report = report
        stamp = await ViewStamp.load(store)
        if stamp and self._is_newer(stamp) and (data := await store.get(VIEW)):
            view = await asyncio.to_thread(View.from_bytes, data)
            if self._is_newer(stamp):
                self._live.show(view, stamp)

    def _is_newer(self, stamp: ViewStamp) -> bool:
        return self._ownership.owner is None and stamp != self._live.stamp
