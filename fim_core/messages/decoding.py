"""What the decoders of baskets and of lines share: pages, limits and reasons to reject."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from fim_core.errors import InputError
from fim_core.limits import MAX_ITEM_BYTES, MAX_MESSAGE_BYTES
from fim_core.messages.nesting import TOO_DEEP
from fim_core.messages.options import MessageOptions
from fim_core.messages.pages import Pages

Decoded = TypeVar("Decoded")

UNDECODABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
# A character takes at most four bytes.
SURELY_SHORT = MAX_ITEM_BYTES // 4


class Outcomes(NamedTuple, Generic[Decoded]):
    """Columns with a row for each message, or for each that was on a page."""

    rows: Sequence[int]
    """Which of the given messages it is, or was on."""
    raws: Sequence[bytes]
    decoded: list[Decoded | InputError]


class Decoder(ABC, Generic[Decoded]):
    def __init__(self, options: MessageOptions, limit_pages: bool) -> None:
        self.tally: Counter[str] = Counter()
        """What was dropped, and which paths were missing. `mapping` and `lines` name the keys."""
        self.values_seen: dict[str, set[str]] = {}
        """Some values of each field that `where` names."""
        self.pages = Pages(options.baskets_path, limit_pages) if options.baskets_path else None

    @abstractmethod
    def decode(self, raw: bytes, default_time: int) -> Decoded:
        """Read one message that is no page. InputError says why to reject it."""

    def read(self, raw: bytes, default_time: int) -> Iterator[tuple[bytes, Decoded | InputError]]:
        """Yield the message, or each that is on its page, with what it gives or why it cannot."""
        try:
            page = self.pages.split(raw) if self.pages else None
            if page is None:
                yield raw, self.decode(raw, default_time)
                return
        except InputError as error:
            page = []
            yield raw, error
        except UNDECODABLE as error:
            page = []
            yield raw, refusal(error)
        for number, one in enumerate(page, 1):
            try:
                yield one, self.decode(one, default_time)
            except InputError as error:
                yield one, InputError(f"basket {number:,} of the page: {error}")

    def read_all(self, raws: Sequence[bytes], default_times: Sequence[int]) -> Outcomes[Decoded]:
        """As `read` for each message, but with no step between one and the next."""
        decoded: list[Decoded | InputError] = []
        if self.pages:
            rows, ones = [], []
            for row, page in enumerate(map(self.read, raws, default_times)):
                for one, outcome in page:
                    rows.append(row)
                    ones.append(one)
                    decoded.append(outcome)
            return Outcomes(rows, ones, decoded)
        rest = map(self.decode, raws, default_times)
        while True:
            try:
                decoded += rest
                return Outcomes(range(len(raws)), raws, decoded)
            except InputError as error:  # The list keeps what came before it.
                decoded.append(InputError(str(error)))

    def take_tally(self) -> dict[str, int]:
        """Return the tally so far, and start it again."""
        taken = dict(self.tally)
        self.tally.clear()
        return taken


def refusal(error: Exception, wanted: str = "basket") -> InputError:
    """Say why a message that raised one of `UNDECODABLE` is rejected."""
    if isinstance(error, msgspec.ValidationError):
        return InputError(f"not a {wanted}: {error}")
    return InputError(TOO_DEEP if isinstance(error, RecursionError) else f"not JSON: {error}")


def too_large(raw: bytes) -> InputError:
    return InputError(f"the message has {len(raw):,} bytes; the limit is {MAX_MESSAGE_BYTES:,}")


def check_lengths(kind: str, texts: list[Any]) -> None:
    try:
        if len("".join(texts)) <= SURELY_SHORT or max(map(len, texts)) <= SURELY_SHORT:
            return
    except TypeError:  # Some are numbers or null.
        pass
    if max(map(len, map(str.encode, map(str, texts)))) > MAX_ITEM_BYTES:
        raise InputError(f"{kind} is longer than the limit of {MAX_ITEM_BYTES:,} bytes")
