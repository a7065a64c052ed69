"""Keeps the segments of a stream or a reading within their limits."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from dataclasses import replace

import numpy as np

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.segments import Segment
from fim_core.errors import InputError
from fim_core.limits import MAX_SEGMENT_TEXT, MAX_SEGMENT_VALUES, MAX_SEGMENTS

OUTLET = "="
"""Starts the name of a segment that carries an order's store or till only until it is grouped."""


class SegmentNames:
    """The segments of a stream or a reading. Each is spelled as it first was, in whatever case."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._spellings = {name.casefold(): name for name in names}
        self.refused = 0
        """The values that were left out because their segment came after the limit."""

    @property
    def names(self) -> list[str]:
        return list(self._spellings.values())

    def admit(self, name: str) -> str | None:
        """Return the name to keep the segment under, or None if there is no room for it."""
        if len(self._spellings) < MAX_SEGMENTS:
            return self._spellings.setdefault(name.casefold(), name)
        return self._spellings.get(name.casefold())

    def admit_all(self, segments: Mapping[str, Segment]) -> dict[str, Segment]:
        """Return those that have a value and find room, under the names to keep."""
        kept = {}
        for name, segment in segments.items():
            if not (filled := int(np.count_nonzero(segment.codes >= 0))):
                continue
            if spelled := self.admit(name):
                kept[spelled] = segment.compact()
            else:
                self.refused += filled
        return kept


class SegmentLimits:
    """A file's segment past a limit is an error if the user asked for it, and else is left out."""

    def __init__(self) -> None:
        self.names = SegmentNames()
        self._seen: defaultdict[str, set[str]] = defaultdict(set)
        self.left_out: dict[str, str] = {}
        """Why each is. Baskets from before it broke the limit still have it."""

    @property
    def notes(self) -> list[str]:
        notes = [
            f"{name!r} is not kept as a segment: {why}." for name, why in self.left_out.items()
        ]
        if self.names.refused:
            notes.append(f"Only the first {MAX_SEGMENTS} segments are kept, which is the limit.")
        return notes

    def admit(
        self, baskets: Baskets, file: str, asked: Container[str], stored: Container[str] = ()
    ) -> Baskets:
        """Return the baskets with the segments that may stay. `stored` ones have no limit."""
        kept = {name: it for name, it in baskets.segments.items() if name.startswith(OUTLET)}
        others = {name: it for name, it in baskets.segments.items() if name not in kept}
        for name, segment in self.names.admit_all(others).items():
            if name in stored or not (why := self._why_unfit(name, segment)):
                kept[name] = segment
            elif name in asked:
                raise InputError(f"{file}: {name!r} cannot be a segment: {why}")
            else:
                self.left_out[name] = why
        return replace(baskets, segments=kept)

    def _why_unfit(self, name: str, segment: Segment) -> str | None:
        if name in self.left_out:
            return self.left_out[name]
        texts = segment.values[: MAX_SEGMENT_VALUES + 1].to_pylist()
        self._seen[name].update(texts)
        if len(self._seen[name]) > MAX_SEGMENT_VALUES:
            return f"it has over {MAX_SEGMENT_VALUES:,} values, which is the limit"
        if max(map(len, texts)) > MAX_SEGMENT_TEXT:
            return f"a value has over {MAX_SEGMENT_TEXT} characters, which is the limit"
        return None
