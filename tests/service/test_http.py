"""The embedded service, through HTTP."""

import csv
import io
import socket

import pytest

from fim_core import DecayingCounter
from tests.servers import Service
from tests.service.talk import NDJSON, counts, get, post, status

pytestmark = pytest.mark.servers

BASKETS = [["bread", "milk"], ["milk", "tea", "bread"], ["jam"], ["milk"], []] * 20


@pytest.fixture(scope="module")
def shop():
    """A service that has BASKETS, and that no test adds to."""
    with Service() as service:
        assert post(service, BASKETS).json() == {"accepted": 100, "duplicates": 0, "rejected": []}
        yield service


def test_without_a_recount_the_answer_is_the_counters(shop):
    counter = DecayingCounter()
    counter.update(BASKETS)
    answer = get(shop, "/v1/itemsets", exact=False)
    assert answer["itemsets"] == counter.itemsets().to_rows()
    assert answer["itemsets"][0]["items"] == ["milk"]
    window = answer["window"]
    assert (window["baskets"], window["tracked"], window["catching_up"]) == (100, 8, False)
    assert window["weight"] == pytest.approx(sum(0.9999**age for age in range(100)))


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"min_support": "50%"}, ["milk"]),
        ({"min_count": 30, "min_size": 2}, ["bread milk"]),
        ({"contains": ["tea", "milk"], "max_size": 2}, ["milk tea"]),
        ({"exclude": ["milk", "bread"]}, ["jam", "tea"]),
        ({"kind": "maximal"}, ["jam", "bread milk tea"]),
        ({"kind": "closed", "min_support": 0.3}, ["milk", "bread milk"]),
        ({"limit": 1, "offset": 1}, ["bread"]),
    ],
)
def test_filters_choose_the_sets(shop, query, expected):
    rows = get(shop, "/v1/itemsets", **query)["itemsets"]
    assert [" ".join(row["items"]) for row in rows] == expected


def test_a_set_that_straddles_the_threshold_is_listed_only_on_request(shop):
    pair = get(shop, "/v1/itemset", item=["milk", "bread"], exact=False)
    between = {"min_count": (pair["count"] + pair["count_max"]) / 2, "min_size": 2, "exact": False}
    answer = get(shop, "/v1/itemsets", **between)
    assert (answer["total"], answer["uncertain"], answer["complete"]) == (0, 1, True)
    assert list(counts(shop, **between, include_uncertain=True)) == [("bread", "milk")]
    assert not get(shop, "/v1/itemsets", min_count=1, exact=False)["complete"]


@pytest.mark.parametrize(
    ("items", "reason"),
    [(["jam", "tea"], "the counter does not list it"), (["milk", "kale"], "unknown item 'kale'")],
)
def test_an_unlisted_set_has_bounds_and_a_reason(shop, items, reason):
    answer = get(shop, "/v1/itemset", item=items, exact=False)
    assert (answer["listed"], answer["count"]) == (False, 0)
    assert 0 < answer["count_max"] <= 2
    assert reason in answer["reason"]


def test_an_empty_list_says_why(shop):
    assert "unknown item 'kale'" in get(shop, "/v1/itemsets", contains="kale")["reason"]
    assert "up to 4 items" in get(shop, "/v1/itemsets", min_size=5)["reason"]


def test_csv_has_the_same_rows(shop):
    response = shop.http.get("/v1/itemsets", params={"format": "csv", "exact": False})
    rows = list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))
    assert [float(row["count"]) for row in rows] == list(counts(shop).values())


@pytest.mark.parametrize(
    ("path", "parameter"),
    [
        ("/v1/itemsets?min_support=2", "min_support"),
        ("/v1/itemsets?min_count=nan", "min_count"),
        ("/v1/itemsets?limit=100001", "limit"),
        ("/v1/itemsets?kind=open", "kind"),
        ("/v1/itemsets?minsupport=0.1", "minsupport"),
        ("/v1/itemsets?min_size=3&max_size=2", "max_size"),
        ("/v1/itemset", "item"),
        ("/v1/itemset?item=+", "item"),
    ],
)
def test_a_bad_parameter_is_named(shop, path, parameter):
    response = shop.http.get(path)
    assert response.status_code == 422
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["parameter"] == parameter
    assert response.json()["detail"].startswith(parameter)


def test_a_body_past_the_limit_is_refused_before_it_is_sent(shop):
    with socket.create_connection(("127.0.0.1", shop.port)) as connection:
        connection.sendall(
            b"POST /v1/baskets HTTP/1.1\r\nHost: localhost\r\n"
            b"Content-Type: application/x-ndjson\r\nContent-Length: 67108865\r\n\r\n"
        )
        assert connection.recv(12) == b"HTTP/1.1 413"
    unsized = iter([b" " * (1 << 20), b"[]"])
    headers = {"content-type": "application/json"}
    assert shop.http.post("/v1/baskets", content=unsized, headers=headers).status_code == 413


def test_a_form_is_not_a_basket(shop):
    assert shop.http.post("/v1/baskets", data={"items": "milk"}).status_code == 415


def test_the_reference_is_served(shop):
    assert "/v1/itemsets" in get(shop, "/openapi.json")["paths"]
    assert shop.http.get("/docs").status_code == 200


def test_the_status_names_an_id_that_different_orders_share(start_service):
    service = start_service()
    post(service, [{"id": "again", "items": ["a"]}] * 5)
    assert status(service)["shared_ids"] == {}
    for item in "abcd":
        post(service, [{"id": "(not set)", "items": [item]}])
    assert status(service)["shared_ids"] == {"(not set)": 3}


def test_from_no_baskets_through_bad_lines_and_repeats(start_service):
    service = start_service()
    empty = get(service, "/v1/itemsets")
    assert (empty["itemsets"], empty["reason"], empty["complete"]) == ([], "no baskets yet", True)
    assert get(service, "/v1/itemset", item="a")["count_max"] == 0

    order = {"id": "o-1", "items": ["a", "a", "b", None], "note": None}
    answer = post(service, [order, b"", b"{oops", order, {"id": "o-1", "items": ["c"]}]).json()
    assert (answer["accepted"], answer["duplicates"]) == (1, 2)
    assert [rejection["line"] for rejection in answer["rejected"]] == [3]
    assert counts(service) == {("a",): 1, ("b",): 1}

    refused = service.http.post("/v1/baskets", json={"products": []})
    assert (refused.status_code, len(refused.json()["rejected"])) == (422, 1)
    letters = get(service, "/v1/dead-letters")
    assert [letter["message"] for letter in letters["dead_letters"]] == ['{"products":[]}', "{oops"]
    assert (status(service)["duplicates"], letters["total"]) == (2, 2)

    windows = b'\xef\xbb\xbf["a"]\r\n' + b'["b"]\r\n' * 50_000 + b"oops\r\n"
    answer = service.http.post("/v1/baskets", content=windows, headers=NDJSON).json()
    assert (answer["accepted"], answer["rejected"][0]["line"]) == (50_001, 50_002)


def test_a_message_from_the_year_9999_leaves_an_old_backfill_whole(start_service):
    service = start_service("--half-life", "1d")
    old = {"items": ["a"], "time": "2019-05-01T00:00:00Z"}
    post(service, [old, old, {"items": ["b"], "time": "9999-01-01T00:00:00Z"}, old])
    assert counts(service) == {("a",): 3, ("b",): 1}
    assert status(service)["window"]["as_of"] == old["time"]
    assert status(service)["future_times"] == 1
