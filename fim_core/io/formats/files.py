"""The stage that opens a file as what it turns out to be."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from fim_core.baskets.baskets import Baskets
from fim_core.errors import InputError
from fim_core.io.formats.basket_lines import BasketLines
from fim_core.io.formats.csv import csv_table
from fim_core.io.formats.json import JsonMessages, has_rows, is_json, json_messages, json_table
from fim_core.io.formats.sniff import Layout, sniff
from fim_core.io.formats.text import CODECS, WORKBOOKS, FilePath, Text, open_text
from fim_core.io.options import ReadingOptions, ReadSettings
from fim_core.io.table import Table, naming

CHUNK_BYTES = 8 << 20
PARQUET = {".parquet", ".parq", ".pq"}
_JSON = {".json", ".jsonl", ".ndjson"}
_IN_FOLDERS = {".csv", ".tsv", ".dat", *_JSON, *WORKBOOKS}


class OpenFile(NamedTuple):
    name: str
    content: Table | BasketLines | JsonMessages | Baskets
    encoding: str = "utf-8"
    is_sheet: bool = False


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
    path: FilePath,
    settings: ReadSettings,
    sheet: str | None = None,
    on_bytes: Callable[[bytes], object] | None = None,
) -> Iterator[OpenFile]:
    """`on_bytes` is given its content, piece by piece."""
    if Path(path).suffix.lower() in PARQUET:
        from fim_core.io.formats.parquet import open_parquet  # Text need not wait for the import.

        with open_parquet(Path(path), settings, on_bytes) as table:
            yield OpenFile(str(Path(path)), table or Baskets.concat([]))
        return
    options = settings.options
    with open_text(path, settings.chunk_bytes, options.encoding, sheet, on_bytes) as text:
        with naming(text.name):
            content = _sniffed(text, options)
        if text.is_sheet and len(options.sheet) > 1:
            text.name += f" ({sheet})"
        if isinstance(content, Layout):
            opened = csv_table(text, content) if content.columns else BasketLines(text, content)
            yield OpenFile(text.name, opened, text.encoding, text.is_sheet)
        else:
            rows = json_table(content) if has_rows(text, options) else content
            yield OpenFile(text.name, rows, text.encoding)


def _sniffed(text: Text, options: ReadingOptions) -> Layout | JsonMessages:
    is_any_json = is_json(text) or not _JSON.isdisjoint(text.suffixes[-2:])
    if is_any_json and not options.basket_per_line:
        return json_messages(text, options)
    return sniff(text.start, ".csv" in text.suffixes, options, text.separator)


def _unpacked_suffix(path: Path) -> str:
    is_packed = path.suffix.lower() in (*CODECS, ".xz", ".zip")
    return (path.with_suffix("") if is_packed else path).suffix.lower()


def is_pipe(path: FilePath) -> bool:
    return os.fspath(path) == "-" or Path(path).is_fifo() or Path(path).is_char_device()
