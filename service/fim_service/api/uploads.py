"""A file over HTTP, for the page. The commands read it, in a process of their own."""

import asyncio
import os
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from subprocess import DEVNULL, PIPE
from tempfile import TemporaryDirectory
from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, Field

from fim_core.limits import MAX_REQUEST_BYTES
from fim_core.reading.options import ReadingOptions
from fim_service.api.context import context_of
from fim_service.api.owner import taking_owner
from fim_service.api.problems import RETRY_SOON, ProblemError, bad_parameter, documented
from fim_service.config.settings import Settings
from fim_service.runtime.wording import flag

router = APIRouter(tags=["Baskets"])

_SECONDS = 600
_BAD_INPUT = 2
# Whether each takes a value. --labels would read a file of this machine.
_READING = {
    flag(option.name): option.type not in (bool, bool | None)
    for option in fields(ReadingOptions)
    if option.name != "labels"
} | {"--no-day-first": False}
_PUBLISHING = {"--ids": True, "--from": True, "--allow-late": False, "--allow-repeats": False}
_FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


class Upload(BaseModel, extra="forbid"):
    name: str = Field(min_length=1, max_length=1000, description="The file's name.")
    options: str = Field("", description="The reader's flags, such as `--encoding cp1252`.")
    dry_run: bool = Field(False, description="Only show how it would be read.")


class Uploaded(BaseModel):
    notes: list[str] = Field(description="How the file was read, and what was left out.")
    report: str = Field(description="What `fim preview` or `fim publish` prints.")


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
            command = "preview" if upload.dry_run else "publish"
            return await _run([command, name, *flags], folder, settings)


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
        if name in _READING or not upload.dry_run:
            yield f"{name}={value}" if takes_value else word


async def _run(arguments: list[str], folder: str, settings: Settings) -> Uploaded:
    own_url = settings.url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
    variables = {"FIM_URL": own_url, "FIM_TOKEN": settings.api_token or "", "NO_PROXY": "*"}
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "fim_service", *arguments),
        cwd=folder,
        env=os.environ | variables | {"COLUMNS": "110", "NO_COLOR": "1", "PYTHONUTF8": "1"},
        stdin=DEVNULL,
        stdout=PIPE,
        stderr=PIPE,
    )
    try:
        outputs = await asyncio.wait_for(process.communicate(), _SECONDS)
    except TimeoutError:
        raise ProblemError(422, "The file takes too long to read: use `fim publish`") from None
    finally:
        with suppress(ProcessLookupError):
            process.kill()
    report, notes = (output.decode(errors="replace").strip() for output in outputs)
    if process.returncode:
        *earlier, last = notes.splitlines() or ["The file's reader was ended"]
        status = 422 if process.returncode == _BAD_INPUT else 503
        raise ProblemError(status, last.removeprefix("fim: "), notes=earlier, report=report)
    if arguments[0] == "preview":  # It prints its notes first.
        notes, _, report = report.partition("\n\n")
    return Uploaded(notes=notes.splitlines(), report=report)
