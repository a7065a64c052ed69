"""Slow, huge and many requests are refused or dropped, while baskets and probes still get in."""

import json
import select
import socket
import sys
from contextlib import ExitStack, suppress

import psutil
import pytest

from fim_core.limits import MAX_BASKET_ITEMS, MAX_MESSAGE_BYTES, MAX_REQUEST_BYTES
from tests.servers import HOST, Service
from tests.service.talk import NDJSON, get, post

pytestmark = pytest.mark.servers

CONNECTIONS = 40
LARGE_PAGE = b"GET /v1/itemsets?limit=100000 HTTP/1.1\r\nHost: localhost\r\n\r\n"
POST = b"POST /v1/baskets HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/x-ndjson\r\n"


class Strict(Service):
    """The service with some of its limits made small."""

    def __init__(self, limits):
        super().__init__()
        self.limits = limits

    def command(self):
        imports = "from fim_service import cli; from fim_service.api import context"
        imports += "; from fim_service.patches.uvicorn_limits import LimitedConnection as C"
        program = f"{imports}; {self.limits}; cli.main()"
        return [sys.executable, "-c", program, *super().command()[3:]]


def filled(service):
    """Its large page is about 12 MB, more than the kernel's buffers take."""
    baskets = [[f"{number}-{'x' * 1000}-{side}" for side in "ab"] for number in range(2800)]
    with service:
        for start in 2 * [*range(0, len(baskets), 700)]:
            post(service, baskets[start : start + 700]).raise_for_status()
        yield service
        assert "Traceback" not in service.log


@pytest.fixture(scope="module")
def hasty():
    yield from filled(Strict("C.tick_seconds = 0.05; context._SECONDS_TO_SEND = 1"))


@pytest.fixture(scope="module")
def cramped():
    """No connection is dropped here for being slow."""
    room = f"C.most_connections = {CONNECTIONS}; C.most_unsent_bytes = 1 << 20"
    yield from filled(Strict(f"C.tick_seconds = 999; {room}; context._MOST_BYTES_IN_ALL = 4 << 20"))


@pytest.fixture
def connect():
    with ExitStack() as stack:

        def open_and_send(service, data=b""):
            client = stack.enter_context(socket.socket())
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
            client.settimeout(30)
            client.connect((HOST, service.port))
            with suppress(ConnectionError):
                client.sendall(data)
            return client

        yield open_and_send


def read_to_end(client):
    received = bytearray()
    with suppress(ConnectionError):
        while data := client.recv(1 << 20):
            received += data
    return bytes(received)


def is_held(service, client):
    held = psutil.Process(service.process.pid).net_connections()
    return any(each.raddr == client.getsockname() for each in held)


def wait_for_answer(client):
    assert select.select([client], [], [], 30)[0]


def assert_works(service, connect):
    probe = connect(service, b"GET /readyz HTTP/1.1\r\nConnection: close\r\n\r\n")
    assert read_to_end(probe).startswith(b"HTTP/1.1 200")
    basket = connect(service, POST + b'Connection: close\r\nContent-Length: 7\r\n\r\n["tea"]')
    assert b'"accepted":1' in read_to_end(basket)


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"GET /?" + b"a" * 66_000 + b" HTTP/1.1\r\n\r\n", 414),
        (b"GET / HTTP/1.1\r\n" + b"a: b\r\n" * 101 + b"\r\n", 431),
        (b"GET / HTTP/1.1\r\na: " + b"b" * 33_000 + b"\r\n\r\n", 431),
        (b"GET / HTTP/1.1\r\nendless: " + b"b" * (128 << 10), 431),
        (POST + b"Transfer-Encoding: chunked\r\n\r\n0\r\n" + b"a: b\r\n" * 101, 431),
        (POST + b"Connection: close\r\nContent-Length: %d\r\n\r\n" % (MAX_REQUEST_BYTES + 1), 413),
        (b"hello\r\n\r\n", 400),
    ],
    ids=["url", "headers", "header", "endless", "trailers", "body", "not-http"],
)
def test_a_request_past_a_limit_is_refused_before_the_rest_is_read(cramped, connect, sent, status):
    problem = json.loads(read_to_end(connect(cramped, sent)).partition(b"\r\n\r\n")[2])
    assert problem["status"] == status
    assert "limit" in problem["detail"] or status == 400


def test_a_body_of_unknown_length_is_cut_off_at_the_limit(cramped):
    pieces = (b" " * 65_536 for _ in range(MAX_MESSAGE_BYTES // 65_536 + 1))
    headers = {"content-type": "application/json"}
    assert cramped.http.post("/v1/baskets", content=pieces, headers=headers).status_code == 413


@pytest.mark.parametrize(
    "start", [b"", b"GET / HTTP/1.1\r\na: ", b"GET /healthz HTTP/1.1\r\n\r\nG"]
)
def test_a_client_that_never_ends_its_request_is_dropped(hasty, connect, start):
    client = connect(hasty, start)
    assert read_to_end(client).count(b"HTTP/1.1") == start.count(b"\r\n\r\n")


def test_trickling_a_header_does_not_put_the_deadline_off(hasty, connect):
    client = connect(hasty, b"GET / HTTP/1.1\r\na: ")

    def is_dropped():
        with suppress(ConnectionError):
            client.send(b"b")
            return False
        return True

    hasty.wait_until(is_dropped, 20)


def test_a_slow_body_is_refused_with_its_reason(hasty, connect):
    answer = read_to_end(connect(hasty, POST + b"Content-Length: 100\r\n\r\n["))
    assert answer.startswith(b"HTTP/1.1 408")


@pytest.mark.parametrize("requests", [1, 3])
def test_a_client_that_never_reads_is_dropped(hasty, connect, requests):
    client = connect(hasty, LARGE_PAGE * requests)
    wait_for_answer(client)
    hasty.wait_until(lambda: not is_held(hasty, client))
    assert not read_to_end(client).endswith(b"]}")


def test_a_slow_reader_gets_its_whole_answer(hasty, connect):
    client, received = connect(hasty, LARGE_PAGE), bytearray()
    while data := client.recv(1 << 16):
        received += data
        select.select([], [], [], 0.015)  # In all, twice as long as a stalled one is given.
    assert len(json.loads(received.partition(b"\r\n\r\n")[2])["itemsets"]) > 8000


def test_unread_answers_do_not_pile_up(cramped, connect):
    clients = []
    for _ in range(3):
        clients.append(connect(cramped, LARGE_PAGE))
        wait_for_answer(clients[-1])
    cramped.wait_until(lambda: [is_held(cramped, c) for c in clients] == [False, False, True])


def test_pipelined_requests_do_not_pile_up(cramped, connect):
    client = connect(cramped, b"GET /healthz HTTP/1.1\r\n\r\n" * 1000)
    assert read_to_end(client).count(b"alive") < 1000


@pytest.mark.parametrize("start", [b"", b"GET /", POST + b"Content-Length: 100\r\n\r\n["])
def test_idle_connections_make_way_for_probes_and_baskets(cramped, connect, start):
    for _ in range(3 * CONNECTIONS):
        connect(cramped, start)
    assert_works(cramped, connect)
    assert len(psutil.Process(cramped.process.pid).net_connections()) <= CONNECTIONS + 1


def test_large_uploads_leave_room_for_small_ones(cramped, connect):
    connect(cramped, POST + b"Content-Length: 9000000\r\n\r\n" + b" " * (4 << 20))
    for _ in range(100):  # Each is a turn of the event loop, in which it reads some of that.
        get(cramped, "/healthz")
    assert post(cramped, [b" " * (3 << 20)]).status_code == 429
    assert_works(cramped, connect)


def test_lines_keep_their_numbers_across_pieces_and_blank_runs(cramped):
    lines = [b"[]"] * 5000 + [b"bad"] + [b""] * 600_000 + [b"[]", b"bad"]
    answer = post(cramped, lines, wait=False).json()
    assert answer["accepted"] == 5001
    assert [each["line"] for each in answer["rejected"]] == [5001, len(lines)]


def test_reading_stops_soon_after_ten_thousand_bad_lines(cramped):
    answer = cramped.http.post("/v1/baskets", content=b"x\n" * 500_000, headers=NDJSON)
    assert answer.status_code == 422
    assert 10_000 < len(answer.json()["rejected"]) < 15_000


def test_each_limit_of_a_message_is_named(cramped):
    long = b"[" + b" " * MAX_MESSAGE_BYTES + b"]"
    deep = b'{"items": [], "more": %b}' % (b"[" * 33 + b"]" * 33)
    lines = [list(range(MAX_BASKET_ITEMS + 1)), ["x" * 1025], long, deep]
    reasons = [each["reason"] for each in post(cramped, lines).json()["rejected"]]
    for limit, reason in zip(("10,000", "1,024", "1,048,576", "32"), reasons, strict=True):
        assert limit in reason
    assert "100,000" in cramped.http.get("/v1/itemsets?limit=100001").json()["detail"]


@pytest.mark.parametrize("name", ["itemsets", "rules"])
def test_a_large_page_has_the_rows_of_the_small_ones(hasty, name):
    large = get(hasty, f"/v1/{name}", limit=5000)[name]
    for offset in (0, 4000, 4900):
        small = get(hasty, f"/v1/{name}", offset=offset, limit=100)[name]
        assert large[offset : offset + 100] == small
    csv = hasty.http.get(f"/v1/{name}?limit=5000&format=csv").text
    assert csv.count("\n") == len(large) + 1 == 5001
