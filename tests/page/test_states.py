"""The page on a service that is locked or troubled, is not the owner, or has awkward items."""

import shutil

import pytest
import redis
from playwright.async_api import expect

from fim_service.store.history import Audit
from tests.page.using import (
    change_answers,
    go,
    later,
    open_view,
    pick,
    refresh_until,
    saved_rows,
)
from tests.service.talk import get, post

pytestmark = pytest.mark.asyncio(loop_scope="module")

# Each item, how the page writes it, and how its CSV does.
AWKWARD = [
    ("<img src=x onerror=alert(1)>",) * 3,
    ("=1+1", "=1+1", "'=1+1"),
    ("007", "007", "'007"),
    ("a \"b\" 'c', &amp; #d",) * 3,
    ("two\nlines", "two␊lines", "two␊lines"),
    ("\x1b[31mred\x07", "␛[31mred␇", "␛[31mred␇"),
]


def fact(name):
    return f"dt:text-is('{name}') + dd"


async def test_a_token_can_be_changed_and_awkward_items_stay_text(start_service, visit):
    service = start_service("--api-token", "writer", "--read-token", "reader")
    service.http.headers["authorization"] = "Bearer writer"
    items, on_page, in_csv = zip(*AWKWARD, strict=True)
    label = {"fim": 1, "items": ["sku"], "labels": {"sku": "<img src=y>"}}
    post(service, [["milk"]] * 50 + [[item, "sku"] for item in items] * 20 + [label])
    page = await visit(service.url, expected_errors=["401", "403"])
    await page.keyboard.type("wrong\n")
    await expect(page.get_by_text("That token was not accepted")).to_be_visible()
    await page.keyboard.type("reader\n")

    await expect(page.locator("#top li")).to_have_count(len(AWKWARD))
    assert set(await page.locator("#top .chip").all_text_contents()) == {*on_page, "<img src=y>"}
    await open_view(page, "Rules")
    rows = await saved_rows(page, "rules")
    assert {row["Also buy"] for row in rows} == {*in_csv, "<img src=y>"}
    for text in on_page:
        await page.locator("#rules").get_by_role("link", name=text, exact=True).first.click()
        await expect(page.locator("#sales h2")).to_have_text(text)
        await expect(page.locator("#rules li")).to_have_count(2)
        await page.go_back()
    await pick(page, "onerror")
    await expect(page.get_by_label("Remove <img src=x")).to_be_visible()

    await go(page, "view=snapshots")
    await page.get_by_role("button", name="Take one now").click()
    await expect(page.locator("#outcome")).to_contain_text("The read token cannot write")
    await go(page, "view=product&of=sku")
    await expect(page.locator("#orders")).to_contain_text("The read token cannot")
    await page.get_by_role("button", name="Sign out").click()
    await expect(page.get_by_label("Token")).to_be_focused()
    assert await page.evaluate("sessionStorage.length") == 0
    await page.keyboard.type("writer\n")
    await expect(page.locator("#orders li")).to_have_count(4)
    await expect(page.locator("main img")).to_have_count(0)
    assert await page.context.storage_state() == {"cookies": [], "origins": []}
    assert "writer" not in page.url


async def test_counts_are_unknown_without_redis_and_a_loss_is_told(
    start_service, redis_server, visit
):
    redis_server.kill()
    options = "--min-tracked-support", "0.2", "--recent-memory", "1KiB"
    service = start_service("--redis", redis_server.url, *options, wait=False)
    service.wait_until(lambda: service.baskets() is not None)
    page = await visit(service.url, expected_errors=["503", "422"])
    await expect(page.locator("#view")).to_contain_text("Unknown until the store answers")
    await open_view(page, "Health")
    await expect(page.locator(".headline")).to_have_text(["Unknown"] * 5 + ["Not ready"])
    await expect(page.locator("body")).not_to_contain_text("0 baskets")

    redis_server.start()
    service.wait_until(service.is_ready)
    post(service, [["milk"]] * 200)
    post(service, [["gin", "tonic"]] * 200)
    [pair] = get(service, "/v1/itemsets", min_size=2)["itemsets"]
    assert pair["count_max"] > pair["count"] + 1
    await open_view(page, "Now")
    await refresh_until(page, "#top li", f"{pair['count']:.0f}–{pair['count_max']:.0f} baskets")

    redis_server.kill()
    await refresh_until(page, "#condition", "Stale")
    await expect(page.locator("#notices")).to_contain_text("Redis")
    shutil.rmtree(redis_server.folder / "appendonlydir")
    redis_server.start()
    await refresh_until(page, "#notices", "went from 400 baskets to 0")


async def test_a_standby_and_a_replica_show_the_owners_counts_and_audits(
    start_service, redis_server, visit, tmp_path
):
    options = "--redis", redis_server.url, "--history", tmp_path
    owner = start_service(*options)
    others = {"Standby": "worker", "Replica": "api"}
    started = [start_service(*options, "--role", role, wait=False) for role in others.values()]
    post(owner, [["gin", "tonic"]] * 20)
    for name, service in zip(others, started, strict=True):
        service.wait_until(service.is_ready)
        page = await visit(service.url)
        await refresh_until(page, "#top li", "gintonic")
        await open_view(page, "Health")
        await expect(page.locator(fact("Role"))).to_contain_text(name)
        await expect(page.locator(fact("Owner"))).to_have_text(owner.url)

    with redis.Redis.from_url(redis_server.url) as store:
        for figures, reason, verdict in [
            ((5, 3, 1, 0, 0), None, "All bounds held"),
            ((None,) * 5, "too many sets", "Could not run"),
            ((5, 3, 1, 7, 2), None, "2 broken bounds"),
        ]:
            store.set(f"fim:default:{Audit.key}", Audit(0, 20, *figures, reason=reason).to_bytes())
            await later(page)
            await expect(page.locator("[data-key=Audit] .headline")).to_have_text(verdict)
    await expect(page.locator("#condition")).to_have_text("Audit failed")


async def test_a_topic_of_rejected_and_filtered_messages_is_explained(
    start_service, kafka, topic, produce, visit
):
    produce(["<b>not JSON</b>"])
    service = start_service("--kafka", kafka, "--topic", topic, "--where", "paid=true")
    page = await visit(service.url)
    await refresh_until(page, "#rejections", "<b>not JSON</b>")
    [letter] = get(service, "/v1/dead-letters")["dead_letters"]
    await expect(page.locator("#rejections")).to_contain_text(letter["reason"], ignore_case=True)
    await expect(page.locator("#import")).to_contain_text("1 was rejected")
    await expect(page.locator("#condition")).to_have_text("Rejecting")

    produce([f'{{"items": ["tea"], "paid": {paid}}}' for paid in ("true", "false", "false")])
    await open_view(page, "Health")
    await refresh_until(page, fact("Left out by --where"), "2")
    await refresh_until(page, "[data-key=Intake]", "1 basket")
    await expect(page.locator("#rejections li")).to_contain_text("offset 0")

    def behind(real):
        return real | {"window": real["window"] | {"catching_up": True}, "lag": 1234}

    await change_answers(page, "**/v1/status?*", behind)
    await refresh_until(page, "#notices", "1,234 baskets are still to be counted")
    await expect(page.locator(fact("Waiting in the topic"))).to_have_text("1,234")
