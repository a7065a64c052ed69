"""Audits the live counter after each rotation."""

import asyncio
import logging

from fim_core.errors import InputError
from fim_service.history.audit import audit
from fim_service.runtime.outages import UnavailableError
from fim_service.store.base import Write
from fim_service.store.claim import Claim
from fim_service.stream.state import State

log = logging.getLogger(__name__)


async def audit_rotations(state: State, claim: Claim, has_rotated: asyncio.Event) -> None:
    while True:
        await has_rotated.wait()
        has_rotated.clear()
        await state.shown.reach(state.head.end if state.head else 0)
        try:
            async with state.exact.turn():
                view = state.view
                result = await asyncio.to_thread(audit, view, await state.weighted_window())
        except (InputError, UnavailableError) as error:
            log.warning("The audit could not run: %s", error)
            continue
        await claim.write(Write(put=result.keyed()))
        if result.broken_bounds:
            log.error("The audit found %d broken bounds", result.broken_bounds)
