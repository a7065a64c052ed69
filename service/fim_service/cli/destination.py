"""Where a result goes, and in what format."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Literal

from fim_core.errors import InputError
from fim_service.cli.output import CommandError, for_terminal

Format = Literal["table", "json", "jsonl", "csv", "parquet"]

_ENDINGS: dict[str, Format] = {
    "": "table",
    ".txt": "table",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".csv": "csv",
    ".parquet": "parquet",
}


class Destination:
    """A file or standard output. What is wrong with it is found before the work, not after."""

    def __init__(self, path: Path | None, format: Format | None, inputs: Sequence[str]) -> None:
        self.path = path = None if path == Path("-") else path
        format = format or _ENDINGS.get("" if path is None else path.suffix.lower())
        if format is None:
            raise InputError(f"the name {path} does not tell the format; pass --format")
        self.format: Format = format
        if path is not None:
            try:
                _check_writable(path, inputs)
            except OSError as error:
                raise InputError(f"cannot write {path}: {error.strerror}") from error
        elif format == "parquet" and sys.stdout.isatty():
            raise InputError("Parquet is not for a terminal; pass --output")

    def write(self, pieces: Iterable[bytes]) -> None:
        with self.open() as file:
            for piece in pieces:
                file.write(for_terminal(piece) if file.isatty() else piece)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Yield the stream to write to. A file appears, or is replaced, only once it is whole."""
        try:
            if self.path is None:
                yield sys.stdout.buffer
                sys.stdout.buffer.flush()
            else:
                opened = self.path.open("wb") if _is_device(self.path) else _replacing(self.path)
                with opened as file:
                    yield file
        except BrokenPipeError:
            raise
        except OSError as error:
            name = self.path or "standard output"
            raise CommandError(f"cannot write {name}: {error.strerror or error}") from error


def _is_device(path: Path) -> bool:
    return path.exists() and not path.is_file()


def _check_writable(path: Path, inputs: Sequence[str]) -> None:
    folder = path.resolve().parent
    if path.is_dir() or not folder.is_dir():
        reason = "it is a folder" if path.is_dir() else "its folder does not exist"
    elif path.is_file() and any(_holds(Path(source), path) for source in inputs):
        reason = "it is an input"
    elif (path.exists() and not os.access(path, os.W_OK)) or not (
        _is_device(path) or os.access(folder, os.W_OK)
    ):
        reason = "permission denied"
    else:
        return
    raise InputError(f"cannot write {path}: {reason}")


def _holds(source: Path, path: Path) -> bool:
    if source.is_dir():
        from fim_core.io.formats.files import list_files

        return any(map(path.samefile, list_files([source])))
    return source.exists() and source.samefile(path)


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    path = path.resolve()
    partial = path.with_name(f".fim-{os.urandom(6).hex()}.partial")
    try:
        with partial.open("xb") as file:
            if path.exists():
                shutil.copymode(path, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
