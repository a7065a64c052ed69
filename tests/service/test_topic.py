"""The service on a Kafka topic."""

import json
import time

import confluent_kafka
import pytest

from tests.brokers import Tansu, create_topic
from tests.brokers import produce as produce_to
from tests.service.talk import counts, get, status, wait_for_reason


@pytest.fixture
def on_topic(start_service, topic):
    """Starts a service whose consumer group no other test shares."""

    def start(address, *options, **keywords):
        names = ["--topic", topic, "--stream", topic]
        return start_service("--kafka", address, *names, *options, **keywords)

    return start


def test_bad_records_become_dead_letters_and_consumption_goes_on(on_topic, kafka, produce, topic):
    produce([(None, 2), (b"\xff not json", 2), ('["a"]', 2)])
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        produce([(json.dumps([codec, " " * 500]), 1)], compression=codec)
    service = on_topic(kafka)
    service.wait_for_baskets(5)
    assert set(counts(service)) == {("a",), ("gzip",), ("snappy",), ("lz4",), ("zstd",)}
    [letter] = get(service, "/v1/dead-letters")["dead_letters"]
    assert (letter["origin"], letter["partition"], letter["offset"]) == ("kafka", 2, 1)
    assert "not JSON" in letter["reason"]
    assert status(service)["offsets"] == {"0": 0, "1": 4, "2": 3, "3": 0}

    lag_tool = confluent_kafka.Consumer({"bootstrap.servers": kafka, "group.id": f"fim-{topic}"})
    partition = [confluent_kafka.TopicPartition(topic, 2)]
    service.wait_until(lambda: lag_tool.committed(partition, 10)[0].offset == 3)
    lag_tool.close()


def test_a_backlog_is_counted_in_time_order_across_partitions(on_topic, broker, produce):
    start = int(time.time() * 1000) - 1_000_000
    item = {True: '["early"]', False: '["late"]'}
    # Each partition holds more than one poll, and each ends with the late item.
    produce((item[n < 36_000], n % 4, start + n) for n in range(40_000))
    service = on_topic(broker, "--decay", "0.001")
    service.wait_for_baskets(40_000)
    assert counts(service)[("late",)] == pytest.approx((1 - 0.999**4000) / 0.001)
    service.wait_until(lambda: status(service)["lag"] == 0)


def test_a_topic_of_the_wrong_shape_is_not_burnt(on_topic, kafka, produce):
    produce(['{"products": ["a"]}'] * 3)
    service = on_topic(kafka)
    assert "`items`" in service.wait_until(lambda: status(service)["rejecting"])
    rejected = get(service, "/v1/dead-letters")
    assert rejected["total"] == 3
    assert "(--items-path)" in rejected["dead_letters"][0]["reason"]
    produce(['{"products": ["a"]}'] * 1000 + ['["a"]'])
    wait_for_reason(service, "first 1,000 messages were all rejected")
    assert "(--items-path)" in service.http.get("/readyz").json()["detail"]
    assert (status(service)["offsets"], status(service)["journalled"]) == ({}, 0)


def test_a_broker_that_is_away_is_waited_for(on_topic, mock_kafka, produce):
    produce(['["a"]'])
    service = on_topic(mock_kafka.address)
    service.wait_for_baskets(1)
    mock_kafka.down()
    wait_for_reason(service, "Kafka")
    mock_kafka.up()
    produce(['["b"]'])
    assert service.wait_for_baskets(2) == 2
    service.wait_until(service.is_ready)


def test_a_recreated_topic_stops_ingest_until_the_operator_goes_on(on_topic, start_server, topic):
    tansu = start_server(Tansu())
    create_topic(tansu.address, topic)
    produce_to(tansu.address, topic, ['["old"]'] * 3)
    service = on_topic(tansu.address)
    service.wait_for_baskets(3)
    service.stop()
    tansu.kill()
    tansu.start()
    create_topic(tansu.address, topic)
    produce_to(tansu.address, topic, ['["new"]'] * 5)
    service.start(wait=False)
    wait_for_reason(service, "re-created")
    assert service.baskets() == 3
    assert service.http.post("/v1/resume?from=earliest").status_code == 200
    assert service.wait_for_baskets(8) == 8
    service.wait_until(service.is_ready)
    assert service.http.post("/v1/resume?from=earliest").status_code == 409


def test_deleted_records_stop_ingest_and_going_on_repeats_nothing(on_topic, mock_kafka, produce):
    produce([('["a"]', 0), ('["kept"]', 1)])
    service = on_topic(mock_kafka.address)
    service.wait_for_baskets(2)
    service.stop()
    # The mock cluster keeps only the last few megabytes of a partition.
    produce([json.dumps({"items": ["b"], "padding": "x" * 500_000})] * 30)
    service.start(wait=False)
    wait_for_reason(service, "deleted offsets 1 to")
    service.http.post("/v1/resume?from=earliest")
    service.wait_until(lambda: status(service)["offsets"]["0"] == 31)
    service.wait_for_baskets(status(service)["journalled"])
    assert counts(service)[("kept",)] < 1
