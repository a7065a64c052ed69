"""Hosts the worker and the HTTP API in faust, which starts and stops them in order."""

import asyncio
import logging
import signal
from typing import Any, cast

import faust
import mode
import uvloop
from faust.app.base import BootStrategy

from fim_core.errors import InputError
from fim_core.window.counter import DecayingCounter
from fim_service.api.app import create_api
from fim_service.config.settings import Settings
from fim_service.history.place import reserve_history
from fim_service.patches.uvicorn_limits import allow_enough_files
from fim_service.process.http import check_port, http_service
from fim_service.process.interpreter import print_stacks, return_free_memory, tune_interpreter
from fim_service.process.warm_up import warmed_up
from fim_service.runtime.logs import set_up_logs
from fim_service.runtime.outages import first_leaf
from fim_service.runtime.tasks import first_of
from fim_service.stream.catalog_file import CatalogFile
from fim_service.stream.parts import Stream
from fim_service.worker.lifecycle import Worker

log = logging.getLogger(__name__)
# By default, our subclasses would tell of each step of their start under this module's name.
_QUIET = logging.getLogger("mode")
_TRIM_SECONDS = 10


class _WithoutKafka(BootStrategy):
    enable_kafka = False


class _App(faust.App):
    """An app with no agents: they decode too slowly, and cannot keep offsets in our store."""

    logger = _QUIET
    producer_only = True
    BootStrategy = _WithoutKafka

    async def on_first_start(self) -> None:
        """Faust would create folders for tables here."""


class _WorkerService(mode.Service):
    logger = _QUIET

    def __init__(self, stream: Stream) -> None:
        super().__init__()
        self.failure: BaseException | None = None
        self._stream = stream
        self._stopping = asyncio.Event()

    async def on_start(self) -> None:
        self._running = asyncio.create_task(self._run())

    async def _run(self) -> None:
        try:
            await Worker(self._stream, self._stopping).run()
        except* InputError as refusals:
            self.failure = first_leaf(refusals)
        except* Exception as faults:
            self.failure = faults
        if self.failure:
            signal.raise_signal(signal.SIGTERM)

    async def on_stop(self) -> None:
        self._stopping.set()
        await self._running


def run_service(settings: Settings) -> None:
    """Serve until SIGTERM or Ctrl-C."""
    DecayingCounter(**settings.counter_options)  # Refuses a bad setting before long steps.
    catalog_file = CatalogFile(settings)
    check_port(settings)
    allow_enough_files()
    set_up_logs(settings.log_format)
    with warmed_up():
        reserve_history(settings)
        uvloop.run(_host(settings, catalog_file))


async def _host(settings: Settings, catalog_file: CatalogFile) -> None:
    loop, asked_to_stop = asyncio.get_running_loop(), asyncio.Event()
    for ending in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(ending, asked_to_stop.set)
    loop.add_signal_handler(signal.SIGUSR1, print_stacks)
    loop.add_signal_handler(signal.SIGUSR2, lambda: None)
    stream = Stream(settings, catalog_file)
    worker = _WorkerService(stream)
    app = _App(f"fim-{settings.stream}", web_enabled=False, loop=loop)
    # Services stop in reverse, so requests under way are answered before the worker stops.
    for service in (worker, http_service(create_api(stream), settings)):
        app.service(cast(Any, service))
    app.timer(_TRIM_SECONDS)(return_free_memory)
    tune_interpreter()
    log.info("Serving on %s", settings.url)
    async with app:
        await first_of(asked_to_stop.wait(), app.wait_until_stopped())
    if failure := worker.failure or app.crash_reason:
        raise failure
