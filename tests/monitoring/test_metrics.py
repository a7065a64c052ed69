import json
from collections import Counter
from itertools import combinations

import pytest

from fim_core import DecayingCounter
from fim_core.query.dataset import WindowDataset
from fim_service.api.set_metrics import set_metrics
from fim_service.cli.shop import Shop
from tests.monitoring.scraping import scrape
from tests.service.inside import running

HOSTILE = [
    "<img src=x onerror=alert(1)>",
    "=1+1",
    'a"} 1\nfim_ready{x="',
    "back\\slash\\n",
    "\x1b[2Jred\u202e",
    "{{ .Value }} $stream",
    "crème 🍓",
]


def samples_of(baskets):
    counter = DecayingCounter()
    counter.update(baskets)
    view = counter.view()
    return view, {metric.name: metric.samples for metric in set_metrics(WindowDataset(view=view))}


async def test_a_new_stream_has_zero_totals_and_no_made_up_ages(tmp_path):
    async with running(tmp_path, stream="north") as service:
        found = await scrape(service)
    assert found.value("fim_baskets_total") == found.value("fim_consumer_lag_messages") == 0
    assert found.value("fim_last_basket_age_seconds") is found.value("fim_audit_recall") is None
    assert found.by("fim_role", "role") == {"owner": 1, "standby": 0, "api": 0}
    assert {sample.labels["stream"] for sample in found.samples} == {"north"}


async def test_totals_match_what_was_sent_and_survive_a_restart(tmp_path):
    async with running(tmp_path) as service:
        await service.post([{"id": 1, "items": ["tea", "jam"]}] * 3 + [["tea", "jam"], "no basket"])
        steps = (await scrape(service)).by("fim_step_duration_seconds_count", "step")
        assert steps["append"] == steps["count"] == 1
    async with running(tmp_path) as service:
        found = await scrape(service)
    totals = [
        found.value(f"fim_{name}_total") for name in ("baskets", "duplicates", "dead_letters")
    ]
    assert totals == [2, 2, 1]
    assert found.value("fim_tracked_itemsets") == 3
    assert found.by("fim_itemset_support", "itemset") == pytest.approx(
        {"tea": 1, "jam": 1, "jam + tea": 1}, abs=1e-3
    )


async def test_hostile_names_stay_text_in_their_labels(tmp_path):
    async with running(tmp_path) as service:
        await service.post([[item] for item in HOSTILE])
        found = await scrape(service)
    shown = found.by("fim_itemset_support", "names")
    assert {json.loads(name) if name[0] == '"' else name for name in shown} == set(HOSTILE)
    assert found.text.replace("\n", "").isprintable()
    assert found.value("fim_ready") == 1


def test_two_sets_never_share_a_label():
    items = ["a", "b", "a + b", "a +", "+ b", "+", '"a + b"', '"a', 'b"', "a\nb", '"a\\nb"', "a+b"]
    sets = [chosen for size in (1, 2) for chosen in combinations(items, size)]
    labels = {
        samples_of([chosen] * 3)[1]["fim_itemset_support"][-1].labels["itemset"] for chosen in sets
    }
    assert len(labels) == len(sets)


async def test_new_items_paths_and_methods_add_no_series(tmp_path):
    async def series_after_round(number):
        items = [f"{number}-{item}" for item in range(400)]
        await service.post([items[at : at + 4] for at in range(0, 400, 4)] * 8)
        for item in items[:20]:
            await service.http.get(f"/{item}")
            await service.http.get(f"/v1/snapshots/{item}")
            await service.http.request(f"M{item}", "/v1/itemsets")
        await scrape(service)
        return Counter(sample.name for sample in (await scrape(service)).samples)

    async with running(tmp_path) as service:
        rounds = [await series_after_round(number) for number in range(3)]
    assert rounds[0]["fim_request_duration_seconds_count"] == 5
    assert rounds[2]["fim_request_duration_seconds_count"] == 5
    for series in rounds:
        assert series["fim_itemset_support"] == series["fim_rule_lift"] == 20
        assert series["fim_itemset_support_by_size"] == 40
        assert series["fim_trending_z"] <= 20


def test_sets_rules_and_trends_are_those_of_the_whole_view():
    view, found = samples_of(Shop().next_baskets(35_000))

    def supports(sets):
        return {" + ".join(row["items"]): row["support"] for row in sets.to_rows()}

    def values(name, **labels):
        chosen = [each for each in found[name] if labels.items() <= each.labels.items()]
        return {each.labels["itemset"]: each.value for each in chosen}

    assert values("fim_itemset_support") == supports(view.itemsets.top(20))
    for size, name in enumerate(["1", "2", "3", "4+"], 1):
        top = view.itemsets.filter(min_size=size, max_size=size).top(10)
        assert values("fim_itemset_support_by_size", size=name) == supports(top)
    trends = view.trends.rows("up") + view.trends.rows("down")
    assert trends
    assert values("fim_trending_z") == {" + ".join(row["items"]): row["z"] for row in trends}
    lifts = {
        (" + ".join(rule["antecedent"]), *rule["consequent"]): rule["lift"]
        for rule in view.itemsets.filter(min_count=50).rules(min_lift=1.2).to_rows()
    }
    assert len(found["fim_rule_lift"]) == 20
    for each in found["fim_rule_lift"]:
        assert each.value == lifts[each.labels["antecedent"], each.labels["consequent"]]


def test_sets_that_tie_by_the_thousand_give_no_more_series():
    _, found = samples_of([[f"item {number}" for number in range(30)]] * 20 + [["other"]] * 20)
    assert len(found["fim_itemset_support"]) == len(found["fim_rule_lift"]) == 20
    assert len(found["fim_itemset_support_by_size"]) == 40


async def test_while_redis_is_away_scrapes_answer_and_only_the_owner_gives_totals(
    tmp_path, redis_server
):
    async with (
        running(tmp_path, redis=redis_server.url) as owner,
        running(tmp_path, redis=redis_server.url, role="api") as replica,
    ):
        await owner.post([["tea", "jam"]])
        await replica.until(lambda status: status["window"]["baskets"] == status["journalled"] == 1)
        before = await scrape(replica)
        assert before.value("fim_baskets_total") == 1
        assert not before.by("fim_itemset_support", "itemset")
        redis_server.kill()
        for service in (owner, replica):
            await service.until(lambda status: not status["ready"])
        of_owner, of_replica = await scrape(owner), await scrape(replica)
        redis_server.start()
    assert of_owner.value("fim_ready") == of_replica.value("fim_ready") == 0
    assert of_owner.value("fim_baskets_total") == 1
    assert of_replica.value("fim_baskets_total") is None


async def test_a_scrape_names_its_format_as_prometheus_3_demands(tmp_path):
    accept = "application/openmetrics-text;version=1.0.0;q=0.5,text/plain;version=0.0.4;q=0.2"
    async with running(tmp_path) as service:
        response = await service.http.get("/metrics", headers={"accept": accept})
    assert response.headers["content-type"] == "text/plain; version=0.0.4; charset=utf-8"


async def test_metrics_need_a_token_where_queries_do(tmp_path):
    async with running(tmp_path, wait=False, api_token="write", read_token="read") as service:
        assert (await service.http.get("/metrics")).status_code == 401
        service.http.headers["authorization"] = "Bearer read"
        assert (await scrape(service)).by("fim_requests_total", "status")["4xx"] == 1
