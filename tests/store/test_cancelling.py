"""A term ends by cancelling its tasks, so one that lives on would hold the stream for ever."""

import asyncio
from contextlib import suppress

from fim_service.runtime import tasks


async def test_a_read_can_be_cancelled_at_any_step(store):
    for steps in range(20):
        await store.get("key")
        reading = asyncio.create_task(store.get("key"))
        for _ in range(steps):
            await asyncio.sleep(0)
        was_running = reading.cancel()
        await asyncio.wait([reading])
        assert reading.cancelled() == was_running


async def test_a_step_that_swallows_its_cancellation_is_cancelled_again(monkeypatch):
    async def stubborn():
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.sleep(5)
        raise AssertionError("it lived on")

    monkeypatch.setattr(tasks, "_GRACE_SECONDS", 0.01)
    await tasks.first_of(stubborn(), asyncio.sleep(0))
