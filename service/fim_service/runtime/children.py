"""Running a command in a process of its own, within limits on its time and memory."""

import asyncio
import time
from asyncio.subprocess import PIPE
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import psutil

_CHECK_SECONDS = 0.05


class Ended(NamedTuple):
    status: int
    output: bytes
    errors: str
    passed: Literal["time", "memory"] | None
    """The limit for which it was killed, if any."""


async def run_child(
    command: list[str], seconds: float, memory: int, given: bytes = b"", nice: int = 0, **how: Any
) -> Ended:
    """Its standard input stays open, so that it can tell when this process has died.

    Cancelling the call kills it.
    """
    child = await asyncio.create_subprocess_exec(
        *command, stdin=PIPE, stdout=PIPE, stderr=PIPE, **how
    )
    assert child.stdin
    assert child.stdout
    assert child.stderr
    outputs = asyncio.gather(child.wait(), child.stdout.read(), child.stderr.read())
    deadline = time.monotonic() + seconds
    passed: Literal["time", "memory"] | None = None
    try:
        child.stdin.write(given)
        with suppress(psutil.Error):
            watched = psutil.Process(child.pid)
            watched.nice(max(nice, watched.nice()))
            while not (outputs.done() or passed):
                if time.monotonic() > deadline:
                    passed = "time"
                elif watched.memory_info().rss > memory:
                    passed = "memory"
                else:
                    await asyncio.wait([outputs], timeout=_CHECK_SECONDS)
        if not passed:
            await asyncio.shield(outputs)
    finally:
        with suppress(ProcessLookupError):
            child.kill()
        child.stdin.close()
        status, output, errors = await outputs
    return Ended(status, output, errors.decode(errors="replace").strip(), passed)
