import json
import time

from tests.service.talk import post

WINDOW = {"baskets": 12_000, "weight": 99.5, "tracked": 3, "max_size": 4}


def answer(*rows):
    itemsets = [{"count": 7.0, "count_max": 7.0, "support": 0.07} | row for row in rows]
    return 200, {"window": WINDOW, "total": len(rows), "uncertain": 0, "itemsets": itemsets}


def test_top_shows_what_was_published(fim, start_service, orders):
    url = start_service().url
    assert "no baskets yet" in fim("top", "--url", url).out
    fim("publish", orders, "--url", url)
    shown = fim("top", "--url", url, "--contains", "tea", "--min-support", "50%").out
    assert "10 baskets counted" in shown
    assert "jam + tea" in shown
    assert "oat" not in shown
    as_json = json.loads(fim("top", "--url", url, "--kind", "maximal", "--format", "json").out)
    assert [row["items"] for row in as_json["itemsets"]] == [["jam", "tea"], ["oat"]]
    assert len(fim("top", "--url", url, "--limit", 2, "--format", "csv").out.splitlines()) == 3
    refused = fim("top", "--url", url, "--min-support", "200%")
    assert (refused.status, refused.err.count("\n")) == (2, 1)
    assert "--min-support" in refused.err


def test_item_names_stay_text(fim, scripted):
    scripted.script.append(answer({"items": ["[bold]a[/]", ":smile:", "\x1b[2Jb\nc", "d + e"]}))
    shown = fim("top", "--url", scripted.url).out
    assert r'[bold]a[/] + :smile: + \x1b[2Jb\nc + "d + e"' in shown


def test_labels_and_upper_bounds_show_where_there_are_any(fim, scripted):
    scripted.script += [answer({"items": ["1"]})]
    scripted.script += [answer({"items": ["1"], "labels": ["tea"], "count_max": 9.5})]
    assert "At most" not in fim("top", "--url", scripted.url).out
    assert fim("top", "--url", scripted.url).out.split()[-4:] == ["7.00%", "7.0", "9.5", "tea"]


def test_watch_rides_out_an_outage_and_ends_quietly_on_ctrl_c(fim, scripted, monkeypatch):
    def sleep_until_the_script_ends(_):
        if not scripted.script:
            raise KeyboardInterrupt

    monkeypatch.setattr(time, "sleep", sleep_until_the_script_ends)
    scripted.script += [answer({"items": ["tea"]}), "hang up", answer({"items": ["jam"]})]
    done = fim("top", "--url", scripted.url, "--watch")
    assert (done.status, done.err) == (130, "")
    assert done.out.index("tea") < done.out.index("Out of date") < done.out.index("jam")


def test_trending_shows_each_way_with_names_as_text(fim, start_service):
    service = start_service()
    assert "No trends: no baskets yet" in fim("top", "--url", service.url, "--trending").out
    post(service, [["tea", "jam"], ["oat"]] * 5_000 + [["tea", "jam"], ["\x1b[2J[b]"]] * 200)
    rising = fim("top", "--url", service.url, "--trending").out
    assert r"\x1b[2J[b]" in rising
    assert "oat" not in rising
    falling = ("top", "--url", service.url, "--trending", "--direction", "down")
    assert "▼" in fim(*falling).out
    assert json.loads(fim(*falling, "--format", "json").out)["trending"][0]["items"] == ["oat"]


def test_options_that_do_not_apply_to_trends_are_refused(fim):
    for options in (["--direction", "down"], ["--trending", "--min-count", "3"]):
        refused = fim("top", *options)
        assert (refused.status, refused.err.count("\n")) == (2, 1)
        assert "--trending" in refused.err
