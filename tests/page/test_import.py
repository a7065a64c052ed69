"""A first run with no terminal."""

import pytest
from playwright.async_api import expect

from tests.service.talk import status

pytestmark = pytest.mark.asyncio(loop_scope="module")

EXPORT = "order_id,product\n" + "".join(f"{n},Crème\n{n},Thé\n" for n in range(30))
DROP = """bytes => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], "orders.csv"));
    const drop = new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true });
    document.querySelector(".drop").dispatchEvent(drop);
}"""


async def test_a_dropped_export_is_refused_then_shown_and_only_then_published(start_service, visit):
    service = start_service()
    page = await visit(service.url, expected_errors=["422"])
    await page.evaluate(DROP, list(EXPORT.encode("cp1252")))
    await expect(page.get_by_role("alert")).to_contain_text("--encoding")
    await expect(page.get_by_role("button", name="Publish")).to_have_count(0)
    await page.get_by_label("Options").fill("--encoding cp1252")
    await page.keyboard.press("Enter")
    await expect(page.locator(".report")).to_contain_text("Crème")
    assert status(service)["journalled"] == 0
    await page.get_by_role("button", name="Publish").click()
    await expect(page.locator(".report")).to_contain_text("30 accepted")
    await expect(page.locator("#files li")).to_contain_text("orders.csv")
    await page.get_by_role("link", name="See what sells together").click()
    await expect(page.locator("#top li")).to_contain_text("CrèmeThé")
