"""A line a message, from a topic and from POSTs."""

import json
import shutil
import time

import pytest

from tests.service.inside import running
from tests.service.talk import NDJSON, get, status
from tests.service.test_failover import metric, shows

pytestmark = pytest.mark.usefixtures("without_jobs")

LINES = {"items_path": "sku", "group_by": ("order",)}
MINUTE = 60_000


def lines(order, *skus):
    return [{"order": order, "sku": sku} for sku in skus]


def change(op, order, sku):
    row = {"order_id": order, "product_id": sku, "quantity": 1}
    return json.dumps(
        {"before": row if op == "d" else None, "after": None if op == "d" else row, "op": op}
    )


async def orders(service):
    return {row["id"]: row["items"] for row in (await service.get("/v1/baskets"))["baskets"]}


def test_a_debezium_topic_loses_and_repeats_nothing_in_a_kill(start_service, kafka, produce, topic):
    start = int(time.time() * 1000) - 60 * MINUTE
    source = ["--kafka", kafka, "--topic", topic, "--stream", topic]
    service = start_service(
        *source, "--items-path", "after.product_id", "--group-by", "after.order_id"
    )
    first = [change("c", 1, "tea"), change("c", 2, "tea"), change("c", 1, "ham")]
    produce([(each, 0, start) for each in first])
    service.wait_until(lambda: status(service)["open_groups"] == 2)
    service.kill()
    second = [change("d", 1, "ham"), None, change("c", 1, "jam"), change("c", 2, "oats")]
    produce([(each, 0, start + 4 * MINUTE) for each in second])
    produce(
        [
            (change("c", 3, "egg"), 0, start + 10 * MINUTE),
            (change("c", 1, "egg"), 0, start + 11 * MINUTE),
        ]
    )
    service.start()
    assert service.wait_for_baskets(2) == 2
    found = {row["id"]: row["items"] for row in get(service, "/v1/baskets")["baskets"]}
    assert found == {"1": ["jam", "tea"], "2": ["oats", "tea"]}
    service.wait_until(lambda: status(service)["corrected"] == 1)
    assert status(service)["open_groups"] == 1


async def test_a_backlog_of_clicks_gives_each_visit_and_an_idle_topic_closes_the_last(
    tmp_path, kafka, produce, topic
):
    clicks = [("ann", "tea", 0), ("bo", "ham", 100), ("ann", "jam", 900), ("ann", "egg", 9000)]
    start = int(time.time() * 1000) - MINUTE
    produce(
        [
            (json.dumps({"user_id": who, "page": page}), at % 3, start + at)
            for who, page, at in clicks
        ]
    )
    source = {"kafka": kafka, "topic": topic, "stream": topic}
    async with running(
        tmp_path, items_path="page", group_by="user_id", group_gap="1s", **source
    ) as service:
        await shows(service, 3)
        visits = [
            (name.partition("@")[0], items) for name, items in (await orders(service)).items()
        ]
        assert visits == [("ann", ["egg"]), ("ann", ["jam", "tea"]), ("bo", ["ham"])]
        assert await metric(service, "fim_open_groups") == 0


async def test_a_post_can_wait_for_its_groups_and_be_sent_again(tmp_path):
    async with running(tmp_path, group_gap="0.5s", **LINES) as service:
        await service.post(lines(1, "tea"), wait=False)
        whole = {"fim": 1, "id": "0", "items": ["ham"]}
        answer = await service.post([*lines(1, "tea", "jam"), whole])
        assert answer == {"accepted": 3, "duplicates": 0, "rejected": []}
        assert await orders(service) == {"0": ["ham"], "1": ["jam", "tea"]}
        answer = await service.post(lines(1, "tea", "jam") + lines(0, "ham"))
        assert answer == {"accepted": 0, "duplicates": 0, "rejected": [], "late": 3}
        assert await metric(service, "fim_late_lines_total") == 3


async def test_a_post_does_not_wait_for_a_long_gap(tmp_path):
    async with running(tmp_path, **LINES) as service:
        body = json.dumps(lines(1, "tea")[0])
        answer = await service.http.post("/v1/baskets?wait=true", content=body, headers=NDJSON)
        assert (answer.status_code, answer.json()["accepted"]) == (202, 1)
        assert await metric(service, "fim_open_groups") == 1


async def test_open_groups_outlive_a_retraction_and_a_failover(tmp_path, redis_url):
    async with running(tmp_path, redis=redis_url, **LINES) as owner:
        await owner.post([*lines(1, "tea"), {"fim": 1, "id": "0", "items": ["ham"]}], wait=False)
        assert (await owner.http.delete("/v1/baskets?id=0&wait=true")).json()["retracted"] == 1
        await owner.post(lines(1, "jam"), wait=False)
        async with running(tmp_path, redis=redis_url, group_gap="1s", **LINES) as standby:
            await standby.until(lambda status: status["open_groups"] == 1)
            owner.stopping.set()
            await standby.until(lambda status: status["role"] == "owner")
            await standby.post(lines(1, "egg"))
            assert await orders(standby) == {"1": ["egg", "jam", "tea"]}


async def test_a_restore_has_the_groups_that_were_open_at_the_last_files_offsets(
    tmp_path, kafka, produce, topic, restore
):
    settings = LINES | {"kafka": kafka, "topic": topic, "stream": topic, "rotate_baskets": 1}
    settings["history"] = str(tmp_path / "history")
    start = int(time.time() * 1000) - 60 * MINUTE

    def send(order, sku, minute):
        produce([(json.dumps(lines(order, sku)[0]), 0, start + minute * MINUTE)])

    async with running(tmp_path / "store", **settings) as service:
        for order in range(5):
            send(order, "tea", order * 10)
            await service.until(lambda status, files=order: status["history"]["files"] == files)
        send(4, "jam", 41)
        await service.until(lambda status: status["offsets"].get("0") == 6)
    assert len(list((tmp_path / "history").glob("_open-groups-*"))) == 4
    shutil.rmtree(tmp_path / "store")
    await restore(tmp_path / "store", "--stream", topic, "--history", tmp_path / "history")
    send(5, "egg", 50)
    async with running(tmp_path / "store", **settings) as service:
        await shows(service, 5)
        assert await orders(service) == {n: ["tea"] for n in "0123"} | {"4": ["jam", "tea"]}
