import random

import pyarrow as pa
import pytest

from fim_core.baskets.dictionary import Dictionary


@pytest.mark.parametrize("seed", range(5))
def test_names_are_numbered_as_they_are_first_seen(seed):
    rng, dictionary, expected = random.Random(seed), Dictionary(), {}
    for count in (0, 1, 300, 5, 4000, 700):
        # Around the 8 bytes at which a name stops being its own key, and alike at both ends.
        ends = [rng.choice(["", "é", "\0", "abc", "abcdefgh" * 2]) for _ in range(count)]
        names = [f"{end}{rng.randrange(500)}{end}" for end in ends]
        names.append("")
        found = dictionary.find(pa.array(names))
        assert found.tolist() == [expected.get(name, -1) for name in names]
        codes = dictionary.encode(pa.array(["before the slice", *names])[1:])
        assert codes.tolist() == [expected.setdefault(name, len(expected)) for name in names]
        assert dictionary.names(pa.string()).to_pylist() == list(expected)
