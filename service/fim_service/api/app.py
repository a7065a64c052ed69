"""Puts the HTTP API together."""

from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI, Request
from fastapi.security import HTTPBearer
from starlette.types import ASGIApp, Receive, Scope, Send

from fim_service.api import baskets, imports, metrics, operations, queries, retractions, snapshots
from fim_service.api.access import Access
from fim_service.api.context import ApiContext
from fim_service.api.page import add_pages
from fim_service.api.problems import EXPECTED, as_problem, documented, handle_problems
from fim_service.stream.parts import Stream

_ERRORS = documented(
    e400="The request is not valid HTTP.",
    e401="The token is missing or wrong.",
    e403="The token, the host name or the origin may not do this.",
    e414="The URL is too long.",
    e422="A parameter or the body is not valid.",
    e429="The service is busy; try again after Retry-After.",
    e431="The headers are too many or too large.",
    e500="Stored data is damaged.",
    e503="The service is waiting for something; try again after Retry-After.",
)


def create_api(stream: Stream) -> FastAPI:
    api = FastAPI(
        title="fim-stream",
        summary="Which items go together right now, with bounds that hold.",
        version=version("fim-stream"),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        # /metrics has these, and OpenTelemetry's hooks would cost every request.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    api.state.context = ApiContext(stream)
    api.state.exporter = metrics.Exporter(stream)
    handle_problems(api)
    # The last one added sees a request first.
    api.add_middleware(_Shortcut, routes=[*baskets.router.routes, *queries.router.routes])
    api.add_middleware(Access, settings=stream.settings)
    api.add_middleware(metrics.Timed, timings=stream.timings)
    # Access does the checking; this only lets the reference page ask for a token.
    token = [Depends(HTTPBearer(auto_error=False))] if stream.settings.api_token else []
    for routes in (baskets, imports, retractions, queries, snapshots, operations, metrics):
        api.include_router(routes.router, responses=_ERRORS, dependencies=token)
    api.include_router(operations.probes)
    add_pages(api)
    return api


class _Shortcut:
    """Takes a request straight to its route, unless it has parameters that FastAPI must parse.

    FastAPI's routing costs more than most queries do, and than all that we do with one basket.
    """

    def __init__(self, app: ASGIApp, routes: list[Any]) -> None:
        self._app = app
        self._routes = {(method, route.path): route for route in routes for method in route.methods}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._app
        route = self._routes.get((scope.get("method"), scope["path"]))
        if route and not (route.dependant.query_params and scope["query_string"]):
            scope["route"] = route
            request = Request(scope, receive)
            try:
                answer = await route.endpoint(request)
            except EXPECTED as error:
                answer = as_problem(error, request).response
        await answer(scope, receive, send)
