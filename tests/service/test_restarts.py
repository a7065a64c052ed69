"""What survives a stop, a kill and a change of settings, on both stores."""

import json
import random
import sqlite3
from contextlib import closing

import pytest
import redis

from fim_core import DecayingCounter
from tests.hardening.fuzzing import flip_bit
from tests.servers import RedisServer
from tests.service.talk import counts, post, status, wait_for_reason

RANDOM = random.Random(1)
BASKETS = [RANDOM.sample("abcdefghij", RANDOM.randrange(6)) for _ in range(900)]
ORDERS = [{"id": f"o-{n}", "items": items} for n, items in enumerate(BASKETS)]


def expected(baskets=BASKETS, **options):
    counter = DecayingCounter(**options)
    counter.update(baskets)
    return counter.itemsets().to_dict()


@pytest.mark.parametrize("store", ["sqlite", "redis"])
def test_baskets_and_ids_survive_a_stop_a_kill_and_a_new_decay(start_service, request, store):
    options = ["--redis", request.getfixturevalue("redis_url")] if store == "redis" else []
    service = start_service(*options)
    post(service, ORDERS[:300])
    assert service.stop() == 0
    service.start()
    post(service, ORDERS[300:600], wait=False)
    service.kill()
    service.start()
    assert post(service, ORDERS).json() == {"accepted": 300, "duplicates": 600, "rejected": []}
    assert counts(service) == expected()

    service.options = [*options, "--decay", "0.01"]
    service.restart()
    assert counts(service) == expected(decay=0.01)


def test_a_damaged_checkpoint_is_rebuilt(start_service):
    service = start_service()
    post(service, ORDERS)
    service.stop()
    with closing(sqlite3.connect(service.data_dir / "default.sqlite")) as database, database:
        damage = "UPDATE lists SET value = substr(value, 2) WHERE key LIKE 'checkpoint%'"
        assert database.execute(damage).rowcount
    service.start()
    assert counts(service) == expected()
    assert post(service, ORDERS).json()["accepted"] == 0
    assert "rebuilding" in service.log


def flip_a_bit(service, table, column, condition):
    with closing(sqlite3.connect(service.data_dir / "default.sqlite")) as database, database:
        [(data,)] = database.execute(f"SELECT {column} FROM {table} WHERE {condition}")
        data = flip_bit(data, -9)
        database.execute(f"UPDATE {table} SET {column} = ? WHERE {condition}", [data])


def test_a_damaged_view_is_replaced(start_service):
    service = start_service()
    post(service, ORDERS)
    service.stop()
    flip_a_bit(service, "keys", "value", "key = 'view'")
    service.start()
    assert counts(service) == expected()


def test_a_damaged_journal_ends_the_start_and_is_never_counted(start_service):
    service = start_service()
    post(service, ORDERS)
    service.kill()
    flip_a_bit(service, "journal", "entry", "start = 0")
    service.start(wait=False)
    assert service.wait_for_exit() == 2
    assert "Entry record is damaged: the checksum is wrong" in service.log


def test_redis_holds_the_top_sets_for_people(start_service, redis_url):
    service = start_service("--redis", redis_url)
    post(service, BASKETS)
    top, count = next(iter(expected().items()))
    with redis.Redis.from_url(redis_url) as client:
        [(items, score)] = service.wait_until(
            lambda: client.zrange("fim:default:top", 0, 0, desc=True, withscores=True)
        )
    assert (tuple(json.loads(items)), score) == (top, pytest.approx(count))


def test_a_stock_redis_takes_posts_only_when_the_operator_says_so(start_service, start_server):
    stock = start_server(RedisServer(None, "appendonly no"))
    service = start_service("--redis", stock.url)
    refusal = post(service, BASKETS)
    assert refusal.status_code == 409
    assert "`appendonly yes`, `appendfsync always`" in refusal.json()["detail"]
    service.environment["FIM_VOLATILE_REDIS"] = "true"
    service.restart()
    assert post(service, BASKETS).status_code == 200


def test_a_redis_that_evicts_ends_the_start_with_one_line(start_service, start_server):
    evicting = start_server(RedisServer(None, "maxmemory-policy allkeys-lru"))
    service = start_service("--redis", evicting.url, wait=False)
    assert service.wait_for_exit() == 2
    assert "noeviction" in service.log.splitlines()[-1]
    assert "Traceback" not in service.log


def test_with_redis_away_the_last_view_is_served_and_marked(start_service, redis_server):
    service = start_service("--redis", redis_server.url)
    post(service, ORDERS[:500])
    redis_server.kill()
    wait_for_reason(service, "Redis")
    assert status(service)["window"]["stale"]
    assert counts(service) == expected(BASKETS[:500])
    redis_server.start()
    service.wait_until(lambda: post(service, ORDERS).is_success)
    assert counts(service) == expected()
    service.wait_until(lambda: not status(service)["window"]["stale"])


def test_a_standby_and_a_replica_answer_and_the_standby_takes_over(start_service, redis_url):
    owner = start_service("--redis", redis_url)
    shared = ["--redis", redis_url, "--history", owner.data_dir / "history"]
    standby, replica = start_service(*shared), start_service(*shared, "--role", "api")
    post(owner, ORDERS[:500])
    for other, role in ((standby, "standby"), (replica, "api")):
        other.wait_for_baskets(500)
        assert counts(other) == counts(owner)
        assert status(other)["role"] == role
        assert post(other, ORDERS).json()["owner"] == owner.url
    assert replica.http.post("/v1/snapshots?wait=true").json()["baskets"] == 500
    assert counts(replica, "/v1/snapshots/latest/itemsets")
    assert counts(replica, exact=True, min_count=9) == counts(owner, exact=True, min_count=9)

    owner.pause()
    standby.wait_until(lambda: status(standby)["role"] == "owner")
    owner.resume()
    assert post(owner, [["lost?"]]).status_code in (409, 503)
    assert post(standby, ORDERS).json()["accepted"] == 400
    for service in (owner, replica):
        service.wait_for_baskets(900)
        assert counts(service) == expected()
