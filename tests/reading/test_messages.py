import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fim_core import InputError
from fim_core.messages.batches import to_baskets
from fim_core.messages.messages import MessageDecoder
from fim_core.messages.options import MessageOptions
from fim_core.parsing.times import format_time, parse_time

MARCH = 1_772_359_200_000


def decode(value):
    raw = value if isinstance(value, bytes) else json.dumps(value).encode()
    return MessageDecoder().decode(raw, 7)


def test_items_are_trimmed_text_and_count_once():
    values = [[7, "x"], ["7", " x ", "x"], ["007", None, ""], []]
    baskets = to_baskets([decode(value) for value in values])
    assert baskets.to_lists() == [["7", "x"], ["7", "x"], ["007"], []]
    assert baskets.times.tolist() == [7] * 4


def test_other_fields_are_ignored_even_with_the_names_that_publish_uses():
    message = decode({"items": ["a"], "id": 17, "note": None, "file": {}, "n": "x", "labels": 1})
    assert (message.items, message.id, message.file, message.labels) == (["a"], "17", None, None)


def test_space_before_a_message_changes_nothing():
    assert decode(b' ["a"]') == decode(b'\n{"items": ["a"]}') == decode(["a"])


def test_a_published_message_says_where_it_is_from():
    message = decode({"fim": 1, "items": ["a"], "file": "f", "n": 3, "labels": {"a": "Apple"}})
    assert (message.file, message.n, to_baskets([message]).labels) == ("f", 3, {"a": "Apple"})


@pytest.mark.parametrize(
    "time",
    [
        "2026-03-01T10:00:00Z",
        "2026-03-01 11:00:00+01:00",
        "2026-03-01T10:00",
        MARCH,
        MARCH // 1000,
        MARCH / 1000,
        MARCH * 1000,
        MARCH * 10**6 + 999,
        str(MARCH * 1000),
        str(MARCH // 1000),
    ],
)
def test_a_time_is_iso_or_epoch(time):
    assert decode({"items": [], "time": time}).time == MARCH
    assert format_time(parse_time(time)) == "2026-03-01T10:00:00Z"


def nested(levels):
    return b'{"items":[],"x":' + b"[" * (levels - 1) + b"]" * (levels - 1) + b"}"


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (b"\xff\x00", "not JSON"),
        (b'["\xff"]', "not JSON"),
        (b'["\\ud800"]', "not JSON"),
        (b"", "not JSON"),
        ("milk", "the message is text"),
        ({"products": []}, "`items`"),
        ([["a"]], "an item is a list"),
        ([True], "an item is true or false"),
        ({"items": [], "time": "01/02/2026"}, "ISO 8601"),
        ({"items": [], "time": MARCH * 10**9}, "ISO 8601"),
        (["é" * 513], "1,024 bytes"),
        ({"items": [], "id": "x" * 1025}, "1,024 bytes"),
        (list(range(10_001)), "10,000"),
        (["x" * 1000] * 1100, "1,048,576"),
        (nested(33), "32 levels"),
        (nested(100_000), "32 levels"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_message_is_rejected_with_its_reason(value, reason):
    with pytest.raises(InputError, match=reason):
        decode(value)


def test_messages_at_the_limits_pass():
    assert decode(nested(32)).items == []
    assert decode({"items": ['\\"' + "[" * 99]}).items == ['\\"' + "[" * 99]
    assert len(to_baskets([decode(["é" * 512]), decode(list(range(10_000)))]).codes) == 10_001


USUAL = [
    b'{"items":["a",7]}',
    b'{"id":" x ","items":[],"time":"2026-03-01"}',
    b'{"id":3,"items":[]}',
]
ODD = [b'["a"]', b"{", b'{"items":[],"time":"soon"}', b'{"fim":1,"items":["a"],"n":2}', nested(40)]
ODD += [b'{"items":["%b"]}' % (b"x" * 2000), b'{"items":["a","b","c"],"paid":true}']
PUBLISHED = [b'{"fim":1,"items":["a"],"n":2,"id":" 5"}', b'{"fim":1,"items":["a"],"values":[]}']
PUBLISHED += [b'{"items":["a"],"file":"f"}', b'{"items":["a"],"n":1,"fim":1}']


@given(
    st.one_of(st.lists(st.sampled_from(it), max_size=5) for it in (USUAL, PUBLISHED, USUAL + ODD)),
    st.sampled_from([{}, {"max_basket_items": 2}, {"where": ("paid=true",)}]),
)
def test_messages_read_together_give_what_each_gives_alone(raws, options):
    together, alone = (MessageDecoder(MessageOptions(**options)) for _ in range(2))
    read = together.read_all(raws, range(len(raws)))
    expected = [(row, *pair) for row, raw in enumerate(raws) for pair in alone.read(raw, row)]
    assert repr(list(zip(*read, strict=True))) == repr(expected)
    assert together.tally == alone.tally
