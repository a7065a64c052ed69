"""What a merchandiser sees and does, on the generated shop."""

import json
import re

from playwright.async_api import expect

from tests.page.using import downloaded_rows, open_view, search
from tests.service.talk import get


async def test_the_first_screen_shows_what_rises_falls_and_sells_most(shop, visit):
    page = await visit(shop.url)
    for panel, direction, item in (
        ("#rising", "up", "strawberries"),
        ("#falling", "down", "charcoal"),
    ):
        trend = get(shop, "/v1/trending", direction=direction)["trending"][0]
        first = page.locator(f"{panel} li").first
        await expect(first).to_contain_text(item)
        await expect(first).to_contain_text(f"{direction} from {trend['support_before']:.1%}")
        await expect(first.locator("svg polyline")).to_be_visible()
    top = get(shop, "/v1/itemsets", min_size=2, limit=15)["itemsets"][0]
    first = page.locator("#top li").first
    await expect(first.locator(".chip")).to_have_text(top["items"])
    await expect(first).to_contain_text(f"{top['support']:.1%}{top['count']:,.0f} baskets")
    await expect(page.locator("#condition")).not_to_have_class(re.compile("bad|warn"))
    await page.get_by_role("button", name="Show more").click()
    await expect(page.locator("#top li")).to_have_count(45)
    rising = await downloaded_rows(page, "Download rising sets as CSV")
    assert "strawberries" in rising[0]["items"]


async def test_a_search_by_display_name_narrows_the_list_the_download_and_the_link(shop, visit):
    page = await visit(shop.url)
    await search(page, "PAPRIKA smo")
    for _ in range(2):
        await expect(page.locator("#top li .chip")).to_have_text(["rice", "Smoked Paprika"])
        await page.reload()
    await expect(page.get_by_label("Remove Smoked Paprika")).to_be_visible()
    [row] = await downloaded_rows(page, "Download top sets as CSV")
    assert json.loads(row["items"]) == ["rice", "sku-17"]
    await page.go_back()
    await expect(page.locator("#top li")).to_have_count(15)


async def test_rules_read_as_sentences_and_the_keyboard_alone_fills_a_cart(shop, visit):
    page = await visit(shop.url, "/#view=rules&item=nappies")
    await expect(page.locator("#rule-list li").first).to_contain_text(
        re.compile(r"Shoppers who buy (nappies|baby wipes) also buy .*%of the time")
    )
    await page.get_by_role("link", name="Cart").press("Enter")
    box = page.get_by_role("combobox", name="Add an item to the cart")
    await box.press_sequentially("tomato")
    await expect(page.get_by_role("listbox").get_by_role("option")).to_have_count(2)
    second = get(shop, "/v1/items", q="tomato")["items"][1]["item"]
    await box.press("ArrowDown")
    await box.press("Enter")
    await expect(page.get_by_label(f"Remove {second}")).to_be_visible()
    await box.press("Backspace")
    await expect(page.get_by_text("The cart is empty")).to_be_visible()
    await expect(page.locator("#cart-facts .chip").first).to_have_text("milk")
    await page.keyboard.type("nappies\n")
    await expect(page.locator("#recommendations li").first).to_contain_text(
        "baby wipesGoes with nappies"
    )
    await page.get_by_label("Add baby wipes").press("Enter")
    await expect(page.locator("#cart-facts")).to_contain_text("hold all of these")
    await expect(page.locator("#recommendations")).to_be_focused()


async def test_every_view_fits_a_phone_and_the_colours_follow_the_system(shop, visit):
    page = await visit(shop.url, "/#cart=pasta", viewport={"width": 320, "height": 640})
    views = {"Now": "#top li", "Rules": "#rule-list li", "Cart": "#recommendations li"}
    for name, content in (views | {"Snapshots": "#snapshot-list div", "Health": "dl"}).items():
        await open_view(page, name)
        await expect(page.locator(content).first).to_be_visible()
        assert await page.evaluate("document.documentElement.scrollWidth") <= 320, name
    for scheme in ("light", "dark"):
        await page.emulate_media(color_scheme=scheme)
        colour = await page.evaluate("getComputedStyle(document.body).backgroundColor")
        assert (int(re.findall(r"\d+", colour)[0]) < 128) == (scheme == "dark")


async def test_nothing_is_asked_while_the_tab_is_hidden_or_the_page_paused(shop, visit):
    page = await visit(shop.url)
    await page.clock.install()
    await page.reload()
    await expect(page.locator("#top li").first).to_be_visible()
    # Headless Chromium never hides a tab.
    hide = """hidden => {
        Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    await page.evaluate("""() => {
        const real = fetch;
        window.asked = 0;
        window.fetch = (url, options) => (asked += url.includes("status"), real(url, options));
    }""")

    async def requests_in_a_while():
        await page.evaluate("asked = 0")
        await page.clock.run_for(5000)
        return await page.evaluate("asked")

    await page.evaluate(hide, True)
    assert await requests_in_a_while() == 0
    async with page.expect_request("**/v1/status*"):
        await page.evaluate(hide, False)
    await page.get_by_role("button", name="Pause").click()
    await expect(page.locator("#condition")).to_have_text("Paused")
    assert await requests_in_a_while() == 0
    await page.get_by_role("button", name="Resume").click()
    await expect(page.locator("#condition")).not_to_have_text("Paused")
    assert await requests_in_a_while() > 0
