"""What a merchandiser sees and does, on the made-up shop."""

import json
import re

import pytest
from playwright.async_api import expect

from tests.page.using import (
    change_answers,
    choose,
    go,
    open_view,
    pick,
    saved_file,
    saved_rows,
    settled,
)
from tests.service.talk import get

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def drawn(chart):
    """The datasets that Chart.js holds for an element."""
    script = "canvas => Chart.getChart(canvas).data.datasets.map((set) => set.data)"
    return await chart.locator("canvas").evaluate(script)


async def test_the_first_screen_shows_what_rises_falls_and_sells_most(shop, visit):
    page = await visit(shop.url)
    for panel, direction, item in ("#rising", "up", "cream"), ("#falling", "down", "charcoal"):
        trend = get(shop, "/v1/trending", direction=direction)["trending"][0]
        first = page.locator(f"{panel} li").first
        await expect(first).to_contain_text(item)
        await expect(first).to_contain_text(f"{direction} from {trend['support_before']:.1%}")
    top = get(shop, "/v1/itemsets", min_size=2, limit=15)["itemsets"][0]
    first = page.locator("#top li").first
    await expect(first.locator(".chip")).to_have_text(top["items"])
    await expect(first).to_contain_text(f"{top['support']:.1%}{top['count']:,.0f} baskets")
    weeks = get(shop, "/v1/series", item=top["items"], step="1w")["series"]
    assert await drawn(first) == [[week["support"] for week in weeks]]
    await page.locator("#top").get_by_role("button", name="Show more").click()
    await expect(page.locator("#top li")).to_have_count(45)
    assert "strawberries" in (await saved_rows(page, "rising sets"))[0]["Items"]

    await choose(page, "Rank by", "Money paid")
    dearest = get(shop, "/v1/itemsets", min_size=2, sort="value", limit=1)["itemsets"][0]
    await expect(first).to_contain_text(f"{dearest['value']:,.2f}")


async def test_the_slice_is_kept_in_the_address_and_narrows_every_view(shop, visit):
    page = await visit(shop.url, "/#view=rules&cart=bread&of=bread")
    await choose(page, "Store", "York")
    await choose(page, "Period", "Dates…")
    await page.get_by_label("From", exact=True).fill("2026-02-01")
    await page.get_by_label("Through").fill("2026-02-28")
    await page.reload()
    await expect(page.get_by_label("Through")).to_have_value("2026-02-28")
    february = {"where": "Store=York", "from": "2026-02-01", "to": "2026-03-01"}
    baskets = get(shop, "/v1/segments", **february)["slice"]["baskets"]
    count = get(shop, "/v1/itemset", item=["bread", "butter"], **february)["count"]
    about = re.compile(rf"{baskets:,} baskets · Store: York, Feb 1\W+28, 2026")
    for view, panel, text in [
        ("Rules", "#rules", about),
        ("Map", "#map", about),
        ("Now", "#top", about),
        ("Product", "#sales", f"of all {baskets:,}"),
        ("Cart", "#suggestions", f"butterTogether in {count:.0f} baskets"),
        ("Compare", "#sides", f"{baskets:,} baskets"),
    ]:
        await open_view(page, view)
        await expect(page.locator(panel)).to_contain_text(text)

    await choose(page, "Level", "By aisle")
    await open_view(page, "Now")
    await expect(page.locator("#top li").first).to_contain_text("BakeryDairy")
    await expect(page.locator("#top")).to_contain_text("that the catalogue does not place")
    await page.get_by_role("button", name="Clear").click()
    await expect(page).to_have_url(f"{shop.url}/#view=now")


async def test_a_click_low_in_a_list_opens_the_product_with_its_sales_and_orders(shop, visit):
    page = await visit(shop.url, "/#view=rules", viewport={"width": 1100, "height": 500})
    last = page.locator("#rules li").last.locator(".chip").first
    item = await last.text_content()
    await last.click()
    await expect(page.locator("#sales h2")).to_have_text(item)
    await expect(page.locator(".picker")).to_be_in_viewport()

    await go(page, "view=product&of=nappies")
    days = get(shop, "/v1/series", item="nappies")["series"]
    assert await drawn(page.locator("#sales")) == [
        [day[field] for day in days] for field in ("support", "count")
    ]
    await expect(page.locator(".totals")).to_contain_text(f"{sum(d['value'] for d in days):,.2f}")
    await choose(page, "A bar for each", "month")
    await settled(page)
    months = [row["From"] for row in await saved_rows(page, "sales")]
    assert months == [f"2026-0{month}-01 00:00:00" for month in (1, 2, 3)]
    await expect(page.locator("#rules li").first).to_contain_text(
        re.compile(r"Shoppers who buy (nappies|baby wipes) also buy .*%of the time")
    )
    await page.locator("#partners").get_by_label("Open nappies + baby wipes").click()
    await expect(page.locator("#sales h2")).to_have_text("nappies + baby wipes")
    [order] = get(shop, "/v1/baskets", item=["nappies", "baby wipes"], limit=1)["baskets"]
    await expect(page.locator("#orders li").first).to_contain_text(f"{order['id']} · ")


async def test_two_segments_or_two_periods_are_compared_and_both_are_named(shop, visit):
    page = await visit(shop.url, "/#view=compare")
    await page.get_by_role("link", name="York against the rest").click()
    await expect(page.locator("#more li").first).to_contain_text("fudgeOnly here")
    await expect(page.locator("#sides .headline")).to_have_text(
        ["Store: York", "All other baskets"]
    )

    await go(page, "view=compare&from=2026-03-16&to=2026-03-23")
    await expect(page.locator("#sides")).to_contain_text(re.compile(r"Mar 9\W+15, 2026"))
    base = page.get_by_role("group", name="Base")
    await choose(base, "Period", "Dates…")
    await base.get_by_label("From").fill("2026-01-26")
    await base.get_by_label("Through").fill("2026-02-01")
    await expect(page.locator("#sides")).to_contain_text(re.compile(r"Jan 26\W+Feb 1, 2026"))
    await expect(page.locator("#more li").first).to_contain_text("strawberries")
    await expect(page.locator("#less li").first).to_contain_text("charcoal")
    assert "charcoal" in (await saved_rows(page, "what sells less"))[0]["Items"]


async def test_the_map_groups_what_sells_together_and_a_click_opens_a_dot_or_a_line(shop, visit):
    page = await visit(shop.url, "/#view=map")
    group = page.locator("#map li", has_text="nappies").locator(".chip")
    await expect(group).to_have_text(["baby wipes", "nappies"])
    where = """(map, id) => {
        const element = map.graph.getElementById(id);
        return element.isNode() ? element.renderedPosition() : element.renderedMidpoint();
    }"""
    for items in ["nappies"], ["baby wipes", "nappies"]:
        await expect(page.locator("fim-network canvas").first).to_be_visible()
        await page.clock.run_for(100)
        network = page.locator("fim-network")
        position = await network.evaluate(where, json.dumps(items, separators=(",", ":")))
        await network.click(position=position)
        await expect(page.locator("#sales h2")).to_have_text(" + ".join(items))
        await page.go_back()


async def test_the_saved_file_is_for_people_and_says_when_it_is_cut(shop, visit):
    page = await visit(shop.url, "/#item=sku-17&size=2-2&from=1970&where=Store=Leeds")
    name, text = await saved_file(page, "top sets")
    assert name == "top-sets-Smoked-Paprika-Store-Leeds-from-1970_2026-05-01.csv"
    assert text.splitlines() == [
        '\ufeff"Items","Items (codes)","Baskets","% of baskets"',
        '"rice + Smoked Paprika","rice + sku-17",3,0.0348',
    ]
    await change_answers(page, "**/v1/itemsets?*", lambda answer: answer | {"total": 100_001})
    assert (await saved_file(page, "top sets"))[0].startswith("first-1-top-sets")
    await expect(page.locator("#outcome")).to_contain_text("There are more")

    german = await visit(shop.url, "/#" + page.url.partition("#")[2], locale="de-DE")
    assert (await saved_file(german, "top sets"))[1].endswith(";3;0,0348\r\n")


async def test_every_view_fits_a_phone_and_the_colours_follow_the_system(shop, visit):
    place = "/#cart=pasta&of=pasta&where=Store=York&from=2026-02-01&to=2026-03-01"
    page = await visit(shop.url, place, viewport={"width": 320, "height": 640})
    for name in await page.get_by_role("navigation").get_by_role("link").all_text_contents():
        await open_view(page, name)
        await expect(page).to_have_title(f"{name} · fim-stream")
        await settled(page)
        assert await page.evaluate("document.documentElement.scrollWidth") <= 320, name
    for scheme in ("light", "dark"):
        await page.emulate_media(color_scheme=scheme)
        colour = await page.evaluate("getComputedStyle(document.body).backgroundColor")
        assert (int(re.findall(r"\d+", colour)[0]) < 128) == (scheme == "dark")


async def test_the_rules_menus_say_what_they_do_and_do_it(shop, visit):
    page = await visit(shop.url, "/#view=rules")
    await choose(page, "Sort by", "Most times the usual rate")
    await choose(page, "They also buy it", "75% of the time or more")
    await pick(page, "salsa")
    await expect(page.get_by_label("Remove salsa")).to_be_visible()
    await settled(page)
    rows = await saved_rows(page, "rules")
    lifts = [float(row["Times the usual rate"]) for row in rows]
    assert len(lifts) > 3
    assert lifts == sorted(lifts, reverse=True)
    assert min(float(row["% of the time"]) for row in rows) >= 75
    assert all("salsa" in row["Shoppers who buy"] + row["Also buy"] for row in rows)
