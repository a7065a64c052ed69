"""A route for each of the library's queries."""

from collections.abc import Awaitable, Callable
from inspect import cleandoc
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from fim_core.query.base import Query
from fim_core.query.engine import QUERIES
from fim_service.api import models
from fim_service.api.context import context_of
from fim_service.api.parameters import Parameters
from fim_service.api.problems import EXPECTED, as_problem
from fim_service.api.responses import (
    OTHER_FORMATS,
    describe_window,
    result_response,
    streamed_response,
)

router = APIRouter()


def _endpoint(parameters: Parameters[Query]) -> Callable[[Request], Awaitable[Response]]:
    async def answer(request: Request) -> Response:
        context = context_of(request)
        stream, (query, format) = context.stream, parameters.parse(request)
        published, result = await stream.answers.ask(query)
        if query.is_streamed:
            return await streamed_response(request, result, format, context.exports)
        window = describe_window(stream, published)
        if result.slice:  # Supports are over its weight.
            window["weight"] = result.slice.weight
        if format == "json" and result.is_small:
            return result_response(request, result, format, {"window": window})
        return await stream.threads.run(
            result_response, request, result, format, {"window": window}
        )

    return answer


def _add_route(query: type[Query]) -> None:
    parameters = Parameters(query, "csv" if query.is_streamed else "json")
    router.add_api_route(
        f"/v1/{query.names.route}",
        _endpoint(parameters),
        name=query.names.operation,
        tags=[query.names.tag],
        description=cleandoc(query.__doc__ or ""),
        response_model=models.of_query(query),
        responses=OTHER_FORMATS,
        openapi_extra=parameters.openapi,
    )


for _query in QUERIES:
    _add_route(_query)


class QueryShortcut:
    """Takes a query straight to its route, since FastAPI's routing costs more than most do."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._routes: dict[str, Any] = {
            it.path: it for it in router.routes if isinstance(it, APIRoute)
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._app
        if scope.get("method") == "GET" and (route := self._routes.get(scope["path"])):
            scope["route"], request = route, Request(scope)
            try:
                answer = await route.endpoint(request)
            except EXPECTED as error:
                answer = as_problem(error, request).response
        await answer(scope, receive, send)
