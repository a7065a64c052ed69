"""JSON that is not a basket a message: pages of orders, a line a message, and a table's rows."""

import json
import random
import re

import pytest

from fim_core import Baskets, InputError, read_baskets
from fim_core.io.messages.decoder import Decoder
from fim_core.io.messages.groups import join_lines
from fim_core.io.options import MessageOptions, ReadingOptions
from fim_core.io.reader import Reader
from tests.reading.brought import INPUTS, SIX
from tests.reading.decoded import decoded

PAGE = {"baskets_path": "orders[]", "items_path": "line_items[].sku"}
LINES = {"items_path": "after.sku", "group_by": "after.order"}
PRICED = LINES | {"price_path": "after.price", "quantity_path": "after.n"}


def jsonl(messages):
    return "".join(json.dumps(each) + "\n" for each in messages)


def row(id_, order, sku, n=1, **more):
    return {"id": id_, "order": order, "sku": sku, "n": n, "price": 2, **more}


def event(op, before=None, after=None):
    return {"before": before, "after": after, "op": op}


def paid(baskets):
    sold = zip(baskets.ids.to_pylist(), baskets.to_lists(), baskets.value_lists(), strict=True)
    return {order: dict(zip(items, values, strict=True)) for order, items, values in sold}


def test_a_page_of_orders_is_read_and_its_repeat_counts_nothing_twice(save):
    page = json.loads((INPUTS / "api_page.json").read_text())
    assert read_baskets(INPUTS / "api_page.json", **PAGE).to_lists() == SIX
    twice = save(jsonl([page, {"orders": []}, page]), "pages.jsonl")
    assert read_baskets([twice, INPUTS / "api_page.json"], **PAGE).to_lists() == SIX


@pytest.mark.parametrize(
    ("path", "page"),
    [
        ("orders", {"orders": [["a"], {"items": ["b"]}]}),
        ("[]", [["a"], ["b"]]),
        ("data.edges[].node", {"data": {"edges": [{"node": ["a"]}, {"node": ["b"]}]}}),
        ("days[].orders[]", {"days": [{"orders": [["a"]]}, {"orders": [["b"]]}]}),
    ],
)
def test_baskets_are_found_in_each_shape_of_page(save, path, page):
    file = save(json.dumps(page, indent=1), "page.json")
    assert read_baskets(file, baskets_path=path).to_lists() == [["a"], ["b"]]
    pages = Decoder(MessageOptions(baskets_path=path)).pages
    assert pages.split(pages.page_of(b'["a"]')) == [b'["a"]']


def test_an_id_that_pandas_wrote_with_a_point_is_the_same_id(save):
    page = {"orders": [{"id": 1.0, "items": ["a"]}, {"id": 1, "items": ["b"]}]}
    file = save(json.dumps(page), "page.json")
    assert read_baskets(file, baskets_path="orders[]").to_lists() == [["a"]]


@pytest.mark.parametrize("first_line", ["```json", "// Monday"])
def test_a_document_under_a_fence_or_comment_is_refused_whole(save, first_line):
    file = save(f"{first_line}\n{(INPUTS / 'api_page.json').read_text()}", "page.json")
    with pytest.raises(InputError, match="keep only the JSON"):
        read_baskets(file, skip_bad_rows=True, **PAGE)


def test_a_page_past_a_limit_is_refused_unless_it_is_in_a_file(save):
    decoder = Decoder(MessageOptions(baskets_path="[]"))
    for page, limit in (([["a"]] * 10_001, "10,000"), ([["a" * 1000]] * 9000, "8,388,608")):
        [error] = decoder.decode([json.dumps(page).encode()], 0).misses
        assert f"the limit is {limit}" in str(error)
        assert len(read_baskets(save(json.dumps(page), "a.json"), baskets_path="[]")) == len(page)


def test_the_advice_for_a_page_gives_its_orders():
    with pytest.raises(InputError, match="`baskets_path=") as raised:
        read_baskets(INPUTS / "api_page.json", items_path=PAGE["items_path"])
    path = re.search(r"add `baskets_path='(\S+)'`", str(raised.value))[1]
    assert read_baskets(INPUTS / "api_page.json", **PAGE | {"baskets_path": path}).to_lists() == SIX


def test_a_message_for_each_line_is_read_as_the_advice_says():
    file, items = INPUTS / "line_events.jsonl", {"items_path": "after.product_id"}
    with pytest.raises(InputError, match="add `group_by="):
        read_baskets(file, **items)
    baskets = read_baskets(file, group_by="after.order_id", time_path="ts_ms", **items)
    assert (baskets.to_lists(), baskets.times[0]) == (SIX, 1773400000000)


def test_a_line_has_its_group_quantity_value_segments_and_time():
    options = {"items_path": "sku", "group_by": ["shop", "order"], "segment_path": "shop"}
    options |= {"price_path": "price", "quantity_path": "n", "attribute_path": "shop"}
    sent = [row(1, 7, "tea", 3, shop="a|b", name="Tea"), row(1, 7, "jam", -1, shop="a|b", time=9)]
    tea, jam = decoded(sent, label_path="name", **options).lines
    assert (tea.group, tea.quantity, tea.value, tea.time, jam.time) == (r"a\|b|7", 3, 6, 7, 9000)
    basket = join_lines([tea, jam, tea])
    assert (basket.items, basket.values) == (["tea", "tea", "shop=a|b"], [6, 6, 0])
    assert (basket.segments, basket.labels, basket.time) == ({"shop": "a|b"}, {"tea": "Tea"}, 7)
    assert join_lines([jam]) is None


@pytest.mark.parametrize("wrapped", [False, True])
def test_change_events_give_the_orders_as_the_table_has_them_at_the_end(save, wrapped):
    choose, table, events = random.Random(1), {}, []
    for number in range(1500):
        new = row(number, choose.randrange(60), choose.choice("abcd"), choose.randrange(-1, 4))
        new["kind"] = choose.choice(["sale", "sale", "fee"])
        old = table[choose.choice(list(table))] if table else None
        op = choose.choice("ccudr") if old else "c"
        if op == "d":
            events += [event("d", table.pop(old["id"])), None]
        elif op == "r":
            events.append(event("r", None, old))
        else:
            new["id"] = old["id"] if op == "u" else number
            events.append(event(op, table.get(new["id"]), new))
            table[new["id"]] = new
    right = {}
    for each in table.values():
        if each["n"] > 0 and each["kind"] == "sale":
            basket = right.setdefault(str(each["order"]), {})
            basket[each["sku"]] = basket.get(each["sku"], 0) + 2 * each["n"]
    options = PRICED | {"where": "after.kind=sale"}
    if wrapped:
        events = [each and {"schema": {}, "payload": each} for each in events]
        options = {name: f"payload.{path}" for name, path in options.items()}
    files = [save(jsonl(events[:700]), "1.jsonl"), save(jsonl(events[700:]), "2.jsonl")]
    assert paid(read_baskets(files, **options)) == right
    on_disk = Reader(files, ReadingOptions.of(options), chunk_bytes=40_000, memory=1)
    assert paid(Baskets.concat([baskets for baskets, _ in on_disk.in_order()])) == right


def test_an_update_without_the_old_row_replaces_its_line(save):
    events = [event("c", None, row(1, 7, "tea")), event("c", None, row(2, 7, "jam"))]
    events += [event("u", None, row(1, 7, "tea", 5)), event("t")]
    assert paid(read_baskets(save(jsonl(events), "a.jsonl"), **PRICED)) == {
        "7": {"tea": 10, "jam": 2}
    }
    file = save(jsonl([*events, event("u", None, row(2, 7, "fig"))]), "b.jsonl")
    assert read_baskets(file, id_path="after.id", **LINES).to_lists() == [["fig", "tea"]]


@pytest.mark.parametrize("before", [{"id": 1}, {"id": 1, "order": 0, "sku": 0}, None])
def test_a_delete_that_does_not_say_its_line_stops_with_advice_that_works(save, before):
    file = save(jsonl([event("c", None, row(1, 7, "tea")), event("d", before), None]), "a.jsonl")
    with pytest.raises(InputError, match=r"line 2: .*REPLICA IDENTITY FULL.*`where='op!=d'`"):
        read_baskets(file, **LINES)
    assert read_baskets(file, where="op!=d", **LINES).to_lists() == [["tea"]]


def test_flattened_change_events_take_deleted_lines_back(save):
    rows = [row(1, 7, "tea"), row(2, 7, "jam"), row(2, 7, "jam", __deleted="true")]
    file = save(jsonl(rows), "a.jsonl")
    assert read_baskets(file, items_path="sku", group_by="order").to_lists() == [["tea"]]


def test_groups_span_files_unless_they_are_separate(save):
    files = [save(jsonl([row(1, 7, sku)]), f"{sku}.jsonl") for sku in ("jam", "tea")]
    options = {"items_path": "sku", "group_by": "order"}
    assert read_baskets(files, **options).to_lists() == [["jam", "tea"]]
    assert read_baskets(files, separate_files=True, **options).to_lists() == [["jam"], ["tea"]]
    with pytest.raises(InputError, match=r"no order at number \(`group_by=`\).*it has id, order"):
        read_baskets(files, **options | {"group_by": "number"})
    with pytest.raises(InputError, match="`group_by=` does not apply"):
        read_baskets(save("order_id,sku\n1,a\n"), group_by="order_id")


def test_a_group_past_the_limit_stops_the_reading_unless_it_is_left_out(save):
    rows = [{"order": 1, "sku": n} for n in range(10_001)] + [{"order": 2, "sku": "tea"}]
    file, options = save(jsonl(rows), "a.jsonl"), {"items_path": "sku", "group_by": "order"}
    with pytest.raises(InputError, match=r"basket '1' has 10,001 items.*`max_basket_items=10000`"):
        read_baskets(file, **options)
    assert read_baskets(file, max_basket_items=100, **options).to_lists() == [["tea"]]


@pytest.mark.parametrize("write", [jsonl, lambda rows: json.dumps(rows, indent=2)])
def test_json_with_a_row_an_item_is_read_as_a_table(save, write):
    rows = [
        {"order_id": order, "sku": sku, "quantity": 2.0, "price": 1.5, "country": None}
        for order, basket in enumerate(SIX)
        for sku in basket
    ]
    rows.append(rows[0] | {"sku": "Bag", "quantity": -1})
    baskets = read_baskets(save(write(rows), "rows.json"))
    assert (baskets.to_lists(), baskets.value_lists()[2]) == (SIX, [3.0])
    nested = [{"a": each["order_id"], "b": each["sku"], "c": {}} for each in rows[:-1]]
    file = save(write(nested), "nested.json")
    assert read_baskets(file, basket_column="a", item_column="b").to_lists() == SIX


def test_a_bad_row_of_json_is_named_by_its_line(save):
    file = save('{"order_id": 1, "sku": "a"}\n\n{"order_id": 1,\n{"sku": "b"}\n', "rows.jsonl")
    notes = []
    assert read_baskets(file, skip_bad_rows=True, report=notes.append).to_lists() == [["a"]]
    assert ["line 3: not JSON" in notes[0], "line 4: the column" in notes[1]] == [True, True]
