"""Takes baskets back for a request. The term then ends, and the next counts without them."""

import asyncio
import logging

from fim_core.errors import InputError
from fim_core.parsing.units import some
from fim_core.query.slicer import ScanStats
from fim_service.history.folder import Folder
from fim_service.history.retractions import Unwanted, as_file, find_unwanted
from fim_service.runtime.outages import UnavailableError
from fim_service.store.claim import Claim
from fim_service.worker.rotation import Rotation

log = logging.getLogger(__name__)

_UNCONFIRMED = "This worker's term ended before it could confirm. It is safe to ask again"


class Retracting:
    def __init__(self, claim: Claim, history: Folder, rotation: Rotation) -> None:
        self._claim = claim
        self._history = history
        self._rotation = rotation
        self._requests: asyncio.Queue[tuple[Unwanted, asyncio.Future[ScanStats]]] = asyncio.Queue()
        self._is_over = False

    async def retract(self, unwanted: Unwanted) -> ScanStats:
        """Return what was found, once it is taken back for good."""
        if self._is_over:
            raise UnavailableError("This worker is reloading the stream; nothing was taken back")
        self._requests.put_nowait((unwanted, done := asyncio.Future[ScanStats]()))
        return await asyncio.shield(done)

    async def run(self) -> None:
        """Return once baskets have been taken back."""
        waiting: list[asyncio.Future[ScanStats]] = []
        try:
            while True:
                unwanted, done = await self._requests.get()
                waiting = [done]
                try:
                    stats = await self._take_back(unwanted)
                except (InputError, UnavailableError) as error:
                    done.set_exception(error)
                else:
                    done.set_result(stats)
                    if stats.baskets:
                        return
        finally:
            self._is_over = True
            waiting += [self._requests.get_nowait()[1] for _ in range(self._requests.qsize())]
            for done in waiting:
                if not done.done():
                    done.set_exception(UnavailableError(_UNCONFIRMED))

    async def _take_back(self, unwanted: Unwanted) -> ScanStats:
        # Only in a file does a basket keep its number if the store is lost.
        await self._rotation.seal_journal()
        index = self._rotation.index
        table, stats = await asyncio.to_thread(find_unwanted, self._history, index, unwanted)
        if len(table):
            await self._rotation.write(*await asyncio.to_thread(as_file, table))
            await self._claim.verify()  # A later owner may have looked for lists already.
            log.info("Took back %s", some(len(table), "basket"))
        return stats
