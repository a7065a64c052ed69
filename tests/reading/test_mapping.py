"""A shop's own messages, read by paths."""

import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fim_core import InputError
from fim_core.io.messages.parsing import parse_messages
from fim_core.io.options import MessageOptions
from tests.reading.decoded import decoded

SKU = "order.lines[].sku"
QUANTITY = "order.lines[].n"


def order(*lines, **fields):
    return {"order": {"lines": list(lines), "number": 17}, **fields}


def line(sku, n=1, **fields):
    return {"sku": sku, "n": n, **fields}


def read(values, **options):
    batch = decoded(values, **{"items_path": SKU} | options)
    return batch.baskets, dict(batch.tally)


def test_paths_find_items_ids_times_and_labels():
    baskets, tally = read(
        [order(line("007", title=" Tea "), line(7, title="Jam"), at="1970-01-01T00:01:00Z")],
        id_path="$.order.number",
        time_path=".at",
        label_path="order.lines[*].title",
    )
    assert (baskets.to_lists(), baskets.ids.to_pylist()) == ([["007", "7"]], ["17"])
    assert (baskets.times.tolist(), baskets.labels) == ([60_000], {"007": "Tea", "7": "Jam"})
    assert tally == {}


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("skus", {"skus": ["a", None, "b"]}),
        ("skus[]", {"skus": ["a", "b"]}),
        ("[].sku", [{"sku": "a"}, {"sku": "b"}, None, 3]),
        ("boxes[].lines[].sku", {"boxes": [{"lines": [line("a")]}, {}, {"lines": [line("b")]}]}),
        ("boxes[].skus[]", {"boxes": [{"skus": ["a"]}, {"skus": ["b"]}]}),
        (r"shop\.v1.line items[].é", {"shop.v1": {"line items": [{"é": "a"}, {"é": "b"}]}}),
    ],
)
def test_items_are_found_in_each_shape(path, value):
    assert read([value], items_path=path)[0].to_lists() == [["a", "b"]]


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("products[].sku", "the message has no `products`; it has order.…, kind"),
        ("order.lines[].SKU", r"order.lines\[\] has no `SKU`; it has sku, n"),
        ("order.lines.sku", r"order.lines is a list, not an object, so write order.lines\[\]"),
        ("order.lines", r"write order.lines\[\].FIELD, with one of sku, n"),
        ("order[].sku", "order is an object, not a list"),
        ("kind", "it is text, not a list"),
    ],
)
def test_a_wrong_path_gets_a_reason_that_helps_to_fix_it(path, reason):
    with pytest.raises(InputError, match=reason):
        read([order(line("a"), kind="sale")], items_path=path)


def test_an_order_with_no_lines_or_null_items_is_an_empty_basket():
    assert read([order(), order(line(None))])[0].to_lists() == [[], []]


def test_other_paths_that_are_missing_are_tallied():
    paths = {"id_path": "a.b", "time_path": "t", "label_path": "order.lines[].x"}
    paths |= {"quantity_path": "q", "attribute_path": "store", "where": "kind!=test"}
    baskets, tally = read([order(line("a"), a="text")] * 2, **paths)
    assert (baskets.to_lists(), baskets.ids, baskets.labels) == ([["a"]] * 2, None, {})
    missing = ("a.b", "t", "order.lines[].x", "q", "store", "kind")
    assert tally == {f"missing:{path}": 2 for path in missing}


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        (["status=paid"], "a"),
        (["status!=paid"], "bc"),
        (["status=paid", "status=sent"], "ab"),
        (["status!=paid", "test=false"], "b"),
        (["shop=7"], "ab"),
        (["cancelled=null"], "ac"),
        (["tags=vip"], "a"),
        (["tags[]!=vip"], "bc"),
    ],
)
def test_where_keeps_the_messages_that_match(where, kept):
    values = [
        order(line("a"), status="paid", test=True, shop=7, cancelled=None, tags=["new", "vip"]),
        order(line("b"), status="sent", test=False, shop="7", cancelled="today", tags=[]),
        order(line("c")),
    ]
    baskets, tally = read(values, where=where)
    assert (baskets.to_lists(), tally["where"]) == ([[item] for item in kept], 3 - len(kept))


def test_where_drops_other_events_before_their_items_are_missed():
    assert read([{"kind": "login"}], where="kind=sale")[1] == {"where": 1}


def test_where_on_the_lines_keeps_lines_as_it_keeps_a_tables_rows():
    values = [
        order(line("a", kind="goods"), line("post", kind="fee")),
        order(line("x", kind="fee")),
    ]
    baskets, tally = read(values, where="order.lines[].kind!=fee")
    assert (baskets.to_lists(), tally) == ([["a"]], {"where": 1})


def test_returns_are_dropped_unless_kept():
    values = [order(line("a", "2"), line("b", -1), line("c", 0.5)), order(line("d", 0))]
    baskets, tally = read(values, quantity_path=QUANTITY)
    assert (baskets.to_lists(), tally) == ([["a", "c"]], {"returned_lines": 2, "returns": 1})
    baskets, tally = read(values, quantity_path=QUANTITY, keep_returns=True)
    assert (baskets.to_lists(), tally) == ([["a", "b", "c"], ["d"]], {})
    with pytest.raises(InputError, match="the quantity 'many' is not a number"):
        read([order(line("a", "many"))], quantity_path=QUANTITY)
    with pytest.raises(InputError, match="1 values for 2 items"):
        read([order(line("a"), line("b"), ns=[1])], quantity_path="ns")


def test_attributes_become_items_and_do_not_make_a_basket_wholesale():
    values = [
        order(line("a"), line(" a"), line("b"), store="leeds", by={"tags": ["app", 2]}),
        order(line("a"), line("b"), line("c"), store="york", by={"tags": []}),
    ]
    baskets, tally = read(values, attribute_path=["store", "tag=by.tags[]"], max_basket_items=2)
    assert baskets.to_lists() == [["a", "b", "store=leeds", "tag=2", "tag=app"]]
    assert tally == {"max_basket_items": 1}


@pytest.mark.parametrize("raw", [b'{"fim":1,"items":["a"]}', b'{"items": ["a"], "x": 0, "fim": 1}'])
def test_marked_messages_skip_the_paths_and_where(raw):
    baskets, tally = read([raw], id_path="x", where="paid=true")
    assert (baskets.to_lists(), baskets.ids, tally) == ([["a"]], None, {})


def test_a_long_or_odd_label_costs_no_basket_and_little_memory():
    lines = line("a", title="é" * 100_000), line("b", title={}), line("c", -1, title="C")
    baskets, _ = read([order(*lines)], label_path="order.lines[].title", quantity_path=QUANTITY)
    stored = type(baskets).from_bytes(baskets.to_bytes())
    assert (stored.to_lists(), stored.labels) == ([["a", "b"]], {"a": "é" * 256})


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (order(line("x" * 1025)), "an item is longer"),
        (order(line("a"), store="x" * 1020), "an item is longer"),
        (order(*map(line, range(10_001))), "10,000"),
        (order(line("a"), id=[1]), "the id is a list"),
        (order(line("a"), time=True), "ISO 8601"),
        (order(line("a"), time={}), "ISO 8601"),
        (order(line("a"), x=json.loads("[" * 32 + "]" * 32)), "32 levels"),
    ],
    ids=range(7),
)
def test_the_limits_hold_for_mapped_messages(value, reason):
    with pytest.raises(InputError, match=reason):
        read([value], attribute_path="store")


@pytest.mark.parametrize(
    "options", [{"items_path": "a[0].b"}, {"items_path": "a..b"}, {"id_path": "a[].b"}]
)
def test_a_bad_path_is_refused_at_once(options):
    with pytest.raises(InputError, match=r"`(items|id)_path="):
        MessageOptions(**options)


TEXTS = st.text('[]{}"\\a', max_size=4)
NAMES = st.sampled_from(["order", "lines", "sku", "n", "id", "time", "fim", "items"])
VALUES = st.recursive(
    TEXTS | st.integers(-1, 2) | st.sampled_from([None, True, 0.5]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES | TEXTS, inner, max_size=3),
    max_leaves=12,
)


def depth(value):
    if isinstance(value, dict):
        value = list(value.values())
    return 1 + max(map(depth, value), default=0) if isinstance(value, list) else 0


@given(VALUES, st.integers(28, 32), TEXTS)
def test_the_depth_check_agrees_with_a_walk(value, levels, text):
    for _ in range(levels):
        value = [text, value]
    value = [{}, [], value]
    raws = [b'"[\\', json.dumps(value).encode(), b"[]"]
    assert parse_messages(raws, msgspec.json.decode).stands.tolist() == [
        False,
        depth(value) <= 32,
        True,
    ]


@given(
    st.lists(st.dictionaries(NAMES, VALUES) | VALUES, max_size=3), st.dictionaries(NAMES, VALUES)
)
def test_any_json_is_read_dropped_or_rejected(lines, fields):
    options = {"label_path": "order.lines[].id", "quantity_path": QUANTITY, "attribute_path": "n"}
    options["where"] = ["order.lines[].time!=1", "order!=2", "lines[].n!=a"]
    try:
        baskets, tally = read([order(*lines) | fields], **options)
    except InputError as error:
        assert "\n" not in str(error)  # noqa: PT017
    else:
        assert len(baskets) + tally.get("where", 0) + tally.get("returns", 0) == 1
