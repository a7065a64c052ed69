"""Sizes past which input is refused, and what one piece of work may use."""

from typing import NamedTuple

MAX_BASKET_ITEMS = 10_000
MAX_ITEM_BYTES = 1_024
MAX_LABEL = 256
MAX_SEGMENTS = 32
MAX_SEGMENT_NAME = 64
MAX_SEGMENT_TEXT = 256
MAX_SEGMENT_VALUES = 10_000
MAX_LINE_VALUE = 1e15
MAX_MESSAGE_BYTES = 1 << 20
MAX_PAGE_BYTES = 8 << 20
MAX_PAGE_BASKETS = 10_000
MAX_GROUP_LINES = 10_000
MAX_OPEN_GROUP_BYTES = 64 << 20
MAX_JSON_DEPTH = 32
MAX_REQUEST_BYTES = 64 << 20
MAX_UNPACKED_UPLOAD_BYTES = 256 << 20
MAX_PAGE_ROWS = 100_000
MAX_RESULT_BYTES = 256 << 20
MOST_AHEAD_MILLISECONDS = 5 * 60 * 1000
"""The service believes no time that is further in the future."""

DEFAULT_MAX_SIZE = 4
"""The largest set that a counter tracks, and that trends and comparisons of files look for."""
NEGLIGIBLE_WEIGHT = 0.01
"""So small a part of one basket is not told from nothing. It sets a window's horizon."""


class ResourceLimits(NamedTuple):
    """What one recount may use."""

    memory: int = 1 << 30
    threads: int | None = None
    dask: str | None = None
    seconds: float | None = None
