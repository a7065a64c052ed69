"""A real Prometheus scrapes an owner, a standby and two replicas, and runs each panel's queries."""

import math
import re
from itertools import count

import pytest

from tests.monitoring.scraping import DASHBOARDS
from tests.monitoring.tables import grafana_tables
from tests.servers import Prometheus, wait_until
from tests.service.talk import get, post, status

PANELS = {
    f"{dashboard['title']}: {panel['title']} ({panel['type']})": panel
    for dashboard in DASHBOARDS
    for panel in dashboard["panels"]
    if panel["type"] != "row"
}
USUAL = [["1", "2", "3", "4"], ["5"], ["6", "60"], ["7", "70"]]
CRAZE = [["1", "2", "3", "4"], ["8"], ["6", "60"], ["7", "70"]]


def filled_in(query):
    """With the variables as Grafana would fill them in."""
    values = {"stream": "default", "__rate_interval": "1m", "__range": "30m"}
    return re.sub(r"\$(\w+)", lambda name: values[name[1]], query)


def rows_of(prometheus, panel):
    return [prometheus.query(filled_in(target["expr"])) for target in panel["targets"]]


def streams_offered(prometheus, dashboard):
    query = dashboard["templating"]["list"][-1]["query"]["query"].removeprefix("query_result")
    return [labels["stream"] for labels, _ in prometheus.query(filled_in(query))]


@pytest.fixture(scope="module")
def frames_of():
    with grafana_tables() as transform:
        yield transform


def check_legends(title, panel, results):
    for target, rows in zip(panel["targets"], results, strict=True):
        expected = set(re.findall(r"\{\{(\w+)\}\}", target.get("legendFormat", "")))
        if "names" in expected:
            expected.add("itemset")
        assert all(set(labels) == expected for labels, _ in rows), (title, rows)


def checked_table(panel, results, frames_of):
    """Returns the rows of a table that has just the columns it names, and only prices empty."""
    [columns] = frames_of(panel, results)
    assert set(columns) == set(panel["transformations"][-1]["options"]["renameByName"].values())
    styled = {each["matcher"]["options"] for each in panel["fieldConfig"]["overrides"]}
    assert styled | {each["displayName"] for each in panel["options"]["sortBy"]} <= set(columns)
    rows = [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    assert len(rows) == len(results[0])
    assert {name for row in rows for name, cell in row.items() if cell is None} <= {"Price"}
    return rows


def from_stores(baskets):
    stores = ["York", "Leeds"] * (len(baskets) // 2)
    return [{"items": items, "store": store} for items, store in zip(baskets, stores, strict=True)]


def test_a_table_with_no_rows_has_no_columns_so_that_grafana_shows_its_message(frames_of):
    """Grafana 12 would show bare headers. Grouping by the labels drops a frame that has none."""
    for title, panel in PANELS.items():
        if panel["type"] == "table":
            assert not any(frames_of(panel, [[]] * len(panel["targets"]))), title
            assert panel["fieldConfig"]["defaults"]["noValue"]


def test_trends_stay_apart_when_they_share_a_name_or_lack_a_figure(frames_of):
    one, other = ({"itemset": code, "names": "<b>Tea</b>"} for code in ("1", "2"))
    both = [(one, 1), (other, 2)]
    results = [both, both, both[1:], [], both, both, [(one, -0.25)]]
    [columns] = frames_of(PANELS["Trending itemsets: Rising now (table)"], results)
    assert columns["Price"] == [-0.25, None]
    assert (columns["Items"], columns["Strength"]) == (["<b>Tea</b>"] * 2, [1, 2])
    assert (columns["Ratio"], columns["Began"]) == ([None, 2], [None, None])


def test_every_panel_has_its_rows_once_before_and_after_a_failover(
    start_service, start_server, redis_url, tmp_path, frames_of
):
    (labels := tmp_path / "labels.csv").write_text("1,Tea\n2,Jam\n5,Soup\n8,<b>Ice</b>\n")
    options = ["--redis", redis_url, "--history", tmp_path / "history", "--decay", "0.001"]
    options += ["--segment-path", "store", "--metrics-segment", "store"]
    owner = start_service(*options, "--labels", labels)
    standby = start_service(*options, "--labels", labels, wait=False)
    replicas = [start_service(*options, "--role", "api", wait=False) for _ in range(2)]
    services = [owner, standby, *replicas]
    prometheus = start_server(Prometheus([service.address for service in services]))
    post(owner, from_stores(USUAL * 1000))
    assert owner.http.post("/v1/snapshots?wait=true").json()["state"] == "done"
    wait_until(lambda: prometheus.query("sum(fim_baskets_total == 4000) == 16000"))
    post(owner, [*from_stores(CRAZE * 25), b"no basket"])
    wait_until(lambda: prometheus.query("sum(fim_baskets_total == 4100) == 16400"))

    limits = count(1)  # A query that is new is recounted.

    def shown(title):
        rows = rows_of(prometheus, PANELS[title])[0]
        return {" ".join(labels.values()): value for labels, value in rows}

    def wait_for_rows(title):
        def has_rows():
            get(replicas[0], "/v1/itemsets", exact=True, limit=next(limits))
            results = rows_of(prometheus, PANELS[title])
            targets = zip(PANELS[title]["targets"], results, strict=True)
            needed = [rows for target, rows in targets if "price" not in target["expr"]]
            return all(any(not math.isnan(v) for _, v in rows) for rows in needed) and results

        has_rows.__qualname__ = title
        return wait_until(has_rows, 20)

    def check_all_panels(roles):
        tables = {}
        for title, panel in PANELS.items():
            if panel["type"] == "table":
                tables[panel["title"]] = checked_table(panel, wait_for_rows(title), frames_of)
            else:
                check_legends(title, panel, wait_for_rows(title))
        [rising] = tables["Rising now"]
        assert (rising["Items"], rising["New"]) == ("<b>Ice</b>", 1)
        assert rising["Now"] > rising["Usual"]
        strongest = max(tables["Top rules by affinity"], key=lambda row: row["Affinity"])
        assert strongest["Adjusted lift"] == pytest.approx(4, rel=0.01)
        assert {row["Where"] for row in tables["Commonest values"]} == {"York", "Leeds"}
        in_york = {"Where": "York", "Items": "Tea + Jam", "Support": pytest.approx(0.5, abs=0.01)}
        assert in_york in tables["Top sets for each value"]
        for dashboard in DASHBOARDS:
            assert streams_offered(prometheus, dashboard) == ["default"]
        assert shown("Trending itemsets: Baskets so far (stat)") == {"": 4100}
        assert list(shown("Trending itemsets: Falling now (table)")) == ["5 Soup"]
        assert shown("Trending itemsets: Rising (stat)") == {"": 1}
        pairs = shown("Trending itemsets: Top pairs (table)")
        assert len(pairs) == 8
        assert pairs["1 + 2 Tea + Jam"] == pytest.approx(0.25, abs=0.01)
        assert shown("Service health: Owner (stat)") == {"": 1}
        assert shown("Service health: Dead letters (stat)") == {"": 1}
        assert shown("Service health: Rotated files (stat)") == {"": 1}
        tracked = status(replicas[0])["window"]["tracked"]
        assert shown("Service health: Tracked sets (timeseries)") == {"": tracked}
        assert list(shown("Service health: Firing alerts (table)")) == ["FimDeadLetters warning"]
        assert set(shown("Service health: Processes (table)")) == {
            f"{service.address} {role}" for service, role in roles.items()
        }
        # 100 baskets came within the minute; four processes report them.
        assert 0 < 60 * shown("Service health: Baskets a second (stat)")[""] < 200

    check_all_panels({owner: "owner", standby: "standby"} | dict.fromkeys(replicas, "api"))
    owner.stop()
    wait_until(lambda: prometheus.query(f'fim_itemset_support{{instance="{standby.address}"}}'))
    wait_until(lambda: prometheus.query(f'up{{instance="{owner.address}"}} == 0'))
    check_all_panels({standby: "owner"} | dict.fromkeys(replicas, "api"))


def test_a_stream_stays_on_offer_while_it_is_down(start_service, start_server):
    """Grafana drops a choice that is no longer offered, and would show another stream's health."""
    down, up = (start_service("--stream", name) for name in ("orders", "demo"))
    prometheus = start_server(Prometheus([down.address, up.address]))
    for service in (down, up):
        post(service, USUAL)
    wait_until(lambda: len(prometheus.query("max by (stream) (fim_itemset_support)")) == 2)
    down.stop()
    wait_until(lambda: not prometheus.query('fim_ready{stream="orders"}'))
    for dashboard in DASHBOARDS:
        assert sorted(streams_offered(prometheus, dashboard)) == ["demo", "orders"]


def test_rates_have_windows_that_follow_the_scrape_interval():
    queries = " ".join(target["expr"] for panel in PANELS.values() for target in panel["targets"])
    assert set(re.findall(r"rate\([^\[]+\[(.+?)\]", queries)) == {"$__rate_interval"}


def test_the_shop_feeds_only_the_stream_that_it_is_meant_for(start_service, fim):
    service = start_service("--stream", "orders")
    command = "simulate", "--url", service.url, "--seconds", 1
    refusal = fim(*command)
    assert refusal.status == 2
    assert "the stream 'orders'" in refusal.err
    assert status(service)["journalled"] == 0
    assert fim(*command, "--stream", "orders").status == 0
    assert status(service)["journalled"] == 30_100
