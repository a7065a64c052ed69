import gzip
import json
import re
import socket
import time

import pyarrow as pa
import pytest
from aiokafka import AIOKafkaConsumer

from fim_core import Baskets
from fim_service.cli import outbox, preflight, sending
from fim_service.cli.encoding import to_messages
from tests.reading.decoded import decoded

BUSY, UNAVAILABLE = (429, {"detail": "the journal is full"}), (503, {"detail": "no store"})


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


def test_messages_decode_to_their_baskets():
    lists = [['a "b"\n', "é\\"], []]
    fields = [',"file":"f","n":', pa.array(["5", '6,"last":true'])]
    baskets = Baskets.from_lists(lists, [10**12] * 2, ["o-1", None], {"é\\": "E"})
    batch = decoded(line.encode() for line in to_messages(baskets, fields).to_pylist())
    assert batch.baskets.to_bytes() == baskets.to_bytes()
    assert batch.provenance.files.to_list() == ["f", "f"]
    assert batch.provenance.places.tolist() == [2 * 5, 2 * 6 + 1]


def test_a_rerun_counts_nothing_twice_even_from_a_compressed_copy(fim, start_service, orders):
    service = start_service()
    copy = orders.with_name("copy.csv.gz")
    copy.write_bytes(gzip.compress(orders.read_bytes()))
    first = fim("publish", orders, "--url", service.url)
    assert "10 accepted, 0 duplicates, 0 rejected" in first.out
    assert "commas between items" in first.err
    assert (first.status, service.baskets()) == (0, 10)
    assert "0 accepted, 10 duplicates" in fim("publish", copy, "--url", service.url).out
    assert fim("publish", orders, "--url", service.url, "--ids", "none").status == 0
    assert service.baskets() == 20


def test_a_file_that_shared_orders_with_another_adds_nothing_alone(fim, start_service, tmp_path):
    service = start_service()
    first, second = tmp_path / "first.csv", tmp_path / "second.csv"
    first.write_text("order_id,sku\n1,tea\n2,jam\n")
    second.write_text("order_id,sku\n2,oat\n3,rye\n4,fig\n")
    assert "4 accepted" in fim("publish", first, second, "--url", service.url).out
    service.restart()
    assert "0 new, 2 known, 1 changed" in fim("publish", second, "--url", service.url).out


def test_requests_come_in_order_and_only_the_last_waits(fim, scripted, orders, monkeypatch):
    monkeypatch.setattr(preflight, "_REQUEST_BYTES", 200)
    monkeypatch.setattr(outbox, "_ENCODED_AT_ONCE", 3)
    other = orders.with_name("other.txt")
    other.write_text("x y\n")
    assert fim("publish", orders, other, "--url", scripted.url).status == 0
    paths = [path for path, _ in scripted.requests]
    messages = [message for _, lines in scripted.requests for message in lines]
    assert paths == ["/v1/baskets"] * (len(paths) - 1) + ["/v1/baskets?wait=true"]
    assert len(paths) > 4
    assert [message["n"] for message in messages] == [*range(10), 0]
    assert len({message["file"] for message in messages}) == 2


def test_nothing_is_sent_if_any_file_is_bad(fim, scripted, orders):
    bad = orders.with_name("bad.csv")
    bad.write_text('a,b\n"c\n')
    done = fim("publish", orders, bad, "--url", scripted.url)
    assert (done.status, scripted.requests) == (2, [])
    assert "bad.csv, line 2" in done.err


@pytest.mark.parametrize(
    ("ids", "reply", "status", "requests"),
    [
        ("file", BUSY, 0, 2),
        ("file", UNAVAILABLE, 0, 2),
        ("none", UNAVAILABLE, 0, 2),
        ("file", "hang up", 0, 2),
        ("file", (409, {"detail": "not the owner"}), 1, 1),
        ("file", (200, "some other server"), 1, 1),
    ],
)
def test_a_request_is_repeated_only_where_that_is_safe(
    fim, scripted, orders, ids, reply, status, requests
):
    scripted.script.append(reply)
    done = fim("publish", orders, "--url", scripted.url, "--ids", ids)
    assert (done.status, len(scripted.requests)) == (status, requests)


def test_rejected_baskets_are_named_and_fail_the_run(fim, scripted, orders):
    rejected = [{"line": 4, "reason": "too \x1blarge"}]
    scripted.script.append((200, {"accepted": 9, "duplicates": 0, "rejected": rejected}))
    done = fim("publish", orders, "--url", scripted.url)
    assert done.status == 2
    assert "9 accepted, 0 duplicates, 1 rejected" in done.out
    assert r"orders.csv, basket 4: too \x1blarge" in done.err


def test_a_rate_spaces_the_requests(fim, scripted, orders, monkeypatch):
    slept = []
    monkeypatch.setattr(sending.time, "sleep", slept.append)
    monkeypatch.setattr(sending.time, "monotonic", lambda: sum(slept))
    assert fim("publish", orders, "--url", scripted.url, "--rate", 40).status == 0
    assert slept == pytest.approx([0, 0.05, 0.05, 0.05, 0.05])
    assert [len(lines) for _, lines in scripted.requests] == [2] * 5


@pytest.mark.parametrize("option", ["--url", "--kafka"])
def test_a_server_that_is_down_gets_one_line(fim, orders, closed_port, option):
    done = fim("publish", orders, option, f"127.0.0.1:{closed_port}")
    assert done.status == 1
    assert re.match("fim: .*cannot (be )?reach", done.err.splitlines()[-1])


@pytest.fixture
def published(fim, kafka, topic, tmp_path, monkeypatch):
    monkeypatch.setattr(sending, "_BATCH_BYTES", 5_000)
    path = tmp_path / "numbers.dat"
    too_large = " ".join(f"{number:0500}" for number in range(2_200))
    path.write_text("".join(f"{number} 9999\n" for number in range(500)) + too_large)
    return time.time(), fim("publish", path, "--kafka", kafka, "--topic", topic)


async def test_a_topic_gets_each_basket_in_order_on_one_partition(published, kafka, topic):
    started, done = published
    assert done.status == 2
    assert "500 accepted, 1 rejected" in done.out
    async with AIOKafkaConsumer(
        topic, bootstrap_servers=kafka, auto_offset_reset="earliest"
    ) as reader:
        records = [await reader.getone() for _ in range(500)]
    messages = [json.loads(record.value) for record in records]
    assert [(m["n"], m["items"]) for m in messages] == [(n, [str(n), "9999"]) for n in range(500)]
    assert len({record.partition for record in records}) == 1
    assert min(record.timestamp for record in records) >= int(started * 1000)


def test_a_basket_that_the_broker_finds_too_large_is_rejected_alone(
    fim, mock_kafka, topic, tmp_path
):
    large = json.dumps([f"{number:0200}" for number in range(900)])
    (tmp_path / "orders.jsonl").write_text(f'["tea"]\n{large}\n["jam"]\n')
    mock_kafka.answer_writes_with(0, 10)  # MESSAGE_TOO_LARGE
    words = "--kafka", mock_kafka.address, "--topic", topic, "--rate", "20"  # One in each batch.
    done = fim("publish", tmp_path / "orders.jsonl", *words)
    assert "2 accepted, 1 rejected" in done.out
    assert "max.message.bytes" in done.err


def test_a_missing_topic_is_named(fim, broker, orders, monkeypatch):
    monkeypatch.setattr(sending, "_TOPIC_SECONDS", 0.3)
    done = fim("publish", orders, "--kafka", broker, "--topic", "no such topic")
    assert done.status == 2
    assert "there is no topic 'no such topic'" in done.err
