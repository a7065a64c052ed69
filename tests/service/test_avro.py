"""Avro records, with a small Schema Registry."""

import base64
import io
import json
from datetime import UTC, datetime

import fastavro
import pytest

from fim_service.kafka.avro import SchemaRegistry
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
MAPPING = {"items_path": "lines[].sku", "quantity_path": "lines[].n", "time_path": "at"}


class Handler(JsonHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        self.server.asked.append(path)
        if self.headers["Authorization"] != "Basic " + base64.b64encode(b"me:hunter@2").decode():
            status, answer = 401, {"error_code": 401}
        elif self.server.is_away:
            status, answer = 503, {}
        elif path in ANSWERS:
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
        await client.fetch_schemas([avro_order(tea=1)])
    await client.aclose()


async def test_avro_without_a_registry_names_the_setting(kafka, produce, topic, tmp_path):
    produce([avro_order(tea=1)])
    async with running(tmp_path, kafka=kafka, topic=topic, stream=topic) as service:
        assert "--schema-registry" in await service.until(lambda status: status["rejecting"])
