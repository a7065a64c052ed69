"""The HTTP server, as a service that faust can host."""

import asyncio
import socket

from faust.contrib.asgi import AsgiService
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fim_core.errors import InputError
from fim_service.api.access import PROBES
from fim_service.api.problems import RETRY_SOON, ProblemError
from fim_service.config.settings import ProcessSettings
from fim_service.patches.uvicorn_limits import LimitedConnection


class _HttpConnection(LimitedConnection):
    probe_paths = PROBES

    def error_response(self, status: int, detail: str) -> Response:
        return ProblemError(status, detail, RETRY_SOON if status == 429 else None).response


def check_port(settings: ProcessSettings) -> None:
    """Say in one line what uvicorn would say with a traceback."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        socket.create_server((settings.host, settings.port), family=family).close()
    except OSError as error:
        raise InputError(
            f"cannot listen on {settings.url} ({error.strerror}): choose another --host or --port"
        ) from None


def http_service(api: ASGIApp, settings: ProcessSettings) -> AsgiService:
    return AsgiService(
        _answering_to_the_end(api),
        host=settings.host,
        port=settings.port,
        uvicorn_options={
            "http": _HttpConnection,
            "ws": "none",
            "proxy_headers": False,
            "server_header": False,
            "access_log": False,
            "lifespan": "off",
            "timeout_graceful_shutdown": 2,
        },
    )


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
