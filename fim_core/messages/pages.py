"""A message that holds several baskets, as a page of a shop's API does."""

import msgspec

from fim_core.errors import InputError
from fim_core.limits import MAX_PAGE_BASKETS, MAX_PAGE_BYTES
from fim_core.messages.fields import Field
from fim_core.messages.paths import EACH, Path, Projection, kind_of


class Pages:
    """Cuts pages into messages. A file is its user's own, so its pages need not be `limited`.

    >>> Pages("orders[]").split(b'{"orders": [["tea"], {"items": ["jam"]}], "next": null}')
    [b'["tea"]', b'{"items": ["jam"]}']
    """

    def __init__(self, text: str, limited: bool = True) -> None:
        path = Field(text, "baskets_path").path
        self._path = path if path.lines else Field(path.text + "[]", "baskets_path").path
        self._values = Projection([Path.parse("fim", ""), self._path], msgspec.Raw).values
        self._limited = limited

    def split(self, raw: bytes) -> list[bytes] | None:
        """Return the page's messages, or None for a message of `fim publish`, which is no page."""
        if self._limited and len(raw) > MAX_PAGE_BYTES:
            raise InputError(f"the page has {len(raw):,} bytes; the limit is {MAX_PAGE_BYTES:,}")
        mark, found = self._values(raw)
        if mark is not None and bytes(mark) == b"1":
            return None
        if found is None or (found and not any(found)):
            page, path = msgspec.json.decode(raw), self._path
            why = path.why_missing(page) or f"it is {kind_of(path.first_in(page))}"
            raise InputError(f"no baskets at {path.text} (`baskets_path=`): {why}")
        if self._limited and len(found) > MAX_PAGE_BASKETS:
            raise InputError(
                f"the page has {len(found):,} baskets; the limit is {MAX_PAGE_BASKETS:,}"
            )
        return [bytes(each or b"null") for each in found]

    def page_of(self, message: bytes) -> bytes:
        """Return a page that holds this message alone."""
        for step in reversed(self._path.steps):
            name = msgspec.json.encode(step)
            message = b"[%b]" % message if step is EACH else b"{%b:%b}" % (name, message)
        return message
