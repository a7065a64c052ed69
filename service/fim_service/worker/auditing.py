"""Audits the live counter after each rotation."""

import asyncio
import logging

from fim_service.history.audit import audit_of
from fim_service.ingest.journal import Journal
from fim_service.store.base import Write
from fim_service.store.claim import Claim
from fim_service.stream.live_view import LiveView
from fim_service.stream.recent import Recent

log = logging.getLogger(__name__)


async def audit_rotations(
    claim: Claim, journal: Journal, live: LiveView, recent: Recent, has_rotated: asyncio.Event
) -> None:
    while True:
        await has_rotated.wait()
        has_rotated.clear()
        await live.show_up_to(journal.head.end)
        result = await asyncio.to_thread(audit_of, (await recent.backed_view()).dataset)
        await claim.write(Write(put=result.keyed()))
        if result.broken_bounds:
            log.error("The audit found %d broken bounds", result.broken_bounds)
        elif not result.sizes:
            log.warning("No audit: %s", result.reason)
