"""A declaration of options as a route's parameters: for OpenAPI, and from a request."""

from dataclasses import MISSING
from typing import Any, Generic, TypeVar
from urllib.parse import parse_qsl

from fastapi import Request

from fim_core.choices import Format
from fim_core.parsing.options import Option, Options, one_of, options_of
from fim_service.api.problems import bad_parameter, worded
from fim_service.runtime.wording import public_name

Declared = TypeVar("Declared", bound=Options)


class Parameters(Generic[Declared]):
    def __init__(self, declaration: type[Declared], default_format: Format | None = None) -> None:
        """With a `default_format`, the route also takes `format`."""
        self._declaration = declaration
        self._options = {public_name(name): it for name, it in options_of(declaration).items()}
        self._format = Option("format", one_of(Format), default_format, "How to write the rows.")
        if default_format:
            self._options["format"] = self._format

    @property
    def openapi(self) -> dict[str, Any]:
        """The route's `openapi_extra`."""
        parameters = []
        for name, option in self._options.items():
            is_required, schema = option.default is MISSING, option.kind.schema
            if not (is_required or option.default is None):
                schema = schema | {"default": option.default}
            about = {"name": name, "in": "query", "description": worded(option.help)}
            parameters.append(about | {"required": is_required, "schema": schema})
        return {"parameters": parameters}

    def parse(self, request: Request) -> tuple[Declared, Any]:
        """Return the options that the request gives, and its format."""
        given: dict[str, Any] = {}
        text = request.scope["query_string"].decode("latin-1")
        for name, value in parse_qsl(text, keep_blank_values=True):
            if (option := self._options.get(name)) is None:
                # A misspelt filter would otherwise give a wrong answer that looks right.
                raise bad_parameter(name, "no such parameter; see /docs")
            if option.kind.schema["type"] == "array":
                given.setdefault(option.name, []).append(value)
            else:
                given[option.name] = value
        format = self._format.parse(given.pop("format", None))
        parsed = self._declaration.of(**given)
        for name, value in given.items():
            _check_limit(self._options[public_name(name)], value, getattr(parsed, name))
        return parsed, format


def _check_limit(option: Option, typed: str | list[str], value: Any) -> None:
    """These protect the service, so the library does not have them."""
    schema = option.kind.schema
    if "maximum" in schema and value > schema["maximum"]:
        raise bad_parameter(public_name(option.name), f"the limit is {schema['maximum']:,}")
    longest = schema.get("maxItems") or schema.get("maxLength")
    if longest and len(typed) > longest:
        what = "values" if isinstance(typed, list) else "characters"
        raise bad_parameter(public_name(option.name), f"the limit is {longest:,} {what}")
