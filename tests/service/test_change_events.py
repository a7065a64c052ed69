"""A database's change events, as Debezium sends them."""

import asyncio
import json
import time

import pytest
from aiokafka import AIOKafkaConsumer

from fim_core.parsing.times import format_time
from fim_service.config.settings import Settings
from tests.service.inside import running

pytestmark = pytest.mark.usefixtures("without_jobs")

HOUR = 3_600_000
EVENTS = {"items_path": "after.sku", "group_by": ("after.order_id",), "group_gap": "0.2s"}
NAMED = EVENTS | {"id_path": "after.id"}
PRICED = EVENTS | {"price_path": "after.price"}
UNWRAPPED = {"items_path": "sku", "group_by": ("order_id",), "id_path": "id", "group_gap": "0.2s"}


def row(id, sku, order=1, **more):
    return {"id": id, "order_id": order, "sku": sku, **more}


def create(after):
    return {"op": "c", "before": None, "after": after}


def update(before, after):
    return {"op": "u", "before": before, "after": after}


def delete(before):
    return {"op": "d", "before": before, "after": None}


async def stored(service):
    return (await service.get("/v1/baskets", **{"from": "2000"}))["baskets"]


async def orders(service):
    return sorted(it["items"] for it in await stored(service))


def on_topic(kafka, topic):
    return {"kafka": kafka, "topic": topic, "stream": topic}


async def test_a_decimal_is_read_at_the_scale_of_its_schema(tmp_path):
    price = {"field": "price", "name": "org.apache.kafka.connect.data.Decimal"}
    price["parameters"] = {"scale": "4"}
    schema = {"type": "struct", "fields": [{"field": "after", "fields": [price]}]}
    paths = {"items_path": "payload.after.sku", "price_path": "payload.after.price"}
    paths["group_by"] = ("payload.after.order_id",)
    async with running(tmp_path, **EVENTS | paths) as service:
        await service.post([{"schema": schema, "payload": create(row(1, "tea", price="AYY8"))}])
        assert [it["values"] for it in await stored(service)] == [[9.99]]


async def test_a_decimal_without_a_scale_stops_ingest(tmp_path, kafka, produce, topic):
    events = [create(row(1, "tea", price=None)), create(row(2, "jam", price="AYY8"))]
    produce([(json.dumps(each), 0) for each in events])
    async with running(tmp_path, wait=False, **PRICED, **on_topic(kafka, topic)) as service:
        await service.until(lambda status: "decimal.handling.mode" in str(status["waiting_for"]))
        found = await service.get("/v1/status")
        assert (found["offsets"], found["open_groups"], found["journalled"]) == ({}, 0, 0)
        assert (await service.http.post("/v1/resume?from=earliest")).status_code == 200
        await service.until(lambda status: status["journalled"] == status["dead_letters"] == 1)


async def test_a_change_to_an_order_from_before_the_start_makes_no_basket(tmp_path):
    async with running(tmp_path, **NAMED) as service:
        answer = await service.post([update(None, row(1, "tea")), delete(row(2, "jam"))])
        found = await service.get("/v1/status")
        assert (answer["filtered"], found["filtered"]["changes_without_order"]) == (2, 2)
        assert (found["journalled"], found["open_groups"], found["late_lines"]) == (0, 0, 0)


@pytest.mark.parametrize("settings", [EVENTS, NAMED], ids=["rows", "ids"])
@pytest.mark.parametrize("kind", ["order", "visit"])
async def test_a_later_change_of_status_changes_nothing(tmp_path, settings, kind):
    async with running(tmp_path, group_as=kind, **settings) as service:
        before = row(1, "tea", status="new")
        await service.post([create(before), create(row(2, "jam"))])
        await service.post([update(before, before | {"status": "sent"})])
        found = await service.get("/v1/status")
        assert (found["late_lines"], found["corrected"], found["open_groups"]) == (0, 0, 0)
        assert await orders(service) == [["jam", "tea"]]


@pytest.mark.parametrize("settings", [EVENTS, NAMED], ids=["rows", "ids"])
async def test_later_events_correct_their_order_once(tmp_path, settings):
    async with running(tmp_path, **settings) as service:
        await service.post([create(row(1, "tea")), create(row(2, "jam")), create(row(9, "ham", 2))])
        steps = [
            ([create(row(3, "oat"))] * 2, [["ham"], ["jam", "oat", "tea"]]),
            ([delete(row(2, "jam"))], [["ham"], ["oat", "tea"]]),
            ([update(row(1, "tea"), row(1, "fig"))], [["fig", "oat"], ["ham"]]),
            ([delete(row(9, "ham", 2))], [["fig", "oat"]]),
        ]
        for events, expected in steps:
            await service.post(events)
            assert await orders(service) == expected
        assert set(await service.counts(max_size=1, min_count=0)) == {("fig",), ("oat",)}


async def test_corrections_from_a_topic_wait_for_a_rotation_and_outlive_a_restore(
    tmp_path, kafka, produce, topic, restore
):
    start, settings = int(time.time() * 1000) - 3 * HOUR, NAMED | on_topic(kafka, topic)
    events = [(create(row(1, "tea")), 0), (create(row(2, "jam")), 0), (delete(row(2, "jam")), HOUR)]
    produce([(json.dumps(event), 0, start + after) for event, after in events])
    async with running(tmp_path, **settings) as service:
        await service.until(lambda status: status["pending"] and status["window"]["baskets"])
        assert await orders(service) == [["jam", "tea"]]
        await service.http.post("/v1/snapshots")
        await service.until(lambda status: status["ready"] and not status["pending"])
        assert await orders(service) == [["tea"]]
    for file in tmp_path.glob("*.sqlite*"):
        file.unlink()
    await restore(tmp_path, "--stream", topic)
    async with running(tmp_path, **settings) as service:
        assert await orders(service) == [["tea"]]


async def test_unwrapped_events_under_a_payload(tmp_path):
    paths = {"items_path": "payload.sku", "group_by": ("payload.order_id",)}
    async with running(tmp_path, **EVENTS | paths) as service:
        events = [row(1, "11", __op="c"), row(2, "22", __op="c"), row(2, "22", __op="d")]
        await service.post([{"payload": each} for each in events])
        assert await orders(service) == [["11"]]


async def test_an_unwrapped_line_that_comes_again_replaces_itself(tmp_path):
    async with running(tmp_path, **UNWRAPPED) as service:
        await service.post([row(1, "tea"), row(1, "jam")])
        assert await orders(service) == [["jam"]]
        await service.post([row(1, "fig")])
        assert await orders(service) == [["fig"]]


async def test_a_delete_with_only_its_key_takes_its_line_or_is_a_dead_letter(tmp_path):
    async with running(tmp_path, **NAMED) as service:
        events = [create(row(1, 11)), create(row(2, 22)), delete(row(2, 0)), delete(row(1, 0, 0))]
        [rejected] = (await service.post(events))["rejected"]
        assert (rejected["line"], "REPLICA IDENTITY FULL" in rejected["reason"]) == (4, True)
        assert await orders(service) == [["11"]]


async def test_a_date_is_days_since_1970(tmp_path):
    async with running(tmp_path, time_path="after.sold", **EVENTS) as service:
        await service.post([create(row(1, "tea", sold=20513))])
        assert [it["time"] for it in await stored(service)] == ["2026-03-01T00:00:00Z"]


async def test_two_stores_have_their_own_order_7(tmp_path):
    async with running(tmp_path, segment_path=("after.store_id",), **EVENTS) as service:
        bath, york = row(1, "tea", 7, store_id="Bath"), row(2, "jam", 7, store_id="York")
        await service.post([create(bath), create(york), create(york | {"sku": "oat"})])
        await service.post([delete(york)])
        assert await orders(service) == [["oat"], ["tea"]]


async def test_no_group_closes_while_a_partition_has_no_leader(
    tmp_path, mock_kafka, produce, topic
):
    settings = EVENTS | on_topic(mock_kafka.address, topic) | {"group_gap": "1.5s"}
    async with running(tmp_path, **settings) as service:
        produce([(json.dumps(create(row(1, "tea"))), 0)])
        await service.until(lambda status: status["open_groups"])
        mock_kafka.set_leader(topic, 1, has_one=False)
        sent_at = int(time.time() * 1000)
        await asyncio.sleep(2)
        produce([(json.dumps(create(row(3, "ham", 2))), 0)])
        await service.until(lambda status: not status["ready"])
        assert (await service.get("/v1/status"))["journalled"] == 0

        mock_kafka.set_leader(topic, 1, has_one=True)
        produce([(json.dumps(create(row(2, "jam"))), 1, sent_at)])
        await service.until(lambda status: status["ready"] and status["window"]["baskets"] == 2)
        assert (await service.get("/v1/status"))["late_lines"] == 0


async def test_ingest_stops_when_most_of_the_first_messages_are_rejected(
    tmp_path, kafka, produce, topic
):
    produce([(json.dumps(["tea"] if n % 4 == 0 else {"basket": n}), 0) for n in range(400)])
    async with running(tmp_path, wait=False, **on_topic(kafka, topic)) as service:
        await service.until(lambda status: "were rejected" in str(status["waiting_for"]))
        assert (await service.get("/v1/status"))["journalled"] < 100
        await service.http.post("/v1/resume?from=earliest")
        await service.until(lambda it: (it["journalled"], it["dead_letters"]) == (100, 300))


async def test_a_backfill_waits_longer_for_a_fetch_that_takes_its_time(
    tmp_path, kafka, produce, topic, monkeypatch
):
    getmany, waits = AIOKafkaConsumer.getmany, []

    async def from_tiered_storage(consumer, **options):
        """The broker answers, but has no records for a fetch that is soon over."""
        fetched = await getmany(consumer, **options)
        if consumer._group_id is None:
            if waits[-1:] != [consumer._fetch_max_wait_ms]:
                waits.append(consumer._fetch_max_wait_ms)
            if waits == [100]:
                for partition in fetched:
                    consumer.seek(partition, 0)
                await asyncio.sleep(0.05)
                return {}
        return fetched

    monkeypatch.setattr(AIOKafkaConsumer, "getmany", from_tiered_storage)
    produce([('["tea"]', n % 3) for n in range(30)])
    async with running(tmp_path, **on_topic(kafka, topic)) as service:
        await service.until(lambda status: status["journalled"] == 30 and len(waits) == 3)
    assert waits == [100, 4000, 100]


def test_the_start_of_a_topic_is_in_the_streams_time_zone():
    settings = Settings(kafka_start="2026-07-01T10:00", timezone="Europe/London")
    assert format_time(settings.start) == "2026-07-01T09:00:00Z"
