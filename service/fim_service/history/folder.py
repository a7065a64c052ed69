"""The place that holds the history: a folder, or a prefix in an object store."""

import fcntl
import os
import re
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from fim_core.errors import InputError
from fim_service.patches.arrow_timeouts import with_timeouts
from fim_service.runtime.outages import UnavailableError

PARTIAL = "_partial-"
_CLOSED_TO_OTHERS = 0o770


class Folder:
    """Every method blocks, and raises UnavailableError while the place is away or full."""

    def __init__(self, location: str) -> None:
        self.location = location if "://" in location else str(Path(location).absolute())

    def __str__(self) -> str:
        """The location without its keys and options."""
        return re.sub(r"(?<=://).*@|\?.*", "", self.location) if self._is_remote else self.location

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Folder, (self.location,)

    @property
    def _is_remote(self) -> bool:
        return "://" in self.location

    @cached_property
    def _files(self) -> fs.FileSystem:
        if not self._is_remote:
            return fs.SubTreeFileSystem(self.location, fs.LocalFileSystem())
        try:
            filesystem, root = fs.FileSystem.from_uri(self.location)
        except pa.ArrowInvalid:
            # Arrow's message repeats the URL, keys included.
            raise InputError(f"--history: {self} is not a URL of a known store") from None
        return fs.SubTreeFileSystem(root, with_timeouts(filesystem))

    def write(self, name: str, data: bytes | pa.Buffer) -> None:
        """Make a file that is durable, and that nobody can see half-written."""
        with self._errors():
            if self._is_remote:  # An object appears only once it is whole.
                with self._files.open_output_stream(name, compression=None) as stream:
                    stream.write(data)
            else:
                # Files hold order ids. A folder that is there already has the access it was given.
                Path(self.location).mkdir(_CLOSED_TO_OTHERS, parents=True, exist_ok=True)
                _write_and_sync(Path(self.location, name), data)

    def read(self, name: str) -> bytes | None:
        with self._errors(), suppress(FileNotFoundError), self._files.open_input_file(name) as file:
            return bytes(file.read())
        return None

    @contextmanager
    def open(self, name: str) -> Iterator[pa.NativeFile]:
        """Open a file that must be there. Errors in the block count as the file's."""
        try:
            with self._files.open_input_file(name) as file:
                yield file
        except FileNotFoundError:
            raise UnavailableError(f"History at {self}: {name} is missing") from None
        except pa.ArrowInvalid as error:
            raise UnavailableError(f"History at {self}: {name} is damaged: {error}") from None
        except OSError as error:
            raise UnavailableError(f"History at {self}: {name}: {error}") from error

    def has(self, name: str) -> bool:
        with self._errors():
            return bool(self._files.get_file_info(name).is_file)

    def names(self, subfolder: str = "") -> list[str]:
        with self._errors():
            found = self._files.get_file_info(fs.FileSelector(subfolder, allow_not_found=True))
        return sorted(info.path for info in found if info.is_file)

    def delete(self, name: str) -> None:
        with self._errors(), suppress(FileNotFoundError):
            self._files.delete_file(name)

    def rename(self, name: str, new_name: str) -> None:
        with self._errors(), suppress(FileNotFoundError):
            self._files.move(name, new_name)

    def sync(self) -> None:
        """Make what has been renamed and deleted durable."""
        if not self._is_remote:
            with self._errors():
                _sync_folder(Path(self.location))

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UnavailableError(f"History at {self}: {error}") from error


def _write_and_sync(path: Path, data: bytes | pa.Buffer) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(PARTIAL + secrets.token_hex(4))
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            _sync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    _sync_folder(path.parent)


def _sync_folder(path: Path) -> None:
    folder = os.open(path, os.O_RDONLY)
    try:
        _sync(folder)
    finally:
        os.close(folder)


def _sync(descriptor: int) -> None:
    if sys.platform == "darwin":  # There, fsync leaves the bytes in the drive's cache.
        with suppress(OSError):  # A network volume has only fsync.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)
