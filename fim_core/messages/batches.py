"""Decoded messages to baskets, a batch at a time."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from fim_core.baskets.baskets import Baskets
from fim_core.baskets.segments import Segment
from fim_core.limits import MAX_LABEL
from fim_core.messages.messages import Message
from fim_core.messages.segment_names import SegmentNames
from fim_core.parsing.spelling import item_name

TOO_MANY_SEGMENTS = "segments_past_limit"
"""The tally's key for `SegmentNames.refused`."""


def to_baskets(messages: Sequence[Message], names: SegmentNames | None = None) -> Baskets:
    """Turn messages into columns. `names` has the segments so far, and learns the new ones."""
    ids = [message.id for message in messages]
    values = [message.values for message in messages]
    baskets = Baskets.from_lists(
        [message.items for message in messages],
        ids=pa.array(ids, pa.string()) if any(ids) else None,
        labels=_tidy_labels([message.labels for message in messages if message.labels]),
        segments=_segments([message.segments for message in messages], names or SegmentNames()),
        values=values if any(values) else None,
    )
    return replace(baskets, times=np.array([message.time for message in messages], np.int64))


def _segments(found: list[dict[str, str | None] | None], names: SegmentNames) -> dict[str, Segment]:
    if not any(found):
        return {}
    texts: dict[str, list[str | None]] = {}
    for row, facts in enumerate(found):
        for name, text in facts.items() if facts else ():
            if name in texts:
                texts[name][row] = text
            elif text and (kept := names.admit(name)):
                if kept not in texts:
                    texts[kept] = [None] * len(found)
                texts[kept][row] = text
            elif text:
                names.refused += 1
    return {name: Segment.of(its) for name, its in texts.items()}


def _tidy_labels(found: Iterable[dict[Any, Any]]) -> dict[str, str]:
    """Keep each item's last label, cut to a length that no limit refuses."""
    labels: dict[Any, Any] = {}
    for some in found:
        labels |= some
    with suppress(TypeError):  # Tidy text needs no Python step for a label.
        names, texts = list(map(str.strip, labels)), list(map(str.strip, labels.values()))
        is_tidy = all(names) and all(texts) and "".join(names).isascii()
        if is_tidy and max(map(len, texts), default=0) <= MAX_LABEL:
            return dict(zip(names, texts, strict=True))
    return {
        name: text
        for item, label in labels.items()
        if type(label) in (str, int)
        and (name := item_name(item))
        and (text := str(label).strip()[:MAX_LABEL])
    }
