"""Audits the live counter after each rotation."""

import asyncio
import logging

from fim_core.errors import InputError
from fim_service.history.audit import audit
from fim_service.ingest.journal import Journal
from fim_service.runtime.outages import UnavailableError
from fim_service.store.base import Write
from fim_service.store.claim import Claim
from fim_service.stream.exact import ExactQueries
from fim_service.stream.live_view import LiveView

log = logging.getLogger(__name__)


async def audit_rotations(
    claim: Claim, journal: Journal, live: LiveView, exact: ExactQueries, has_rotated: asyncio.Event
) -> None:
    while True:
        await has_rotated.wait()
        has_rotated.clear()
        await live.show_up_to(journal.head.end)
        try:
            async with exact.turn():
                view = live.view
                result = await asyncio.to_thread(audit, view, await exact.weighted_window())
        except (InputError, UnavailableError) as error:
            log.warning("The audit could not run: %s", error)
            continue
        await claim.write(Write(put=result.keyed()))
        if result.broken_bounds:
            log.error("The audit found %d broken bounds", result.broken_bounds)
