"""The top sets for each value of `--metrics-segment`."""

import asyncio
import threading

import pytest

from fim_core.errors import InputError
from fim_core.query.engine import QueryEngine
from fim_service.api import set_metrics
from fim_service.config.settings import Settings
from tests.monitoring.scraping import scrape
from tests.service.inside import running

pytestmark = pytest.mark.usefixtures("without_jobs")


@pytest.fixture(autouse=True)
def patient_scrapes(monkeypatch):
    monkeypatch.setattr(set_metrics, "WAIT_SECONDS", 60)


def shop(folder, segment="Store", **settings):
    return running(folder, metrics_segment=segment, segment_path=("Store",), **settings)


def sold(store, items, times=1):
    return [{"items": list(items), "Store": store}] * times


def supports(found):
    samples = [each for each in found.samples if each.name == "fim_segment_itemset_support"]
    by_labels = {(each.labels["value"], each.labels["itemset"]): each.value for each in samples}
    assert len(by_labels) == len(samples)
    return by_labels


async def test_each_value_has_its_own_sets_whatever_its_text(tmp_path):
    odd = '=a"} 1\\,b<c'
    baskets = sold("York", "ab", 2) + sold("york", "ac") + sold("York", "a") + [["x", "y"]]
    baskets += sold(odd, "de", 2) + sold("up\u202edown", "fg")
    async with shop(tmp_path, "store", decay=1e-6) as service:
        await service.post(baskets)
        found = await scrape(service)
    escaped = '"up\\u202edown"'
    expected = {("York", "a + b"): 0.5, ("York", "a + c"): 0.25}
    expected |= {(odd, "d + e"): 1, (escaped, "f + g"): 1}
    assert supports(found) == pytest.approx(expected, abs=1e-3)
    shares = {"York": 0.5, odd: 0.25, escaped: 0.125}
    assert found.by("fim_segment_share", "value") == pytest.approx(shares, abs=1e-3)


async def test_only_ten_sets_of_the_ten_commonest_values_have_series(tmp_path):
    async with shop(tmp_path) as service:
        await service.post([each for n in range(1, 31) for each in sold(f"s{n}", "abcdef", n)])
        found = supports(await scrape(service))
    assert len(found) == 100
    assert {value for value, _ in found} == {f"s{n}" for n in range(21, 31)}


async def test_scrapes_neither_wait_for_a_slow_count_nor_start_more(tmp_path, monkeypatch):
    segments, counts, go_on = QueryEngine.segments, [], threading.Event()

    def slowly(engine):
        counts.append(go_on.wait(20))
        return segments(engine)

    monkeypatch.setattr(QueryEngine, "segments", slowly)
    monkeypatch.setattr(set_metrics, "WAIT_SECONDS", 0)
    monkeypatch.setattr(set_metrics, "REST_TO_WORK", 1e9)
    async with shop(tmp_path) as service:
        for _ in range(2):
            await service.post(sold("York", "ab"))
            assert supports(await scrape(service)) == {}
        go_on.set()
        async with asyncio.timeout(60):
            while not supports(await scrape(service)):  # noqa: ASYNC110
                await asyncio.sleep(0.01)
        await service.post(sold("Leeds", "cd"))
        assert list(supports(await scrape(service))) == [("York", "a + b")]
    assert counts == [True]


async def test_a_segment_that_no_basket_has_is_named_in_the_log(tmp_path, caplog):
    async with shop(tmp_path, "Shop") as service:
        await service.post(sold("York", "ab"))
        assert supports(await scrape(service)) == {}
    assert "no recent basket has 'Shop'; they have Store" in caplog.text


def test_a_condition_is_no_segment():
    with pytest.raises(InputError, match="--metrics-segment must be a segment's name"):
        Settings(metrics_segment="Country=France")
