"""Files, and baskets in any other form, as a source."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeAlias, TypeGuard

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.source import BasketSource, MemorySource, SpooledSource
from fim_core.errors import InputError
from fim_core.io.api import BasketsLike, as_baskets
from fim_core.io.formats.basket_lines import BasketLines, parse_lines, without_empty
from fim_core.io.formats.files import CHUNK_BYTES, OpenFile, is_pipe, list_files, open_file
from fim_core.io.formats.json import JsonMessages
from fim_core.io.formats.sniff import Layout
from fim_core.io.formats.text import FilePath
from fim_core.io.infer import infer
from fim_core.io.infer.sample import Sample
from fim_core.io.options import ReadingOptions, ReadSettings
from fim_core.io.reader import Reader
from fim_core.io.table import Table, naming

_MEMORY = 1 << 30


SourceLike: TypeAlias = BasketSource | BasketsLike | FilePath | Sequence[FilePath]
_LONGEST_LINE = 1 << 24


@dataclass
class FileSource(BasketSource):
    """Files, read as by `read_baskets` but within `memory`. `report` hears of the first reading."""

    paths: Sequence[FilePath]
    options: ReadingOptions = field(default_factory=ReadingOptions)
    memory: int = _MEMORY
    report: Callable[[str], object] | None = None
    columns: Collection[str] = ()
    """With any, all optional columns are read, which takes longer. "times" must then be clear."""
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
        if self.columns:
            in_order = reader.in_order(needs_times="times" in self.columns)
            yield from (baskets for baskets, _ in in_order)
        else:
            yield from reader.chunks()
        if report:
            reader.tell(report)

    def split(self, parts: int) -> list[BasketSource]:

        sources: list[BasketSource] = []
        together: list[Path] = []  # An order's rows may lie in any of these.
        span_bytes = self.nbytes // parts + 1
        options = replace(self.options, labels=None)
        if options.join or options.sheet:
            return [FileSource(self.paths, options, self.memory)]
        settings = ReadSettings(options, CHUNK_BYTES)
        for path in (Path(path).absolute() for path in list_files(self.paths)):
            with open_file(path, settings) as file:
                if _has_orders(file, settings):
                    together.append(path)
                else:
                    sources += line_spans(file, options, span_bytes) or [
                        FileSource([path], options, self.memory, is_share=True)
                    ]
        joined = FileSource(together, options, self.memory, is_share=bool(sources))
        return [*sources, joined] if together else sources


@dataclass(frozen=True)
class LineSpan(BasketSource):
    """The whole lines between two places in a file of this size."""

    path: Path
    size: int
    layout: Layout
    start: int
    stop: int

    def chunks(self, chunk_bytes: int) -> Iterator[Baskets]:
        try:
            if self.path.stat().st_size != self.size:
                raise InputError("it has changed, or a worker has another file of that name")
            with self.path.open("rb") as file:
                file.seek(self.start)
                while text := file.read(min(chunk_bytes, self.stop - file.tell())):
                    text += file.readline(self.stop - file.tell())
                    yield without_empty(parse_lines(memoryview(text), self.layout))
        except (OSError, InputError) as error:
            reason = getattr(error, "strerror", None) or error
            raise InputError(f"cannot read {self.path}: {reason}") from error


def _has_orders(file: OpenFile, settings: ReadSettings) -> bool:
    if not isinstance(file.content, Table):
        return isinstance(file.content, JsonMessages)
    with naming(file.name):
        return bool(infer(Sample(file.content, settings)).keys)


def line_spans(file: OpenFile, options: ReadingOptions, span_bytes: int) -> list[LineSpan]:
    """Return spans of about this size, or none for a file that only the reader can take whole."""
    opened, is_plain = file.content, options.given().keys() <= {"separator", "basket_per_line"}
    if not (isinstance(opened, BasketLines) and is_plain) or opened.text.offset is None:
        return []
    path, layout = Path(file.name), opened.layout
    try:
        with path.open("rb") as text:
            size, bounds = path.stat().st_size, [opened.text.offset + layout.skipped_bytes]
            while text.seek(bounds[-1] + span_bytes) < size:
                if not text.readline(_LONGEST_LINE).endswith(b"\n"):
                    break
                bounds.append(text.tell())
    except OSError:
        return []  # The reader says what is wrong.
    if len(bounds) == 1:
        return []
    return [LineSpan(path, size, layout, *span) for span in pairwise([*bounds, size])]


def as_source(
    source: SourceLike, memory: int = _MEMORY, columns: Collection[str] = (), **reading_options: Any
) -> BasketSource:
    """Accept baskets in any form: a source, a path, several paths, or as `as_baskets` does."""
    report = reading_options.pop("report", None)
    if paths := paths_in(source):
        options = ReadingOptions.of(reading_options)
        files = FileSource(list_files(paths), options, memory, report, columns)
        return SpooledSource(files) if columns or any(map(is_pipe, paths)) else files
    if is_source(source):
        if reading_options:
            raise InputError(f"`{next(iter(reading_options))}=` is not an option for a source")
        return source
    return MemorySource(as_baskets(source, report=report, **reading_options))  # type: ignore[arg-type]


def is_source(source: object) -> TypeGuard[BasketSource]:
    """Any object with the method `chunks` will do. Arrow's chunked arrays have such a list."""
    return callable(getattr(source, "chunks", None))


def paths_in(source: object) -> Sequence[FilePath]:
    """Return the paths that it is, or none if it is anything else."""
    if isinstance(source, str | os.PathLike):
        return [source]
    if isinstance(source, list | tuple) and all(isinstance(it, str | os.PathLike) for it in source):
        return source
    return []
