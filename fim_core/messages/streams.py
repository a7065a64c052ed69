"""The decoder for a topic or for POSTs."""

from fim_core.messages.decoding import Decoder
from fim_core.messages.groups import Line
from fim_core.messages.lines import LineDecoder
from fim_core.messages.messages import Message, MessageDecoder
from fim_core.messages.options import MessageOptions

_PUBLISHED = b'{"fim":'


class GroupedDecoder(Decoder[Message | list[Line] | None]):
    """Reads lines, but takes whole baskets from `fim publish`, so that a backfill works."""

    def __init__(self, options: MessageOptions) -> None:
        super().__init__(options, limit_pages=True)
        most = options.max_basket_items
        self._lines = LineDecoder(options)
        self._baskets = MessageDecoder(
            MessageOptions(timezone=options.timezone, max_basket_items=most)
        )
        self.tally = self._baskets.tally = self._lines.tally
        self.values_seen = self._lines.values_seen

    def decode(self, raw: bytes, default_time: int) -> Message | list[Line] | None:
        if raw[:7] == _PUBLISHED:
            return self._baskets.decode(raw, default_time)
        return self._lines.decode(raw, default_time) or None

    def why_dropped(self, raw: bytes) -> str:
        if raw[:7] == _PUBLISHED:
            return self._baskets.why_dropped(raw)
        return "left out by `where=`, or as it has no line"


StreamDecoder = MessageDecoder | GroupedDecoder


def stream_decoder(options: MessageOptions) -> StreamDecoder:
    return GroupedDecoder(options) if options.group_by else MessageDecoder(options)
