"""The service inside the test's own event loop, where a test can stop it at a marked point."""

import asyncio
import json
from contextlib import asynccontextmanager

import httpx

from fim_service.api.app import create_api
from fim_service.config.settings import Settings
from fim_service.stream.parts import Stream
from fim_service.worker.lifecycle import Worker
from tests.service.talk import NDJSON


class Inside:
    def __init__(self, settings):
        self.stream = Stream(settings)
        self.stopping = asyncio.Event()
        transport = httpx.ASGITransport(create_api(self.stream))
        self.http = httpx.AsyncClient(transport=transport, base_url="http://localhost")
        self.worker = asyncio.create_task(Worker(self.stream, self.stopping).run())

    async def until(self, predicate):
        async with asyncio.timeout(20):
            while not (value := predicate(await self.get("/v1/status"))):
                assert not self.worker.done(), self.worker.result()
                await asyncio.sleep(0.01)
        return value

    async def get(self, path, **parameters):
        response = await self.http.get(path, params=parameters)
        assert response.status_code == 200, response.text
        return response.json()

    async def rows(self, path="/v1/itemsets", **parameters):
        answer = await self.get(path, limit=100_000, **parameters)
        return {tuple(row["items"]): row for row in answer["itemsets"]}

    async def counted(self):
        """The counter's own counts."""
        return await self.counts(exact=False)

    async def counts(self, path="/v1/itemsets", **parameters):
        return {items: row["count"] for items, row in (await self.rows(path, **parameters)).items()}

    async def post(self, messages, wait=True):
        body = "\n".join(map(json.dumps, messages))
        response = await self.http.post(f"/v1/baskets?wait={wait}", content=body, headers=NDJSON)
        assert response.status_code == 200, response.text
        return response.json()

    async def rotated(self):
        """Waits until the journal is all in files, and trimmed."""
        await self.until(lambda status: not status["history"]["journal_bytes"])


@asynccontextmanager
async def running(folder, wait=True, **settings):
    service = Inside(Settings(data_dir=folder, **settings))
    try:
        if wait:
            await service.until(lambda status: status["ready"])
        yield service
    finally:
        service.stopping.set()
        if not service.worker.done():
            await service.worker
