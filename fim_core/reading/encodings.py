"""Bytes to UTF-8, with no guessing."""

import codecs
from collections.abc import Iterable, Iterator

import numpy as np

from fim_core.errors import InputError

NOT_UTF8 = (
    "it is not UTF-8 text. Save it as UTF-8, or name its encoding: `encoding='cp1252'` for Excel "
    "in Western Europe and America, cp1250 in Central Europe, cp1251 for Cyrillic"
)
_USUAL = ("cp1252", "cp1250", "cp1251")
_ONE_BAD_BYTE = (
    "a byte is not UTF-8, unlike the rest of the text. Mend that line, since another `encoding=` "
    "would garble the rest"
)


class Utf8:
    """Text is UTF-8, or UTF-16 by its byte-order mark, unless another encoding is `given`."""

    def __init__(self, start: bytes, given: str | None) -> None:
        is_utf16 = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        self.encoding = codecs.lookup(given or ("utf-16" if is_utf16 else "utf-8")).name
        self._decoder = codecs.getincrementaldecoder(self.encoding)()
        self._line_end = ord("\n" if b"\n" in start else "\r")
        self._lines = 0
        self._start = start
        self._has_accents = False

    def of(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        """Yield each block as UTF-8. InputError names the first line that cannot be decoded."""
        is_utf8 = self.encoding == "utf-8"
        try:
            for block in blocks:
                if not is_utf8:
                    block = self._decoder.decode(block).encode()
                elif not block.isascii() or self._decoder.getstate()[0]:
                    self._has_accents |= not self._decoder.decode(block).isascii()
                self._lines += int(np.count_nonzero(np.frombuffer(block, "u1") == self._line_end))
                yield block
            self._decoder.decode(b"", final=True)
        except UnicodeDecodeError as bad:
            before = bad.object[: bad.start].decode(self.encoding, "replace")
            line = self._lines + before.count(chr(self._line_end)) + 1
            if is_utf8 and not self._lines and b"\0" in self._start[:1024]:
                yield self._start  # The reader can name some of the formats that are not text.
            raise self._complaint(bad.object, f"line {line:,}: ") from None
        except UnicodeError:
            raise self._complaint(b"") from None

    def _complaint(self, block: bytes, place: str = "") -> InputError:
        if self.encoding != "utf-8":
            return InputError(
                f"{place}it is not {self.encoding} text",
                "name its encoding with `encoding=`",
                choices=[name for name in ("utf-8", *_USUAL) if name != self.encoding],
            )
        text = block.decode(errors="replace")
        bad = text.count("\ufffd")
        good = len(text) - len(text.encode("ascii", "ignore")) - bad
        if self._has_accents or good > 2 * bad:
            return InputError(place + _ONE_BAD_BYTE)
        return InputError(place + NOT_UTF8, choices=_USUAL)
