"""Errors, as RFC 9457 problem documents."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from msgspec import json
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from fim_core.errors import InputError
from fim_core.parsing.options import options_of
from fim_core.query.engine import QUERIES
from fim_service.runtime.outages import UnavailableError
from fim_service.runtime.threads import BusyError
from fim_service.runtime.wording import SPELLING_HEADER, public_name, with_flags, with_parameters
from fim_service.store.base import RefusedError

MEDIA_TYPE = "application/problem+json"
RETRY_SOON = {"Retry-After": "1"}
_PARAMETERS = {"format", "since", "wait", "force"}.union(*map(options_of, QUERIES))


class Problem(BaseModel):
    """An RFC 9457 problem document."""

    type: str
    title: str
    status: int
    detail: str
    parameter: str | None = None
    choices: list[str] | None = None


class ProblemError(Exception):
    def __init__(
        self, status: int, detail: str, headers: Mapping[str, str] | None = None, **members: Any
    ) -> None:
        super().__init__(detail)
        title = HTTPStatus(status).phrase
        document = {"type": "about:blank", "title": title, "status": status, "detail": detail}
        self.response = Response(json.encode(document | members), status, headers, MEDIA_TYPE)


def worded(message: str, request: Request | None = None) -> str:
    """Spell the options in a message as parameters, or as flags for a command that asks so."""
    if request and request.headers.get(SPELLING_HEADER) == "flags":
        return with_flags(message)
    return with_parameters(message, _PARAMETERS)


def bad_parameter(name: str, problem: str) -> ProblemError:
    return ProblemError(422, f"{name}: {problem}", parameter=name)


def documented(**descriptions: str) -> dict[int | str, dict[str, Any]]:
    """Describe a route's errors for OpenAPI, from arguments such as `e404="No such thing"`."""
    content = {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}
    return {
        int(name[1:]): {"description": description, "content": content}
        for name, description in descriptions.items()
    }


EXPECTED = (
    RequestValidationError,
    HTTPException,
    UnavailableError,
    BusyError,
    ProblemError,
    InputError,
)


def as_problem(error: Exception, request: Request) -> ProblemError:
    match error:
        case RequestValidationError():
            first = error.errors()[0]
            message = first["msg"].removeprefix("Value error, ")
            if first["type"] == "extra_forbidden":
                message = "no such parameter; see /docs"
            return bad_parameter(str(first["loc"][:2][-1]), message)
        case HTTPException():
            return ProblemError(error.status_code, f"{error.detail}; see /docs", error.headers)
        case UnavailableError():
            return ProblemError(503, worded(str(error), request), RETRY_SOON)
        case BusyError():
            return ProblemError(429, str(error), RETRY_SOON)
        case RefusedError():
            return ProblemError(500, str(error))
        case InputError():
            members: dict[str, Any] = {}
            if error.option in _PARAMETERS:
                members["parameter"] = public_name(error.option)
            if error.choices:
                members["choices"] = error.choices
            return ProblemError(422, worded(str(error), request), **members)
    assert isinstance(error, ProblemError)
    return error


def handle_problems(api: FastAPI) -> None:
    async def respond(request: Request, error: Exception) -> Response:
        return as_problem(error, request).response

    for kind in EXPECTED:
        api.add_exception_handler(kind, respond)
