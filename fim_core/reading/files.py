"""Paths, to open files of the right kind."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from fim_core.errors import InputError
from fim_core.reading.base import Context, File
from fim_core.reading.layout import detect_layout, is_json
from fim_core.reading.line_file import LineFile
from fim_core.reading.text import CODECS, WORKBOOKS, FilePath, Text, cannot_read

CHUNK_BYTES = 8 << 20
PARQUET = {".parquet", ".parq", ".pq"}
_JSON = {".json", ".jsonl", ".ndjson"}
_IN_FOLDERS = {".csv", ".tsv", ".dat", *_JSON, *WORKBOOKS}


def list_files(paths: Iterable[FilePath]) -> list[FilePath]:
    """Replace each folder by the Parquet files directly in it, or else by its other data files."""
    files: list[FilePath] = []
    for path in paths:
        if os.fspath(path) == "-" or not Path(path).is_dir():
            files.append(path)
            continue
        inside = sorted(Path(path).glob("[!._~]*"))
        inside = [each for each in inside if each.suffix.lower() in PARQUET] or [
            each for each in inside if _unpacked_suffix(each) in _IN_FOLDERS
        ]
        if not inside:
            raise InputError(f"cannot read {path}: it is a folder without Parquet or CSV files")
        files += inside
    return files


@contextmanager
def open_file(
    path: FilePath, context: Context, on_bytes: Callable[[bytes], object] | None = None
) -> Iterator[File]:
    """Open a file as what it turns out to be. `on_bytes` is given its content, piece by piece."""
    with ExitStack() as opened:
        if Path(path).suffix.lower() in PARQUET:
            from fim_core.reading.parquet import open_parquet  # Text need not wait for the import.

            yield opened.enter_context(open_parquet(Path(path), context, on_bytes))
            return
        text = Text(path, context.options, context.chunk_bytes, on_bytes)
        opened.enter_context(closing(text))
        try:
            file = _text_file(text, context)
        except InputError as error:
            raise cannot_read(text.name, error) from None
        if text.encoding != "utf-8":
            file.account.how += f"; read as {text.encoding}"
        yield file


def _text_file(text: Text, context: Context) -> File:
    is_named_json = not _JSON.isdisjoint(text.suffixes[-2:])
    if (is_named_json or is_json(text.start)) and not context.options.basket_per_line:
        from fim_core.reading.json_file import open_json

        return open_json(text, context)
    layout = detect_layout(text.start, ".csv" in text.suffixes, context.options, text.separator)
    if layout.columns:
        from fim_core.reading.csv_file import CsvFile

        return CsvFile(text, layout, context)
    return LineFile(text, layout, context)


def _unpacked_suffix(path: Path) -> str:
    is_packed = path.suffix.lower() in (*CODECS, ".xz", ".zip")
    return (path.with_suffix("") if is_packed else path).suffix.lower()
