"""Keeps the segments of one reading within their limits."""

from collections import defaultdict
from collections.abc import Container
from dataclasses import replace

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.segments import Segment
from fim_core.errors import InputError
from fim_core.limits import MAX_SEGMENT_TEXT, MAX_SEGMENT_VALUES, MAX_SEGMENTS
from fim_core.messages.segment_names import SegmentNames


class Census:
    """A segment past a limit is an error if the user asked for it, and else is left out."""

    def __init__(self) -> None:
        self.names = SegmentNames()
        self._seen: defaultdict[str, set[str]] = defaultdict(set)
        self._left_out: dict[str, str] = {}

    @property
    def notes(self) -> list[str]:
        notes = [
            f"{name!r} is not kept as a segment: {why}." for name, why in self._left_out.items()
        ]
        past_limit = f"Only the first {MAX_SEGMENTS} segments are kept, which is the limit."
        return notes + [past_limit] * bool(self.names.refused)

    def admit(
        self, baskets: Baskets, file: str, asked: Container[str], stored: Container[str] = ()
    ) -> Baskets:
        """Return the baskets with the segments that may stay. `stored` ones have no limit."""
        kept = {}
        for name, segment in baskets.segments.items():
            if not len(segment.values):
                continue
            if (spelled := self.names.admit(name)) is None:
                self.names.refused += 1
            elif name in stored or not (why := self._why_unfit(spelled, segment)):
                kept[spelled] = segment
            elif name in asked:
                raise InputError(f"{file}: {name!r} cannot be a segment: {why}")
            else:
                self._left_out[spelled] = why
        return replace(baskets, segments=kept) if baskets.segments else baskets

    def settled(self, baskets: Baskets) -> Baskets:
        """Once all is read, drop the segments that broke a limit only after these baskets."""
        kept = {name: it for name, it in baskets.segments.items() if name not in self._left_out}
        return replace(baskets, segments=kept)

    def _why_unfit(self, name: str, segment: Segment) -> str | None:
        if name in self._left_out:
            return self._left_out[name]
        texts = segment.values[: MAX_SEGMENT_VALUES + 1].to_pylist()
        self._seen[name].update(texts)
        if len(self._seen[name]) > MAX_SEGMENT_VALUES:
            return f"it has over {MAX_SEGMENT_VALUES:,} values, which is the limit"
        if max(map(len, texts)) > MAX_SEGMENT_TEXT:
            return f"a value has over {MAX_SEGMENT_TEXT} characters, which is the limit"
        return None
