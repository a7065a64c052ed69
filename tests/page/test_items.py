"""Finding items, telling them apart, and filling a cart."""

import asyncio
import re

import pytest
from playwright.async_api import expect

from tests.page.made_up import HARD_NAMES
from tests.page.using import go, pick, settled
from tests.service.talk import get

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_search_ignores_accents_and_spacing_and_says_how_many_more_match(shop, visit):
    page = await visit(shop.url, "/#view=rules")
    for typed, name in HARD_NAMES.items():
        await pick(page, typed)
        await page.get_by_label(f"Remove {name}").click()
    await page.locator(".picker input").fill("e")
    await page.clock.run_for(100)
    total = get(shop, "/v1/items", q="e")["total"]
    await expect(page.get_by_text(f"The first 30 of {total} matches")).to_be_in_viewport()


async def test_names_outlast_a_reload_and_two_items_with_one_name_show_codes(shop, visit):
    page = await visit(shop.url, "/#view=rules&seen=200")
    await pick(page, "PAPRIKA smo")
    await expect(page.get_by_text("No rules to show")).to_be_visible()
    await page.reload()
    await expect(page.get_by_label("Remove Smoked Paprika")).to_be_visible()
    await page.go_back()
    await expect(page.locator("#rules li")).to_have_count(15)
    await go(page, "view=rules&item=S1")
    await expect(page.locator("#rules")).to_contain_text("who buy Sign (S1) also buy Sign (s1)")


async def test_the_keyboard_alone_fills_a_cart_and_enter_never_adds_another_item(shop, visit):
    page = await visit(shop.url, "/#view=cart")
    box, chosen = page.locator(".picker input"), page.locator(".picker .chip")
    await box.press_sequentially("tomato")
    await page.clock.run_for(100)
    await expect(page.get_by_role("listbox").get_by_role("option")).to_have_count(2)
    await box.press("ArrowDown")
    await box.press("Enter")
    await expect(chosen).to_contain_text([get(shop, "/v1/items", q="tomato")["items"][1]["item"]])
    await box.press("Backspace")
    await expect(page.get_by_text("The cart is empty")).to_be_visible()
    for _ in range(2):
        await page.keyboard.type("ham\n")
        await expect(box).to_have_value("")
    await expect(chosen).to_have_text(["ham ×"])

    await go(page, "view=cart&cart=nappies&cart=unicorn")
    await expect(page.locator("#suggestions")).to_contain_text(re.compile("Passed over.*unicorn"))
    await page.get_by_label("Add baby wipes").press("Enter")
    await expect(chosen).to_have_count(3)
    await expect(page.locator("#suggestions .result")).to_be_focused()


async def test_a_double_click_acts_on_one_item(shop, visit):
    page = await visit(shop.url, "/#view=cart&cart=pasta&cart=basil&cart=salsa")

    async def double_click(target):
        """With the page drawn again between the clicks, as it is for a person."""
        await target.click()
        await settled(page)
        await page.mouse.down(click_count=2)
        await page.mouse.up(click_count=2)
        await settled(page)

    await double_click(page.get_by_label("Remove pasta"))
    await expect(page.locator(".picker .chip")).to_have_text(["basil ×", "salsa ×"])
    await double_click(page.get_by_role("button", name="Add").first)
    await expect(page.locator(".picker .chip")).to_have_count(3)


async def test_on_a_slow_link_the_cart_shows_loading_and_not_the_last_suggestions(shop, visit):
    page = await visit(shop.url, "/#view=cart&cart=nappies")
    held = asyncio.Queue()
    await page.route("**/v1/recommendations?*", held.put)
    await page.get_by_label("Add baby wipes").click()
    request = await held.get()
    await expect(page.locator("#suggestions .result")).to_have_text("Loading…")
    await request.continue_()
    await expect(page.locator("#suggestions .result")).not_to_contain_text("Loading")
    await expect(page.get_by_label("Add baby wipes")).to_have_count(0)
