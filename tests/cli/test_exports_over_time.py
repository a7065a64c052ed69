"""Exports as shops publish them: grown, saved again, out of turn, and by mistake."""

import re
import shlex
import time
from pathlib import Path

import pytest

from fim_core import read_baskets
from fim_core.parsing.times import format_time
from fim_service.ingest.recent_ids import RecentIds
from tests.forking import ForkedService
from tests.service.talk import counts, get, post, status

INPUTS = Path(__file__).parents[1] / "reading" / "inputs"
MONDAY, TUESDAY = INPUTS / "export_monday.csv", INPUTS / "export_tuesday.csv"


class Shop:
    def __init__(self, fim, service, folder):
        self.service, self._fim, self._folder = service, fim, folder

    def run(self, *arguments):
        return self._fim(*arguments, "--url", self.service.url)

    def publish(self, *arguments):
        """Returns the accepted and the duplicates."""
        done = self.run("publish", *arguments)
        assert done.status == 0, done.err
        return tuple(map(int, re.search(r"(\d+) accepted, (\d+) duplicates", done.out).groups()))

    def refusal(self, *arguments):
        before, done = status(self.service)["journalled"], self.run("publish", *arguments)
        assert (done.status, status(self.service)["journalled"]) == (2, before)
        return done.err.splitlines()[-1]

    def file(self, name, rows, header="order_id,order_date,sku"):
        (path := self._folder / name).write_text("\n".join([header, *rows]) + "\n")
        return path

    def imports(self):
        return [(it["name"], it["baskets"]) for it in get(self.service, "/v1/imports")["imports"]]

    def restore(self):
        self.service.http.post("/v1/snapshots").raise_for_status()
        self.service.wait_until(lambda: not status(self.service)["history"]["journal_bytes"])
        self.service.stop()
        for file in self.service.data_dir.glob("*.sqlite*"):
            file.unlink()
        assert self._fim("restore", "--data-dir", self.service.data_dir).status == 0
        self.service.start()


@pytest.fixture
def open_shop(fim, start_service, tmp_path):
    return lambda *options: Shop(fim, start_service(*options), tmp_path)


def day(date, numbers, item="tea"):
    return [f"{n},{date} 10:{n % 60:02},{item}" for n in numbers]


def test_an_export_that_has_grown_or_was_saved_again_adds_only_what_is_new(open_shop, tmp_path):
    shop, windows = open_shop(), tmp_path / "windows.csv"
    windows.write_bytes(b"\xef\xbb\xbf" + TUESDAY.read_bytes().replace(b"\n", b"\r\n"))
    assert [shop.publish(it) for it in (MONDAY, TUESDAY, windows)] == [(5, 0), (1, 5), (0, 6)]
    assert shop.publish(MONDAY, "--timezone", "Europe/Paris", "--keep-stored") == (0, 5)
    assert shop.publish(MONDAY, "--ids", "file") == (0, 5)
    assert shop.publish(windows, "--ids", "column") == (0, 6)
    assert post(shop.service, [{"id": 6, "items": ["x"]}]).json()["duplicates"] == 1
    assert shop.service.baskets() == 6
    assert shop.imports() == [("export_monday.csv", 5), ("export_tuesday.csv", 1)]


def test_numbers_that_start_again_lose_nothing_and_stay_known(open_shop):
    shop, untimed = open_shop(), "order_id,sku"
    first, second = day("2026-03-13", range(3)), day("2026-03-14", range(3))
    second += ["3,9999-01-01 00:00,tea"]
    assert shop.publish(shop.file("first.csv", first)) == (3, 0)
    assert shop.publish(shop.file("second.csv", second)) == (4, 0)
    other = shop.file("a.csv", ["1,a", "2,b"], untimed)
    assert "--ids new" in shop.refusal(other)
    assert shop.publish(other, "--ids", "new") == (2, 0)
    for start_again in (lambda: (shop.service.kill(), shop.service.start()), shop.restore):
        start_again()
        assert shop.publish(shop.file("again.csv", first[::-1])) == (0, 3)
        assert shop.publish(shop.file("again.csv", second[::-1])) == (0, 4)
        assert shop.publish(shop.file("again.csv", ["2,b", "1,a"], untimed)) == (0, 2)
    assert len(read_baskets(shop.service.data_dir / "history")) == 9


def test_after_a_retraction_the_same_files_add_exactly_what_was_taken_back(open_shop):
    shop = open_shop()
    rows = [f'{{"items": ["a"], "time": "2026-03-14T0{hour}:00:00Z"}}' for hour in range(5)]
    unnumbered = shop.file("lines.jsonl", rows[1:], rows[0])
    assert [shop.publish(it)[0] for it in (MONDAY, TUESDAY, unnumbered)] == [5, 1, 5]
    assert "Took back 5 " in shop.run("retract", "--import", MONDAY.name).out
    assert shop.publish(TUESDAY) == (5, 1)
    period = "--from", "2026-03-14T01:00", "--to", "2026-03-14T03:00"
    assert "Took back 2 " in shop.run("retract", *period).out
    shop.restore()
    assert shop.imports() == [("export_tuesday.csv", 6), ("lines.jsonl", 3)]
    assert shop.publish(unnumbered) == (2, 3)
    shop.restore()
    assert [shop.publish(it)[0] for it in (MONDAY, TUESDAY, unnumbered)] == [0, 0, 0]
    assert shop.publish(unnumbered, "--ids", "none") == (5, 0)
    refusal = shop.run("retract", "--import", "lines.jsonl")
    first, second = re.findall("[0-9a-f]{32}", refusal.err)
    assert "Took back 10 " in shop.run("retract", "--import", first, "--import", second).out
    assert "no basket that counts is of this import" in shop.run("retract", "--import", first).out
    assert (shop.publish(unnumbered), shop.service.baskets()) == ((5, 0), 11)


def test_an_import_through_a_topic_is_listed_and_taken_back(fim, open_shop, kafka, topic):
    source = "--kafka", kafka, "--topic", topic
    shop = open_shop(*source)
    for file, baskets in ((MONDAY, 5), (TUESDAY, 6)):
        assert fim("publish", file, *source).status == 0
        shop.service.wait_for_baskets(baskets)
    assert shop.imports() == [("export_monday.csv", 5), ("export_tuesday.csv", 1)]
    assert "Took back 1 " in shop.run("retract", "--import", TUESDAY.name).out
    assert shop.imports() == [("export_monday.csv", 5)]


def test_an_old_file_does_not_pass_for_the_latest_unless_it_is_allowed(open_shop):
    shop = open_shop()
    autumn, december = day("2025-10-01", range(100, 120)), day("2025-12-01", range(200, 203))
    assert shop.publish(shop.file("year.csv", autumn + december)) == (23, 0)
    straggler, more = day("2025-10-02", [150]), day("2025-12-02", [203])
    assert shop.publish(shop.file("year.csv", autumn + straggler + december + more)) == (2, 23)
    march = shop.file("march.csv", day("2025-03-20", range(4), "egg"))
    april = shop.file("april.csv", day("2025-04-20", range(10, 13), "ham"))
    assert shop.publish(march) == (4, 0)
    assert shop.publish(april, "--allow-late") == (3, 0)
    weights = counts(shop.service, min_count=0)
    assert (shop.service.baskets(), shop.publish(march)) == (32, (0, 4))
    assert weights["ham",] / 3 > weights["tea",] / 25 > weights["egg",] / 4


def test_a_backfill_says_how_much_of_it_weighs_nothing(open_shop):
    shop = open_shop("--half-life", "1d")
    post(shop.service, [["test"]])
    backfill = shop.file("backfill.csv", day("2025-01-01", [1, 2]) + day("2025-03-01", [3]))
    assert "of the accepted, 3 too old" in shop.run("publish", backfill).out
    assert "Took back 4 " in shop.run("retract", "--from", "2025", "--force").out
    done = shop.run("publish", backfill)
    assert "3 accepted, 0 duplicates, 0 rejected; of the accepted, 2 too old" in done.out
    assert counts(shop.service) == pytest.approx({("tea",): 1})


def remember_few():
    RecentIds.__init__.__defaults__ = (4, 2)


def test_a_publish_that_reaches_past_what_is_remembered_stops(fim, start_server, tmp_path):
    service = ForkedService("--retention", "1s", "--decay", "0.9", "--snapshot-span", "1s")
    service.patch = remember_few
    shop = Shop(fim, start_server(service), tmp_path)
    for numbers in (range(4), range(4, 9)):
        shop.publish(shop.file("part.csv", day("2026-03-13", numbers)))
        service.http.post("/v1/snapshots?wait=true").raise_for_status()
    service.wait_until(lambda: status(service)["history"]["start"] == 4)
    service.restart()
    assert "rebuilding" not in service.log

    grown = shop.file("grown.csv", day("2026-03-13", range(10)))
    for ids in ("auto", "column"):
        refusal = shop.refusal(grown, "--ids", ids)
        assert "4 orders here could count twice" in refusal
    assert shop.publish(grown, *re.search(r"--from \S+", refusal)[0].split()) == (1, 5)
    assert shop.publish(shop.file("new.csv", day("2026-03-12", [50])), "--allow-repeats") == (1, 0)


def test_the_service_filters_by_goods_alone_and_the_command_says_so(open_shop):
    shop = open_shop("--max-basket-items", "2")
    rows = ["1,a,web", "1,b,web", "2,a,web", "2,b,web", "2,c,web"]
    export = shop.file("orders.csv", rows, "order_id,sku,via")
    done = shop.run("publish", export, "--attribute-column", "via")
    assert "1 accepted, 0 duplicates, 0 rejected, 1 filtered" in done.out
    assert set(counts(shop.service, max_size=1)) == {("a",), ("b",), ("via=web",)}


@pytest.mark.parametrize("hours", [1, 10**7])
def test_counts_decay_though_every_time_is_ahead(open_shop, hours):
    service = open_shop("--half-life", "1s").service
    for item in "ab":
        ahead = format_time(round((time.time() + 3600 * hours) * 1000))
        post(service, [{"items": [item], "time": ahead}])
        time.sleep(0.05)
    found = counts(service, min_count=0)
    assert found.get(("a",), 0) < 0.97
    assert found["b",] == pytest.approx(1)


def test_a_file_whose_orders_were_run_together_is_taken_back_before_it_counts_again(open_shop):
    shop, path = open_shop(), INPUTS / "number_per_customer.csv"
    assert shop.publish(path, "--merge-orders") == (3, 0)  # As release 0.2.0 read it.
    advice = re.search(r"`fim (retract .*)`", shop.refusal(path))[1]
    assert shop.run(*shlex.split(advice)).status == 0
    assert [shop.publish(path), shop.publish(path)] == [(7, 0), (0, 7)]
