"""Asks a query of the service or of files, and writes its result."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import unquote

import httpx
import msgspec

from fim_core.itemsets.display import TextTable
from fim_core.query.base import Query
from fim_core.query.engine import answer
from fim_core.query.result import Layout, Result
from fim_service.cli.client import Client
from fim_service.cli.destination import Destination
from fim_service.cli.output import explain_compiling, note, terminal_progress
from fim_service.runtime.wording import with_flags


def service_table(client: Client, query: type[Query], typed: Mapping[str, Any]) -> TextTable:
    response = _get(client, query, {**typed, "format": "json"})
    try:
        document = msgspec.json.decode(response.content)
        if query.is_streamed:
            document = {query.layout.key: document}
            return query.layout.text(document)._replace(notes=_notes_in(response.headers))
        return query.layout.text(document)
    except (msgspec.DecodeError, KeyError, TypeError):
        raise client.stranger() from None


def ask_service(
    client: Client, query: type[Query], typed: Mapping[str, Any], destination: Destination
) -> None:
    if destination.format == "table":
        _write_table(service_table(client, query, typed), query.layout, destination)
        return
    response = _get(client, query, {**typed, "format": destination.format})
    if destination.format != "json" and "Fim-Source" not in response.headers:
        raise client.stranger()
    content = response.content
    destination.write([content.rstrip(), b"\n"] if destination.format == "json" else [content])
    for line in _notes_in(response.headers):
        note(line)


def ask_files(
    query: Query, files: Sequence[str], opening: Mapping[str, Any], destination: Destination
) -> None:
    with explain_compiling():
        # Imported here, so that asking the service needs no Numba.
        from fim_core.query.files import open_slice

        dataset, query = open_slice(files, query, query.columns, note, **opening)
        result = answer(dataset, query)
        result = replace(result, reason=result.reason and with_flags(result.reason))
        if destination.format == "table":
            with _showing_progress(result) as shown:
                rows = shown.to_rows()
            _write_table(query.layout.text(result.document(rows)), query.layout, destination)
            return
        if destination.format == "json" and not query.is_streamed:
            destination.write([result.to_json(), b"\n"])
            return
        has_terminal = destination.path is None and sys.stdout.isatty()
        with nullcontext(result) if has_terminal else _showing_progress(result) as shown:
            destination.write(shown.pieces(destination.format))
    for line in result.notes():
        note(line)


def _get(client: Client, query: type[Query], typed: Mapping[str, Any]) -> httpx.Response:
    path = f"/v1/{query.names.route}"
    with terminal_progress() if query.is_streamed else nullcontext() as move:
        if move is None:
            return client.get(path, typed)
        return client.download(path, typed, lambda done: move("Receiving bytes", done, None))


@contextmanager
def _showing_progress(result: Result) -> Iterator[Result]:
    """Show a bar while its rows are made, if that is only when they are read."""
    from fim_core.recommend.item_to_item import PartnerRows

    if not isinstance(result.rows, PartnerRows):
        yield result
        return
    with terminal_progress() as move:
        progress = partial(move, "Finding partners") if move else None
        yield replace(result, rows=replace(result.rows, progress=progress))


def _notes_in(headers: Mapping[str, str]) -> list[str]:
    return unquote(headers.get("Fim-Notes", "")).splitlines()


def _write_table(table: TextTable, layout: Layout, destination: Destination) -> None:
    notes: Sequence[str] = ()
    if layout.is_bare:
        table, notes = table._replace(heading=(), notes=()), table.notes
    if text := str(table):
        destination.write([f"{text}\n".encode(errors="backslashreplace")])
    for line in notes:
        note(line)
