"""A sequence number that tasks can wait on."""

import asyncio


class Progress:
    def __init__(self, value: int = 0) -> None:
        self.value = value
        self.wanted = 0
        """The highest value that anyone has waited for."""
        self._advanced = asyncio.Event()

    def advance(self, value: int) -> None:
        self.value = value
        self._advanced.set()
        self._advanced = asyncio.Event()

    async def reach(self, value: int) -> None:
        self.wanted = max(self.wanted, value)
        while self.value < value:
            await self._advanced.wait()
