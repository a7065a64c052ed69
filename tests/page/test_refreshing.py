"""When the page asks again, and what it says of answers that are old."""

import asyncio
import itertools

import pytest
from playwright.async_api import expect

from tests.page.using import change_answers, later, open_view, refresh_until, settled
from tests.service.talk import post

pytestmark = pytest.mark.asyncio(loop_scope="module")

# Headless Chromium never hides a tab.
HIDE = """hidden => {
    Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
}"""


async def test_only_new_counts_are_asked_for_and_never_while_hidden_or_paused(shop, visit):
    page = await visit(shop.url, "/#view=rules")
    assert await later(page) == ["status"]
    versions = itertools.count()
    await change_answers(page, "**/v1/status?*", lambda real: real | {"version": next(versions)})
    assert "rules" in await later(page)

    await page.evaluate(HIDE, True)
    assert await later(page, 60) == []
    async with page.expect_request("**/v1/rules?*"):
        await page.evaluate(HIDE, False)
    await page.get_by_role("button", name="Pause").click()
    await expect(page.locator("#condition")).to_have_text("Paused")
    assert await later(page, 60) == []
    async with page.expect_request("**/v1/rules?*"):
        await page.get_by_role("button", name="Resume").click()


async def test_after_a_slow_answer_the_page_rests_and_says_how_old_its_rows_are(shop, visit):
    page = await visit(shop.url, "/#view=rules")
    versions, held = itertools.count(), asyncio.Queue()
    await change_answers(page, "**/v1/status?*", lambda real: real | {"version": next(versions)})
    await page.route("**/v1/rules?*", held.put, times=1)
    await page.clock.fast_forward(2000)
    request = await held.get()
    await page.clock.fast_forward(1000)
    await request.continue_()
    assert "rules" not in await later(page, 19)
    await expect(page.locator("#rules .stamp")).to_contain_text("As of 12:00:02")
    assert "rules" in await later(page)
    await expect(page.locator(".stamp")).to_have_count(0)


async def test_new_baskets_keep_the_focus_and_an_outage_leaves_nothing_untrue(start_service, visit):
    service = start_service()
    page = await visit(service.url, expected_errors=["net::ERR_"])
    await expect(page.locator("#import")).to_contain_text(f"curl {service.url}/v1/baskets")
    post(service, [["milk", "bread"]] * 20 + [["tea", "cake"]] * 10)
    await refresh_until(page, "#rising", "Warming up")
    tea = page.locator("#top").get_by_role("link", name="tea", exact=True)
    await tea.focus()
    post(service, [["tea", "cake"]] * 30)
    await refresh_until(page, "#top li:first-child", "caketea")
    await expect(tea).to_be_focused()
    await page.locator(".picker input").press_sequentially("mi")
    post(service, [["milk"]])
    await refresh_until(page, "#top", "61 baskets")
    await page.keyboard.type("lk")
    await expect(page.locator(".picker input")).to_have_value("milk")

    await open_view(page, "Rules")
    post(service, [["gin", "tonic"]] * 100)
    await refresh_until(page, "#rules", "161 baskets")
    service.kill()
    await refresh_until(page, "#condition", "Unreachable")
    await expect(page.locator("#rules .stamp")).to_contain_text("with 161 baskets counted")
    await open_view(page, "Now")
    await expect(page.locator("#top")).to_contain_text("Could not load this")
    await expect(page.locator("#top li")).to_have_count(0)

    await open_view(page, "Snapshots")
    await page.get_by_role("button", name="Take one now").click()
    await expect(page.locator("#outcome")).to_contain_text("did not answer")
    await settled(page)
    service.start()
    await refresh_until(page, "#condition", "Live")
    await expect(page.get_by_text("No snapshots yet")).to_be_visible()
    await expect(page.locator(".notice")).to_have_count(0)
