"""Trends, their events and recommendations, through the service."""

import asyncio
import csv
import io
import json
from dataclasses import replace

import confluent_kafka
import pytest

from fim_core.errors import InputError
from fim_service.config.settings import Settings
from fim_service.kafka import connecting, producer
from fim_service.kafka.producer import KafkaRecord, OutputTopic
from tests.brokers import PARTITIONS
from tests.servers import wait_until
from tests.service.inside import running
from tests.service.talk import get, post

FORMULA = "=1+1"


def usual(count):
    return [[f"staple {n % 7}", f"treat {n % 11}"] for n in range(count)]


def with_craze(count):
    return [basket + [FORMULA, "jam"] * (n % 5 == 0) for n, basket in enumerate(usual(count))]


async def test_with_no_baskets_or_too_few_the_lists_are_empty_and_say_why(tmp_path):
    async with running(tmp_path) as service:
        assert (await service.get("/v1/trending"))["reason"] == "no baskets yet"
        answer = await service.get("/v1/recommendations", item="tea")
        assert (answer["recommendations"], answer["reason"]) == ([], "no baskets yet")
        assert (await service.http.get("/v1/trending?format=csv")).text.startswith('"items","z"')
        await service.post(usual(100))
        assert "warming up" in (await service.get("/v1/trending"))["reason"]
        for path, parameter in [
            ("trending?direction=sideways", "direction"),
            ("trending?min_size=3&max_size=2", "max_size"),
            ("recommendations", "item"),
            ("recommendations?item=%20", "item"),
        ]:
            refusal = await service.http.get(f"/v1/{path}")
            assert (refusal.status_code, refusal.json()["parameter"]) == (422, parameter)


async def test_a_trend_is_filtered_exported_and_keeps_its_start_across_a_restart(tmp_path):
    (names := tmp_path / "labels.csv").write_text("item,name\njam,Plum jam\n")
    async with running(tmp_path, labels=names) as service:
        await service.post(usual(10_000) + with_craze(400))
        [first] = (await service.get("/v1/trending"))["trending"]
        assert (first["items"], first["labels"]) == ([FORMULA, "jam"], [FORMULA, "Plum jam"])
        assert first["ratio"] == pytest.approx(first["support_now"] / first["support_before"])
        assert (await service.get("/v1/trending", contains="jam", min_size=2))["total"] == 1
        for query, reason in [
            ({"exclude": "jam"}, "filters"),
            ({"max_size": 1}, "filters"),
            ({"contains": "caviar"}, "unknown item"),
            ({"direction": "down"}, "nothing is falling"),
        ]:
            answer = await service.get("/v1/trending", **query)
            assert not answer["trending"]
            assert reason in answer["reason"]
        [cells] = csv.DictReader(
            io.StringIO((await service.http.get("/v1/trending?format=csv")).text)
        )
        assert (json.loads(cells["items"]), cells["since"]) == (first["items"], first["since"])
    async with running(tmp_path) as service:
        await service.post(with_craze(200))
        [later] = (await service.get("/v1/trending"))["trending"]
        assert (later["since"], later["since_basket"]) == (first["since"], 10_400)
        assert later["z"] > first["z"]


async def test_a_cart_gets_each_item_once_despite_unknown_items(tmp_path):
    (names := tmp_path / "labels.csv").write_text("item,name\nc,Cheese\n")
    async with running(tmp_path, labels=names) as service:
        await service.post([["a", "c"], ["b", "c"], ["a", "b", "c"], ["d"], ["d"]] * 20)
        answer = await service.get("/v1/recommendations", item=["a", "b", "caviar"])
        [row] = answer["recommendations"]
        assert (row["item"], row["label"], answer["unknown"]) == ("c", "Cheese", ["caviar"])
        assert row["because"] == row["because_labels"]
        assert set(row["because"]) <= {"a", "b"}
        for query, reason in [
            ({"item": "caviar"}, "unknown item 'caviar'"),
            ({"item": ["a", "b"], "exclude": "c"}, "no other item"),
            ({"item": "a", "min_lift": 2}, "lift of 2"),
        ]:
            assert reason in (await service.get("/v1/recommendations", **query))["reason"]


async def test_an_item_that_decays_away_and_comes_back_is_listed_once(tmp_path):
    async with running(tmp_path, decay=0.01) as service:
        await service.post([["tea", "jam"]] * 50 + usual(1500) + [["tea", "jam"]] * 10)
        [row] = (await service.get("/v1/recommendations", item="tea"))["recommendations"]
        assert (row["item"], row["count"]) == ("jam", 60)
        trending = (await service.get("/v1/trending"))["trending"]
        assert [trend["items"] for trend in trending] == [["jam", "tea"]]


async def test_a_replica_serves_the_owners_trends(tmp_path, redis_url):
    async with running(tmp_path, redis=redis_url) as owner:
        await owner.post(usual(10_000) + with_craze(400))
        async with running(tmp_path, redis=redis_url, role="api") as replica:
            await asyncio.wait_for(replica.stream.live.show_up_to(10_400), 20)
            rows = (await replica.get("/v1/trending"))["trending"]
            assert rows == (await owner.get("/v1/trending"))["trending"] != []


@pytest.mark.parametrize(
    "settings",
    [
        {"trend_topic": "trends"},
        {"trend_topic": "baskets", "kafka": "127.0.0.1:9"},
        {"trend_topic": "a b", "kafka": "127.0.0.1:9"},
    ],
)
def test_a_trend_topic_that_cannot_work_is_refused(settings):
    with pytest.raises(InputError, match="--trend-topic"):
        Settings(**settings)


def test_events_outlast_an_outage_and_are_not_repeated_after_a_restart(
    start_service, mock_kafka, topic
):
    mock_kafka.create_topic("trends")
    options = "--kafka", mock_kafka.address, "--topic", topic, "--trend-topic", "trends"
    service = start_service(*options, env={"BROKER_URL": "kafka://127.0.0.1:9"})
    reader = confluent_kafka.Consumer({"bootstrap.servers": mock_kafka.address, "group.id": "test"})
    reader.assign([confluent_kafka.TopicPartition("trends", n, 0) for n in range(PARTITIONS)])
    events = []

    def has_event(kind):
        if (record := reader.poll(0.1)) and not record.error():
            events.append(json.loads(record.value()))
            assert json.loads(record.key()) == events[-1]["items"]
        return any(event["event"] == kind for event in events)

    try:
        mock_kafka.down()
        post(service, usual(10_000) + with_craze(400)).raise_for_status()
        [row] = get(service, "/v1/trending")["trending"]
        service.wait_until(lambda: "to write" in service.log)
        mock_kafka.up()
        wait_until(lambda: has_event("started"))
        assert events[0].items() >= (row | {"direction": "up", "baskets": 10_400}).items()
        service.restart()
        post(service, usual(2_000)).raise_for_status()
        wait_until(lambda: has_event("stopped"))
    finally:
        reader.close()
    assert [(event["event"], event["since"]) for event in events] == [
        ("started", row["since"]),
        ("stopped", row["since"]),
    ]
    assert "Traceback" not in service.log


@pytest.mark.parametrize(
    "query",
    [
        {"limit": 7, "offset": 5},
        {"limit": 3, "min_size": 3, "contains": ["jam"]},
        {"limit": 0},
        {"min_count": 40, "min_confidence": 0.1, "sort": "lift", "kind": "maximal"},
        {"min_count": 1e9, "contains": ["jam"]},
    ],
)
async def test_rules_from_the_top_of_the_view_equal_those_from_all_of_it(tmp_path, query):
    async with running(tmp_path) as service:
        await service.post(with_craze(2_000))
        answer = await service.get("/v1/rules", exact=False, **query)
        sets = service.stream.live.view.itemsets
    filters = {name: query[name] for name in query.keys() - {"limit", "offset", "sort", "kind"}}
    whole = sets.rules(**filters)
    page = whole.page(query.get("offset", 0), query.get("limit", 100), query.get("sort", "count"))
    assert answer["rules"] == replace(page, shows_bounds=True).to_rows()
    assert answer["total"] == len(whole)


async def test_an_output_topic_rides_out_a_broker_that_goes_away(mock_kafka, topic, monkeypatch):
    monkeypatch.setattr(producer, "SEND_SECONDS", 0.6)
    monkeypatch.setattr(connecting, "CLOSE_SECONDS", 0.1)
    tasks = asyncio.all_tasks()
    async with OutputTopic(Settings(kafka=mock_kafka.address), topic) as output:
        await output.deliver([KafkaRecord(b"key", b"before")])
        mock_kafka.down()
        delivery = asyncio.create_task(output.deliver([KafkaRecord(b"key", b"during")]))
        done, _ = await asyncio.wait([delivery], timeout=1.5)
        assert not done
        mock_kafka.up()
        await asyncio.wait_for(delivery, 20)
    assert asyncio.all_tasks() == tasks


async def test_an_offer_shows_in_the_trend_and_its_metric_and_a_bot_in_neither(tmp_path):
    def orders(baskets, price, customer=None):
        return [
            {"lines": [{"sku": it, "paid": price if it == "jam" else 1} for it in items]}
            | {"customer": customer or f"c{number % 2000}"}
            for number, items in enumerate(baskets)
        ]

    before = [items + ["jam"] * (n % 100 == 1) for n, items in enumerate(usual(10_000))]
    during = [items + ["jam"] * (n % 5 == 0) for n, items in enumerate(usual(400))]
    paths = {"items_path": "lines[].sku", "value_path": "lines[].paid", "customer_path": "customer"}
    async with running(tmp_path, **paths) as service:
        await service.post(
            orders(before, 4) + orders(during, 3) + orders([["eel"]] * 300, 1, "bot")
        )
        [trend] = (await service.get("/v1/trending"))["trending"]
        assert (trend["items"], trend["price_change"], trend["customers"]) == (["jam"], -0.25, 80)
        assert (await service.get("/v1/trending", direction="down"))["trending"] == []
        metrics = (await service.http.get("/metrics")).text
    assert 'fim_trending_price_change{itemset="jam",names="jam",stream="default"} -0.25' in metrics
    assert 'fim_trending_z{itemset="eel"' not in metrics
