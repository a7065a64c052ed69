"""An order counts once, whatever the export, and whichever way it is published."""

import gzip
import random
import re
import shlex
from datetime import datetime, timedelta

import pytest

from tests.public_data import public_file
from tests.service.talk import counts, get, post, status

ITEMS = [f"P{n}" for n in range(40)]
HEADER = "order_id,order_date,sku,price"
SECONDS, MINUTES, DATES = "%Y-%m-%d %H:%M:%S", "%Y-%m-%d %H:%M", "%Y-%m-%d"


def make_orders(numbers, start="2026-06-10 09:05:17", seed=0):
    """Returns each order's number, time and items."""
    first = datetime.fromisoformat(start)
    return [
        (n, first + timedelta(seconds=433 * at), random.Random(f"{seed} {n}").sample(ITEMS, 3))
        for at, n in enumerate(numbers)
    ]


def rows(orders, spelling=SECONDS):
    return [f"{n},{time:{spelling}},{item},2" for n, time, items in orders for item in items]


def untimed(orders):
    return [f"{n},{item}" for n, _, items in orders for item in items]


TEN, TWELVE = make_orders(range(1, 11)), make_orders(range(1, 13))


class Shop:
    def __init__(self, fim, service, folder, way, topic=()):
        self.service, self.way = service, way
        self._fim, self._folder, self._topic, self._sent = fim, folder, topic, 0

    def run(self, *arguments):
        return self._fim(*arguments, "--url", self.service.url)

    def publish(self, lines, *options, header=HEADER, way=None):
        """Returns the report, once queries show the file."""
        path, way = self._folder / "export.csv", way or self.way
        path.write_text("\n".join([header, *lines] if header else lines) + "\n")
        if way == "upload":
            query = {"name": path.name, "options": shlex.join(options)}
            answer = self.service.http.post("/v1/imports", params=query, content=path.read_bytes())
            assert answer.status_code == 200, answer.text
            return answer.json()["report"]
        if way == "command":
            done = self.run("publish", path, *options)
        else:
            done = self._fim("publish", path, *options, *self._topic)
            self._sent += int(re.search(r"(\d+) accepted", done.out)[1])
            self.service.wait_until(self._has_read_all)
            self.service.wait_until(self._shows_all)
        assert done.status == 0, done.err
        return done.out

    def _has_read_all(self):
        return sum(status(self.service)["offsets"].values()) == self._sent

    def _shows_all(self):
        found = status(self.service)
        return (
            found["ready"]
            and found["role"] == "owner"
            and not (found["pending"] or found["uncounted"])
        )

    def stored(self, **query):
        return get(self.service, "/v1/baskets", limit=1000, **{"from": "2000"} | query)["baskets"]

    def orders(self, **query):
        return {int(it["id"]): (it["time"], it["items"]) for it in self.stored(**query)}


def as_stored(orders):
    return {n: (f"{time:%Y-%m-%dT%H:%M:%SZ}", sorted(items)) for n, time, items in orders}


@pytest.fixture(params=["upload", "command", "kafka"])
def open_shop(request, fim, start_service, tmp_path):
    def start(*options):
        topic = ()
        if request.param == "kafka":
            topic = (
                "--kafka",
                request.getfixturevalue("kafka"),
                "--topic",
                request.getfixturevalue("topic"),
            )
        return Shop(fim, start_service(*topic, *options), tmp_path, request.param, topic)

    return start


@pytest.fixture
def shop(fim, start_service, tmp_path):
    return Shop(fim, start_service(), tmp_path, "command")


def test_an_export_that_has_lost_its_seconds_or_times_of_day_adds_nothing(open_shop):
    shop = open_shop()
    for spelling in (SECONDS, MINUTES, DATES):
        shop.publish(rows(TEN, spelling))
    assert shop.orders() == as_stored(TEN)
    assert status(shop.service)["corrected"] == 0


def test_numbers_that_gained_zeros_or_a_point_are_the_same(shop):
    for spelling in ("{}", "{:04}", "{}.0"):
        lines = rows((spelling.format(n), time, items) for n, time, items in TEN)
        shop.publish([f"{line},{spelling.format(7)}" for line in lines], header=f"{HEADER},store")
    assert shop.orders() == as_stored(TEN)


def test_times_without_a_zone_are_the_services(open_shop):
    shop = open_shop("--timezone", "Europe/London")
    shop.publish(rows(TEN), "--timezone", "Europe/London", way="command")
    shop.publish(rows(TWELVE))
    assert shop.orders() == as_stored((n, at - timedelta(hours=1), its) for n, at, its in TWELVE)


def test_an_export_of_posted_orders_adds_nothing(open_shop):
    shop = open_shop()
    post(shop.service, [{"id": n, "time": f"{at}.345", "items": its} for n, at, its in TEN])
    shop.publish(rows(TEN))
    assert shop.service.baskets() == 10


def test_orders_that_were_read_without_times_get_their_own(open_shop):
    shop = open_shop()
    shop.publish(rows(TEN), "--time-column", "none")
    shop.publish(rows(TEN))
    assert shop.orders() == as_stored(TEN)
    assert status(shop.service)["window"]["as_of"] == as_stored(TEN)[10][0]


@pytest.mark.parametrize("options", [(), ("--time-column", "none")], ids=["timed", "untimed"])
def test_a_later_export_corrects_its_orders(open_shop, options):
    shop = open_shop()
    shop.publish(rows(TEN), *options)
    longer = [(n, at, [*items, "extra"] if n == 4 else items) for n, at, items in TEN]
    ignored = TEN[0][2][0]
    lines = [f"{line},7" for line in rows(longer)]
    later = "--ignore", ignored, "--value-column", "paid"
    shop.publish(lines, *options, *later, header=f"{HEADER},paid")
    found = {int(it["id"]): (it["items"], sum(it["values"])) for it in shop.stored()}
    kept = {n: sorted(set(items) - {ignored}) for n, _, items in longer}
    assert found == {n: (items, 7 * len(items)) for n, items in kept.items()}
    assert set(counts(shop.service, max_size=1, min_count=0)) == {
        (it,) for its in kept.values() for it in its
    }


def test_two_stores_have_their_own_numbers(open_shop):
    shop = open_shop()
    for store in ("Bath", "York", "BATH"):
        lines = [f"{line},{store}" for line in rows(TEN, DATES)]
        shop.publish(lines, "--keep-stored", header=f"{HEADER},store")
    assert shop.service.baskets() == 20


def test_tickets_that_are_numbered_from_one_each_day_all_count(open_shop):
    shop = open_shop()
    for day in range(3):
        chance = random.Random(day)
        tickets = [(n, None, chance.sample(ITEMS[:8], chance.randint(1, 2))) for n in range(1, 201)]
        shop.publish(untimed(tickets), header="ticket,item")
    assert shop.service.baskets() == 600


def test_a_file_without_numbers_adds_only_its_new_lines(open_shop):
    shop, chance = open_shop(), random.Random(0)
    lines = [",".join(chance.sample(ITEMS, chance.randint(1, 5))) for _ in range(900)]
    for part, baskets in ((lines[:500], 500), (lines[:600], 600), (lines[600:], 900)):
        shop.publish(part, header=None)
        assert shop.service.baskets() == baskets


def test_an_older_export_counts_in_its_period_and_not_as_the_latest(open_shop):
    shop = open_shop("--decay", "0.1")
    june = [(n, at, ["june"]) for n, at, _ in make_orders(range(100, 130))]
    may = [(n, at, ["may"]) for n, at, _ in make_orders(range(1, 21), "2026-05-03 10:00:01")]
    shop.publish(rows(june))
    shop.publish(rows(may))
    assert shop.orders(to="2026-06") == as_stored(may)
    assert status(shop.service)["window"]["as_of"] == as_stored(june)[129][0]
    weights = counts(shop.service, exact=True, min_count=0)
    assert weights["may",] == pytest.approx(sum(0.9**age for age in range(30, 50)), rel=0.02)


def test_an_order_that_was_taken_back_stays_out_until_it_is_asked_for(open_shop):
    shop = open_shop()
    shop.publish(rows(TEN))
    assert "Took back 1 " in shop.run("retract", "--id", "4").out
    report = shop.publish(rows(TWELVE, MINUTES))
    assert set(shop.orders()) == set(range(1, 13)) - {4}
    if shop.way != "kafka":
        assert "2 new, 9 known, 0 changed; left out 1 that had been taken back" in report
        assert "--allow-retracted" in report
    shop.publish(rows(TWELVE, MINUTES), "--allow-retracted")
    assert set(shop.orders()) == set(range(1, 13))


def test_the_order_of_an_exports_rows_does_not_matter(shop):
    text = gzip.decompress(public_file("online_retail_2011_h1.csv.gz").read_bytes()).decode(
        "latin-1"
    )
    header, *lines = text.splitlines()
    assert "8,402 new" in shop.publish(lines, header=header)
    by_code = sorted(lines, key=lambda line: line.split(",")[1])
    assert "0 new, 8,402 known, 0 changed" in shop.publish(by_code, header=header)


def test_a_dry_run_counts_the_orders_and_changes_nothing(shop):
    shop.publish(rows(TEN))
    later = rows([(n, at, ["other"] if n == 2 else its) for n, at, its in TWELVE])
    assert shop.publish(later, "--dry-run") == "Would publish: 2 new, 9 known, 1 changed\n"
    body = "\n".join([HEADER, *later]).encode()
    answer = shop.service.http.post("/v1/imports?name=a.csv&dry_run=true", content=body).json()
    assert (answer["new"], answer["known"], answer["changed"]) == (2, 9, 1)
    assert shop.orders() == as_stored(TEN)
    assert "2 new, 10 known, 0 changed" in shop.publish(later, "--keep-stored")
    assert shop.orders() == as_stored(TWELVE)


def test_a_file_that_half_agrees_is_asked_about_and_either_answer_works(shop, tmp_path):
    first, other = make_orders(range(40)), make_orders(range(40), "2026-06-10 09:06:01", seed=1)
    shop.publish(untimed(first), header="order_id,sku")
    (path := tmp_path / "mixed.csv").write_text(
        "\n".join(["order_id,sku", *untimed(first[:14] + other[14:])])
    )
    stop = shop.run("publish", path)
    assert (stop.status, shop.service.baskets()) == (2, 40)
    answers = re.findall(r"--ids \w+", stop.err)
    reports = [shop.run("publish", path, "--dry-run", *it.split()).out for it in answers]
    assert "0 new, 14 known, 26 changed" in reports[0]
    assert "40 new, 0 known" in reports[1]


def test_a_post_of_a_known_id_changes_nothing_unless_its_store_is_another(start_service):
    service = start_service("--segment-path", "store")
    orders = [{"id": 7, "store": store, "items": [item]} for store, item in ("aX", "bY", "aZ")]
    assert post(service, orders).json() == {"accepted": 2, "duplicates": 1, "rejected": []}
    assert set(counts(service, min_count=0)) == {("X",), ("Y",)}


@pytest.mark.parametrize("seed", range(6))
def test_every_period_has_the_last_version_of_each_order_once(fim, start_service, tmp_path, seed):
    chance = random.Random(seed)
    window = ("--half-life", "30d") if seed % 3 == 2 else ()
    service = start_service("--rotate-baskets", chance.choice([25, 1000]), *window)
    shop, truth, published = Shop(fim, service, tmp_path, "command"), {}, {}
    for day in range(12):  # Each store's numbers start again every fourth day.
        for store in ("Bath", "York"):
            numbers = range(1 + day % 4 * 10, 11 + day % 4 * 10)
            for n, at, items in make_orders(
                numbers, f"2026-03-{day + 1:02} 09:05:17", (store, day)
            ):
                truth[day, store, n] = at, items

    for _ in range(9):
        for key in chance.sample(sorted(truth), 12):
            at, items = truth[key]
            truth[key] = at, chance.choice([items[1:] or items, [*items, f"new{len(items)}"]])
        first, stores = chance.randrange(12), chance.choice([["Bath"], ["York"], ["Bath", "York"]])
        days = range(first, first + chance.randint(1, 4))
        export = {key: it for key, it in truth.items() if key[0] in days and key[1] in stores}
        spelling, digits = chance.choice([SECONDS, MINUTES, DATES]), chance.choice([1, 5])
        lines = [
            f"{n:0{digits}},{at:{spelling}},{item},{store}"
            for (_, store, n), (at, items) in export.items()
            for item in items
        ]
        chance.shuffle(lines)
        keys = ["--basket-column=store", "--basket-column=order_id"] if len(stores) > 1 else []
        shop.publish(lines, *keys, header="order_id,order_date,sku,store")
        published |= export
        if chance.random() < 0.2:
            service.kill()
            service.start()

    for day in range(12):
        stored = shop.stored(**{"from": f"2026-03-{day + 1:02}", "to": f"2026-03-{day + 2:02}"})
        found = [
            (it["segments"]["store"], int(it["id"].split("|")[-1]), it["items"]) for it in stored
        ]
        true = [(*key[1:], sorted(set(it[1]))) for key, it in published.items() if key[0] == day]
        assert sorted(found) == sorted(true)
    assert service.baskets() == len(published)
