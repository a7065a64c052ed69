"""Chromium, and tabs that fail a test if they log an error or ask another site for anything."""

import shutil

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from tests.forking import ForkedService
from tests.page import made_up
from tests.page.using import COUNT_REQUESTS, PATIENCE_SECONDS, settled
from tests.servers import MissingServerError
from tests.service.talk import post

expect.set_options(timeout=1000 * PATIENCE_SECONDS)


class Tab:
    def __init__(self, page, url, expected_errors):
        self.page, self.url, self.expected_errors = page, url, expected_errors
        self.requests, self.errors = [], []
        page.context.on("request", lambda request: self.requests.append(request.url))
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("dialog", lambda dialog: self.errors.append(f"dialog: {dialog.message}"))
        page.on("console", lambda line: line.type == "error" and self.errors.append(line.text))

    def check(self):
        own = (f"{self.url}/", f"blob:{self.url}/", "data:")
        assert self.requests
        assert [url for url in self.requests if not url.startswith(own)] == []
        assert [e for e in self.errors if not any(x in e for x in self.expected_errors)] == []


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if program is None:
        raise MissingServerError("chromium is not installed")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=["--disable-quic"])
        yield browser
        await browser.close()


@pytest_asyncio.fixture(loop_scope="module")
async def visit(browser, start_server):
    """`await visit(url, path)` opens a tab, whose clock stands still until a test moves it.

    `start_server` marks the test as `servers`.
    """
    tabs = []

    async def open_tab(url, path="/", expected_errors=(), real_clock=False, **options):
        page = await browser.new_page(**{"locale": "en-US", "timezone_id": "UTC"} | options)
        page.set_default_timeout(1000 * PATIENCE_SECONDS)
        await page.add_init_script(COUNT_REQUESTS)
        if not real_clock:
            await page.clock.install(time="2026-05-01T11:00:00Z")
            await page.clock.pause_at("2026-05-01T12:00:00Z")
        tabs.append(Tab(page, url, expected_errors))
        await page.goto(url + path)
        await settled(page)
        return page

    yield open_tab
    for tab in tabs:
        await tab.page.context.close()
    for tab in tabs:
        tab.check()


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """The made-up shop, as strawberries and cream take over from the barbecue. Send it nothing."""
    catalog = tmp_path_factory.mktemp("shop") / "catalog.csv"
    catalog.write_text(made_up.CATALOG)
    with ForkedService("--catalog", catalog) as service:
        post(service, made_up.orders()).raise_for_status()
        yield service
