"""Avro records, with a small Schema Registry."""

import base64
import io
import json
from datetime import UTC, datetime
from urllib.parse import parse_qs
from uuid import UUID

import fastavro
import pytest
from aiokafka import ConsumerRecord

from fim_core.errors import InputError
from fim_core.io.options import MessageOptions
from fim_service.config.kafka_access import TopicOptions
from fim_service.kafka.avro import SchemaRegistry
from fim_service.kafka.fetched import Records
from fim_service.kafka.records import RecordReader
from fim_service.runtime.outages import UnavailableError
from tests.service.inside import running
from tests.stand_in import JsonHandler, serving


def record(name, **fields):
    listed = [{"name": name, "type": kind} for name, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


LINE = record("shop.Line", sku="string", title=["null", "string"], n="int")
ORDER = record(
    "shop.Order",
    at={"type": "long", "logicalType": "timestamp-millis"},
    lines={"type": "array", "items": "shop.Line"},
)
ANSWERS = {
    "/subjects/a%2Fline/versions/2": {"schema": json.dumps(LINE)},
    "/schemas/ids/1": {
        "schema": json.dumps(ORDER),
        "references": [{"name": "shop.Line", "subject": "a/line", "version": 2}],
    },
    "/schemas/ids/2": {"schema": "{}", "schemaType": "JSON"},
    "/schemas/ids/3": {"schema": "message A {}", "schemaType": "PROTOBUF"},
    "/schemas/ids/4": {"schema": '{"type": "array", "items": "null"}'},
}
GUID = UUID("5f0c2a1e-0000-4000-8000-000000000001")
ANSWERS |= {
    f"/schemas/guids/{GUID}": ANSWERS["/schemas/ids/1"],
    "/subjects/%3A.eu%3Aline/versions/1": {"schema": json.dumps(LINE)},
}
# In the context `eu`, the number 3 is another schema.
BY_SUBJECT = {
    ("eu-orders-value", "/schemas/ids/3"): {
        "subject": ":.eu:eu-orders-value",
        "schema": json.dumps(ORDER),
        "references": [{"name": "shop.Line", "subject": "line", "version": 1}],
    }
}
MAPPING = {"items_path": "lines[].sku", "quantity_path": "lines[].n", "time_path": "at"}


class Handler(JsonHandler):
    def do_GET(self):
        path, _, query = self.path.partition("?")
        [subject] = parse_qs(query).get("subject", [None])
        self.server.asked.append(self.path)
        if self.headers["Authorization"] != "Basic " + base64.b64encode(b"me:hunter@2").decode():
            status, answer = 401, {"error_code": 401}
        elif self.server.is_away:
            status, answer = 503, {}
        elif (subject, path) in BY_SUBJECT:
            status, answer = 200, BY_SUBJECT[subject, path]
        elif path in ANSWERS and not subject:
            status, answer = 200, ANSWERS[path]
        else:
            status, answer = 404, {"error_code": 40403 if path.startswith("/schemas") else 404}
        self.reply(status, answer)


@pytest.fixture
def registry():
    with serving(Handler) as server:
        server.asked, server.is_away = [], False
        server.url = f"http://me:hunter%402@{server.address}"
        yield server


def avro_order(**quantities):
    named, body = {}, io.BytesIO()
    fastavro.parse_schema(LINE, named)
    lines = [{"sku": sku, "title": None, "n": n} for sku, n in quantities.items()]
    order = {"at": datetime(2026, 3, 1, tzinfo=UTC), "lines": lines}
    fastavro.schemaless_writer(body, fastavro.parse_schema(ORDER, named), order)
    return (1).to_bytes(5) + body.getvalue()


def fetched(value, topic="orders", mark=None):
    headers = [("__value_schema_id", mark)] if mark else []
    return ConsumerRecord(topic, 0, 0, 1, 0, None, value, None, 0, len(value), headers)


async def outcome_of(record, registry_url=None):
    source = TopicOptions(schema_registry=registry_url)
    async with RecordReader(MessageOptions(**MAPPING), source) as reader:
        await reader.prepare(records := Records.of(record.topic, 0, [record]))
        batch = reader.read(records)
        for miss in batch.misses:
            return InputError(reader.why_rejected(record, miss))
    return batch.baskets.to_lists()


BODY = avro_order(tea=1)[5:]


@pytest.mark.parametrize(
    "record",
    [
        fetched(BODY, mark=b"\1" + GUID.bytes),
        fetched(BODY, mark=(1).to_bytes(5)),
        fetched(b"\1" + GUID.bytes + BODY),
        fetched((3).to_bytes(5) + BODY, topic="eu-orders"),
    ],
    ids=["guid-in-header", "number-in-header", "guid-in-value", "number-in-a-context"],
)
async def test_a_schema_is_found_however_the_producer_names_it(registry, record):
    assert (await outcome_of(record, registry.url)) == [["tea"]]
    assert "--schema-registry" in str(await outcome_of(record))


async def test_json_whose_schema_is_named_in_a_header_needs_no_registry():
    value = json.dumps({"at": 1, "lines": [{"sku": "oat", "n": 1}]}).encode()
    assert (await outcome_of(fetched(value, mark=b"\1" + GUID.bytes))) == [["oat"]]


async def test_avro_goes_through_the_mapping_beside_json(registry, kafka, produce, topic, tmp_path):
    as_json = json.dumps({"at": 1, "lines": [{"sku": "oat", "n": 1}]}).encode()
    endless = (4).to_bytes(5) + b"\xfe" * 8 + b"\x01"
    bad = [avro_order(tea=1)[:-3], (3).to_bytes(5), endless, (99).to_bytes(5)]
    produce([*bad, avro_order(tea=1, jam=-1), (2).to_bytes(5) + as_json, as_json])
    settings = {"kafka": kafka, "topic": topic, "stream": topic, "schema_registry": registry.url}
    async with running(tmp_path, **settings, **MAPPING) as service:
        await service.until(lambda status: status["window"]["baskets"] == 3)
        produce([avro_order(tea=2)])
        await service.until(lambda status: status["window"]["baskets"] == 4)
        assert await service.counted() == pytest.approx({("tea",): 2, ("oat",): 2}, abs=0.01)
        assert (await service.get("/v1/status"))["window"]["as_of"] == "2026-03-01T00:00:00Z"
        letters = (await service.get("/v1/dead-letters"))["dead_letters"][::-1]
    reasons = ["not Avro of schema 1", "PROTOBUF", "take no bytes", "does not have it"]
    assert all(words in each["reason"] for words, each in zip(reasons, letters, strict=True))
    assert len(registry.asked) == len(set(registry.asked))


async def test_a_registry_that_is_away_is_waited_for(registry, kafka, produce, topic, tmp_path):
    registry.is_away = True
    produce([avro_order(tea=1)])
    settings = {"kafka": kafka, "topic": topic, "stream": topic, "schema_registry": registry.url}
    async with running(tmp_path, wait=False, **settings, **MAPPING) as service:
        await service.until(lambda status: "schema registry" in str(status["waiting_for"]))
        assert "hunter" not in str(await service.get("/v1/status")) + repr(service.stream.settings)
        registry.is_away = False
        await service.until(lambda status: status["journalled"] == 1 and status["ready"])
        assert (await service.get("/v1/status"))["dead_letters"] == 0


@pytest.mark.parametrize(("before", "after"), [("hunter", "wrong"), ("", "")])
async def test_a_wrong_password_or_url_is_no_fault_of_the_record(registry, before, after):
    client = SchemaRegistry(registry.url.replace(before, after) + ("" if before else "/wrong"))
    with pytest.raises(UnavailableError, match="check the URL, user and password"):
        await client.fetch_schemas([fetched(avro_order(tea=1))])
    await client.aclose()


async def test_avro_without_a_registry_names_the_setting(kafka, produce, topic, tmp_path):
    produce([avro_order(tea=1)])
    async with running(tmp_path, kafka=kafka, topic=topic, stream=topic) as service:
        assert "--schema-registry" in await service.until(lambda status: status["rejecting"])
