"""Hosts the worker and the HTTP API in faust, which owns their order and the signals."""

import asyncio
import ctypes
import faulthandler
import gc
import logging
import signal
import socket
import sys
import traceback
from contextlib import ExitStack
from typing import Any, cast

import faust
import mode
import uvloop
from faust.app.base import BootStrategy
from faust.contrib.asgi import AsgiService
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fim_core.errors import InputError
from fim_core.window.counter import DecayingCounter
from fim_service.api.app import create_api
from fim_service.api.connections import Connection, allow_enough_files
from fim_service.api.problems import RETRY_SOON, ProblemError
from fim_service.config.settings import Settings
from fim_service.process.warm_up import warmed_up
from fim_service.runtime.logs import set_up_logs
from fim_service.runtime.outages import first_leaf
from fim_service.runtime.startup import quick_start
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


class _Process(mode.Worker):
    logger = _QUIET

    def _on_sigint(self) -> None:
        self._schedule_shutdown(signal.SIGINT)

    def _on_sigusr1(self) -> None:
        """Mode would print each frame's variables too, and secrets are among them."""
        faulthandler.dump_traceback()
        for task in asyncio.all_tasks():
            for frame in task.get_stack():
                traceback.print_stack(frame, limit=1)

    def _on_sigusr2(self) -> None:
        """Mode would stop the event loop in a debugger."""

    async def _sentinel_task(self) -> None:
        """Mode would sleep for a second here."""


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


def _check_port(settings: Settings) -> None:
    """Say in one line what uvicorn would say with a traceback."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        socket.create_server((settings.host, settings.port), family=family).close()
    except OSError as error:
        raise InputError(
            f"cannot listen on {settings.url} ({error.strerror}): choose another --host or --port"
        ) from None


def run_service(settings: Settings) -> None:
    """Serve until SIGTERM or Ctrl-C."""
    with ExitStack() as until_stopped:
        with quick_start():
            DecayingCounter(**settings.counter_options)  # Refuses a bad setting before long steps.
            _check_port(settings)
            allow_enough_files()
            set_up_logs(settings.log_format)
            until_stopped.enter_context(warmed_up())
        _host(settings)


def _answering_to_the_end(api: ASGIApp) -> ASGIApp:
    """Uvicorn cancels the requests that outlast a stop, and would answer 500 with a traceback."""

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        has_answered = False

        async def send_noting(message: Message) -> None:
            nonlocal has_answered
            has_answered = True
            await send(message)

        try:
            await api(scope, receive, send_noting)
        except asyncio.CancelledError:
            if not has_answered:
                detail = "This process is stopping. With ids, it is safe to send baskets again"
                await ProblemError(503, detail, RETRY_SOON).response(scope, receive, send)

    return app


def _host(settings: Settings) -> None:
    asyncio.set_event_loop(loop := uvloop.new_event_loop())
    stream = Stream(settings)
    worker = _WorkerService(stream)
    http = AsgiService(
        _answering_to_the_end(create_api(stream)),
        host=settings.host,
        port=settings.port,
        uvicorn_options={
            "http": Connection,
            "ws": "none",
            "proxy_headers": False,
            "server_header": False,
            "access_log": False,
            "lifespan": "off",
            "timeout_graceful_shutdown": 2,
        },
    )
    app = _App(f"fim-{settings.stream}", web_enabled=False, loop=loop)
    # Services stop in reverse, so requests under way are answered before the worker stops.
    for service in (worker, http):
        app.service(cast(Any, service))
    app.timer(_TRIM_SECONDS)(_return_free_memory)
    _tune_interpreter()
    log.info("Serving on %s", settings.url)
    try:
        _Process(app, loop=loop, override_logging=False).execute_from_commandline()
    except SystemExit:
        if worker.failure:
            raise worker.failure from None
        raise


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
