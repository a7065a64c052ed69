"""One large file with a basket a line, as spans that different machines can read."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.source import BasketSource
from fim_core.errors import InputError
from fim_core.reading.base import File
from fim_core.reading.layout import Layout
from fim_core.reading.line_file import LineFile, without_empty
from fim_core.reading.lines import parse_lines

_LONGEST_LINE = 1 << 24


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


def line_spans(opened: File, span_bytes: int) -> list[LineSpan]:
    """Return spans of about this size, or none for a file that only the reader can take whole."""
    is_plain = opened.options.given().keys() <= {"separator", "basket_per_line"}
    if not (isinstance(opened, LineFile) and opened.text.is_verbatim and is_plain):
        return []
    path, layout = opened.text.path, opened.layout
    try:
        with path.open("rb") as file:
            size, bounds = path.stat().st_size, [layout.skipped_bytes]
            while file.seek(bounds[-1] + span_bytes) < size:
                if not file.readline(_LONGEST_LINE).endswith(b"\n"):
                    break
                bounds.append(file.tell())
    except OSError:
        return []  # The reader says what is wrong.
    if len(bounds) == 1:
        return []
    return [LineSpan(path, size, layout, *span) for span in pairwise([*bounds, size])]
