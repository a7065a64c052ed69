"""Records kept in a temporary file."""

import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np

from fim_core.errors import InputError
from fim_core.native.arrays import Bytes


class Spool:
    """The file has no name, so it goes when the spool does, however the process ends."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._bounds = [0]

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def append(self, record: bytes | memoryview) -> None:
        with self._at(self._bounds[-1]) as file:
            written = file.write(record)
            file.flush()
        self._bounds.append(self._bounds[-1] + written)

    def __getitem__(self, record: int) -> Bytes:
        start, stop = self._bounds[record : record + 2]
        with self._at(start) as file:
            return np.fromfile(file, np.uint8, stop - start)

    def __iter__(self) -> Iterator[Bytes]:
        return map(self.__getitem__, range(len(self)))

    @contextmanager
    def _at(self, position: int) -> Iterator[IO[bytes]]:
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            self._file.seek(position)
            yield self._file
        except OSError as error:
            raise InputError(
                f"cannot keep the baskets in a temporary file: {error.strerror or error}",
                "set TMPDIR to a folder with room, or raise `memory=`",
            ) from error
