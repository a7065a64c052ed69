"""A shop's own messages in the service: the mapping, the start, dead letters and transactions."""

import asyncio
import json
import time

import confluent_kafka
import pytest

from tests.brokers import KafkaEmulator, create_topic
from tests.brokers import produce as produce_to
from tests.service.inside import running
from tests.service.talk_topic import consume

MAPPING = {"items_path": "lines[].sku", "id_path": "number", "where": ("status=paid",)}


def order(number, *skus, status="paid"):
    lines = [{"sku": sku, "title": sku.title()} for sku in skus]
    return {"number": number, "status": status, "lines": lines}


async def shown(service, baskets):
    await service.until(lambda status: status["window"]["baskets"] >= baskets)
    return {"+".join(items): round(count) for items, count in (await service.counted()).items()}


@pytest.fixture
def on_topic(tmp_path, topic):
    def start(address, **settings):
        return running(tmp_path, kafka=address, topic=topic, stream=topic, **settings)

    return start


@pytest.fixture
def emulator(start_server, topic):
    address = start_server(KafkaEmulator()).address
    create_topic(address, topic)
    return address


async def test_what_a_post_left_out_is_in_its_answer_and_outlives_the_worker(tmp_path, redis_url):
    settings = MAPPING | {"redis": redis_url, "label_path": "lines[].title", "time_path": "at"}
    async with running(tmp_path, **settings) as service:
        answer = await service.post([order(1, "tea", status="open")])
        assert answer == {"accepted": 0, "duplicates": 0, "rejected": [], "filtered": 1}
        await service.post([order(2, "tea"), order(3, "jam", status="open")])
        assert (await service.rows())[("tea",)]["labels"] == ["Tea"]
    for role in ("worker", "api"):
        async with running(tmp_path, role=role, **settings) as service:
            await service.until(lambda status: status["filtered"] == {"where": 2})
            assert (await service.get("/v1/status"))["missing_paths"] == {"at": 1}


async def test_a_backfill_with_order_numbers_overlaps_the_live_topic(on_topic, kafka, produce):
    produce([None, json.dumps(order(17, "tea")), json.dumps(order(18, "jam"))])
    async with on_topic(kafka, **MAPPING) as service:
        await shown(service, 2)
        backfill = [{"fim": 1, "id": str(number), "items": ["tea"]} for number in (16, 17)]
        assert (await service.post(backfill))["duplicates"] == 1
        assert await shown(service, 3) == {"tea": 2, "jam": 1}
        status = await service.get("/v1/status")
        assert (status["filtered"], status["dead_letters"]) == ({"tombstones": 1}, 0)


async def test_a_wrong_where_does_not_burn_the_topic(on_topic, kafka, produce):
    produce(json.dumps(order(n, "tea", status="done")) for n in range(1001))
    async with on_topic(kafka, **MAPPING, wait=False) as service:
        await service.until(lambda status: "first 1,000 messages" in str(status["waiting_for"]))
        status = await service.get("/v1/status")
        assert status["rejecting"] == 'left out by --where on status: it is "done"'
        assert status["offsets"] == {}
    async with on_topic(kafka, **MAPPING | {"where": ("status=done",)}) as service:
        await service.until(lambda status: status["journalled"] == 1001)


async def test_the_operator_can_say_that_a_where_is_right(on_topic, kafka, produce):
    produce([json.dumps(order(1, "old"))])
    async with on_topic(kafka, **MAPPING, kafka_start="latest") as service:
        produce([json.dumps(order(2, "x", status="open"))] * 1000 + [json.dumps(order(3, "new"))])
        await service.until(lambda status: not status["ready"])
        await service.http.post("/v1/resume?from=earliest")
        assert await shown(service, 1) == {"new": 1}
        assert (await service.get("/v1/status"))["filtered"] == {"where": 1000}


async def test_with_latest_the_service_is_at_no_moment_ready_before_it_has_found_the_end(
    on_topic, kafka, produce
):
    async with on_topic(kafka, kafka_start="latest", wait=False) as service:
        async with asyncio.timeout(20):
            while service.stream.why_not_ready():  # noqa: ASYNC110
                await asyncio.sleep(0)
        produce(['["at once"]'])
        assert await shown(service, 1) == {"at once": 1}


async def test_latest_stays_where_it_was_over_a_restart_with_no_basket(on_topic, kafka, produce):
    produce(['["before"]'])
    async with on_topic(kafka, kafka_start="latest"):
        pass
    produce([('["between"]', 0), ('["between"]', 3)])
    async with on_topic(kafka, kafka_start="latest") as service:
        assert await shown(service, 2) == {"between": 2}


async def test_a_start_time_holds_for_the_partitions_that_there_were(on_topic, emulator, topic):
    start = int(time.time() * 1000) - 60_000
    records = [('["old"]', 0, start - 1), ('["new"]', 0, start), ('["old"]', 1, start - 1)]
    for record in records:
        produce_to(emulator, topic, [record])
    async with on_topic(emulator, kafka_start=str(start)) as service:
        assert await shown(service, 1) == {"new": 1}
    admin = confluent_kafka.admin.AdminClient({"bootstrap.servers": emulator})
    admin.create_partitions([confluent_kafka.admin.NewPartitions(topic, 5)])[topic].result(20)
    produce_to(emulator, topic, [('["added"]', 4, start - 1)])
    async with on_topic(emulator, kafka_start=str(start)) as service:
        assert await shown(service, 2) == {"new": 1, "added": 1}


async def test_only_committed_records_count_and_markers_hold_nothing_up(on_topic, emulator, topic):
    def begin(item):
        # A producer each: the emulator takes an aborted one's later records for aborted too.
        config = {"bootstrap.servers": emulator, "transactional.id": item, "log_level": 2}
        producer = confluent_kafka.Producer(config)
        producer.init_transactions(20)
        producer.begin_transaction()
        producer.produce(topic, json.dumps([item]), partition=0)
        producer.flush(20)
        return producer

    begin("kept").commit_transaction(20)
    begin("aborted").abort_transaction(20)
    produce_to(emulator, topic, [('["later"]', 1)])
    async with on_topic(emulator) as service:
        assert await shown(service, 2) == {"kept": 1, "later": 1}
        await service.until(lambda status: status["lag"] == 0 and status["offsets"]["0"] == 4)
    producer = begin("open")
    produce_to(emulator, topic, [('["later"]', 1)])
    async with on_topic(emulator) as service:
        assert await shown(service, 3) == {"kept": 1, "later": 2}
        producer.commit_transaction(20)
        assert await shown(service, 4) == {"kept": 1, "later": 2, "open": 1}
        await service.until(lambda status: status["lag"] == 0 and status["offsets"]["0"] == 6)


async def test_rejected_records_reach_the_dead_letter_topic_whole(on_topic, broker, topic):
    create_topic(broker, dead := f"{topic}-dead")
    large = b"\xff" * 900_000
    producer = confluent_kafka.Producer({"bootstrap.servers": broker})
    producer.produce(topic, large, b"key", 2, headers={"trace": b"7"})
    producer.produce(topic, b'["a"]', partition=2)
    producer.flush(20)
    async with on_topic(broker, dead_letter_topic=dead) as service:
        await shown(service, 1)
    [record] = consume(broker, dead, 1)
    headers = {name: value.decode() for name, value in record.headers()}
    assert (record.key(), record.value(), headers["trace"]) == (b"key", large, "7")
    assert [headers[f"fim-{name}"] for name in ("topic", "partition", "offset")] == [
        topic,
        "2",
        "0",
    ]
    assert "not JSON" in headers["fim-reason"]


PAGES = MAPPING | {"baskets_path": "orders[]"}


async def test_a_posted_page_counts_each_order_once_and_a_bad_one_alone_is_rejected(tmp_path):
    page = {"orders": [order(1, "tea", "jam"), {"status": "paid"}, order(2, "tea", status="open")]}
    async with running(tmp_path, **PAGES) as service:
        answer = await service.post([page])
        assert (answer["accepted"], answer["filtered"]) == (1, 1)
        reason = answer["rejected"][0]["reason"]
        assert reason.startswith("basket 2 of the page: no items")
        assert "(--items-path)" in reason
        page["orders"][1] = order(3, "tea") | {"note": "x" * 700_000}
        page["orders"][2]["note"] = "x" * 700_000
        answer = (await service.http.post("/v1/baskets?wait=true", json=page)).json()
        assert (answer["accepted"], answer["duplicates"]) == (1, 1)
        assert (await service.post([{"orders": []}]))["accepted"] == 0
        assert (await service.post([{"fim": 1, "items": ["tea"]}]))["accepted"] == 1
        assert (await shown(service, 3)).items() >= {("tea", 3), ("jam", 1)}
        refused = await service.http.post("/v1/baskets", json=order(4, "tea"))
        assert (refused.status_code, "has no `orders`" in refused.text) == (422, True)


async def test_a_pages_bad_order_is_a_dead_letter_that_can_be_sent_back_alone(
    on_topic, mock_kafka, produce
):
    mock_kafka.create_topic("dead")
    page = json.dumps({"orders": [order(1, "tea"), {"status": "paid"}, order(2, "jam")]})
    produce([page, page, json.dumps({"orders": [order(3, "jam")]})])
    async with on_topic(mock_kafka.address, dead_letter_topic="dead", **PAGES) as service:
        await service.until(lambda status: status["duplicates"] == 2)
        assert await shown(service, 3) == {"tea": 1, "jam": 2}
    for record in consume(mock_kafka.address, "dead", 2):
        assert json.loads(record.value()) == {"orders": [{"status": "paid"}]}


async def test_a_record_too_large_for_the_dead_letter_topic_is_cut(
    on_topic, mock_kafka, produce, monkeypatch
):
    monkeypatch.setattr("fim_service.kafka.producer.REQUEST_BYTES", 50_000)
    mock_kafka.create_topic("dead")
    produce([b"x" * 60_000, '["a"]'])
    async with on_topic(mock_kafka.address, dead_letter_topic="dead") as service:
        await shown(service, 1)
    [record] = consume(mock_kafka.address, "dead", 1)
    assert (record.value(), dict(record.headers())["fim-cut-from"]) == (b"x" * 1024, b"60000")


async def test_no_offset_passes_a_record_that_the_dead_letter_topic_lacks(
    on_topic, mock_kafka, produce, monkeypatch
):
    monkeypatch.setattr("fim_service.ingest.topic.SLOW_DELIVERY_SECONDS", 0.1)
    mock_kafka.create_topic("dead")
    mock_kafka.refuse_topic("dead", True)
    produce(["not JSON", '["a"]'])
    async with on_topic(mock_kafka.address, dead_letter_topic="dead", wait=False) as service:
        await service.until(lambda status: "dead letter topic" in str(status["waiting_for"]))
        assert (await service.get("/v1/status"))["offsets"] == {}
        mock_kafka.refuse_topic("dead", False)
        await shown(service, 1)
    assert consume(mock_kafka.address, "dead", 1)[0].value() == b"not JSON"
