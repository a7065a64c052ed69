"""The limit on a JSON message's depth."""

import numba
import numpy as np

from fim_core.limits import MAX_JSON_DEPTH

TOO_DEEP = f"the JSON is nested deeper than the limit of {MAX_JSON_DEPTH} levels"
_QUOTE, _BACKSLASH, _OPEN, _CLOSE = b'"\\{}'
_SQUARE_TO_CURLY = 0x20


# It keeps the GIL: winning that back for each message would take far longer than the scan.
@numba.njit(cache=True)  # type: ignore[untyped-decorator]
def is_too_deep(raw: bytes) -> bool:
    """Tell whether `raw`, which is valid JSON, is past the limit."""
    opened = np.int32(0)  # The narrower the sum, the more bytes a vector instruction takes.
    for at in range(len(raw)):
        opened = np.int32(opened + (np.uint8(raw[at] | _SQUARE_TO_CURLY) == _OPEN))
    if opened <= MAX_JSON_DEPTH:
        return False
    depth, is_text, is_escaped = 0, False, False
    for at in range(len(raw)):
        byte = raw[at]
        if is_text:
            is_text = is_escaped or byte != _QUOTE
            is_escaped = byte == _BACKSLASH and not is_escaped
        elif byte == _QUOTE:
            is_text = True
        elif byte | _SQUARE_TO_CURLY == _CLOSE:
            depth -= 1
        elif byte | _SQUARE_TO_CURLY == _OPEN:
            depth += 1
            if depth > MAX_JSON_DEPTH:
                return True
    return False
