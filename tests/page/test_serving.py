"""How the page's files are served, and the route behind its suggestions."""

from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from playwright.async_api import expect

from tests.servers import HOST
from tests.service.talk import get, post

pytestmark = pytest.mark.servers


@pytest.fixture
def prefixed_url(start_service):
    """The address of a proxy that serves a small shop under /fim, and nothing elsewhere."""
    service = start_service()
    post(service, [["gin", "tonic"], ["tea"]] * 5)

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith("/fim/"):
                return self.send_error(404)
            answer = service.http.request(
                self.command,
                self.path.removeprefix("/fim"),
                headers=dict(self.headers),
                content=self.rfile.read(int(self.headers.get("content-length", 0))),
            )
            self.send_response(answer.status_code)
            for name, value in answer.headers.items():
                self.send_header(name, value)
            self.end_headers()
            return self.wfile.write(answer.content)

        def do_POST(self):
            self.do_GET()

    with ThreadingHTTPServer((HOST, 0), Proxy) as proxy:
        proxy.socket.listen(64)  # Past the default of 5, the browser's connections wait a second.
        Thread(target=proxy.serve_forever, args=[0.02]).start()
        yield f"http://{HOST}:{proxy.server_port}/fim"
        proxy.shutdown()


@pytest.mark.asyncio(loop_scope="module")
async def test_the_page_and_the_references_ndjson_example_work_behind_a_prefix(prefixed_url, visit):
    page = await visit(prefixed_url, "/#view=map", real_clock=True)
    await expect(page.locator("fim-network canvas").first).to_be_visible()
    await page.get_by_role("link", name="API reference").click()
    route = page.locator(".opblock-post:has([data-path='/v1/baskets'])")
    await route.locator(".opblock-summary-control").click()
    await route.locator(".try-out__btn").click()
    await route.locator(".body-param-content-type select").select_option("application/x-ndjson")
    await route.locator(".execute").click()
    await expect(route.locator(".live-responses-table")).to_contain_text('"accepted": 2')


@pytest.mark.parametrize(
    "path", ["/", "/docs", "/static/main.js", "/static/swagger/swagger-ui.css"]
)
def test_every_file_has_a_strict_policy(shop, path):
    response = shop.http.get(path).raise_for_status()
    policy = response.headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


def test_suggestions_put_the_exact_name_first_then_its_extensions_then_the_rest(shop):
    def found(q, **parameters):
        return [row["item"] for row in get(shop, "/v1/items", q=q, **parameters)["items"]]

    assert found("CREAM")[0] == "cream"
    assert set(found("cream")[1:]) == {"ice cream", "sun cream"}
    assert found(" rice ") == ["rice"]
    assert found("cream ice") == ["ice cream"]
    assert found("ice")[0] == "ice cream", "rice sells far more, but does not start so"
    assert found("sku") == found("paprika") == ["sku-17"]
    top = get(shop, "/v1/itemsets", max_size=1, limit=3)["itemsets"]
    assert found("", limit=3) == [row["items"][0] for row in top]
    for q in (".*", "%", "\\E(", "\0"):
        assert get(shop, "/v1/items", q=q)["reason"] == "no item matches"
