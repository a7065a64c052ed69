"""One shop behind every interface and source, so that a test can put a query to each."""

import csv
import json
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from types import SimpleNamespace

from fim_core import LiveWindow, open_baskets, read_baskets
from tests.forking import ForkedService
from tests.service.talk import get, post

# A query's Python method, its route, its command, and where JSON has its rows.
QUERIES = {
    "itemsets": ("itemsets", "top", "itemsets"),
    "itemset": ("itemset", "itemset", None),
    "rules": ("rules", "rules", "rules"),
    "trending": ("trending", "top --trending", "trending"),
    "compare": ("compare", "compare", "changes"),
    "recommend": ("recommendations", "recommend", "recommendations"),
    "recommend_all": ("recommendations/all", "recommend --all", None),
    "substitutes": ("substitutes", "substitutes", "substitutes"),
    "series": ("series", "series", "series"),
    "segments": ("segments", "segments", "segments"),
    "items": ("items", "items", "items"),
    "baskets": ("baskets", "baskets", "baskets"),
}


def write_orders(path, orders):
    with path.open("w", newline="") as file:
        lines = csv.writer(file)
        lines.writerow(["order_id", "date", "store", "customer", "sku", "line_total"])
        for order in orders:
            time = datetime.fromtimestamp(order["time"] / 1000, UTC).isoformat()
            about = order["id"], time, order["store"], order.get("customer")
            lines.writerows([*about, line["sku"], line["paid"]] for line in order["lines"])
    return path


@contextmanager
def shop_of(folder, orders, catalog, decay=1e-4, timezone="UTC"):
    """`orders` are in the order of their times. The service `cramped` has little in memory."""
    (catalog_file := folder / "catalog.csv").write_text(catalog)
    file = write_orders(folder / "orders.csv", orders)
    settings = {"catalog": catalog_file, "timezone": timezone}
    window = LiveWindow(decay, **settings)
    window.update(read_baskets(file))
    options = [f"--{name}={value}" for name, value in (settings | {"decay": decay}).items()]
    options += ["--items-path=lines[].sku", "--id-path=id", "--time-path=time"]
    options += ["--segment-path=store", "--value-path=lines[].paid", "--snapshot-timeout=1ms"]
    options += ["--customer-path=customer"]
    with ExitStack() as stack:
        roomy, cramped = (
            stack.enter_context(ForkedService(*options, *more))
            for more in ([], ["--recent-memory=64", f"--rotate-baskets={len(orders) * 2 // 3}"])
        )
        for service in (roomy, cramped):
            post(service, orders[: len(orders) * 2 // 3]).raise_for_status()
        cramped.wait_until(lambda: get(cramped, "/v1/status")["history"]["files"])
        for service in (roomy, cramped):
            post(service, orders[len(orders) * 2 // 3 :]).raise_for_status()
        yield SimpleNamespace(
            file=file,
            file_flags=["--file", file, "--catalog", catalog_file, "--timezone", timezone],
            settings=settings,
            files=open_baskets(file, **settings),
            window=window,
            service=roomy,
            cramped=cramped,
        )


def parameters(options):
    return {name.rstrip("_"): value for name, value in options.items()}


def flags(options):
    for name, value in parameters(options).items():
        flag = f"--{name.replace('_', '-')}"
        if value is True:
            yield flag
        else:
            yield from (f"{flag}={it}" for it in (value if isinstance(value, list) else [value]))


def request(service, query, **options):
    return service.http.get(f"/v1/{QUERIES[query][0]}", params=parameters(options))


def command(fim, query, *others, **options):
    return fim(*QUERIES[query][1].split(), *flags(options), *others)


def rows_of(query, text):
    """The rows of a JSON document."""
    document, key = json.loads(text), QUERIES[query][2]
    if query == "itemset":
        names = "items", "labels", "count", "count_max", "support", "value", "customers"
        return [{name: document[name] for name in names if name in document}]
    return document if key is None else document[key]


def everywhere(shop, fim, query, **options):
    """The rows from each interface and source. The options must have a period."""
    texts = {
        "HTTP": request(shop.service, query, format="json", **options).text,
        "HTTP, history": request(shop.cramped, query, format="json", **options).text,
        "command": command(fim, query, "--url", shop.service.url, format="json", **options).out,
        "command, file": command(fim, query, *shop.file_flags, format="json", **options).out,
    }
    return {name: rows_of(query, text) for name, text in texts.items()} | {
        "open_baskets": getattr(shop.files, query)(**options).to_rows(),
        "LiveWindow": getattr(shop.window, query)(**options).to_rows(),
    }


def rounded(value):
    """Sums differ in their last digits with the order of their terms."""
    if isinstance(value, dict):
        return {key: rounded(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(rounded, value))
    return float(f"{value:.7g}") if isinstance(value, float) else value
