import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fim_core import InputError
from fim_core.io.messages.decoder import Decoder
from fim_core.io.options import MessageOptions
from fim_core.parsing.times import format_time, parse_time
from tests.reading.decoded import decoded

MARCH = 1_772_359_200_000


def decode(*values):
    return decoded(values).baskets


def test_items_are_trimmed_text_and_count_once():
    baskets = decode([7, "x"], ["7", " x ", "x"], ["007", None, ""], [])
    assert baskets.to_lists() == [["7", "x"], ["7", "x"], ["007"], []]
    assert baskets.times.tolist() == [7] * 4


def test_other_fields_are_ignored_even_with_the_names_that_publish_uses():
    batch = decoded([{"items": ["a"], "id": 17, "note": None, "file": {}, "n": "x", "labels": 1}])
    assert (batch.baskets.to_lists(), batch.baskets.ids.to_pylist()) == ([["a"]], ["17"])
    assert (batch.provenance.files.to_list(), batch.baskets.labels) == ([None], {})


def test_space_before_a_message_changes_nothing():
    assert decode(b' ["a"]', b'\n{"items": ["a"]}', ["a"]).to_lists() == [["a"]] * 3


def test_a_plain_message_may_name_its_customer():
    sent = [{"items": [], "customer": each} for each in (7, " c ", None, {"id": 7})]
    assert decode(*sent).customers.to_pylist() == ["7", "c", None, None]


def test_a_published_message_says_where_it_is_from():
    batch = decoded([{"fim": 1, "items": ["a"], "file": "f", "n": 3, "labels": {"a": "Apple"}}])
    assert (batch.provenance.files.to_list(), batch.provenance.places.tolist()) == (["f"], [6])
    assert batch.baskets.labels == {"a": "Apple"}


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
    assert decode({"items": [], "time": time}).times.tolist() == [MARCH]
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
    assert decode(nested(32)).to_lists() == [[]]
    assert decode({"items": ['\\"' + "[" * 99]}).to_lists() == [['\\"' + "[" * 99]]
    assert len(decode(["é" * 512], list(range(10_000))).codes) == 10_001


USUAL = [
    b'{"items":["a",7]}',
    b'{"id":" x ","items":[],"time":"2026-03-01"}',
    b'{"id":3,"items":[]}',
]
ODD = [b'["a"]', b"{", b'{"items":[],"time":"soon"}', b'{"fim":1,"items":["a"],"n":2}', nested(40)]
ODD += [b'{"items":["%b"]}' % (b"x" * 2000), b'{"items":["a","b","c"],"paid":true}']
PUBLISHED = [b'{"fim":1,"items":["a"],"n":2,"id":" 5"}', b'{"fim":1,"items":["a"],"values":[]}']
PUBLISHED += [b'{"items":["a"],"file":"f"}', b'{"items":["a"],"n":1,"fim":1}']


CELLS = [1, 1.234, "1.234", "1,234", "2,5", "x", None, True, {}, "01/02/2026", "13/02/2026", 46000]
ORDERS = [
    json.dumps({"items": ["a", 7], "paid": [each, 2], "time": each, "id": each}).encode()
    for each in CELLS
]
ORDERS += [json.dumps({"items": ["a"], "paid": [each]}).encode() for each in CELLS]
ORDERS += [json.dumps({"items": ["a"], "time": each}).encode() for each in CELLS]
OPTIONS = [{}, {"max_basket_items": 2}, {"where": "paid=true"}, {"where": "paid>1"}]
OPTIONS += [{"price_path": "paid"}, {"quantity_path": "paid", "decimal_mark": "comma"}]


def outcomes(decoder, raws):
    batch = decoder.decode(raws, 7)
    baskets, found = batch.baskets, {miss.row: str(miss) for miss in batch.misses}
    for at, row in enumerate(batch.rows.tolist()):
        one = baskets[at : at + 1]
        numbers = (
            sorted(it[it == it]) if it is not None else [] for it in (one.values, one.quantities)
        )
        found[row] = one.to_lists(), one.times.item(), one.ids and one.ids[0].as_py(), *numbers
    return [found[row] for row in range(len(raws))], batch.tally


@given(
    st.lists(st.sampled_from(USUAL + ODD + PUBLISHED + ORDERS), max_size=6),
    st.sampled_from(OPTIONS),
)
def test_messages_read_together_give_what_each_gives_alone(raws, options):
    decoder = Decoder(MessageOptions.of(options))
    alone = [outcomes(decoder, [raw]) for raw in raws]
    together, tally = outcomes(decoder, raws)
    assert together == [one for [one], _ in alone]
    assert tally == sum((its for _, its in alone), Counter())
