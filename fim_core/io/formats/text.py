"""A file's content as UTF-8 text, whatever it was packed in."""

import codecs
import csv
import io
import lzma
import os
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from itertools import accumulate, chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from fim_core.errors import Answer, InputError, ask
from fim_core.io.aliases import listed
from fim_core.io.table import naming

FilePath = str | os.PathLike[str]

_START_BYTES = 1 << 20
CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}

_DAMAGED = (OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error, RuntimeError)
_ENCODINGS = {
    "cp1252": "for Excel's CSV in Western Europe and America",
    "cp1250": "in Central Europe",
    "cp1251": "for Cyrillic",
}


@dataclass
class Text:
    """Is read once, from its start. A workbook's sheet becomes CSV, a line for each row."""

    name: str
    suffixes: list[str]
    start: bytes
    """At least the first megabyte, or all of a shorter text, without a byte-order mark."""
    rest: Iterator[bytes]
    block_bytes: int
    encoding: str
    is_sheet: bool
    separator: str | None
    """Known only for a sheet."""
    offset: int | None
    """Where the text starts in its file, if that holds it byte for byte."""

    def blocks(self, skipped_bytes: int = 0) -> Iterator[bytes]:
        for at in range(skipped_bytes, len(self.start), self.block_bytes):
            yield self.start[at : at + self.block_bytes]
        with naming(self.name, *_DAMAGED):
            yield from self.rest


@contextmanager
def open_text(
    path: FilePath,
    block_bytes: int,
    encoding: str | None = None,
    sheet: str | None = None,
    on_bytes: Callable[[bytes], object] | None = None,
) -> Iterator[Text]:
    is_stdin = os.fspath(path) == "-"
    name, separator = "standard input" if is_stdin else str(path), None
    with ExitStack() as opened:
        with naming(name, LookupError, *_DAMAGED):
            file = sys.stdin.buffer if is_stdin else opened.enter_context(Path(path).open("rb"))
            stream, suffixes = _unpacked(file, Path(path), opened)
            is_sheet = not WORKBOOKS.isdisjoint(suffixes[-2:]) and suffixes[-1] != ".csv"
            if is_sheet:
                content, separator = _sheet_as_csv(stream.read(), sheet)
                stream, encoding = io.BytesIO(content), None
            raw = stream.read(max(_START_BYTES, block_bytes))
            is_utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            encoding = codecs.lookup(encoding or ("utf-16" if is_utf16 else "utf-8")).name
            rest = _as_utf8(raw, iter(lambda: stream.read(block_bytes), b""), encoding, on_bytes)
            start = next(rest).removeprefix(codecs.BOM_UTF8)
        is_verbatim = stream is file and not is_stdin and encoding == "utf-8"
        offset = len(raw) - len(start) if is_verbatim else None
        yield Text(name, suffixes, start, rest, block_bytes, encoding, is_sheet, separator, offset)


def unpacks_past(path: Path, limit: int) -> bool:
    """Tell whether a compressed file holds more bytes than this. It reads no more than those."""
    with suppress(InputError, *_DAMAGED), ExitStack() as opened:  # Its reader says what is wrong.
        if zipfile.is_zipfile(path):  # As most workbooks are.
            members = opened.enter_context(zipfile.ZipFile(path)).infolist()
            return sum(member.file_size for member in members) > limit
        file = opened.enter_context(path.open("rb"))
        stream, _ = _unpacked(file, path, opened)
        sizes = accumulate(map(len, iter(lambda: stream.read(_START_BYTES), b"")))
        return any(size > limit for size in sizes)
    return False


def _unpacked(file: IO[bytes], path: Path, opened: ExitStack) -> tuple[IO[bytes], list[str]]:
    """Return the content, and the suffixes of its name."""
    suffix, suffixes = path.suffix.lower(), [each.lower() for each in path.suffixes]
    if suffix in CODECS:
        return opened.enter_context(pa.CompressedInputStream(file, CODECS[suffix])), suffixes
    if suffix == ".xz":
        return opened.enter_context(lzma.open(file)), suffixes
    if suffix == ".zip":
        archive = opened.enter_context(zipfile.ZipFile(file))
        member = _only_member(archive)
        return opened.enter_context(archive.open(member)), Path(member.lower()).suffixes
    return file, suffixes


def _as_utf8(
    start: bytes, rest: Iterable[bytes], encoding: str, on_bytes: Callable[[bytes], object] | None
) -> Iterator[bytes]:
    """Yield each block as UTF-8. InputError names the first line that cannot be decoded."""
    decoder, is_utf8 = codecs.getincrementaldecoder(encoding)(), encoding == "utf-8"
    line_end, lines, has_accents = "\n" if b"\n" in start else "\r", 0, False
    try:
        for block in chain([start], rest):
            if not is_utf8:
                block = decoder.decode(block).encode()
            elif not block.isascii() or decoder.getstate()[0]:
                has_accents |= not decoder.decode(block).isascii()
            lines += int(np.count_nonzero(np.frombuffer(block, "u1") == ord(line_end)))
            if on_bytes:
                on_bytes(block)
            yield block
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as bad:
        line = lines + bad.object[: bad.start].decode(encoding, "replace").count(line_end) + 1
        if is_utf8 and not lines and b"\0" in start[:1024]:
            yield start  # The reader can name some of the formats that are not text.
        raise _undecodable(bad.object, encoding, has_accents).within(f"line {line:,}") from None
    except UnicodeError:
        raise _undecodable(b"", encoding, has_accents) from None


def _undecodable(block: bytes, encoding: str, has_accents: bool) -> InputError:
    text = block.decode(errors="replace")
    bad = text.count("\ufffd")
    good = len(text) - len(text.encode("ascii", "ignore")) - bad
    if encoding == "utf-8" and (has_accents or good > 2 * bad):
        return InputError("a byte is not UTF-8, unlike the rest of the text", "mend that line")
    usual = _ENCODINGS if bad else {"utf-8": "", **_ENCODINGS}
    others = {name: when for name, when in usual.items() if name != encoding}
    answers = (Answer({"encoding": name}, when) for name, when in others.items())
    return ask(f"it is not {encoding.replace('utf', 'UTF')} text", *answers, choices=others)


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
        if wanted and not filled:
            cause = f"it has no sheet {wanted!r} with rows, only {listed(book.sheet_names)}"
            raise InputError(cause, choices=book.sheet_names)
        if len(filled) > 1:
            raise _which_sheets(filled)
        text = io.StringIO()
        for sheet in filled:
            csv.writer(text).writerows(map(cell_text, row) for row in sheet.iter_rows())
    except CalamineError as error:
        raise InputError(f"it is not a workbook that can be opened: {error}") from None
    return text.getvalue().encode(), "," if filled and filled[0].width > 1 else None


def _which_sheets(sheets: list[Any]) -> InputError:
    largest = sorted(sheets, key=lambda sheet: -sheet.height * sheet.width)
    answers = [Answer({"sheet": sheet.name}) for sheet in largest[:3]]
    alike = [sheet.name for sheet in sheets if sheet.width == largest[0].width]
    if len(alike) > 1:
        answers.insert(0, Answer({"sheet": alike}, "if each has orders"))
    names = [sheet.name for sheet in sheets]
    return ask(f"it has several sheets, {listed(names)}", *answers, choices=names)


def cell_text(cell: object) -> str:
    """Return a typed cell as text. A whole number has no point, and a missing value is empty."""
    if cell is None or cell != cell:
        return ""
    if isinstance(cell, str):
        return cell.replace("\n", " ").replace("\r", " ")
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return cell.isoformat() if isinstance(cell, date) else str(cell)
