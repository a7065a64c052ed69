"""Baskets that can be read several times, a chunk at a time."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.spool import Spool
from fim_core.errors import InputError
from fim_core.reading.base import Context
from fim_core.reading.files import CHUNK_BYTES, list_files, open_file
from fim_core.reading.in_memory import BasketsLike, as_baskets
from fim_core.reading.options import ReadingOptions
from fim_core.reading.reader import Reader
from fim_core.reading.text import FilePath

_MEMORY = 1 << 30


@runtime_checkable
class Source(Protocol):
    """What the miners read. It may also have `nbytes`, its size in the unit of `chunk_bytes`."""

    def chunks(self, chunk_bytes: int) -> Iterator[Baskets]:
        """Yield all baskets, the same on every call, in chunks of about this size."""


@runtime_checkable
class Splittable(Source, Protocol):
    """A source whose parts can be sent to other machines, and read there."""

    def split(self, parts: int) -> Sequence[Source]:
        """Return about this many picklable sources that hold each basket once between them."""


SourceLike: TypeAlias = Source | BasketsLike | FilePath | Sequence[FilePath]


@dataclass(frozen=True)
class MemorySource:
    """Baskets that are in memory already."""

    baskets: Baskets

    @property
    def nbytes(self) -> int:
        return self.baskets.codes.nbytes

    def chunks(self, chunk_bytes: int) -> Iterator[Baskets]:
        if self.nbytes <= chunk_bytes:
            return iter([self.baskets])
        return self._slices(-(-self.nbytes // chunk_bytes))

    def split(self, parts: int) -> list[Source]:
        return [MemorySource(part) for part in self._slices(parts)]

    def _slices(self, parts: int) -> Iterator[Baskets]:
        shares = np.arange(1, parts) * len(self.baskets.codes) // parts
        cuts = {0, len(self.baskets), *np.searchsorted(self.baskets.offsets, shares).tolist()}
        return (self.baskets[start:stop] for start, stop in pairwise(sorted(cuts)))


@dataclass
class FileSource:
    """Files, read as by `read_baskets` but within `memory`. `report` hears of the first reading."""

    paths: Sequence[FilePath]
    options: ReadingOptions = field(default_factory=ReadingOptions)
    memory: int = _MEMORY
    report: Callable[[str], object] | None = None
    with_details: bool = False
    """Whether times, segments and values are read too, which takes longer."""
    is_share: bool = False
    """Whether it is a part of a `split`."""

    @property
    def nbytes(self) -> int:
        files = map(Path, list_files(self.paths))
        return sum(path.stat().st_size for path in files if path.is_file())

    def chunks(self, chunk_bytes: int) -> Iterator[Baskets]:
        report, self.report = self.report, None
        reader = Reader(
            self.paths,
            self.options,
            chunk_bytes=chunk_bytes,
            memory=self.memory,
            is_share=self.is_share,
        )
        if self.with_details:
            yield from (baskets for baskets, _ in reader.in_order(needs_times=True))
        else:
            yield from reader.chunks()
        if report:
            reader.tell(report)

    def split(self, parts: int) -> list[Source]:
        from fim_core.mining.line_spans import line_spans

        sources: list[Source] = []
        together: list[Path] = []  # An order's rows may lie in any of these.
        span_bytes = self.nbytes // parts + 1
        options = replace(self.options, labels=None)
        for path in (Path(path).absolute() for path in list_files(self.paths)):
            with open_file(path, Context(options, CHUNK_BYTES)) as file:
                if file.key:
                    together.append(path)
                else:
                    sources += line_spans(file, span_bytes) or [
                        FileSource([path], options, self.memory, is_share=True)
                    ]
        joined = FileSource(together, options, self.memory, is_share=bool(sources))
        return [*sources, joined] if together else sources


class SpooledSource:
    """A source that can be read only once, such as a pipe, kept in a temporary file."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._unread: Iterator[Baskets] | None = None
        self._spool = Spool()

    def chunks(self, chunk_bytes: int) -> Iterator[Baskets]:
        for stored in self._spool:
            yield Baskets.from_bytes(stored.tobytes())
        self._unread = self._unread or self._source.chunks(chunk_bytes)
        for chunk in self._unread:
            self._spool.append(chunk.to_bytes())
            yield chunk


def as_source(
    source: SourceLike, memory: int = _MEMORY, with_details: bool = False, **reading_options: Any
) -> Source:
    """Accept baskets in any form: a `Source`, a path, several paths, or as `as_baskets` does."""
    if isinstance(source, str | os.PathLike):
        source = [source]
    report = reading_options.pop("report", None)
    if isinstance(source, list | tuple) and source and all(map(_is_path, source)):
        options = ReadingOptions.of(reading_options)
        files = FileSource(list_files(source), options, memory, report, with_details)
        return SpooledSource(files) if with_details or any(map(_is_pipe, source)) else files
    # Arrow's chunked arrays have `chunks` too, but as a list.
    if isinstance(source, Source) and callable(source.chunks):
        if reading_options:
            raise InputError(f"{next(iter(reading_options))} is not an option for a Source")
        return source
    return MemorySource(as_baskets(source, report=report, **reading_options))  # type: ignore[arg-type]


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _is_pipe(path: FilePath) -> bool:
    return os.fspath(path) == "-" or Path(path).is_fifo() or Path(path).is_char_device()
