"""The page on a service that is new, locked, troubled or away, or has awkward items."""

import json
import re

from playwright.async_api import expect

from tests.page.using import downloaded_rows, open_view, search
from tests.service.talk import get, post

# Each item, and how the page writes it.
AWKWARD = {
    "<img src=x onerror=alert(1)>": "<img src=x onerror=alert(1)>",
    "=1+1": "=1+1",
    "a \"b\" 'c', &amp; #d": "a \"b\" 'c', &amp; #d",
    "two\nlines": "two␊lines",
    "\x1b[31mred\x07": "␛[31mred␇",
}


async def test_a_new_service_fills_in_keeps_the_focus_and_takes_snapshots(start_service, visit):
    service = start_service()
    page = await visit(service.url)
    await expect(page.locator("#welcome")).to_contain_text(f"curl {service.url}/v1/baskets")
    post(service, [["milk", "bread"]] * 20 + [["tea", "cake"]] * 10)
    await expect(page.locator("#rising")).to_contain_text("Warming up")
    await expect(page.locator("#top li").first).to_contain_text("breadmilk")

    tea = page.locator("#top").get_by_role("button", name="tea")
    await tea.focus()
    post(service, [["tea", "cake"]] * 30)
    await expect(page.locator("#top li").first).to_contain_text("caketea")
    await expect(tea).to_be_focused()
    box = page.get_by_role("combobox", name="Search by item")
    await box.press_sequentially("mi")
    post(service, [["milk"]])
    await expect(page.locator("#window")).to_contain_text("61 baskets")
    await page.keyboard.type("lk")
    await expect(box).to_have_value("milk")

    await open_view(page, "Snapshots")
    await expect(page.get_by_text("No snapshots yet")).to_be_visible()
    await page.get_by_role("button", name="Take one now").click()
    await expect(page.locator("#snapshot li").first).to_contain_text("caketea65.6%40 baskets")
    await page.get_by_role("combobox", name="Show").select_option("What changed")
    await expect(page.get_by_text("Nothing to compare it with")).to_be_visible()
    post(service, [["gin", "tonic"]] * 39)
    await page.get_by_role("button", name="Take one now").click()
    await expect(page.locator("#snapshot section").first).to_have_text(
        "Appeared 1 setgintonic39.0%was 0%"
    )
    await open_view(page, "Health")
    await expect(page.get_by_text("All bounds hold")).to_be_visible()


async def test_with_a_token_awkward_items_stay_text_in_page_and_download(start_service, visit):
    service = start_service("--api-token", "writer", "--read-token", "reader")
    service.http.headers["authorization"] = "Bearer writer"
    label = {"fim": 1, "items": ["sku"], "labels": {"sku": "<img src=y>"}}
    post(service, [["milk"]] * 5000 + [[item, "sku"] for item in AWKWARD] * 60 + [label])
    page = await visit(service.url, expected_errors=["401", "403"])
    await page.get_by_label("Token").fill("wrong")
    await page.keyboard.press("Enter")
    await expect(page.get_by_text("That token was not accepted")).to_be_visible()
    await page.keyboard.type("reader\n")

    await expect(page.locator("#top li")).to_have_count(len(AWKWARD))
    shown = await page.locator("#top .chip").all_text_contents()
    assert set(shown) == {*AWKWARD.values(), "<img src=y>"}
    await expect(page.locator("#rising")).to_contain_text("<img src=y>")
    rows = await downloaded_rows(page, "Download top sets as CSV")
    assert {item for row in rows for item in json.loads(row["items"])} == {*AWKWARD, "sku"}
    rows += await downloaded_rows(page, "Download rising sets as CSV")
    assert not [cell for row in rows for cell in row.values() if cell.startswith(tuple("=+@\x1b"))]
    await open_view(page, "Rules")
    for text in AWKWARD.values():
        await page.locator("#rule-list").get_by_role("button", name=text).first.click()
        await expect(page.locator("#rule-list li")).to_have_count(2)
        await page.get_by_label(f"Remove {text}").click()
    await search(page, "onerror")
    await expect(page.get_by_label("Remove <img src=x")).to_be_visible()
    await page.goto(f"{service.url}/#view=cart&cart=sku")
    await expect(page.locator("#recommendations li")).to_have_count(len(AWKWARD))
    await expect(page.locator("main img")).to_have_count(0)

    await page.reload()
    await open_view(page, "Snapshots")
    await page.get_by_role("button", name="Take one now").click()
    await expect(page.locator("#notices")).to_contain_text("The read token cannot write")
    assert await page.context.storage_state() == {"cookies": [], "origins": []}
    assert "reader" not in page.url


async def test_bounds_show_and_an_outage_keeps_the_last_data(start_service, redis_server, visit):
    no_recounts = "--recent-memory", "1KiB"
    service = start_service(
        "--redis", redis_server.url, "--min-tracked-support", "0.2", *no_recounts
    )
    post(service, [["milk"]] * 200)
    post(service, [["gin", "tonic"]] * 200)
    [pair] = get(service, "/v1/itemsets", min_size=2)["itemsets"]
    assert pair["count_max"] > pair["count"] + 1
    bounds = f"{pair['count']:.0f}–{pair['count_max']:.0f} baskets"
    page = await visit(service.url, expected_errors=["net::ERR_"])
    await expect(page.locator("#top li")).to_contain_text(bounds)

    redis_server.kill()
    await expect(page.locator("#condition")).to_have_text("Stale")
    await expect(page.locator("#notices")).to_contain_text("Redis")
    service.kill()
    await expect(page.locator("#condition")).to_have_text("Unreachable")
    await expect(page.locator("#notices")).to_contain_text("What you see is from")
    await expect(page.locator(".outdated #top li")).to_contain_text(bounds)
    redis_server.start()
    service.start(wait=False)
    await expect(page.locator(".outdated")).to_have_count(0)


async def test_each_trouble_in_the_status_gets_its_notice(shop, visit):
    real = get(shop, "/v1/status")
    behind = {"window": real["window"] | {"catching_up": True}, "uncounted": 1000, "lag": 234}
    troubles = [
        (behind, "Catching up", "1,234 baskets are still to be counted"),
        ({"waiting_for": ["starting"]}, "Waiting", "not ready yet. Starting."),
        ({"rejecting": "no <b>items</b>"}, "Rejecting", "No <b>items</b>."),
        (behind | {"audit": {"broken_bounds": 2}}, "Audit failed", "2 sets outside their bounds"),
    ]
    page = await visit(shop.url)
    await expect(page.locator("#condition")).to_have_text(re.compile("Live|Quiet"))
    for change, word, notice in troubles:
        status = real | change
        await page.route("**/v1/status*", lambda route, _, s=status: route.fulfill(json=s))
        await expect(page.locator("#condition")).to_have_text(word)
        await expect(page.locator("#notices")).to_contain_text(notice)
