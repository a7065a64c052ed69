"""Short ways to use the page."""

import csv
import time

PATIENCE_SECONDS = 30
# Runs before the clock is replaced, so its own waits are real.
COUNT_REQUESTS = """{
    const [realFetch, wait] = [fetch, setTimeout];
    const moment = () => new Promise((done) => wait(done, 5));
    let underWay = 0;
    window.asked = [];
    window.fetch = async (url, options) => {
        asked.push(url);
        underWay++;
        try {
            const response = await realFetch(url, options);
            const body = await response.clone().text();
            return Object.assign(response, { json: async () => JSON.parse(body) });
        } finally {
            underWay--;
        }
    };
    window.settled = async () => {
        do await moment(); while (underWay);
    };
}"""


async def settled(page):
    """Waits until the page has all that it has asked for."""
    await page.evaluate("settled()")


async def later(page, seconds=2):
    """Moves the page's clock on, and returns the paths that it then asks for."""
    await settled(page)
    await page.evaluate("asked.length = 0")
    await page.clock.fast_forward(1000 * seconds)
    await settled(page)
    return [url.removeprefix("v1/").partition("?")[0] for url in await page.evaluate("asked")]


async def refresh_until(page, selector, text):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while text not in (found := " ".join(await page.locator(selector).all_text_contents())):
        assert time.monotonic() < deadline, f"{selector} has {found!r}"
        await later(page)


async def open_view(page, name):
    await page.get_by_role("navigation").get_by_role("link", name=name).click()


async def go(page, place):
    await page.goto(f"{page.url.partition('#')[0]}#{place}")
    await settled(page)


async def choose(scope, label, option):
    await scope.get_by_role("combobox", name=label).select_option(label=option)


async def pick(page, text):
    box = page.locator(".picker input")
    await box.fill(text)
    await box.press("Enter")


async def saved_file(page, name):
    async with page.expect_download() as started:
        await page.get_by_role("button", name=f"Save {name} as CSV").click()
    download = await started.value
    return download.suggested_filename, (await download.path()).read_bytes().decode()


async def saved_rows(page, name):
    _, text = await saved_file(page, name)
    return list(csv.DictReader(text.removeprefix("\ufeff").splitlines()))


async def change_answers(page, pattern, change):
    """Passes the service's real answers through `change` on their way to the page."""

    async def handle(route):
        await route.fulfill(json=change(await (await route.fetch()).json()))

    await page.unroute(pattern)
    await page.route(pattern, handle)
