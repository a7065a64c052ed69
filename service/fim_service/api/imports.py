"""Published files: their list, what a publisher asks before it sends one, and uploads.

An upload is for the page. The commands read it, in a process of their own.
"""

import asyncio
import os
import re
import shlex
import sys
import time
from collections.abc import Awaitable, Iterator
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from fim_core.io.formats.text import unpacks_past
from fim_core.io.messages.published import START
from fim_core.io.options import ReadingOptions
from fim_core.limits import MAX_REQUEST_BYTES, MAX_UNPACKED_UPLOAD_BYTES
from fim_core.parsing.times import format_time
from fim_service.api.context import (
    context_of,
    load_contents,
    stream_of,
    taking_journal,
    taking_owner,
)
from fim_service.api.problems import RETRY_SOON, ProblemError, bad_parameter, documented
from fim_service.api.responses import json_response
from fim_service.config.settings import Settings
from fim_service.ingest.published_orders import Fate
from fim_service.runtime.children import run_child
from fim_service.runtime.wording import flag

router = APIRouter(tags=["Baskets"])

_CHECKED_BYTES = 2 << 20
_UPLOAD_SECONDS = 600
_UPLOAD_MEMORY = 1 << 30
_BAD_INPUT = 2
# Whether each takes a value. --labels and --join would read a file of this machine.
_READING = {
    flag(option.name): option.type not in (bool, bool | None)
    for option in fields(ReadingOptions)
    if option.name not in ("labels", "join")
} | {"--no-day-first": False}
_PUBLISHING = {"--ids": True, "--from": True} | dict.fromkeys(
    ["--keep-stored", "--allow-retracted", "--allow-late", "--allow-repeats"], False
)
_ORDERS = re.compile(r"([\d,]+) (new|known|changed)\b")
_FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


class Import(BaseModel):
    id: str
    name: str | None
    baskets: int = Field(description="Those that it added, less those taken back or expired.")
    at: str = Field(description="When the first of them came.")


class Imports(BaseModel):
    imports: list[Import]


@router.get("/v1/imports")
async def get_imports(request: Request) -> Imports:
    """Each published file that has baskets in the stream, oldest first."""
    stream = stream_of(request)
    await stream.ownership.reloaded()
    found = await context_of(request).history_queries.run((await load_contents(stream)).imports)
    return Imports(
        imports=[
            Import(id=file, name=it.name, baskets=it.baskets, at=format_time(round(it.at * 1000)))
            for file, it in found.items()
        ]
    )


@router.post("/v1/imports/check", include_in_schema=False)
async def check_import(request: Request) -> Response:
    """For `fim publish`: say where the stream stands, and what would become of these messages."""
    context = context_of(request)
    stream = context.stream
    async with context.bodies.read(request, _CHECKED_BYTES, "a check") as body:
        raws = bytes(body).splitlines()
    if not all(raw.startswith(START) for raw in raws):
        raise ProblemError(422, "This service needs the `fim publish` of its own version")
    journal = await taking_journal(stream)
    batch = context.posts.decoder.decode(raws, int(time.time() * 1000), journal.head.segments)
    forecast = await journal.forecast(batch)
    counts = np.bincount(forecast.fates, minlength=len(Fate)).tolist()
    return json_response(
        {fate.name.lower(): counts[fate] for fate in Fate}
        | {
            "forgotten": forecast.forgotten,
            "verdicts": forecast.verdicts,
            "is_empty": not (journal.head.end or journal.head.open_groups),
            "clock": journal.head.clock,
            "timezone": stream.settings.timezone,
            "half_life_seconds": stream.live.view.window.half_life_seconds,
            "forgotten_until": journal.deduplicator.ids.forgotten_until,
        }
    )


class Upload(BaseModel, extra="forbid"):
    name: str = Field(min_length=1, max_length=1000, description="The file's name.")
    options: str = Field("", description="The reader's flags, such as `--encoding cp1252`.")
    dry_run: bool = Field(False, description="Only show how it would be read and counted.")


class Uploaded(BaseModel):
    notes: list[str] = Field(description="How the file was read, and what was left out.")
    report: str = Field(description="What `fim preview` or `fim publish` prints.")
    new: int = Field(0, description="Orders that the stream did not have.")
    known: int = Field(0, description="Orders that it has as they are.")
    changed: int = Field(0, description="Orders that replace the stored ones.")


@router.post(
    "/v1/imports",
    responses=documented(
        e408="The body came too slowly.",
        e409="This process or its store does not take POSTs.",
        e413="The file is past the limit.",
    ),
    openapi_extra={"requestBody": {"required": True, "content": _FILE}},
)
async def upload_file(request: Request, upload: Annotated[Upload, Query()]) -> Uploaded:
    """Publish a file of any shape that `fim publish` reads."""
    context, flags = context_of(request), list(_flags(upload))
    settings = context.stream.settings
    await context.stream.ownership.reloaded()
    taking_owner(context.stream)
    if not any(each.startswith("--timezone=") for each in flags):
        flags.append(f"--timezone={settings.timezone}")
    # No folder, nothing hidden, and nothing that could pass for a flag.
    name = re.sub(r"^[-.]|[\x00-\x1f]", "_", re.split(r"[/\\]", upload.name)[-1][-60:]) or "_"
    limit = "a file; `fim publish` takes any size"
    with TemporaryDirectory(prefix="fim-upload-") as folder:
        async with context.bodies.read(request, MAX_REQUEST_BYTES, limit) as body:
            await asyncio.to_thread(Path(folder, name).write_bytes, body)
        if context.uploading.locked():
            raise ProblemError(429, "Another file is being read", RETRY_SOON)
        async with context.uploading:
            if await asyncio.to_thread(unpacks_past, Path(folder, name), MAX_UNPACKED_UPLOAD_BYTES):
                raise ProblemError(
                    413, f"The limit is {MAX_UNPACKED_UPLOAD_BYTES:,} bytes unpacked for {limit}"
                )
            reading = _read_file(name, flags, upload.dry_run, folder, settings)
            return await while_connected(request, reading)


async def while_connected(request: Request, work: Awaitable[Uploaded]) -> Uploaded:
    """Once the body has been read, all that a request can receive is that its client has gone."""
    working, leaving = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ProblemError(408, "The client left before the file was read")
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()
        await asyncio.wait([working])


def _flags(upload: Upload) -> Iterator[str]:
    """Yield each flag joined with its value, so that nothing else can reach the command."""
    try:
        words = iter(shlex.split(upload.options))
    except ValueError:
        raise bad_parameter("options", "a quote is not closed") from None
    for word in words:
        name, has_value, value = word.partition("=")
        takes_value = (_READING | _PUBLISHING).get(name)
        if takes_value is None or "\0" in upload.options:
            raise bad_parameter("options", f"{name!r} is not a flag that an upload takes")
        if takes_value and not has_value and not (value := next(words, "")):
            raise bad_parameter("options", f"{name} needs a value")
        yield f"{name}={value}" if takes_value else word


async def _read_file(
    name: str, flags: list[str], is_dry_run: bool, folder: str, settings: Settings
) -> Uploaded:
    if is_dry_run:
        reading = [each for each in flags if each.partition("=")[0] in _READING]
        preview, _ = await _run_command(["preview", name, *reading], folder, settings)
        notes, _, report = preview.partition("\n\n")  # It prints its notes first.
        outcome, _ = await _run_command(["publish", name, *flags, "--dry-run"], folder, settings)
        report = f"{outcome}\n\n{report}"
    else:
        outcome, notes = await _run_command(["publish", name, *flags], folder, settings)
        report = outcome
    counts = {fate: int(count.replace(",", "")) for count, fate in _ORDERS.findall(outcome)}
    return Uploaded(notes=notes.splitlines(), report=report, **counts)


async def _run_command(arguments: list[str], folder: str, settings: Settings) -> tuple[str, str]:
    """Return its output and its notes."""
    own_url = settings.url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
    variables = {"FIM_URL": own_url, "FIM_TOKEN": settings.api_token or "", "NO_PROXY": "*"}
    variables |= {"COLUMNS": "110", "NO_COLOR": "1", "PYTHONUTF8": "1"}
    command = [sys.executable, "-P", "-m", "fim_service", *arguments]
    ended = await run_child(
        command, _UPLOAD_SECONDS, _UPLOAD_MEMORY, cwd=folder, env=os.environ | variables
    )
    if ended.passed == "time":
        raise ProblemError(422, "The file takes too long to read: use `fim publish`")
    if ended.passed == "memory":
        raise ProblemError(413, "The file takes over 1 GiB of memory to read: use `fim publish`")
    report, notes = ended.output.decode(errors="replace").strip(), ended.errors
    if ended.status:
        *earlier, last = notes.splitlines() or ["The file's reader was ended"]
        status = 422 if ended.status == _BAD_INPUT else 503
        raise ProblemError(status, last.removeprefix("fim: "), notes=earlier, report=report)
    return report, notes
