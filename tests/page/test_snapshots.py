"""Taking snapshots, and seeing what changed between them."""

import re

import pytest
from playwright.async_api import expect

from tests.page.using import choose, go, open_view, refresh_until, saved_rows
from tests.service.talk import post

pytestmark = pytest.mark.asyncio(loop_scope="module")


def pairs(name, day, times):
    items = [[f"{name} {number}", f"{name} refill {number}"] for number in range(8)]
    return [{"fim": 1, "items": pair, "time": f"{day}T10:00:00Z"} for pair in items] * times


async def test_changes_name_both_periods_and_each_snapshot_stands_alone(start_service, visit):
    service = start_service()
    post(service, pairs("pen", "2026-01-05", 20) + pairs("pen", "2026-03-02", 20))
    service.http.post("/v1/snapshots?wait=true").raise_for_status()
    page = await visit(service.url, "/#view=snapshots&part=changes", expected_errors=["404"])
    snapshot = page.locator("#snapshot")
    await expect(snapshot).to_contain_text("Nothing to compare it with")
    post(service, pairs("soap", "2026-04-01", 5))
    await page.get_by_role("button", name="Take one now").click()
    await expect(snapshot).to_contain_text(
        re.compile(r"#2 \(40 baskets, Apr 1, 2026.*against #1 \(320 baskets, Jan 5\W+Mar 2, 2026")
    )
    await expect(snapshot).to_contain_text("One has far fewer baskets")
    await expect(snapshot).to_contain_text("leaves out all other baskets; sets in fewer than 5")
    await expect(snapshot.locator("li")).to_have_count(12)
    await snapshot.get_by_role("button", name="Show more").first.click()
    await expect(snapshot.locator("li")).to_have_count(16)
    rows = await saved_rows(page, "snapshot 2 changes")
    assert [row["Change"] for row in rows] == ["Appeared"] * 8 + ["Vanished"] * 8

    await go(page, "view=snapshots&part=changes&from=2026-03")
    await page.get_by_role("button", name="Take one of this slice").click()
    await expect(snapshot).to_contain_text(re.compile(r"#3 \(200 baskets.*against #2"))
    await snapshot.get_by_role("combobox", name="Against").select_option(index=1)
    await expect(snapshot).to_contain_text("against #1")
    await choose(page, "Show", "Rules")
    await expect(snapshot.locator("li").first).to_contain_text("Shoppers who buy pen")

    await go(page, "view=snapshots&snapshot=99")
    await expect(snapshot).to_contain_text("No snapshot 99 is kept")
    await open_view(page, "Health")
    await refresh_until(page, ".tiles", "All bounds held")

    for result in service.data_dir.rglob("*.itemsets"):
        result.write_bytes(b"torn")
    service.restart()
    page = await visit(service.url, "/#view=snapshots", expected_errors=["503"])
    await expect(page.locator("#snapshot")).to_contain_text("Could not load this")
    await expect(page.locator(".entries a")).to_have_count(3)
