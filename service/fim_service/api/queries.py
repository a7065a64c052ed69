"""A route for each of the library's queries."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from inspect import cleandoc

from fastapi import APIRouter, Request, Response

from fim_core.query.base import Query
from fim_core.query.engine import QUERIES
from fim_core.query.queries.recommend import RecommendQuery
from fim_service.api import models
from fim_service.api.access import IS_READER
from fim_service.api.context import context_of
from fim_service.api.parameters import Parameters
from fim_service.api.problems import ProblemError
from fim_service.api.responses import (
    OTHER_FORMATS,
    describe_window,
    result_response,
    streamed_response,
)

router = APIRouter()


def _endpoint(
    parameters: Parameters[Query], is_cart: bool
) -> Callable[[Request], Awaitable[Response]]:
    async def answer(request: Request) -> Response:
        context = context_of(request)
        if is_cart:
            context.carts.admit()
        stream, (query, format) = context.stream, parameters.parse(request)
        if isinstance(query, RecommendQuery) and query.customer:
            if request.scope.get(IS_READER):
                raise ProblemError(403, "The read token cannot ask about a customer")
            query = replace(query, customer=await context.hash_customer(query.customer))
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
        _endpoint(parameters, is_cart=query is RecommendQuery),
        name=query.names.operation,
        tags=[query.names.tag],
        description=cleandoc(query.__doc__ or ""),
        response_model=models.of_query(query),
        responses=OTHER_FORMATS,
        openapi_extra=parameters.openapi,
    )


for _query in QUERIES:
    _add_route(_query)
