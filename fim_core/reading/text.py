"""A file's content as UTF-8 text, whatever it was packed in."""

import csv
import io
import lzma
import os
import sys
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from datetime import date
from itertools import chain
from pathlib import Path
from typing import IO

import pyarrow as pa

from fim_core.errors import InputError
from fim_core.reading.encodings import Utf8
from fim_core.reading.options import ReadingOptions

FilePath = str | os.PathLike[str]

_START_BYTES = 1 << 20
CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}

_DAMAGED = (OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error, RuntimeError)


class Text:
    """Is read once, from its start. A workbook's sheet becomes CSV, a line for each row."""

    def __init__(
        self,
        path: FilePath,
        options: ReadingOptions,
        block_bytes: int,
        on_bytes: Callable[[bytes], object] | None = None,
    ) -> None:
        self.path = Path(path)
        self._is_stdin = os.fspath(path) == "-"
        self.name = "standard input" if self._is_stdin else str(path)
        self.suffixes = [suffix.lower() for suffix in self.path.suffixes]
        self.separator: str | None = None
        """Known only for a workbook."""
        self.encoding = "utf-8"
        self.is_verbatim = False
        """Whether a place in the text is the same place in the file."""
        self._options, self._block_bytes, self._on_bytes = options, block_bytes, on_bytes
        self._rest = self._read()
        self.start = next(self._rest)
        """At least the first megabyte, or all of a shorter text."""

    def close(self) -> None:
        self._rest.close()

    def blocks(self, skipped_bytes: int) -> Iterator[bytes]:
        size = self._block_bytes
        for at in range(skipped_bytes, len(self.start), size):
            yield self.start[at : at + size]
        yield from self._rest

    def _read(self) -> Generator[bytes, None, None]:
        try:
            with ExitStack() as opened:
                stream = self._unpacked(opened)
                is_sheet = isinstance(stream, io.BytesIO) and not self._is_stdin
                start = stream.read(max(_START_BYTES, self._block_bytes))
                blocks = chain([start], iter(lambda: stream.read(self._block_bytes), b""))
                given = None if is_sheet else self._options.encoding
                utf8 = Utf8(start, given)
                self.encoding = utf8.encoding
                self.is_verbatim &= self.encoding == "utf-8"
                for text in utf8.of(blocks):
                    if self._on_bytes:
                        self._on_bytes(text)
                    yield text
        except InputError as error:
            raise cannot_read(self.name, error) from error
        except (LookupError, *_DAMAGED) as error:
            reason = getattr(error, "strerror", None) or str(error)
            raise InputError(f"cannot read {self.name}: {reason}") from error

    def _unpacked(self, opened: ExitStack) -> IO[bytes]:
        file = sys.stdin.buffer if self._is_stdin else opened.enter_context(self.path.open("rb"))
        stream, suffix = file, self.path.suffix.lower()
        if suffix in CODECS:
            stream = opened.enter_context(pa.CompressedInputStream(file, CODECS[suffix]))
        elif suffix == ".xz":
            stream = opened.enter_context(lzma.open(file))  # noqa: SIM115
        elif suffix == ".zip":
            archive = opened.enter_context(zipfile.ZipFile(file))
            member = _only_member(archive)
            stream = opened.enter_context(archive.open(member))
            self.suffixes = [each.lower() for each in Path(member).suffixes]
        if WORKBOOKS.intersection(self.suffixes[-2:]) and ".csv" not in self.suffixes[-1:]:
            text, self.separator = _sheet_as_csv(stream.read(), self._options.sheet)
            stream = io.BytesIO(text)
        self.is_verbatim = stream is file and not self._is_stdin
        return stream


def cannot_read(name: object, error: InputError) -> InputError:
    """Return the error with the name of its file, and with its advice and choices as they are."""
    return InputError(f"cannot read {name}: {error.cause}", error.advice, choices=error.choices)


def _only_member(archive: zipfile.ZipFile) -> str:
    names = [
        name
        for name in archive.namelist()
        if not name.endswith("/") and not Path(name).name.startswith(".")
    ]
    if len(names) != 1:
        raise InputError(f"it holds {len(names):,} files, and not one; unpack it")
    return names[0]


def _sheet_as_csv(content: bytes, wanted: str | None) -> tuple[bytes, str | None]:
    """Return the text, and its separator unless the sheet has only one column."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        names = [name for name in book.sheet_names if name == wanted] if wanted else shown
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
        filled = [sheet for sheet in sheets if sheet.height]
        if len(filled) != 1 and (wanted or filled):
            listed = ", ".join(map(repr, book.sheet_names))
            raise InputError(
                f"name one of its sheets that has rows with `sheet=`: {listed}",
                choices=book.sheet_names,
            )
        text = io.StringIO()
        for sheet in filled:
            csv.writer(text).writerows(map(cell_text, row) for row in sheet.iter_rows())
    except CalamineError as error:
        raise InputError(f"it is not a workbook that can be opened: {error}") from None
    return text.getvalue().encode(), "," if filled and filled[0].width > 1 else None


def cell_text(cell: object) -> str:
    """Return a typed cell as text. A whole number has no point, and a missing value is empty."""
    if cell is None or cell != cell:
        return ""
    if isinstance(cell, str):
        return cell.replace("\n", " ").replace("\r", " ")
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return cell.isoformat() if isinstance(cell, date) else str(cell)
