"""What the service is waiting for, and why."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

from fim_service.runtime.wording import with_flags

log = logging.getLogger(__name__)
T = TypeVar("T")

_FIRST_RETRY_SECONDS = 0.05
_LONGEST_RETRY_SECONDS = 1.0


class UnavailableError(Exception):
    """Something that the service depends on is away or full. It may come back."""


def first_leaf(error: BaseException) -> BaseException:
    """Return the first error inside any nested exception groups."""
    return first_leaf(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


class Outages:
    """The parts that do not work now, each with its reason. The service is ready when none is."""

    def __init__(self) -> None:
        self.reasons: dict[str, str] = {}

    def begin(self, part: str, reason: str) -> None:
        if part not in self.reasons:
            log.warning("Waiting: %s", reason, extra={"part": part})
        self.reasons[part] = with_flags(reason)

    def end(self, part: str) -> None:
        if self.reasons.pop(part, None):
            log.info("No longer waiting for %s", part, extra={"part": part})

    async def wait_out(self, part: str, attempt: Callable[[], Awaitable[T]]) -> T:
        """Repeat `attempt` until it no longer raises UnavailableError."""
        delay = _FIRST_RETRY_SECONDS
        try:
            while True:
                try:
                    return await attempt()
                except UnavailableError as error:
                    self.begin(part, str(error))
                await asyncio.sleep(delay)
                delay = min(2 * delay, _LONGEST_RETRY_SECONDS)
        finally:
            self.end(part)
