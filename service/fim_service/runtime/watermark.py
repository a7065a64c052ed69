"""A sequence number that tasks can wait on."""

import asyncio


class Watermark:
    def __init__(self, value: int = 0) -> None:
        self.value = value
        self._advanced = asyncio.Event()

    def advance(self, value: int) -> None:
        self.value = value
        self._advanced.set()
        self._advanced = asyncio.Event()

    async def reach(self, value: int) -> None:
        while self.value < value:
            await self._advanced.wait()
