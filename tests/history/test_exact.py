"""`exact=true`, rules and the audit."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from fim_core import DecayingCounter
from fim_core.query.filters import Slice
from fim_service.history.audit import audit
from tests.history.shop import BASKETS, ORDERS, post_in_files, true_counts
from tests.public_data import public_file
from tests.service.inside import running

pytestmark = pytest.mark.usefixtures("without_jobs")


@pytest.mark.parametrize(
    ("settings", "fading"), [({}, 0.9999), ({"half_life": "10m"}, 2 ** (-1 / 600))]
)
async def test_exact_answers_are_brute_forces_over_files_and_journal(tmp_path, settings, fading):
    true = true_counts(BASKETS, fading)
    frequent = {items: count for items, count in true.items() if count >= 2}
    async with running(tmp_path, rotate_baskets=500, max_size=2, **settings) as service:
        await post_in_files(service, ORDERS[:1000], 500)
        await service.post(ORDERS[1000:])

        async def exact(**query):
            return await service.counts(exact=True, **query)

        assert await exact(min_count=2) == pytest.approx(frequent)
        assert await exact() == pytest.approx(true)
        assert set(await exact(min_count=2, kind="maximal")) == {
            items for items in frequent if not any(set(items) < set(other) for other in frequent)
        }
        assert set(await exact(min_count=2, contains="a", exclude="b", min_size=3)) == {
            items for items in frequent if "a" in items and "b" not in items and len(items) > 2
        }
        top = await service.get("/v1/itemsets", exact=True, min_size=4, limit=3)
        largest = [items for items, _ in true.most_common() if len(items) >= 4][:3]
        assert ([tuple(row["items"]) for row in top["itemsets"]], top["complete"]) == (
            largest,
            True,
        )
        with_a = await service.get("/v1/itemsets", exact=True, contains="a", limit=9)
        expected = [items for items, _ in true.most_common() if "a" in items][:9]
        assert [tuple(row["items"]) for row in with_a["itemsets"]] == expected
        assert (await service.get("/v1/rules", exact=True, contains="a"))["total"] > 100
        one = await service.get("/v1/itemset", item=list("abc"), exact=True)
        assert one["count"] == one["count_max"] == pytest.approx(true["a", "b", "c"])
        [rule] = (await service.get("/v1/rules", exact=True, min_count=2, limit=1))["rules"]
        both = tuple(sorted(rule["antecedent"] + rule["consequent"]))
        assert rule["confidence"] == pytest.approx(true[both] / true[tuple(rule["antecedent"])])


async def test_small_known_answers(tmp_path):
    async with running(tmp_path) as service:
        for path, name in [("/v1/itemsets", "itemsets"), ("/v1/rules", "rules")]:
            for exact in (False, True):
                answer = await service.get(path, exact=exact)
                assert (answer[name], answer["reason"]) == ([], "no baskets yet")
        await service.post([list("abc"), list("abc"), list("ab"), ["a"], ["a", "d"]])
        query = {"exact": True, "min_count": 1.9}
        assert list(await service.counts(kind="closed", **query)) == [
            ("a",),
            ("a", "b"),
            tuple("abc"),
        ]
        assert list(await service.counts(exact=True, min_support=1)) == [("a",)]
        rules = (await service.get("/v1/rules", kind="maximal", **query))["rules"]
        by_sides = {(*rule["antecedent"], *rule["consequent"]): rule for rule in rules}
        assert by_sides["b", "c"]["confidence"] == pytest.approx(2 / 3, abs=1e-3)
        assert (by_sides["b", "a"]["confidence"], by_sides["b", "a"]["conviction"]) == (1, None)
        query = {"consequent": "a", "antecedent": "b", "max_size": 2}
        live = await service.get("/v1/rules", exact=False, **query)
        assert [rule["confidence"] for rule in live["rules"]] == [pytest.approx(2 / 3, abs=1e-3)]


async def test_an_exact_answer_that_would_be_too_large_is_refused(tmp_path):
    async with running(tmp_path) as service:
        await service.post([list(range(300))] * 5)
        refusal = await service.http.get("/v1/itemsets?exact=true&min_count=4")
        assert (refusal.status_code, "closed" in refusal.text) == (422, True)
        assert len((await service.get("/v1/itemsets", exact=True))["itemsets"]) == 100
        [items] = await service.counts(exact=True, min_count=4, kind="maximal")
        assert len(items) == 300


@pytest.mark.parametrize(("name", "sets"), [("retail.dat", 3501), ("T10I4D100K.dat", 10_373)])
async def test_public_files_give_their_known_sets_and_a_clean_audit(tmp_path, name, sets):
    baskets = [line.split() for line in public_file(name).read_text().splitlines()]
    async with running(tmp_path, rotate_baskets=len(baskets)) as service:
        await service.post(baskets)
        answer = await service.get("/v1/itemsets", exact=True, min_support=0.002, max_size=4)
        assert (answer["total"], answer["complete"]) == (sets, True)
        found = await service.until(lambda status: status["audit"])
        assert (found["frequent"], found["broken_bounds"]) == (sets, 0)
        assert found["recall"] > 0.99


async def test_the_audit_reports_a_counter_that_was_tampered_with(tmp_path, monkeypatch):
    true_view = DecayingCounter.view

    def tampered_view(counter, **options):
        view = true_view(counter, **options)
        sets = view.itemsets
        more = 50 * (np.arange(len(sets)) == sets.find(["a"]))
        sets = replace(sets, count=sets.count + more, count_max=sets.count_max + more)
        return replace(view, itemsets=sets)

    async with running(tmp_path, rotate_baskets=600) as service:
        await service.post(ORDERS[:600])
        assert (await service.until(lambda status: status["audit"]))["broken_bounds"] == 0
        monkeypatch.setattr(DecayingCounter, "view", tampered_view)
        await service.post(ORDERS[600:])
        await service.until(lambda status: status["audit"]["baskets"] == 1200)
        found = (await service.get("/v1/status"))["audit"]
        assert found["broken_bounds"] == 1
        assert 40 < found["largest_error"] < 50


async def test_a_damaged_record_is_not_the_users_mistake_and_spares_the_status(tmp_path):
    async with running(tmp_path, rotate_baskets=600) as service:
        await service.post(ORDERS[:600])
        await service.until(lambda status: status["audit"] and status["snapshot"]["error"])
        with closing(sqlite3.connect(tmp_path / "default.sqlite")) as database, database:
            database.execute("UPDATE keys SET value = x'00' WHERE key IN ('audit', 'snapshots')")
        status = await service.get("/v1/status")
        assert (status["audit"], len(status["damaged"])) == (None, 2)
        assert (await service.http.get("/metrics")).status_code == 200
        assert (await service.http.get("/v1/snapshots")).status_code == 500
        await service.post(ORDERS[600:])
        await service.until(lambda status: status["audit"] and not status["damaged"])


async def test_the_audit_sees_lost_invented_and_undercounted_sets(tmp_path):
    async with running(tmp_path) as service:
        await service.post([["a", "b"]] * 40 + [["c"]])
        dataset = (await service.stream.recent.backed_view()).dataset
    view, window = dataset.view, dataset.slice(Slice())
    sets = view.itemsets
    rare = sets.count < 2
    for tampered, broken in [
        (sets, 0),
        (sets.take(sets.sizes == 1), 1),
        (replace(sets, count=sets.count + 9 * rare, count_max=sets.count_max + 9 * rare), 1),
        (replace(sets, count=sets.count / 2, count_max=sets.count_max / 2), 3),
    ]:
        assert audit(replace(view, itemsets=tampered), window).broken_bounds == broken
