"""What the fuzz tests share. FIM_TEST_EXAMPLES=20000 makes a long run of them."""

import os

from hypothesis import Phase, settings
from hypothesis import strategies as st

fuzzed = settings(
    max_examples=int(os.environ.get("FIM_TEST_EXAMPLES", 100)), phases=[Phase.generate]
)

EDGE_BYTES = [b"\0", b"\1", b"\x7f", b"\x80", b"\xc0", b"\xff", b"\0\0", b"\xff" * 4, b"\xf0\x7f"]


@st.composite
def damaged(draw, samples, words=EDGE_BYTES):
    """One of `samples`, with a few runs overwritten, inserted, removed or copied."""
    data = bytearray(draw(st.sampled_from(samples)))
    # Hypothesis's own integers would favour the first bytes.
    rng = draw(st.randoms(use_true_random=True))
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, source = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        copied = data[source : source + rng.choice([1, 2, 4, 8, 40])]
        new = rng.choice([rng.choice(words), rng.choice(words), rng.randbytes(1), copied])
        removed = rng.choice([len(new)] * 6 + [0, 0, 0, 1, 9, len(data)])
        data[at : at + removed] = new
    return bytes(data)


def flip_bit(data, at, bit=0):
    changed = bytearray(data)
    changed[at] ^= 1 << bit
    return bytes(changed)


def assert_clear(error):
    assert 10 < len(str(error)) < 2000
    assert "\n" not in str(error)
    str(error).encode()
