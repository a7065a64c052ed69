"""Hosts the worker and the HTTP API in faust, which starts and stops them in order."""

import asyncio
import ctypes
import faulthandler
import gc
import logging
import signal
import sys
import traceback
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
    loop.add_signal_handler(signal.SIGUSR1, _print_stacks)
    loop.add_signal_handler(signal.SIGUSR2, lambda: None)
    stream = Stream(settings, catalog_file)
    worker = _WorkerService(stream)
    app = _App(f"fim-{settings.stream}", web_enabled=False, loop=loop)
    # Services stop in reverse, so requests under way are answered before the worker stops.
    for service in (worker, http_service(create_api(stream), settings)):
        app.service(cast(Any, service))
    app.timer(_TRIM_SECONDS)(_return_free_memory)
    _tune_interpreter()
    log.info("Serving on %s", settings.url)
    async with app:
        await first_of(asked_to_stop.wait(), app.wait_until_stopped())
    if failure := worker.failure or app.crash_reason:
        raise failure


async def _return_free_memory() -> None:
    """With glibc, each thread would keep the most memory that any one of its jobs has needed."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        await asyncio.to_thread(trim, 0)


def _tune_interpreter() -> None:
    # The counter's thread needs the GIL for moments between kernels, and should not wait 5 ms.
    sys.setswitchinterval(0.0005)
    # Records come and go by the thousand with no cycles, so frequent collections find nothing.
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)


def _print_stacks() -> None:
    """Show where each thread and task is, but no variables: secrets are among them."""
    faulthandler.dump_traceback()
    for task in asyncio.all_tasks():
        for frame in task.get_stack():
            traceback.print_stack(frame, limit=1)
